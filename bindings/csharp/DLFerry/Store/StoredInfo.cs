// What a tensor or a bundle knows about the store object that it came from.

using System.Text;
using DLFerry.Interop;

namespace DLFerry;

/// <summary>One version of a key.</summary>
public sealed class StoredInfo
{
    private readonly int _kind;

    internal unsafe StoredInfo(DLManagedTensorVersioned* tensor)
    {
        Key = Utf8.Decode(Native.dlf_store_key(tensor));
        Sequence = (long)Native.dlf_store_sequence(tensor);
        ulong size;
        void* metadata = Native.dlf_store_metadata(tensor, &size);
        Metadata = new ReadOnlySpan<byte>(metadata, checked((int)size)).ToArray();
        _kind = Native.dlf_store_metadata_kind(tensor);
    }

    /// <summary>The key.</summary>
    public string Key { get; }

    /// <summary>A number that rises with each seal in the store; 0 while the object is unsealed.</summary>
    public long Sequence { get; }

    /// <summary>A copy of the bytes that were put with it.</summary>
    public ReadOnlyMemory<byte> Metadata { get; }

    /// <summary>The metadata if it was put as text; otherwise null.</summary>
    public string? MetadataText => _kind == Native.DLF_METADATA_TEXT ? Encoding.UTF8.GetString(Metadata.Span) : null;

    /// <summary>The metadata if it was put as a JSON object; otherwise null.</summary>
    public string? MetadataJson => _kind == Native.DLF_METADATA_JSON ? Encoding.UTF8.GetString(Metadata.Span) : null;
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

public sealed unsafe partial class TensorBundle
{
    /// <summary>The store object that this bundle is; null for a file.</summary>
    public StoredInfo? Stored
    {
        get
        {
            _handle.ThrowIfDisposed();
            using DLTensor? member = IsFromStore ? First() : null;
            return member?.Stored;
        }
    }

    internal bool IsFromStore { get; }

    /// <summary>The first member, listed or not. A store's bundle has one even if it is a tree with no tensor.</summary>
    internal DLTensor First()
    {
        using var bundle = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_bundle_first(bundle, &made));
        return DLTensor.Adopt(made);
    }
}
