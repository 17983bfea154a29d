// Lets a token, or the disposal of the object that is being waited on, end a native wait.

namespace DLFerry.Interop;

/// <summary>Covers the native calls of this thread until it is disposed, which must happen once.</summary>
internal readonly unsafe ref struct Cancellation
{
    // One flag serves every thread, since it asks on the thread that waits.
    private static dlf_cancel* s_flag;

    [ThreadStatic]
    private static (CancellationToken Token, IHandle? Owner, IHandle? Other) t_causes;

    private readonly dlf_cancel* _previous;
    private readonly bool _bound;

    /// <summary>Disposing <paramref name="owner"/> or <paramref name="other"/> ends a call whose timeout is not zero.</summary>
    internal Cancellation(TimeSpan? timeout, IHandle? owner = null, IHandle? other = null, CancellationToken token = default)
    {
        Milliseconds = Native.Milliseconds(timeout);
        token.ThrowIfCancellationRequested();
        if (Milliseconds == 0 && !token.CanBeCanceled)
        {
            return;
        }
        if (s_flag == null)
        {
            dlf_cancel* flag;
            var callbacks = Callbacks.Of(null);
            Native.Check(Native.dlf_cancel_create_polled(callbacks.Poll, callbacks.Context, &flag));
            s_flag = flag;
        }
        t_causes = (token, owner, other);
        _previous = Native.dlf_cancel_bind(s_flag);
        _bound = true;
    }

    /// <summary>The timeout, as the library takes it.</summary>
    internal long Milliseconds { get; }

    /// <summary>Whether this thread's wait is to end.</summary>
    internal static bool IsRequested => t_causes.Token.IsCancellationRequested || Disposed is not null;

    private static IHandle? Disposed =>
        t_causes.Owner is { IsDisposed: true } ? t_causes.Owner : t_causes.Other is { IsDisposed: true } ? t_causes.Other : null;

    internal static T Run<T>(Func<T> call, CancellationToken token)
    {
        using var wait = new Cancellation(TimeSpan.Zero, token: token);
        return call();
    }

    internal static void Run(Action call, CancellationToken token)
    {
        using var wait = new Cancellation(TimeSpan.Zero, token: token);
        call();
    }

    /// <summary>The exception for this thread's cancelled wait. A task looks for its token in it.</summary>
    internal static Exception Failure(string message) =>
        Disposed is { } handle && !t_causes.Token.IsCancellationRequested
            ? handle.UsedLate()
            : new OperationCanceledException(message, t_causes.Token);

    public void Dispose()
    {
        if (_bound)
        {
            Native.dlf_cancel_bind(_previous);
            t_causes = default;
        }
    }
}
