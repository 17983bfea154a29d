// Copies that join tensors or choose rows, in memory that the CPU can reach. Each casts and scales in
// the same pass, and a failure leaves the destination unchanged.

using DLFerry.Interop;

namespace DLFerry;

public unsafe partial class DLTensor
{
    /// <summary>A new row-major tensor that joins tensors of one shape along a new axis.</summary>
    /// <param name="parts">The tensors, one for each position along the axis.</param>
    /// <param name="axis">The axis of the result. A negative one counts from the end.</param>
    /// <param name="dtype">The result's, needed if the parts have several. Null keeps theirs, or with a scaling is as in <see cref="Scaled"/>.</param>
    /// <param name="scaling">Its factors broadcast to the result. With null, the elements are only cast.</param>
    public static DLTensor Stack(IEnumerable<DLTensor> parts, int axis = 0, DType? dtype = null, Scaling? scaling = null) =>
        Join(Native.dlf_stack, parts, axis, dtype, scaling);

    /// <summary>A new row-major tensor that joins tensors of one shape and type along a new axis.</summary>
    public static DLTensor<T> Stack<T>(IEnumerable<DLTensor<T>> parts, int axis = 0) where T : struct =>
        (DLTensor<T>)Stack(parts, axis, DType.Of<T>());

    /// <summary>As <see cref="Stack"/>, into a tensor of the result's shape, with any dtype and strides. It may overlap a part.</summary>
    public static void StackInto(IEnumerable<DLTensor> parts, DLTensor destination, int axis = 0, Scaling? scaling = null) =>
        JoinInto(Native.dlf_stack_into, parts, destination, axis, scaling);

    /// <summary>As <see cref="Stack"/>, along an axis that the parts have. Their other extents must be equal.</summary>
    public static DLTensor Concat(IEnumerable<DLTensor> parts, int axis = 0, DType? dtype = null, Scaling? scaling = null) =>
        Join(Native.dlf_concat, parts, axis, dtype, scaling);

    /// <summary>A new row-major tensor that joins tensors of one type along an axis. Their other extents must be equal.</summary>
    public static DLTensor<T> Concat<T>(IEnumerable<DLTensor<T>> parts, int axis = 0) where T : struct =>
        (DLTensor<T>)Concat(parts, axis, DType.Of<T>());

    /// <summary>As <see cref="Concat"/>, into a tensor of the result's shape, with any dtype and strides. It may overlap a part.</summary>
    public static void ConcatInto(IEnumerable<DLTensor> parts, DLTensor destination, int axis = 0, Scaling? scaling = null) =>
        JoinInto(Native.dlf_concat_into, parts, destination, axis, scaling);

    /// <summary>A new row-major tensor of the rows that the indices name, as <c>t[indices]</c> gives in NumPy.</summary>
    /// <param name="indices">Integers; a negative one counts from the end. A tensor of them may have any width and shape.</param>
    /// <param name="dtype">The result's. Null keeps this tensor's, or with a scaling is as in <see cref="Scaled"/>.</param>
    /// <param name="scaling">Its factors broadcast to the result. With null, the elements are only cast.</param>
    public DLTensor Gather(DLTensor indices, DType? dtype = null, Scaling? scaling = null)
    {
        ThrowIfNull(indices);
        using var source = Hold();
        using var rows = indices.Hold();
        dlf_scaling room;
        using var factors = new HeldScaling(scaling, &room);
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_gather(source, rows, factors, dtype?.Raw ?? 0, &made));
        return Adopt(made);
    }

    /// <inheritdoc cref="Gather(DLTensor, DType?, Scaling?)"/>
    public DLTensor Gather(ReadOnlySpan<int> indices, DType? dtype = null, Scaling? scaling = null)
    {
        fixed (int* first = indices)
        {
            using var rows = Wrap(first, indices.Length, [indices.Length]);
            return Gather(rows, dtype, scaling);
        }
    }

    // An array, since beside a second span C# 12 would find `Gather([2, 0])` ambiguous.
    /// <inheritdoc cref="Gather(DLTensor, DType?, Scaling?)"/>
    public DLTensor Gather(long[] indices, DType? dtype = null, Scaling? scaling = null)
    {
        ThrowIfNull(indices);
        using var rows = Wrap(indices);
        return Gather(rows, dtype, scaling);
    }

    /// <summary>
    /// As <see cref="Gather(DLTensor, DType?, Scaling?)"/>, into a tensor of the result's shape, with any
    /// dtype and strides. It may overlap this one.
    /// </summary>
    public void GatherInto(DLTensor indices, DLTensor destination, Scaling? scaling = null)
    {
        ThrowIfNull(indices);
        ThrowIfNull(destination);
        using var source = Hold();
        using var rows = indices.Hold();
        using var target = destination.Hold();
        dlf_scaling room;
        using var factors = new HeldScaling(scaling, &room);
        Native.Check(Native.dlf_gather_into(target, source, rows, factors));
    }

    /// <inheritdoc cref="GatherInto(DLTensor, DLTensor, Scaling?)"/>
    public void GatherInto(ReadOnlySpan<int> indices, DLTensor destination, Scaling? scaling = null)
    {
        fixed (int* first = indices)
        {
            using var rows = Wrap(first, indices.Length, [indices.Length]);
            GatherInto(rows, destination, scaling);
        }
    }

    /// <inheritdoc cref="GatherInto(DLTensor, DLTensor, Scaling?)"/>
    public void GatherInto(long[] indices, DLTensor destination, Scaling? scaling = null)
    {
        ThrowIfNull(indices);
        using var rows = Wrap(indices);
        GatherInto(rows, destination, scaling);
    }

    private static DLTensor Join(Joiner join, IEnumerable<DLTensor> parts, int axis, DType? dtype, Scaling? scaling)
    {
        using var sources = HoldParts(parts);
        dlf_scaling room;
        using var factors = new HeldScaling(scaling, &room);
        DLManagedTensorVersioned* made;
        fixed (DLManagedTensorVersioned** array = sources)
        {
            Native.Check(join(sources.Count, array, axis, factors, dtype?.Raw ?? 0, &made));
        }
        return Adopt(made);
    }

    private static void JoinInto(JoinerInto join, IEnumerable<DLTensor> parts, DLTensor destination, int axis, Scaling? scaling)
    {
        ThrowIfNull(destination);
        using var sources = HoldParts(parts);
        using var target = destination.Hold();
        dlf_scaling room;
        using var factors = new HeldScaling(scaling, &room);
        fixed (DLManagedTensorVersioned** array = sources)
        {
            Native.Check(join(target, sources.Count, array, axis, factors));
        }
    }

    private static HeldArray<DLManagedTensorVersioned> HoldParts(IEnumerable<DLTensor> parts)
    {
        ThrowIfNull(parts);
        return Hold(parts.Select((part, index) => part ?? throw new ArgumentNullException(nameof(parts), $"parts[{index}] is null")));
    }
}
