// Computing at a location. Each operation queues a call, and gives a collecting pointer at once. It waits only for
// an operand that is the result of a plan which does not declare its dtype and rank.

using DLFerry.Interop;

namespace DLFerry.Remote;

public sealed unsafe partial class RemotePointer
{
    private delegate int Computation(dlf_pointer* pointer, dlf_pointer** made);

    /// <inheritdoc cref="Arithmetic.Add"/>
    public static RemotePointer operator +(RemotePointer left, RemotePointer right) => Combine(Arithmetic.Add, left, right);

    /// <inheritdoc cref="Arithmetic.Add"/>
    public static RemotePointer operator +(RemotePointer left, PlanArgument right) => Combine(Arithmetic.Add, left, right);

    /// <inheritdoc cref="Arithmetic.Add"/>
    public static RemotePointer operator +(PlanArgument left, RemotePointer right) => Combine(Arithmetic.Add, left, right);

    /// <inheritdoc cref="Arithmetic.Subtract"/>
    public static RemotePointer operator -(RemotePointer left, RemotePointer right) => Combine(Arithmetic.Subtract, left, right);

    /// <inheritdoc cref="Arithmetic.Subtract"/>
    public static RemotePointer operator -(RemotePointer left, PlanArgument right) => Combine(Arithmetic.Subtract, left, right);

    /// <inheritdoc cref="Arithmetic.Subtract"/>
    public static RemotePointer operator -(PlanArgument left, RemotePointer right) => Combine(Arithmetic.Subtract, left, right);

    /// <inheritdoc cref="Arithmetic.Multiply"/>
    public static RemotePointer operator *(RemotePointer left, RemotePointer right) => Combine(Arithmetic.Multiply, left, right);

    /// <inheritdoc cref="Arithmetic.Multiply"/>
    public static RemotePointer operator *(RemotePointer left, PlanArgument right) => Combine(Arithmetic.Multiply, left, right);

    /// <inheritdoc cref="Arithmetic.Multiply"/>
    public static RemotePointer operator *(PlanArgument left, RemotePointer right) => Combine(Arithmetic.Multiply, left, right);

    /// <inheritdoc cref="Arithmetic.Divide"/>
    public static RemotePointer operator /(RemotePointer left, RemotePointer right) => Combine(Arithmetic.Divide, left, right);

    /// <inheritdoc cref="Arithmetic.Divide"/>
    public static RemotePointer operator /(RemotePointer left, PlanArgument right) => Combine(Arithmetic.Divide, left, right);

    /// <inheritdoc cref="Arithmetic.Divide"/>
    public static RemotePointer operator /(PlanArgument left, RemotePointer right) => Combine(Arithmetic.Divide, left, right);

    /// <summary>Each element times -1, which an unsigned dtype cannot hold.</summary>
    public static RemotePointer operator -(RemotePointer operand) => Combine(Arithmetic.Multiply, operand, -1);

    /// <summary>Arithmetic on two operands that broadcast, of which at least one is a pointer. It returns without waiting for the result.</summary>
    /// <remarks>
    /// Tensors must be of one dtype, and a number takes that, except that a float makes integers float64. Shapes that
    /// do not fit are an error of the result.
    /// </remarks>
    public static RemotePointer Combine(Arithmetic operation, PlanArgument left, PlanArgument right, CancellationToken cancellationToken = default)
    {
        using var operands = new ArgumentList(left, right);
        using var wait = new Cancellation(null, (left.Value as RemotePointer)?._handle, (right.Value as RemotePointer)?._handle, cancellationToken);
        dlf_pointer* made;
        fixed (dlf_argument* raw = operands)
        {
            Native.Check(Native.dlf_pointer_combine((int)operation, raw, raw + 1, &made));
        }
        return new RemotePointer(made, Estimate.Combined(SizeOf(left), SizeOf(right), operation == Arithmetic.MatMul));
    }

    /// <inheritdoc cref="Arithmetic.MatMul"/>
    public RemotePointer MatMul(PlanArgument right, CancellationToken cancellationToken = default) =>
        Combine(Arithmetic.MatMul, this, right, cancellationToken);

    /// <summary>Each element to a power. For integers it is a float64.</summary>
    public RemotePointer Pow(PlanArgument exponent, CancellationToken cancellationToken = default) =>
        Combine(Arithmetic.Power, this, exponent, cancellationToken);

    /// <summary>The sum along these axes, or along all. For integers it is an int64.</summary>
    public RemotePointer Sum(int[]? axes = null, bool keepAxes = false, CancellationToken cancellationToken = default) =>
        Reduce(Native.DLF_REDUCE_SUM, axes, keepAxes, cancellationToken);

    /// <summary>The mean along these axes, or along all. For integers it is a float64.</summary>
    public RemotePointer Mean(int[]? axes = null, bool keepAxes = false, CancellationToken cancellationToken = default) =>
        Reduce(Native.DLF_REDUCE_MEAN, axes, keepAxes, cancellationToken);

    /// <summary>The largest along these axes, or along all; NaN if there is one.</summary>
    public RemotePointer Max(int[]? axes = null, bool keepAxes = false, CancellationToken cancellationToken = default) =>
        Reduce(Native.DLF_REDUCE_MAX, axes, keepAxes, cancellationToken);

    /// <summary>The smallest along these axes, or along all; NaN if there is one.</summary>
    public RemotePointer Min(int[]? axes = null, bool keepAxes = false, CancellationToken cancellationToken = default) =>
        Reduce(Native.DLF_REDUCE_MIN, axes, keepAxes, cancellationToken);

    /// <summary>As <see cref="DLTensor.Slice(int, long?, long?, long)"/>, into a new object.</summary>
    public RemotePointer Slice(int axis, long? start = null, long? stop = null, long step = 1, CancellationToken cancellationToken = default)
    {
        (long first, long last) = DLTensor.Bounds(start, stop, step);
        return Compute((pointer, made) => Native.dlf_pointer_slice(pointer, axis, first, last, step, made), Size, cancellationToken);
    }

    /// <summary>As <see cref="DLTensor.Slice(int, Range)"/>, into a new object.</summary>
    public RemotePointer Slice(int axis, Range range, CancellationToken cancellationToken = default) =>
        Slice(axis, DLTensor.Position(range.Start), DLTensor.Position(range.End), 1, cancellationToken);

    /// <summary>As <see cref="DLTensor.Select"/>, into a new object.</summary>
    public RemotePointer Select(int axis, long index, CancellationToken cancellationToken = default) =>
        Compute((pointer, made) => Native.dlf_pointer_select(pointer, axis, index, made), Size.Reduced([axis], keepAxes: false), cancellationToken);

    /// <summary>As <see cref="DLTensor.Transpose"/>, into a new object.</summary>
    public RemotePointer Transpose(int first = -2, int second = -1, CancellationToken cancellationToken = default) =>
        Compute((pointer, made) => Native.dlf_pointer_transpose(pointer, first, second, made), Size.Transposed(first, second), cancellationToken);

    /// <summary>The elements in another dtype, by ONNX's rules.</summary>
    public RemotePointer Cast(DType dtype, CancellationToken cancellationToken = default) =>
        Compute((pointer, made) => Native.dlf_pointer_cast(pointer, dtype.Raw, made), Size.Cast(dtype), cancellationToken);

    private static Estimate SizeOf(PlanArgument operand) => operand.Value switch
    {
        RemotePointer pointer => pointer.Size,
        DLTensor tensor => Estimate.Of(tensor.DType, tensor.Shape),
        _ => new(0, []),
    };

    private RemotePointer Reduce(int reduction, int[]? axes, bool keepAxes, CancellationToken token)
    {
        // NULL means every axis, so one spare entry gives an empty array an address.
        fixed (int* pinned = axes is null ? null : (int[])[.. axes, 0])
        {
            int* chosen = pinned;
            return Compute(
                (pointer, made) => Native.dlf_pointer_reduce(pointer, reduction, (nuint)(axes?.Length ?? 0), chosen, keepAxes, made),
                Size.Reduced(axes, keepAxes),
                token);
        }
    }

    private RemotePointer Compute(Computation compute, Estimate size, CancellationToken token)
    {
        using var wait = new Cancellation(null, _handle, token: token);
        using var pointer = _handle.Hold();
        dlf_pointer* made;
        Native.Check(compute(pointer, &made));
        return new RemotePointer(made, size);
    }
}
