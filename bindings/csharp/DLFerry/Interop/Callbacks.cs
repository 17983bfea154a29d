// All that native code may call. Each framework supplies the entry points, Of, Wake and Write, in Frameworks/.

using System.Diagnostics;
using System.Runtime.InteropServices;

namespace DLFerry.Interop;

/// <summary>The addresses of functions, and their context. None of them throws.</summary>
internal unsafe partial struct Callbacks
{
    /// <summary>Roots the target until <see cref="Release"/> is called.</summary>
    internal void* Context;

    /// <summary>Lets the target go, and releases it if it is an <see cref="Owner"/>.</summary>
    internal nint Release;

    /// <summary>Gives a line to the target, which is an <c>Action&lt;string&gt;</c>.</summary>
    internal nint Log;

    /// <summary>Asks whether the thread's <see cref="Cancellation"/> ends its wait.</summary>
    internal nint Poll;

    private static void* Root(object? target) => (void*)GCHandle.ToIntPtr(GCHandle.Alloc(target));

    private static void ReleaseTarget(void* context)
    {
        var root = GCHandle.FromIntPtr((nint)context);
        var owner = root.Target as Owner;
        root.Free();
        owner?.Release();
    }

    private static void WakeTarget(void* context) => ((AsyncWait)GCHandle.FromIntPtr((nint)context).Target!).Wake();

    private static int WriteToTarget(void* context, byte* bytes, nuint size) =>
        ((StreamSink)GCHandle.FromIntPtr((nint)context).Target!).Write(bytes, size);

    private static void LogToTarget(void* context, byte* line)
    {
        try
        {
            ((Action<string>)GCHandle.FromIntPtr((nint)context).Target!)(Utf8.Decode(line));
        }
        catch (Exception error)
        {
            Report.Quietly(() => Trace.TraceError($"A worker's log callback threw: {error}"));
        }
    }
}
