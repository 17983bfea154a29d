using System.Text;
using DLFerry.Interop;

namespace DLFerry;

/// <summary>Where a store's object is in its life.</summary>
public enum StoreObjectState
{
    /// <summary>It is being filled.</summary>
    Unsealed = Native.DLF_STATE_UNSEALED,

    /// <summary>It is visible.</summary>
    Sealed = Native.DLF_STATE_SEALED,

    /// <summary>It was removed, taken or replaced, and is still being read.</summary>
    Removed = Native.DLF_STATE_REMOVED,
}

/// <summary>What was known about a store's object at one moment, without getting it.</summary>
public sealed class StoreEntry
{
    private readonly long[] _shape;

    private unsafe StoreEntry(dlf_store_entry* entry)
    {
        Key = Encoding.UTF8.GetString(entry->key, (int)entry->key_size);
        Sequence = (long)entry->sequence;
        ByteLength = (long)entry->nbytes;
        MetadataLength = (long)entry->metadata_size;
        MemberCount = (int)entry->members;
        DType = entry->members == 0 ? DLFerry.DType.FromRaw(entry->dtype) : null;
        _shape = new ReadOnlySpan<long>(entry->shape, entry->ndim).ToArray();
        State = (StoreObjectState)entry->state;
        IsEvictable = entry->evictable;
        IsPinned = entry->pinned;
    }

    /// <summary>The key.</summary>
    public string Key { get; }

    /// <inheritdoc cref="StoredInfo.Sequence"/>
    public long Sequence { get; }

    /// <summary>The bytes of its tensors.</summary>
    public long ByteLength { get; }

    /// <summary>The bytes of its metadata.</summary>
    public long MetadataLength { get; }

    /// <summary>A bundle's number of members; 0 for a tensor.</summary>
    public int MemberCount { get; }

    /// <summary>A tensor's element type; null for a bundle.</summary>
    public DType? DType { get; }

    /// <summary>A tensor's extents; empty for a bundle.</summary>
    public ReadOnlySpan<long> Shape => _shape;

    /// <summary>Always sealed in <see cref="TensorStore.List(string)"/>.</summary>
    public StoreObjectState State { get; }

    /// <summary>Whether it may be dropped for room.</summary>
    public bool IsEvictable { get; }

    /// <summary>Whether any client holds it.</summary>
    public bool IsPinned { get; }

    /// <summary>The key, and what it holds.</summary>
    public override string ToString() =>
        DType is null ? $"{Key}: bundle of {MemberCount}" : $"{Key}: {DType} [{string.Join(", ", _shape)}]";

    internal static unsafe StoreEntry[] ReadAll(dlf_store_listing* listing)
    {
        var entries = new StoreEntry[Native.dlf_store_listing_count(listing)];
        for (int index = 0; index < entries.Length; index++)
        {
            entries[index] = new StoreEntry(Native.dlf_store_listing_entry(listing, (nuint)index));
        }
        return entries;
    }
}
