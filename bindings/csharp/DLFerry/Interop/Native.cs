// Finds and checks the native library, and turns its statuses into exceptions.

using System.Diagnostics;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

// Every signature is blittable as it stands, which also makes bool one byte, as in C.
[assembly: DisableRuntimeMarshalling]

namespace DLFerry.Interop;

internal static unsafe partial class Native
{
    private const string Library = "dlferry";
    private const string PathVariable = "DLFERRY_LIBRARY";

    private static nint s_library;

    static Native() => NativeLibrary.SetDllImportResolver(typeof(Native).Assembly, Resolve);

    /// <summary>Throws unless the call succeeded. Give the path if the call was about a file.</summary>
    [StackTraceHidden]
    internal static void Check(int status, string? path = null)
    {
        if (status != DLF_OK)
        {
            throw Failure(status, path);
        }
    }

    /// <summary>The exception for the call that has just failed on this thread.</summary>
    internal static Exception Failure(int status, string? path = null) =>
        DLFerryException.Create((Status)status, Utf8.Decode(dlf_last_error()), path);

    /// <summary>A <c>timeout_ms</c>, rounded up so that a short wait is still a wait. Null has no limit.</summary>
    internal static long Milliseconds(TimeSpan? timeout, [CallerArgumentExpression(nameof(timeout))] string? name = null)
    {
        if (timeout is not TimeSpan limit || limit == Timeout.InfiniteTimeSpan)
        {
            return DLF_FOREVER;
        }
        ArgumentOutOfRangeException.ThrowIfLessThan(limit, TimeSpan.Zero, name);
        return (long)Math.Ceiling(limit.TotalMilliseconds);
    }

    private static nint Resolve(string name, Assembly assembly, DllImportSearchPath? searchPath)
    {
        // The runtime asks once for each function.
        if (s_library == 0)
        {
            s_library = Load(assembly, searchPath);
        }
        return s_library;
    }

    private static nint Load(Assembly assembly, DllImportSearchPath? searchPath)
    {
        string? path = Environment.GetEnvironmentVariable(PathVariable);
        nint library;
        if (!string.IsNullOrEmpty(path))
        {
            library = NativeLibrary.Load(path);
        }
        else if (!NativeLibrary.TryLoad(path = Library, assembly, searchPath, out library)
            && !NativeLibrary.TryLoad(path = "libdlferry.so.1", assembly, searchPath, out library))
        {
            throw new DllNotFoundException(
                $"libdlferry is neither beside the application nor on the system's library path; set {PathVariable} to its path");
        }
        uint found = ((delegate* unmanaged<uint>)NativeLibrary.GetExport(library, nameof(dlf_abi_version)))();
        return found >= DLF_ABI_VERSION
            ? library
            : throw new DllNotFoundException($"{path} has ABI version {found}, and this assembly needs at least {DLF_ABI_VERSION}");
    }
}
