// Named tensors, from a file or from a store.

using System.Collections.ObjectModel;
using DLFerry.Interop;

namespace DLFerry;

/// <summary>Named tensors, each made when it is asked for. They outlive the bundle.</summary>
public sealed unsafe partial class TensorBundle : IDisposable
{
    private readonly NativeHandle<dlf_bundle> _handle;
    private IReadOnlyList<string>? _names;
    private IReadOnlyList<SkippedEntry>? _skipped;

    /// <summary>Takes over a bundle that the library has just returned.</summary>
    /// <param name="bundle">The bundle.</param>
    /// <param name="origin">Where its memory is.</param>
    internal TensorBundle(dlf_bundle* bundle, Origin origin = Origin.Allocated)
    {
        Count = (int)Native.dlf_bundle_count(bundle);
        _handle = new(bundle, Native.dlf_bundle_close, nameof(TensorBundle));
        IsFromStore = origin == Origin.Store;
        if (IsFromStore)
        {
            StoreWatch.Pinned();
        }
        else
        {
            _handle.Charge(origin == Origin.Mapped ? Footprint.PerMapping : SizeOf(bundle));
        }
        TensorScope.Enter(_handle);
        GC.KeepAlive(_handle);
    }

    /// <summary>The number of members.</summary>
    public int Count { get; }

    /// <summary>The members' names, in order. The one member of a .npy file is named <c>""</c>.</summary>
    public IReadOnlyList<string> Names => _names ??= ReadNames();

    /// <summary>What the file holds besides its members and its metadata.</summary>
    public IReadOnlyList<SkippedEntry> Skipped => _skipped ??= ReadSkipped();

    /// <summary>The metadata, as the text of a JSON object.</summary>
    public string Metadata
    {
        get
        {
            using var bundle = Hold();
            return Utf8.Decode(Native.dlf_bundle_metadata(bundle));
        }
    }

    /// <summary>Whether it holds a tree that is more than a dictionary of its members.</summary>
    public bool IsTree
    {
        get
        {
            using var bundle = Hold();
            return Native.dlf_bundle_is_tree(bundle);
        }
    }

    internal IHandle Handle => _handle;

    /// <summary>A bundle of tensors that are at hand. It shares their memory, so they may be disposed at once.</summary>
    public static TensorBundle Of(IEnumerable<KeyValuePair<string, DLTensor>> members)
    {
        using var held = new Members(members);
        dlf_bundle* made;
        fixed (byte** names = held.Names)
        fixed (DLManagedTensorVersioned** tensors = held.Tensors)
        {
            Native.Check(Native.dlf_bundle_new(held.Names.Count, names, tensors, &made));
        }
        return new TensorBundle(made);
    }

    /// <summary>The tree that was put, saved or sent, or else a dictionary of the members. It owns its tensors, and outlives the bundle.</summary>
    public TensorTree Unpack()
    {
        using var bundle = Hold();
        dlf_tree* tree;
        Native.Check(Native.dlf_bundle_unpack(bundle, &tree));
        try
        {
            nuint count;
            return new TensorTree(Native.dlf_tree_nodes(tree, &count));
        }
        finally
        {
            Native.dlf_tree_free(tree);
        }
    }

    /// <summary>A member's dtype and layout. None of its data is read.</summary>
    /// <exception cref="KeyNotFoundException">There is no such member.</exception>
    public TensorInfo Describe(string name)
    {
        using var bundle = Hold();
        dlf_desc desc;
        fixed (byte* text = Utf8.Encode(name))
        {
            Native.Check(Native.dlf_bundle_describe(bundle, text, &desc));
        }
        return new TensorInfo(desc);
    }

    /// <summary>Whether there is a member with this name.</summary>
    public bool Contains(string name)
    {
        using var bundle = Hold();
        fixed (byte* text = Utf8.Encode(name))
        {
            return Native.dlf_bundle_contains(bundle, text);
        }
    }

    /// <summary>A member's tensor: a view where it can be, and otherwise a copy, as its origin says.</summary>
    /// <exception cref="KeyNotFoundException">There is no such member.</exception>
    public DLTensor Get(string name)
    {
        using var bundle = Hold();
        DLManagedTensorVersioned* made;
        fixed (byte* text = Utf8.Encode(name))
        {
            Native.Check(Native.dlf_bundle_get(bundle, text, &made));
        }
        return DLTensor.Adopt(made);
    }

    /// <summary>The bytes of the entry of <see cref="Skipped"/> at <paramref name="index"/>: a view or a copy, as a member would be.</summary>
    public DLTensor<byte> GetSkippedBytes(int index)
    {
        ThrowIfNegative(index);
        ThrowIfGreaterThanOrEqual(index, Skipped.Count);
        using var bundle = Hold();
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_bundle_skipped_bytes(bundle, (nuint)index, &made));
        return (DLTensor<byte>)DLTensor.Adopt(made);
    }

    /// <summary>Closes the bundle. The tensors that it gave stay valid.</summary>
    public void Dispose() => _handle.Dispose();

    internal Held<dlf_bundle> Hold() => _handle.Hold();

    /// <summary>As <see cref="Hold()"/>, for the bundles of a C array.</summary>
    internal static HeldArray<dlf_bundle> Hold(IEnumerable<TensorBundle> bundles) => new(bundles.Select(bundle => bundle._handle));

    private static long SizeOf(dlf_bundle* bundle)
    {
        long bytes = 0;
        for (nuint index = 0; index < Native.dlf_bundle_count(bundle); index++)
        {
            dlf_desc desc;
            if (Native.dlf_bundle_describe(bundle, Native.dlf_bundle_name(bundle, index), &desc) == Native.DLF_OK)
            {
                bytes += Footprint.SizeOf(DType.FromRaw(desc.dtype), new(desc.shape, desc.ndim));
            }
        }
        return bytes;
    }

    private ReadOnlyCollection<string> ReadNames()
    {
        using var bundle = Hold();
        string[] names = new string[Count];
        for (uint index = 0; index < names.Length; index++)
        {
            names[index] = Utf8.Decode(Native.dlf_bundle_name(bundle, index));
        }
        return new(names);
    }

    private ReadOnlyCollection<SkippedEntry> ReadSkipped()
    {
        using var bundle = Hold();
        var skipped = new SkippedEntry[Native.dlf_bundle_skipped_count(bundle)];
        for (uint index = 0; index < skipped.Length; index++)
        {
            skipped[index] = new(Utf8.Decode(Native.dlf_bundle_skipped_name(bundle, index)), Utf8.Decode(Native.dlf_bundle_skipped_cause(bundle, index)));
        }
        return new(skipped);
    }
}
