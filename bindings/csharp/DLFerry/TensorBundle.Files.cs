// Opening and saving files of named tensors, at a path or in memory.

using DLFerry.Interop;

namespace DLFerry;

public sealed unsafe partial class TensorBundle
{
    /// <summary>Maps a file, whose format is recognised by its content, and reads only its headers.</summary>
    /// <param name="path">A .npy, .npz, .safetensors, PyTorch, GGUF or .t7 file, or a sharded checkpoint's index, first part or folder.</param>
    /// <param name="mode">Whether the tensors are writable, and whether writes reach the file.</param>
    /// <param name="copy">When getting a member copies it.</param>
    /// <param name="unaligned">Views a member that is not aligned to its element too. Code that is given its address must allow for that.</param>
    public static TensorBundle Open(string path, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false) =>
        OpenFile(path, ModeBits(mode, copy, unaligned));

    /// <summary>As <see cref="Open(string, MapMode, CopyMode, bool)"/>, but it reads all of an .npz or a PyTorch file, and refuses it if a checksum is wrong.</summary>
    public static TensorBundle OpenVerified(string path, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false) =>
        OpenFile(path, ModeBits(mode, copy, unaligned) | Native.DLF_FILE_VERIFY);

    /// <summary>As <see cref="Open(string, MapMode, CopyMode, bool)"/>, but a .npy file that was cut short opens, for as many whole rows as it has.</summary>
    public static TensorBundle OpenWholeRows(string path, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false) =>
        OpenFile(path, ModeBits(mode, copy, unaligned) | Native.DLF_FILE_WHOLE_ROWS);

    /// <summary>As <see cref="Open(string, MapMode, CopyMode, bool)"/>, from a file's contents, which the members view and keep alive.</summary>
    /// <param name="bytes">A contiguous tensor of bytes.</param>
    /// <param name="mode"><see cref="MapMode.Shared"/> gives writable views of writable bytes.</param>
    /// <param name="copy">When getting a member copies it.</param>
    /// <param name="unaligned">Views a member that is not aligned to its element too. Code that is given its address must allow for that.</param>
    public static TensorBundle OpenBytes(DLTensor bytes, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false) =>
        OpenMemory(bytes, ModeBits(mode, copy, unaligned));

    /// <summary>As <see cref="Open(string, MapMode, CopyMode, bool)"/>, from a file's contents, which stay pinned and must not change while they are viewed.</summary>
    public static TensorBundle OpenBytes(ReadOnlyMemory<byte> bytes, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false)
    {
        using var source = DLTensor.Wrap(bytes, [bytes.Length]);
        return OpenBytes(source, MapMode.Read, copy, unaligned);
    }

    /// <summary>As <see cref="OpenBytes(DLTensor, MapMode, CopyMode, bool)"/>, with the checks of <see cref="OpenVerified(string, MapMode, CopyMode, bool)"/>.</summary>
    public static TensorBundle OpenBytesVerified(DLTensor bytes, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false) =>
        OpenMemory(bytes, ModeBits(mode, copy, unaligned) | Native.DLF_FILE_VERIFY);

    /// <summary>As <see cref="OpenBytes(ReadOnlyMemory{byte}, CopyMode, bool)"/>, with the checks of <see cref="OpenVerified(string, MapMode, CopyMode, bool)"/>.</summary>
    public static TensorBundle OpenBytesVerified(ReadOnlyMemory<byte> bytes, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false)
    {
        using var source = DLTensor.Wrap(bytes, [bytes.Length]);
        return OpenBytesVerified(source, MapMode.Read, copy, unaligned);
    }

    /// <summary>
    /// Saves named tensors of any strides. If it fails or is killed, what was at the path stays whole,
    /// and tensors that view it stay valid either way, unless the file is itself mounted.
    /// </summary>
    /// <exception cref="NotSupportedException">The format cannot hold a dtype. Nothing has been written.</exception>
    public static void Save(string path, IEnumerable<KeyValuePair<string, DLTensor>> members, SaveOptions? options = null)
    {
        options ??= new();
        using var held = new Members(members);
        using var kept = options.HoldKept();
        fixed (byte* file = Utf8.Encode(path), format = options.EncodeFormat(), metadata = options.EncodeMetadata())
        fixed (byte** names = held.Names)
        fixed (DLManagedTensorVersioned** tensors = held.Tensors)
        {
            dlf_save_options raw = options.ToNative(format, metadata, kept);
            Native.Check(Native.dlf_save(file, held.Names.Count, names, tensors, &raw), path);
        }
    }

    /// <summary>As <see cref="Save(string, IEnumerable{KeyValuePair{string, DLTensor}}, SaveOptions)"/>, into a new tensor of bytes. <paramref name="format"/> replaces that of the options.</summary>
    public static DLTensor<byte> SaveBytes(FileFormat format, IEnumerable<KeyValuePair<string, DLTensor>> members, SaveOptions? options = null)
    {
        options = (options ?? new()) with { Format = format };
        using var held = new Members(members);
        using var kept = options.HoldKept();
        DLManagedTensorVersioned* made;
        fixed (byte* formatName = options.EncodeFormat(), metadata = options.EncodeMetadata())
        fixed (byte** names = held.Names)
        fixed (DLManagedTensorVersioned** tensors = held.Tensors)
        {
            dlf_save_options raw = options.ToNative(formatName, metadata, kept);
            Native.Check(Native.dlf_save_bytes(held.Names.Count, names, tensors, &raw, &made));
        }
        return (DLTensor<byte>)DLTensor.Adopt(made);
    }

    /// <summary>As <see cref="Save(string, IEnumerable{KeyValuePair{string, DLTensor}}, SaveOptions)"/>, for a tree, which <see cref="TensorTree"/> describes. A .npy file cannot hold one.</summary>
    public static void SaveTree(string path, object? tree, SaveOptions? options = null)
    {
        options ??= new();
        using var flat = new FlatTree(tree);
        using var kept = options.HoldKept();
        fixed (byte* file = Utf8.Encode(path), format = options.EncodeFormat(), metadata = options.EncodeMetadata())
        fixed (dlf_tree_node* nodes = flat)
        {
            dlf_save_options raw = options.ToNative(format, metadata, kept);
            Native.Check(Native.dlf_save_tree(file, flat.Count, nodes, &raw), path);
        }
    }

    /// <summary>As <see cref="SaveBytes"/>, for a tree.</summary>
    public static DLTensor<byte> SaveTreeBytes(FileFormat format, object? tree, SaveOptions? options = null)
    {
        options = (options ?? new()) with { Format = format };
        using var flat = new FlatTree(tree);
        using var kept = options.HoldKept();
        DLManagedTensorVersioned* made;
        fixed (byte* formatName = options.EncodeFormat(), metadata = options.EncodeMetadata())
        fixed (dlf_tree_node* nodes = flat)
        {
            dlf_save_options raw = options.ToNative(formatName, metadata, kept);
            Native.Check(Native.dlf_save_tree_bytes(flat.Count, nodes, &raw, &made));
        }
        return (DLTensor<byte>)DLTensor.Adopt(made);
    }

    /// <summary>Gets each member when its turn comes. Each tensor is the caller's to dispose.</summary>
    public IEnumerable<KeyValuePair<string, DLTensor>> GetAll() => Names.Select(name => KeyValuePair.Create(name, Get(name)));

    private static TensorBundle OpenFile(string path, uint mode)
    {
        dlf_bundle* made;
        fixed (byte* file = Utf8.Encode(path))
        {
            Native.Check(Native.dlf_file_open(file, mode, &made), path);
        }
        return new TensorBundle(made, Origin.Mapped);
    }

    private static TensorBundle OpenMemory(DLTensor bytes, uint mode)
    {
        ThrowIfNull(bytes);
        using var source = bytes.Hold();
        dlf_bundle* made;
        Native.Check(Native.dlf_file_open_bytes(source, mode, &made));
        return new TensorBundle(made);
    }

    private static uint ModeBits(MapMode mode, CopyMode copy, bool unaligned) =>
        (uint)mode | (uint)copy | (unaligned ? Native.DLF_FILE_UNALIGNED : 0);
}
