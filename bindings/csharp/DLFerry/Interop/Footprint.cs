// Makes the collector act on native memory, so that tensors, plans and pointers that are never disposed cannot pile up.
//
// GC.AddMemoryPressure for each tensor is not enough. It asks for full collections, which the
// runtime rations by their cost, so beside a large heap gigabytes are dropped between two of them.
// It also counts memory that is disposed at once. So only growth is reported here, and each step
// of it collects the young generations, which is where forgotten tensors mostly are.
//
// Code that disposes whole batches grows by the same steps again and again. So the step doubles whenever
// disposal took the last one back, and is small again once the collector has found something.

using System.Diagnostics;
using System.Runtime;

namespace DLFerry.Interop;

/// <summary>The memory that one object keeps, here or at a location. A storage's is counted once for all its views.</summary>
internal sealed class Footprint
{
    // Below this, the managed objects of dropped tensors bring on a collection soon enough.
    private const ulong Smallest = 512;

    // A file's pages can be dropped, so a mapping counts only enough to keep their number down.
    internal const ulong PerMapping = 1 << 20;

    // A broadcast tensor may claim any size, and the total must not overflow.
    private const ulong Largest = 1 << 30;

    private const long Step = 64 << 20;

    // Importing a large tensor takes no time, so a loop that does it must not collect on each turn.
    private const long PauseMilliseconds = 10;

    private static readonly object s_lock = new();
    private static long s_live;
    private static long s_reported;
    private static long s_notBefore;
    private static long s_step = Step;

    // Since the last collection: how much of what was reported has gone, and how much the collector has found.
    private static long s_fallen, s_found;

    private long _bytes;
    private int _handles = 1;

    internal long Bytes => Volatile.Read(ref _bytes);

    /// <summary>Counts a new storage, unless it is too small to matter.</summary>
    internal static Footprint? Of(ulong size, Origin origin)
    {
        ulong bytes = origin == Origin.Mapped ? PerMapping : size;
        return bytes < Smallest ? null : new Footprint().Grow(bytes);
    }

    /// <summary>The bytes of a compact tensor, as far as they are counted.</summary>
    internal static long SizeOf(DType dtype, ReadOnlySpan<long> shape)
    {
        double bytes = dtype.Bits * dtype.Lanes / 8.0;
        foreach (long extent in shape)
        {
            bytes *= extent;
        }
        return bytes > 0 ? (long)Math.Min(bytes, Largest) : 0;
    }

    /// <summary>Collects, unless the program has forbidden that, and returns whether it did.</summary>
    internal static bool Collect(int generation)
    {
        bool isAllowed = GCSettings.LatencyMode != GCLatencyMode.NoGCRegion;
        if (isAllowed)
        {
            GC.Collect(generation);
            PythonGarbage.Sweep();
        }
        return isAllowed;
    }

    internal Footprint Grow(ulong size)
    {
        long bytes = (long)Math.Min(size, Largest);
        Interlocked.Add(ref _bytes, bytes);
        if (Add(bytes) is > 0 and long growth)
        {
            Collect(1);
            GC.AddMemoryPressure(growth);
        }
        return this;
    }

    internal Footprint Retain()
    {
        Interlocked.Increment(ref _handles);
        return this;
    }

    internal void Release(bool wasGarbage)
    {
        if (Interlocked.Decrement(ref _handles) == 0 && Remove(Bytes, wasGarbage) is > 0 and long fall)
        {
            GC.RemoveMemoryPressure(fall);
        }
    }

    /// <summary>Returns the growth to report now, if any. The newcomer is in use, so it is no part of it.</summary>
    private static long Add(long bytes)
    {
        lock (s_lock)
        {
            long growth = s_live - s_reported;
            s_live += bytes;
            if (growth < s_step || Stopwatch.GetTimestamp() < s_notBefore)
            {
                return 0;
            }
            s_notBefore = Stopwatch.GetTimestamp() + Stopwatch.Frequency * PauseMilliseconds / 1000;
            s_reported += growth;
            s_step *= s_fallen >= s_step / 2 && s_found < Step / 4 ? 2 : 1;
            (s_fallen, s_found) = (0, 0);
            return growth;
        }
    }

    /// <summary>Returns how much of what was reported is now gone.</summary>
    private static long Remove(long bytes, bool wasGarbage)
    {
        lock (s_lock)
        {
            s_live -= bytes;
            long fall = Math.Max(0, s_reported - s_live);
            s_reported -= fall;
            s_fallen += fall;
            s_found += wasGarbage ? bytes : 0;
            s_step = s_found < Step / 4 ? s_step : Step;
            return fall;
        }
    }
}
