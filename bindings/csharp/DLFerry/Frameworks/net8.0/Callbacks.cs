// Entry points for .NET, where a context's root keeps their code loaded.

using System.Runtime.InteropServices;

namespace DLFerry.Interop;

internal unsafe partial struct Callbacks
{
    /// <summary>Wakes the <see cref="AsyncWait"/> that its context roots.</summary>
    internal static nint Wake => (nint)(delegate* unmanaged<void*, void>)&OnWake;

    /// <summary>Gives bytes to the <see cref="StreamSink"/> that its context roots.</summary>
    internal static nint Write => (nint)(delegate* unmanaged<void*, byte*, nuint, int>)&OnWrite;

    internal static Callbacks Of(object? target) => new()
    {
        Context = Root(target),
        Release = (nint)(delegate* unmanaged<void*, void>)&OnRelease,
        Log = (nint)(delegate* unmanaged<void*, byte*, void>)&OnLog,
        Poll = (nint)(delegate* unmanaged<void*, int>)&OnPoll,
    };

    [UnmanagedCallersOnly]
    private static void OnRelease(void* context) => ReleaseTarget(context);

    [UnmanagedCallersOnly]
    private static void OnLog(void* context, byte* line) => LogToTarget(context, line);

    [UnmanagedCallersOnly]
    private static int OnPoll(void* context) => Cancellation.IsRequested ? 1 : 0;

    [UnmanagedCallersOnly]
    private static void OnWake(void* context) => WakeTarget(context);

    [UnmanagedCallersOnly]
    private static int OnWrite(void* context, byte* bytes, nuint size) => WriteToTarget(context, bytes, size);
}
