// Workers inside a program.

using System.Collections.Concurrent;
using System.Diagnostics;
using DLFerry.Interop;

namespace DLFerry.Remote;

/// <summary>How a worker runs calls. A zero value means the default.</summary>
public sealed record WorkerOptions
{
    /// <summary>A call that takes longer fails. The default is ten minutes.</summary>
    public TimeSpan TimeLimit { get; init; }

    /// <summary>The threads that one call may use. The default is one for each core.</summary>
    public int Threads { get; init; }

    /// <summary>How many of the most recently used plans stay loaded. The default is 16.</summary>
    public int CachedPlans { get; init; }

    /// <summary>Whether to write each call to standard error.</summary>
    public bool Log { get; init; }

    /// <summary>
    /// Is given each line of the log, on the worker's thread. It must not stop or dispose the worker.
    /// What it throws is written to <see cref="Trace"/>.
    /// </summary>
    public Action<string>? OnLog { get; init; }
}

/// <summary>Runs a location's calls on a thread of this process, until it is stopped or disposed, whether or not it is kept.</summary>
public sealed unsafe partial class Worker : IDisposable
{
    // Those that have not been asked to stop. Collecting one would stop it at a time that no one chose.
    private static readonly ConcurrentDictionary<Worker, bool> s_serving = new();

    private readonly NativeHandle<dlf_worker> _handle;

    // Holding a tensor needs it open, so it must not be collected first.
    private readonly Location _location;

    internal Worker(Location location, WorkerOptions options)
    {
        ThrowIfNegative(options.Threads);
        ThrowIfNegative(options.CachedPlans);
        dlf_worker_options raw = new()
        {
            struct_size = (uint)sizeof(dlf_worker_options),
            flags = options.Log ? Native.DLF_WORKER_LOG : 0,
            time_limit_ms = Native.Milliseconds(options.TimeLimit),
            threads = (uint)options.Threads,
            cached_plans = (uint)options.CachedPlans,
        };
        using var held = location.Handle.Hold();
        if (options.OnLog is not null)
        {
            var callbacks = Callbacks.Of(options.OnLog);
            raw.log = callbacks.Log;
            raw.log_release = callbacks.Release;
            raw.log_context = callbacks.Context;
        }
        dlf_worker* made;
        Native.Check(Native.dlf_worker_start(held, &raw, &made));
        _handle = new(made, Native.dlf_worker_free, nameof(Worker), Native.dlf_worker_release);
        _location = location;
        Name = Utf8.Decode(Native.dlf_worker_name(made));
        s_serving[this] = true;
    }

    /// <summary>The name that it has in the errors of its calls.</summary>
    public string Name { get; }

    /// <summary>How many calls it has run, failed ones included.</summary>
    public long Calls
    {
        get
        {
            using var worker = _handle.Hold();
            return (long)Native.dlf_worker_calls(worker);
        }
    }

    /// <summary>Asks it to stop after its current call, and waits for that. After a timeout it is still stopping.</summary>
    public void Stop(TimeSpan? timeout = null, CancellationToken cancellationToken = default)
    {
        using var wait = new Cancellation(timeout, _handle, token: cancellationToken);
        using var worker = _handle.Hold();
        s_serving.TryRemove(this, out _);
        Native.Check(Native.dlf_worker_stop(worker, wait.Milliseconds));
    }

    /// <summary>Stops it, and waits for its current call.</summary>
    public void Dispose()
    {
        s_serving.TryRemove(this, out _);
        _handle.Dispose();
    }
}
