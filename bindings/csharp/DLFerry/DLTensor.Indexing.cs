// Views over several axes in one step, as C# and F# write them.

using System.ComponentModel;
using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;
using DLFerry.Interop;

namespace DLFerry;

public unsafe partial class DLTensor
{
    /// <summary>One view over the first axes, as in <c>frame[..224, ..224, 0]</c>. The other axes stay whole.</summary>
    /// <exception cref="IndexOutOfRangeException">A position is outside its axis. A range is cut short instead.</exception>
    public DLTensor this[params AxisIndex[] index]
    {
        get
        {
            ThrowIfNull(index);
            if (index.Length > Rank)
            {
                throw new ArgumentException($"the {Summary} takes at most {Rank} indices, not {index.Length}", nameof(index));
            }
            using var tensor = Hold();
            DLManagedTensorVersioned* view;
            Native.Check(Native.dlf_share(tensor, &view));
            for (int axis = 0, kept = 0; axis < index.Length; axis++)
            {
                AxisIndex entry = index[axis];
                DLManagedTensorVersioned* wider = view;
                try
                {
                    Native.Check(entry.IsPosition
                        ? Native.dlf_select(wider, kept, Checked(entry.IsFromEnd ? Dims[axis] - entry.Start : entry.Start, Dims[axis], axis), &view)
                        : Native.dlf_slice(wider, kept++, entry.Start, entry.Stop ?? long.MaxValue, 1, &view));
                }
                finally
                {
                    Native.dlf_free(wider);
                }
            }
            return Adopt(view, Handle);
        }
    }

    /// <summary>What F# calls for <c>t[0..223, *, 0]</c>. As in its arrays, a range includes its end, and is cut short.</summary>
    /// <param name="bounds">For each axis an integer, or two options of one.</param>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public DLTensor GetSlice(params object?[] bounds)
    {
        ThrowIfNull(bounds);
        var index = new List<AxisIndex>();
        for (int at = 0; at < bounds.Length; at++)
        {
            if (bounds[at] is IConvertible || at + 1 == bounds.Length)
            {
                index.Add(IntegerOf(bounds[at]));
                continue;
            }
            long? first = OptionOf(bounds[at]), last = OptionOf(bounds[++at]);
            index.Add(AxisIndex.Between(Math.Max(first ?? 0, 0), last < 0 ? 0 : last < long.MaxValue ? last + 1 : null));
        }
        return this[index.ToArray()];
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private protected static long Checked(long index, long extent, int axis)
    {
        if ((ulong)index >= (ulong)extent)
        {
            ThrowOutOfRange(index, extent, axis);
        }
        return index;
    }

    // This assembly does not refer to F#'s, whose None is null.
    private static long? OptionOf(object? option) => option is null ? null : IntegerOf(option.GetType().GetProperty("Value")?.GetValue(option));

    private static long IntegerOf(object? bound) => bound switch
    {
        int value => value,
        long value => value,
        _ => throw new ArgumentException($"a slice's bounds are int or int64, not {bound?.GetType().ToString() ?? "null"}"),
    };

    [DoesNotReturn]
    [SuppressMessage("Usage", "CA2201", Justification = "Arrays and spans throw this, so it is what callers catch.")]
    private static void ThrowOutOfRange(long index, long extent, int axis) =>
        throw new IndexOutOfRangeException($"index {index} is out of range for axis {axis}, whose extent is {extent}");
}
