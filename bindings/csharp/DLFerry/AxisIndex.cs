namespace DLFerry;

/// <summary>What an indexer takes of one axis: a range such as <c>..224</c>, or a position such as <c>0</c> or <c>^1</c>. The default is <c>..</c>.</summary>
public readonly struct AxisIndex
{
    private AxisIndex(long start, long? stop, bool isPosition, bool isFromEnd) =>
        (Start, Stop, IsPosition, IsFromEnd) = (start, stop, isPosition, isFromEnd);

    /// <summary>A range's start, as a slice takes it, or else the position.</summary>
    internal long Start { get; }

    internal long? Stop { get; }

    internal bool IsPosition { get; }

    internal bool IsFromEnd { get; }

    /// <summary>One position, from 0. The view no longer has the axis.</summary>
    public static implicit operator AxisIndex(long position) => new(position, null, isPosition: true, isFromEnd: false);

    /// <summary>One position, from either end. The view no longer has the axis.</summary>
    public static implicit operator AxisIndex(Index position) => new(position.Value, null, isPosition: true, position.IsFromEnd);

    /// <summary>A range, which is cut short at the ends.</summary>
    public static implicit operator AxisIndex(Range range) => Between(DLTensor.Position(range.Start), DLTensor.Position(range.End));

    internal static AxisIndex Between(long start, long? stop) => new(start, stop, isPosition: false, isFromEnd: false);
}
