using DLFerry.Interop;

namespace DLFerry;

/// <summary>How a file is mapped.</summary>
public enum MapMode : uint
{
    /// <summary>Read-only.</summary>
    Read = Native.DLF_MAP_READ,

    /// <summary>Writable and copy-on-write: the file never changes.</summary>
    Private = Native.DLF_MAP_PRIVATE,

    /// <summary>Writes reach the file.</summary>
    Shared = Native.DLF_MAP_SHARED,

    /// <summary>As <see cref="Shared"/>, on a new file with no header.</summary>
    Create = Native.DLF_MAP_CREATE,
}
