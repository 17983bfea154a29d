using DLFerry.Interop;

namespace DLFerry;

/// <summary>What a consumer needs of a tensor. One that falls short is copied.</summary>
[Flags]
public enum Need : uint
{
    /// <summary>Any layout will do.</summary>
    None = 0,

    /// <summary>Compact and row-major.</summary>
    Contiguous = Native.DLF_NEED_CONTIGUOUS,

    /// <summary>Not read-only.</summary>
    Writable = Native.DLF_NEED_WRITABLE,

    /// <summary>The first element lies on a multiple of 64 bytes.</summary>
    Aligned = Native.DLF_NEED_ALIGNED,

    /// <summary>No stride is negative.</summary>
    Forward = Native.DLF_NEED_FORWARD,

    /// <summary>A new row-major tensor, always.</summary>
    Copy = Native.DLF_NEED_COPY,

    /// <summary>Fail with <see cref="Status.NeedsCopy"/> rather than copy.</summary>
    NoCopy = Native.DLF_NEED_NO_COPY,
}
