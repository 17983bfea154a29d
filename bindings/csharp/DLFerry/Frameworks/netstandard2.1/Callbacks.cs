// Entry points for Mono and IL2CPP. They are static and marked, so that they compile ahead of time.
//
// Unity's editor unloads a domain, code and all, while consumers may still hold its tensors and workers
// may still log. So every call passes through a gate, which closes before the domain's threads are
// aborted. That also ends their waits, so that no abort is raised in a poll, above native frames.
// A wake needs no gate: none comes once its wait is freed, and AsyncWait.cs frees them all.
// Nor does a write: StreamSink.cs ends the saves.

using System.Runtime.InteropServices;

namespace DLFerry.Interop;

internal unsafe partial struct Callbacks
{
    // A function pointer is valid only while its delegate lives.
    private static readonly ReleaseFunction s_release = OnRelease;
    private static readonly LogFunction s_log = OnLog;
    private static readonly PollFunction s_poll = OnPoll;
    private static readonly WakeFunction s_wake = OnWake;
    private static readonly WriteFunction s_write = OnWrite;

    private static readonly nint s_releaseAddress = Marshal.GetFunctionPointerForDelegate(s_release);
    private static readonly nint s_logAddress = Marshal.GetFunctionPointerForDelegate(s_log);
    private static readonly nint s_pollAddress = Marshal.GetFunctionPointerForDelegate(s_poll);

    // It is never freed, since the domain's threads may use it until the last moment.
    private static readonly dlf_gate* s_gate = OpenGate();

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    private delegate void ReleaseFunction(nint context);

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    private delegate void LogFunction(nint context, nint line);

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    private delegate int PollFunction(nint context);

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    private delegate void WakeFunction(nint context);

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    private delegate int WriteFunction(nint context, nint bytes, nuint size);

    /// <summary>Wakes the <see cref="AsyncWait"/> that its context roots.</summary>
    internal static nint Wake { get; } = Marshal.GetFunctionPointerForDelegate(s_wake);

    /// <summary>Gives bytes to the <see cref="StreamSink"/> that its context roots.</summary>
    internal static nint Write { get; } = Marshal.GetFunctionPointerForDelegate(s_write);

    internal static Callbacks Of(object? target)
    {
        var made = new Callbacks { Context = Root(target), Release = s_releaseAddress, Log = s_logAddress, Poll = s_pollAddress };
        Native.Check(Native.dlf_gate_guard(s_gate, &made.Context, &made.Release, &made.Log, &made.Poll));
        return made;
    }

    private static dlf_gate* OpenGate()
    {
        dlf_gate* gate;
        Native.Check(Native.dlf_gate_create(&gate));
        AppDomain.CurrentDomain.DomainUnload += (_, _) => Native.dlf_gate_close(s_gate);
        return gate;
    }

    [MonoPInvokeCallback(typeof(ReleaseFunction))]
    private static void OnRelease(nint context) => ReleaseTarget((void*)context);

    [MonoPInvokeCallback(typeof(LogFunction))]
    private static void OnLog(nint context, nint line) => LogToTarget((void*)context, (byte*)line);

    [MonoPInvokeCallback(typeof(PollFunction))]
    private static int OnPoll(nint context) => Cancellation.IsRequested ? 1 : 0;

    [MonoPInvokeCallback(typeof(WakeFunction))]
    private static void OnWake(nint context) => WakeTarget((void*)context);

    [MonoPInvokeCallback(typeof(WriteFunction))]
    private static int OnWrite(nint context, nint bytes, nuint size) => WriteToTarget((void*)context, (byte*)bytes, size);
}

/// <summary>Mono's compiler and IL2CPP know this attribute by its name alone.</summary>
[AttributeUsage(AttributeTargets.Method)]
internal sealed class MonoPInvokeCallbackAttribute(Type signature) : Attribute
{
    public Type Signature { get; } = signature;
}
