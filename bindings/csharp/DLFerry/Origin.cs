using DLFerry.Interop;

namespace DLFerry;

/// <summary>Where a tensor's storage came from.</summary>
public enum Origin
{
    /// <summary>Allocated by dlferry, which includes every copy.</summary>
    Allocated = Native.DLF_ORIGIN_ALLOCATED,

    /// <summary>The caller's memory.</summary>
    Wrapped = Native.DLF_ORIGIN_WRAPPED,

    /// <summary>Another DLPack producer's tensor.</summary>
    Imported = Native.DLF_ORIGIN_IMPORTED,

    /// <summary>A mapped file.</summary>
    Mapped = Native.DLF_ORIGIN_MAPPED,

    /// <summary>An object in a store.</summary>
    Store = Native.DLF_ORIGIN_STORE,
}
