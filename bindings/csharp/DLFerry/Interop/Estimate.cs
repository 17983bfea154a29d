// About how large a pointer's object is. A result has no shape until it is waited for, and most never are.

namespace DLFerry.Interop;

/// <summary>Bytes, and the extents if they can be told. Operands that do not fit give some estimate, and no error.</summary>
internal readonly record struct Estimate(double Bytes, long[]? Shape = null)
{
    private double ElementBytes => Bytes / Math.Max(Count(Shape!), 1);

    internal static Estimate Of(DType dtype, ReadOnlySpan<long> shape) => new Estimate(dtype.Bits * dtype.Lanes / 8.0, []).With(shape.ToArray());

    /// <summary>What arithmetic on two operands gives.</summary>
    internal static Estimate Combined(Estimate left, Estimate right, bool isMatMul)
    {
        if (left.Shape is not { } a || right.Shape is not { } b)
        {
            return new(Math.Max(left.Bytes, right.Bytes));
        }
        long[] shape = !isMatMul ? Broadcast(a, b) : (a, b) switch
        {
            ([.., var rows, _], [.., _, var columns]) => [.. Broadcast([.. a.SkipLast(2)], [.. b.SkipLast(2)]), rows, columns],
            ([_], [.., _, var columns]) => [.. b.SkipLast(2), columns],
            _ => [.. a.SkipLast(1)],
        };
        return (left.ElementBytes > right.ElementBytes ? left : right).With(shape);
    }

    internal Estimate Cast(DType dtype) => Shape is null ? this : Of(dtype, Shape);

    /// <summary>Without these axes, or all for null.</summary>
    internal Estimate Reduced(int[]? axes, bool keepAxes)
    {
        if (Shape is not { } shape)
        {
            return this;
        }
        bool IsReduced(int axis) => axes is null || axes.Contains(axis) || axes.Contains(axis - shape.Length);
        return With([.. keepAxes ? shape.Select((extent, axis) => IsReduced(axis) ? 1 : extent) : shape.Where((_, axis) => !IsReduced(axis))]);
    }

    internal Estimate Transposed(int first, int second)
    {
        if (Shape is not { Length: > 0 } shape)
        {
            return this;
        }
        int Axis(int axis) => (axis % shape.Length + shape.Length) % shape.Length;
        return With([.. shape.Select((extent, axis) => axis == Axis(first) ? shape[Axis(second)] : axis == Axis(second) ? shape[Axis(first)] : extent)]);
    }

    private static long[] Broadcast(long[] a, long[] b) =>
        a.Length < b.Length ? Broadcast(b, a) : [.. a.Select((extent, axis) => Math.Max(extent, b.ElementAtOrDefault(axis + b.Length - a.Length)))];

    private static double Count(long[] shape) => shape.Aggregate(1.0, (count, extent) => count * extent);

    private Estimate With(long[] shape) => new(ElementBytes * Count(shape), shape);
}
