// C#'s part: it takes C's tensor, slices it, and hands the view on.

using System.Runtime.InteropServices;
using DLFerry;

namespace Demo;

public static unsafe class Slicer
{
    private static DLTensor? s_tensor;

    /// <summary>Consumes a handle, and returns one to a view of it, or null after printing why not.</summary>
    /// <param name="handle">The tensor.</param>
    /// <param name="address">Gets the address at which C# saw it.</param>
    /// <param name="offset">Gets the elements from there to the start of the view.</param>
    [UnmanagedCallersOnly]
    public static nint Slice(nint handle, nint* address, long* offset)
    {
        try
        {
            s_tensor = DLTensor.Import(handle);
            *address = s_tensor.Address;
            Console.WriteLine($"C#   takes it at 0x{s_tensor.Address:x}");

            // A scalar has no axis to slice until it is seen as a vector of one.
            using var source = s_tensor.Rank == 0 ? s_tensor.Reshape(1) : s_tensor.Share();
            int axis = Math.Max(0, source.Shape.IndexOfAnyExcept(0, 1));
            long start = Start(source, axis);
            using var view = source.Slice(axis, start);
            *offset = view.Length == 0 ? 0 : start * source.Strides[axis];
            Console.WriteLine($"C#   slices [{start}:] on axis {axis}, which starts at 0x{view.Address:x}");
            return view.Export(Need.NoCopy);
        }
        catch (Exception error)
        {
            Console.Error.WriteLine($"demo: {error.Message}");
            return 0;
        }
    }

    [UnmanagedCallersOnly]
    public static void Finish() => s_tensor?.Dispose();

    // The first position after 0 at which a view can start: packed elements share their bytes.
    private static long Start(DLTensor tensor, int axis)
    {
        long bits = tensor.Strides[axis] * tensor.DType.Bits;
        long start = Enumerable.Range(1, 8).First(position => position * bits % 8 == 0);
        return start < tensor.Shape[axis] ? start : 0;
    }
}
