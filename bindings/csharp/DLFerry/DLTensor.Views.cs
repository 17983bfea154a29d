// Views. None copies, each works on any device and inherits read-only, and each outlives its parent.

using DLFerry.Interop;

namespace DLFerry;

public unsafe partial class DLTensor
{
    /// <summary>A second handle to the same elements, with a lifetime of its own.</summary>
    public DLTensor Share()
    {
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_share(tensor, &made));
        return Adopt(made, Handle);
    }

    /// <summary>
    /// A range along one axis, as in a Python slice: a negative axis or position counts from the
    /// end, null is the end itself, and a range that reaches past an end is cut short.
    /// </summary>
    public DLTensor Slice(int axis, long? start = null, long? stop = null, long step = 1)
    {
        (long first, long last) = Bounds(start, stop, step);
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_slice(tensor, axis, first, last, step, &made));
        return Adopt(made, Handle);
    }

    /// <summary>A range along one axis, such as <c>1..^1</c>. One that reaches past an end is cut short.</summary>
    public DLTensor Slice(int axis, Range range) => Slice(axis, Position(range.Start), Position(range.End));

    /// <summary>One position along an axis, which the result no longer has. Negative values count from the end.</summary>
    public DLTensor Select(int axis, long index)
    {
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_select(tensor, axis, index, &made));
        return Adopt(made, Handle);
    }

    /// <summary>The axes in another order: axis <c>i</c> of the result is axis <c>axes[i]</c> of this tensor.</summary>
    public DLTensor Permute(params int[] axes)
    {
        ThrowIfNull(axes);
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        fixed (int* order = axes)
        {
            Native.Check(Native.dlf_permute(tensor, axes.Length, order, &made));
        }
        return Adopt(made, Handle);
    }

    /// <summary>Two axes swapped; by default, the last two.</summary>
    public DLTensor Transpose(int first = -2, int second = -1)
    {
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_transpose(tensor, first, second, &made));
        return Adopt(made, Handle);
    }

    /// <summary>An axis in reverse order. A negative one counts from the end.</summary>
    public DLTensor Flip(int axis)
    {
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_flip(tensor, axis, &made));
        return Adopt(made, Handle);
    }

    /// <summary>The same elements without any axis whose extent is 1.</summary>
    public DLTensor Squeeze()
    {
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_squeeze_all(tensor, &made));
        return Adopt(made, Handle);
    }

    /// <summary>The same elements without an axis, whose extent must be 1.</summary>
    public DLTensor Squeeze(int axis)
    {
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_squeeze(tensor, axis, &made));
        return Adopt(made, Handle);
    }

    /// <summary>The same elements with a new axis of extent 1, which is <paramref name="axis"/> of the result.</summary>
    public DLTensor Unsqueeze(int axis)
    {
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_unsqueeze(tensor, axis, &made));
        return Adopt(made, Handle);
    }

    /// <summary>The same elements under another shape. One extent may be -1.</summary>
    /// <exception cref="DLFerryException"><see cref="Status.NeedsCopy"/>, where NumPy's reshape would copy.</exception>
    public DLTensor Reshape(params long[] shape) => WithShape(Native.dlf_reshape, shape);

    /// <summary>The elements repeated to fill a shape, by NumPy's rules. The result is read-only.</summary>
    public DLTensor Broadcast(params long[] shape) => WithShape(Native.dlf_broadcast, shape);

    /// <summary>The same bytes as another type. If its size differs, so does the extent of the last axis.</summary>
    public DLTensor Bitcast(DType dtype)
    {
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_bitcast(tensor, dtype.Raw, &made));
        return Adopt(made, Handle);
    }

    /// <inheritdoc cref="Bitcast(DType)"/>
    public DLTensor<TTo> Bitcast<TTo>() where TTo : struct => (DLTensor<TTo>)Bitcast(DType.Of<TTo>());

    /// <summary>Any layout inside this tensor's storage, <paramref name="offset"/> elements from its first element.</summary>
    public DLTensor AsStrided(ReadOnlySpan<long> shape, ReadOnlySpan<long> strides, long offset = 0)
    {
        CheckStrides(shape, strides, optional: false);
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        fixed (long* extents = shape, steps = strides)
        {
            Native.Check(Native.dlf_as_strided(tensor, shape.Length, extents, steps, offset, &made));
        }
        return Adopt(made, Handle);
    }

    /// <summary>The same elements, flagged read-only.</summary>
    public DLTensor AsReadOnly()
    {
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_read_only(tensor, &made));
        return Adopt(made, Handle);
    }

    /// <summary>A slice's start and stop, as the library takes them.</summary>
    internal static (long First, long Last) Bounds(long? start, long? stop, long step) =>
        step < 0 ? (start ?? long.MaxValue, stop ?? long.MinValue) : (start ?? long.MinValue, stop ?? long.MaxValue);

    /// <summary>One end of a range, as a slice's start or stop.</summary>
    internal static long Position(Index index) => !index.IsFromEnd ? index.Value : index.Value > 0 ? -index.Value : long.MaxValue;

    private DLTensor WithShape(Shaper view, long[] shape)
    {
        ThrowIfNull(shape);
        using var tensor = Hold();
        DLManagedTensorVersioned* made;
        fixed (long* extents = shape)
        {
            Native.Check(view(tensor, shape.Length, extents, &made));
        }
        return Adopt(made, Handle);
    }
}
