// What a tensor or a bundle knows about the store object that it came from.

using DLFerry.Interop;

namespace DLFerry;

/// <summary>One version of a key.</summary>
public sealed class StoredInfo
{
    internal unsafe StoredInfo(DLManagedTensorVersioned* tensor)
    {
        Key = Utf8.Decode(Native.dlf_store_key(tensor));
        Sequence = (long)Native.dlf_store_sequence(tensor);
        ulong size;
        void* metadata = Native.dlf_store_metadata(tensor, &size);
        Metadata = new ReadOnlySpan<byte>(metadata, checked((int)size)).ToArray();
    }

    /// <summary>The key.</summary>
    public string Key { get; }

    /// <summary>A number that rises with each seal in the store; 0 while the object is unsealed.</summary>
    public long Sequence { get; }

    /// <summary>A copy of the bytes that were put with it.</summary>
    public ReadOnlyMemory<byte> Metadata { get; }
}

public unsafe partial class DLTensor
{
    /// <summary>The store object that this tensor is, views or is a member of; null for any other tensor.</summary>
    public StoredInfo? Stored
    {
        get
        {
            using var tensor = Hold();
            return Native.dlf_store_key(tensor) == null ? null : new StoredInfo(tensor);
        }
    }
}

public sealed partial class TensorBundle
{
    /// <summary>The store object that this bundle is; null for a file.</summary>
    public StoredInfo? Stored
    {
        get
        {
            _handle.ThrowIfDisposed();
            using DLTensor? member = IsFromStore ? Get(Names[0]) : null;
            return member?.Stored;
        }
    }

    internal bool IsFromStore { get; init; }
}
