using DLFerry.Interop;

namespace DLFerry;

/// <summary>A format that tensors can be saved in.</summary>
public enum FileFormat
{
    /// <summary>NumPy's file of one array.</summary>
    Npy,

    /// <summary>NumPy's archive of named arrays.</summary>
    Npz,

    /// <summary>Hugging Face's safetensors.</summary>
    Safetensors,

    /// <summary>Torch7's binary format, holding a table from names to tensors.</summary>
    T7,

    /// <summary>One tensor's row-major elements and no header, for <see cref="DLTensor.Map"/>.</summary>
    Raw,
}

/// <summary>How to save.</summary>
public sealed record SaveOptions
{
    /// <summary>The format. If it is null, the path's extension decides.</summary>
    public FileFormat? Format { get; init; }

    /// <summary>The text of a JSON object. Where a format cannot hold a value, its JSON text is saved. Not for .npy.</summary>
    public string? Metadata { get; init; }

    /// <summary>For safetensors: an index, and shards with at most this many bytes of data. Zero is one file.</summary>
    /// <seealso cref="TensorFile.ParseSize"/>
    public long ShardBytes { get; init; }

    /// <summary>Deflates the members of an .npz file.</summary>
    public bool Compress { get; init; }

    /// <summary>Waits for the disk, by default. Without it a save is still atomic, but not across a power cut.</summary>
    public bool Sync { get; init; } = true;

    /// <summary>Replaces a file or a checkpoint, by default. Without it, one that exists is an <see cref="IOException"/>.</summary>
    public bool Overwrite { get; init; } = true;

    /// <summary>
    /// Casts as it saves. A floating-point type applies to the floating-point tensors, or to all if there is none.
    /// Any other applies to all.
    /// </summary>
    public DType? DType { get; init; }

    /// <summary>Applies <see cref="DType"/> to every tensor, integers and booleans too.</summary>
    public bool CastAll { get; init; }

    /// <summary>An open file whose metadata is saved too. <see cref="Metadata"/> wins where both have a key.</summary>
    public TensorBundle? KeepMetadata { get; init; }

    internal byte[]? EncodeFormat() => Utf8.EncodeOptional(Format switch
    {
        null => null,
        FileFormat.Npy => "npy",
        FileFormat.Npz => "npz",
        FileFormat.Safetensors => "safetensors",
        FileFormat.T7 => "t7",
        FileFormat.Raw => "raw",
        _ => throw new ArgumentException($"{Format} is not a {nameof(FileFormat)}"),
    });

    internal byte[]? EncodeMetadata() => Utf8.EncodeOptional(Metadata);

    internal Held<dlf_bundle> HoldKept() => KeepMetadata is null ? default : KeepMetadata.Hold();

    internal unsafe dlf_save_options ToNative(byte* format, byte* metadata, dlf_bundle* kept)
    {
        ThrowIfNegative(ShardBytes);
        return new()
        {
            struct_size = (uint)sizeof(dlf_save_options),
            flags = (Compress ? Native.DLF_SAVE_COMPRESS : 0)
                | (Sync ? 0 : Native.DLF_SAVE_NO_SYNC)
                | (Overwrite ? 0 : Native.DLF_SAVE_NO_OVERWRITE)
                | (CastAll ? Native.DLF_SAVE_CAST_ALL : 0),
            format = format,
            metadata = metadata,
            shard_bytes = (ulong)ShardBytes,
            keep_metadata = kept,
            dtype = DType?.Raw ?? 0,
        };
    }
}
