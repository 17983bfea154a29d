using DLFerry.Interop;

namespace DLFerry;

/// <summary>How to open a <see cref="TensorAppender"/>.</summary>
public sealed record AppendOptions
{
    /// <summary>Makes each flush wait for the disk, so that its rows survive a power cut.</summary>
    public bool Sync { get; init; }

    /// <summary>Continues a file that was cut short, after as many whole rows as it has.</summary>
    public bool WholeRows { get; init; }

    internal uint Flags => (Sync ? Native.DLF_APPEND_SYNC : 0) | (WholeRows ? Native.DLF_APPEND_WHOLE_ROWS : 0);
}
