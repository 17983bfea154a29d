using System.Diagnostics;

namespace DLFerry.Interop;

/// <summary>Makes a long wait out of short ones, for calls that change nothing when they time out.</summary>
internal static class SlicedWait
{
    private const long SliceMilliseconds = 100;

    /// <summary>Repeats <paramref name="attempt"/>, which is given a <c>timeout_ms</c>. A null timeout has no limit.</summary>
    internal static void Run(TimeSpan? timeout, Func<long, int> attempt, CancellationToken token)
    {
        long limit = Native.Milliseconds(timeout ?? Timeout.InfiniteTimeSpan, nameof(timeout));
        var clock = Stopwatch.StartNew();
        while (true)
        {
            token.ThrowIfCancellationRequested();
            long left = limit == Native.DLF_FOREVER ? long.MaxValue : Math.Max(limit - clock.ElapsedMilliseconds, 0);
            int status = attempt(Math.Min(left, SliceMilliseconds));
            if (status != Native.DLF_E_TIMEOUT || left <= SliceMilliseconds)
            {
                Native.Check(status);
                return;
            }
        }
    }
}
