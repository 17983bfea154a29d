using DLFerry.Interop;

namespace DLFerry;

/// <summary>The dtype and layout of a tensor whose data has not been read.</summary>
public sealed class TensorInfo
{
    private readonly long[] _shape;
    private readonly long[] _strides;

    internal unsafe TensorInfo(in dlf_desc desc)
    {
        DType = DType.FromRaw(desc.dtype);
        _shape = new ReadOnlySpan<long>(desc.shape, desc.ndim).ToArray();
        _strides = desc.strides == null ? [] : new ReadOnlySpan<long>(desc.strides, desc.ndim).ToArray();
    }

    /// <summary>The element type.</summary>
    public DType DType { get; }

    /// <summary>The number of axes.</summary>
    public int Rank => _shape.Length;

    /// <summary>The extent of each axis.</summary>
    public ReadOnlySpan<long> Shape => _shape;

    /// <summary>The step along each axis, in elements.</summary>
    public ReadOnlySpan<long> Strides => _strides;

    /// <summary>The dtype and shape, such as <c>float32 [3, 2]</c>.</summary>
    public override string ToString() => $"{DType} [{string.Join(", ", _shape)}]";
}
