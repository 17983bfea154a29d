namespace DLFerry;

/// <summary>
/// Makes a copy write <c>element * Scale + Shift</c>. The default multiplies by one and adds nothing.
/// </summary>
/// <remarks>
/// The arithmetic is in float32, or in float64 if either side is that or is an integer of more than
/// 16 bits. The result is then cast, so an integer saturates. This owns no tensor: keep those of its
/// factors undisposed for as long as you use it.
/// </remarks>
public readonly struct Scaling
{
    // Null until it is set, since the default of a struct runs no initializer.
    private readonly ScalingFactor? _scale;
    private readonly ScalingFactor? _shift;

    /// <summary>What each element is multiplied by. The default is 1.</summary>
    public ScalingFactor Scale
    {
        get => _scale ?? 1.0;
        init => _scale = value;
    }

    /// <summary>What is then added. The default is -0.0, which keeps even the sign of a zero.</summary>
    public ScalingFactor Shift
    {
        get => _shift ?? -0.0;
        init => _shift = value;
    }

    /// <summary>Whether an integer result is the nearest one, ties to even, and not truncated.</summary>
    public bool Round { get; init; }
}
