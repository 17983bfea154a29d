// Opening from and saving to streams. None need seek, and none is flushed or closed.

using DLFerry.Interop;

namespace DLFerry;

public sealed partial class TensorBundle
{
    /// <summary>Reads the rest of a stream into memory, once. The members view that memory and keep it alive.</summary>
    /// <param name="stream">It ends where the file does, and stays open.</param>
    /// <param name="mode"><see cref="MapMode.Shared"/> gives writable views, except of an .npz or a PyTorch file. No write reaches the stream.</param>
    /// <param name="copy">When getting a member copies it.</param>
    /// <param name="unaligned">Views a member that is not aligned to its element too. Code that is given its address must allow for that.</param>
    public static TensorBundle Open(Stream stream, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false)
    {
        CheckStreamMode(mode, copy);
        using DLTensor bytes = StreamBuffer.Read(stream);
        return OpenBytes(bytes, mode, copy, unaligned);
    }

    /// <summary>As <see cref="Open(Stream, MapMode, CopyMode, bool)"/>, and refuses an .npz or a PyTorch file if a checksum is wrong.</summary>
    public static TensorBundle OpenVerified(Stream stream, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false)
    {
        CheckStreamMode(mode, copy);
        using DLTensor bytes = StreamBuffer.Read(stream);
        return OpenBytesVerified(bytes, mode, copy, unaligned);
    }

    /// <summary>As <see cref="Open(Stream, MapMode, CopyMode, bool)"/>, by the stream's asynchronous methods.</summary>
    public static async Task<TensorBundle> OpenAsync(
        Stream stream, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false, CancellationToken cancellationToken = default)
    {
        CheckStreamMode(mode, copy);
        using DLTensor bytes = await StreamBuffer.ReadAsync(stream, cancellationToken).ConfigureAwait(false);
        return OpenBytes(bytes, mode, copy, unaligned);
    }

    /// <summary>
    /// Writes a file to a stream, in order and with no copy of the whole. What is refused is refused before the first
    /// write. What the stream throws passes through. The options must name no other format.
    /// </summary>
    public static void Save(Stream stream, FileFormat format, IEnumerable<KeyValuePair<string, DLTensor>> members, SaveOptions? options = null) =>
        Write(stream, format, members, options, null);

    /// <summary>
    /// As <see cref="Save(Stream, FileFormat, IEnumerable{KeyValuePair{string, DLTensor}}, SaveOptions)"/>, by the stream's asynchronous
    /// methods, on a thread of its own. The tensors must stay undisposed and unchanged until the task ends.
    /// </summary>
    public static Task SaveAsync(
        Stream stream, FileFormat format, IEnumerable<KeyValuePair<string, DLTensor>> members, SaveOptions? options = null,
        CancellationToken cancellationToken = default)
    {
        ThrowIfNull(members);
        KeyValuePair<string, DLTensor>[] all = [.. members];
        return StreamSink.RunAsync(() => Write(stream, format, all, options, cancellationToken), cancellationToken);
    }

    /// <summary>As <see cref="Save(Stream, FileFormat, IEnumerable{KeyValuePair{string, DLTensor}}, SaveOptions)"/>, for a tree.</summary>
    public static void SaveTree(Stream stream, FileFormat format, object? tree, SaveOptions? options = null)
    {
        using var flat = new FlatTree(tree);
        Write(stream, format, flat, options, null);
    }

    /// <summary>As <see cref="SaveAsync"/>, for a tree. The containers are read before it returns.</summary>
    public static async Task SaveTreeAsync(
        Stream stream, FileFormat format, object? tree, SaveOptions? options = null, CancellationToken cancellationToken = default)
    {
        using var flat = new FlatTree(tree);
        await StreamSink.RunAsync(() => Write(stream, format, flat, options, cancellationToken), cancellationToken).ConfigureAwait(false);
    }

    // Before the stream is read, since it may not be possible to read it again.
    private static void CheckStreamMode(MapMode mode, CopyMode copy)
    {
        if (mode == MapMode.Private && copy != CopyMode.Always)
        {
            throw DLFerryException.Create(
                Status.Invalid, "MapMode.Private is only for files; for writable tensors use MapMode.Shared, whose writes never reach a stream, or CopyMode.Always");
        }
    }

    private static SaveOptions InFormat(SaveOptions? options, FileFormat format) => options?.Format is { } other && other != format
        ? throw DLFerryException.Create(Status.Invalid, $"the format argument is {format}, and the options' Format is {other}; give it as the argument alone")
        : (options ?? new()) with { Format = format };

    private static unsafe void Write(
        Stream stream, FileFormat format, IEnumerable<KeyValuePair<string, DLTensor>> members, SaveOptions? options, CancellationToken? token)
    {
        options = InFormat(options, format);
        using var held = new Members(members);
        using var kept = options.HoldKept();
        using var sink = new StreamSink(stream, token);
        fixed (byte* formatName = options.EncodeFormat(), metadata = options.EncodeMetadata())
        fixed (byte** names = held.Names)
        fixed (DLManagedTensorVersioned** tensors = held.Tensors)
        {
            dlf_save_options raw = options.ToNative(formatName, metadata, kept);
            sink.Check(Native.dlf_save_stream(Callbacks.Write, sink.Context, held.Names.Count, names, tensors, &raw));
        }
    }

    private static unsafe void Write(Stream stream, FileFormat format, FlatTree tree, SaveOptions? options, CancellationToken? token)
    {
        options = InFormat(options, format);
        using var kept = options.HoldKept();
        using var sink = new StreamSink(stream, token);
        fixed (byte* formatName = options.EncodeFormat(), metadata = options.EncodeMetadata())
        fixed (dlf_tree_node* nodes = tree)
        {
            dlf_save_options raw = options.ToNative(formatName, metadata, kept);
            sink.Check(Native.dlf_save_tree_stream(Callbacks.Write, sink.Context, tree.Count, nodes, &raw));
        }
    }
}
