// What other runtimes call in C#.

using System.Runtime.InteropServices;
using DLFerry;

namespace Interop;

public static unsafe class Exports
{
    private static readonly WeakReference<int[]> s_produced = new([]);
    private static DLTensor<float>? s_held;
    private static int s_deletions;

    /// <summary>Exports a managed array, which nothing but the handle keeps alive or in place.</summary>
    [UnmanagedCallersOnly]
    public static nint Produce(nint* address)
    {
        int[] values = [0, 1, 2, 3, 4, 5];
        s_produced.SetTarget(values);
        using var t = DLTensor.Wrap(values, [3, 2], release: () => Interlocked.Increment(ref s_deletions));
        fixed (int* first = values)
        {
            *address = (nint)first;
        }
        return t.Export();
    }

    [UnmanagedCallersOnly]
    public static int Deletions()
    {
        GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
        GC.WaitForPendingFinalizers();
        return s_deletions;
    }

    /// <summary>An element of the array itself, or -1 once that is gone.</summary>
    [UnmanagedCallersOnly]
    public static int ProducedAt(int index) => s_produced.TryGetTarget(out int[]? values) ? values[index] : -1;

    /// <summary>Consumes a float32 matrix, keeps it, and returns its address.</summary>
    [UnmanagedCallersOnly]
    public static nint Hold(nint handle) => (s_held = DLTensor.Import(handle).As<float>()).Address;

    /// <summary>Replaces an element of that matrix, and returns the old one.</summary>
    [UnmanagedCallersOnly]
    public static float Swap(long i, long j, float value)
    {
        float old = s_held![i, j];
        s_held[i, j] = value;
        return old;
    }

    /// <summary>Leaves that matrix to the finalizer's thread.</summary>
    [UnmanagedCallersOnly]
    public static void Forget()
    {
        s_held = null;
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }
}
