// Carries our collections through to the memory that Python's objects keep.
//
// A finalized PyObject is only queued, until 200 more are made, which a thread that waits for a store never does.
// So after each of our collections a thread takes the GIL and empties the queue. The host may keep the GIL for ever,
// so nobody waits long for that thread, and the host's next call here does its work instead.

using System.Collections.Concurrent;
using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace DLFerry.Interop;

internal static class PythonGarbage
{
    // In milliseconds. Running Python code gives the GIL up after 5.
    private const int SweepPatience = 20;
    private const int ShutdownPatience = 5000;

    private static readonly ConcurrentDictionary<long, Lent> s_arrays = new();
    private static readonly ConditionalWeakTable<object, Source> s_sources = new();
    private static readonly object s_lock = new();

    // The sweeper has this from before it asks for the GIL until it has given it back.
    private static readonly object s_inPython = new();

    // Python may outlast this assembly's domain, and still have its tokens.
    private static long s_token = Stopwatch.GetTimestamp();

    // Nothing tells of a PyObject's disposal, which mostly comes soon. So each call looks at the latest.
    private static readonly Source?[] s_latest = new Source?[8];
    private static int s_borrowed;

    // It is null unless a shutdown would call Stop.
    private static volatile PythonNet? s_python;
    private static bool s_isSweeping;
    private static int s_asked, s_swept;

    /// <summary>Counts a tensor for as long as an array has it, and returns the token that Python gives back then.</summary>
    internal static long Lend(TensorHandle tensor)
    {
        long token = Interlocked.Increment(ref s_token);
        s_arrays[token] = new(tensor.Footprint?.Retain(), tensor.Origin == Origin.Store);
        return token;
    }

    /// <summary>Counts a tensor for as long as the PyObject that it came from has its memory too.</summary>
    internal static void Borrow(object source, TensorHandle tensor)
    {
        if (tensor.Footprint is { } footprint)
        {
            s_latest[(uint)Interlocked.Increment(ref s_borrowed) % s_latest.Length] = s_sources.GetValue(source, _ => new(new(source), footprint.Retain()));
        }
    }

    /// <summary>To be called with the GIL, at the start of each call into Python.</summary>
    internal static void Settle(PythonNet python, IDisposable module)
    {
        if (s_python is null)
        {
            s_python = python;
            python.AtShutdown(Stop);
        }
        Array.ForEach(s_latest, source => source?.EndIfGone(python));
        EndArrays(python, module);
        if (Volatile.Read(ref s_swept) != Volatile.Read(ref s_asked))
        {
            python.EmptyQueue();
            if (EndArrays(python, module))
            {
                StoreWatch.Swept();
            }
        }
    }

    /// <summary>To be called after a collection. It returns at once.</summary>
    internal static void Sweep()
    {
        if (s_python is not null)
        {
            lock (s_lock)
            {
                s_asked++;
                s_isSweeping = s_isSweeping || StoreWatch.Start(SweepWhileAsked) is not null;
            }
        }
    }

    /// <summary>Gives the sweeper a moment, if an array pins anything.</summary>
    internal static void AwaitSweep()
    {
        lock (s_lock)
        {
            if (s_isSweeping && s_arrays.Any(each => each.Value.Pins))
            {
                Monitor.Wait(s_lock, SweepPatience);
            }
        }
    }

    /// <summary>Returns whether any of those that have ended was of a store.</summary>
    private static bool EndArrays(PythonNet python, IDisposable module)
    {
        bool pinned = false;
        while (!s_arrays.IsEmpty && python.TakeEnded(module) is not 0 and long token)
        {
            if (s_arrays.TryRemove(token, out Lent array))
            {
                // Python.NET empties its queue too, so any of them may have been garbage.
                array.Footprint?.Release(wasGarbage: true);
                pinned |= array.Pins;
            }
        }
        return pinned;
    }

    private static void SweepWhileAsked()
    {
        for (bool more = true; more;)
        {
            int asked = Volatile.Read(ref s_asked);
            GC.WaitForPendingFinalizers();
            lock (s_inPython)
            {
                s_python?.Visit();
            }
            lock (s_lock)
            {
                s_swept = asked;
                if (!(more = s_isSweeping = s_asked != asked))
                {
                    Monitor.PulseAll(s_lock);
                }
            }
        }
    }

    // Python ends a thread that asks for the GIL too late, which .NET does not survive. So the sweeper goes first.
    private static void Stop()
    {
        PythonNet? python = s_python;
        s_python = null;
        python?.WithoutGil(() =>
        {
            if (Monitor.TryEnter(s_inPython, ShutdownPatience))
            {
                Monitor.Exit(s_inPython);
            }
        });
    }

    private readonly record struct Lent(Footprint? Footprint, bool Pins);

    /// <summary>It is collected with its PyObject.</summary>
    private sealed class Source(WeakReference source, Footprint footprint)
    {
        private Footprint? _footprint = footprint;

        ~Source() => _footprint?.Release(wasGarbage: true);

        internal void EndIfGone(PythonNet python)
        {
            object? target = source.Target;
            if (_footprint is not null && (target is null || python.IsDisposed(target)))
            {
                Interlocked.Exchange(ref _footprint, null)?.Release(wasGarbage: target is null);
            }
        }
    }
}
