// Saves end before their domain's threads are aborted, so that no abort is raised above native frames.

namespace DLFerry.Interop;

internal sealed partial class StreamSink
{
    private static int s_open;
    private static volatile bool s_ending;

    static StreamSink() => AppDomain.CurrentDomain.DomainUnload += (_, _) =>
    {
        s_ending = true;
        SpinWait.SpinUntil(() => Interlocked.CompareExchange(ref s_open, 0, 0) == 0);
    };

    partial void Opened() => Interlocked.Increment(ref s_open);

    partial void Writing()
    {
        if (s_ending)
        {
            throw new OperationCanceledException("the save was given up, since the domain is ending");
        }
    }

    partial void Closed() => Interlocked.Decrement(ref s_open);
}
