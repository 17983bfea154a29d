using DLFerry.Interop;

namespace DLFerry;

/// <summary>What wrapped memory allows, and how it is laid out: DLPack's flags.</summary>
[Flags]
public enum TensorOptions : ulong
{
    /// <summary>Writable, and packed if the elements are smaller than a byte.</summary>
    None = 0,

    /// <summary>The elements must not be written.</summary>
    ReadOnly = Native.DLF_FLAG_READ_ONLY,

    /// <summary>Each element that is smaller than a byte has a byte to itself.</summary>
    SubbytePadded = Native.DLF_FLAG_SUBBYTE_PADDED,
}
