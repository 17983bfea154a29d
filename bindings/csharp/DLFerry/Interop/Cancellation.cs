// Lets a token, or the disposal of the object that is being waited on, end a native wait.

namespace DLFerry.Interop;

/// <summary>Covers the native calls of this thread until it is disposed, which must happen once.</summary>
internal readonly unsafe ref struct Cancellation
{
    private readonly dlf_cancel* _flag;
    private readonly dlf_cancel* _previous;
    private readonly CancellationToken _token;
    private readonly CancellationTokenRegistration _onToken;
    private readonly CancellationTokenRegistration _onDisposal;
    private readonly string _owner;

    /// <param name="milliseconds">The call's timeout.</param>
    /// <param name="owner">The public type to name in an <see cref="ObjectDisposedException"/>.</param>
    /// <param name="disposal">Cancelled when that object is disposed.</param>
    /// <param name="token">The caller's.</param>
    internal Cancellation(long milliseconds, string owner, CancellationToken disposal, CancellationToken token)
    {
        token.ThrowIfCancellationRequested();
        _owner = owner;
        _token = token;
        if (milliseconds == 0 && !token.CanBeCanceled)
        {
            return;
        }
        dlf_cancel* flag;
        Native.Check(Native.dlf_cancel_create(&flag));
        _flag = flag;
        object boxed = (nint)flag;
        _onToken = token.UnsafeRegister(Trigger, boxed);
        _onDisposal = disposal.UnsafeRegister(Trigger, boxed);
        _previous = Native.dlf_cancel_bind(flag);
    }

    /// <summary>As <see cref="Native.Check"/>, where a cancelled wait throws what ended it.</summary>
    internal void Check(int status)
    {
        if (status == Native.DLF_E_CANCELLED)
        {
            throw _token.IsCancellationRequested
                ? DLFerryException.Cancelled(Utf8.Decode(Native.dlf_last_error()), _token)
                : new ObjectDisposedException(_owner);
        }
        Native.Check(status);
    }

    public void Dispose()
    {
        if (_flag != null)
        {
            // Each waits for a callback that is under way, so none can touch the flag afterwards.
            _onToken.Dispose();
            _onDisposal.Dispose();
            Native.dlf_cancel_bind(_previous);
            Native.dlf_cancel_free(_flag);
        }
    }

    private static void Trigger(object? flag) => Native.dlf_cancel_trigger((dlf_cancel*)(nint)flag!);
}
