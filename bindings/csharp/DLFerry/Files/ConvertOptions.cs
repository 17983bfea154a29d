using DLFerry.Interop;

namespace DLFerry;

/// <summary>How to convert.</summary>
public sealed record ConvertOptions
{
    /// <summary>The format, the dtype and the rest. Its metadata is added to that of the inputs.</summary>
    public SaveOptions? Save { get; init; }

    /// <summary>The name to give a single tensor. Null keeps its own, or else gives it its file's.</summary>
    public string? Name { get; init; }

    /// <summary>What to take off the front of the names that have it, such as <c>model.</c>, once they are chosen.</summary>
    public string? StripPrefix { get; init; }

    /// <summary>The part of each tensor to take from each input, as NumPy writes an index: <c>0:2,::4</c>.</summary>
    public string? Slice { get; init; }

    /// <summary>Joins the tensors of one name along their first axis. Every input must then have the same names.</summary>
    public bool Concat { get; init; }

    /// <inheritdoc cref="DiffOptions.Only"/>
    public IReadOnlyList<string>? Only { get; init; }

    /// <inheritdoc cref="DiffOptions.Exclude"/>
    public IReadOnlyList<string>? Exclude { get; init; }

    internal unsafe dlf_convert_options ToNative(dlf_save_options* save, byte* name, byte* slice, byte* prefix, dlf_filter filter) => new()
    {
        struct_size = (uint)sizeof(dlf_convert_options),
        flags = Concat ? Native.DLF_CONVERT_CONCAT : 0,
        save = save,
        name = name,
        slice = slice,
        filter = filter,
        strip_prefix = prefix,
    };
}
