using DLFerry.Interop;

namespace DLFerry;

/// <summary>When getting a member of a file copies it.</summary>
public enum CopyMode : uint
{
    /// <summary>If it is compressed, byte-swapped, text or not aligned to its element.</summary>
    IfNeeded = 0,

    /// <summary>Such a member fails with <see cref="Status.NeedsCopy"/>.</summary>
    Never = Native.DLF_FILE_NO_COPY,

    /// <summary>Each tensor is a writable copy, which does not depend on the file or the bytes.</summary>
    Always = Native.DLF_FILE_COPY,
}
