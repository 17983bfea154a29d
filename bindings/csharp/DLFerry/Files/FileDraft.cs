// A file that is filled in place.

using DLFerry.Interop;

namespace DLFerry;

/// <summary>
/// A new .npy or safetensors file that has no name until <see cref="Commit"/>. Disposing it before that leaves what
/// is at its path as it was.
/// </summary>
public sealed unsafe class FileDraft : IDisposable
{
    // A commit frees the native draft, so it must not meet another commit or a disposal.
    private readonly object _lock = new();
    private readonly NativeHandle<dlf_draft> _handle;
    private readonly string _path;

    private FileDraft(dlf_draft* made, string path)
    {
        _handle = new(made, Native.dlf_draft_close, nameof(FileDraft));
        _path = path;
        using var draft = _handle.Hold();
        dlf_bundle* members;
        Native.Check(Native.dlf_draft_bundle(draft, &members));
        Bundle = TensorScope.Detach(new TensorBundle(members, Origin.Mapped));
    }

    /// <summary>The members, as writable views that start as zeros. It is disposed with the draft, and its tensors outlive both.</summary>
    public TensorBundle Bundle { get; }

    /// <summary>Declares a file of one tensor, named <c>""</c>, and takes its room on the disk.</summary>
    public static FileDraft Create(string path, DType dtype, ReadOnlySpan<long> shape, SaveOptions? options = null) =>
        Create(path, [("", dtype, shape.ToArray())], options);

    /// <summary>Declares a file of named tensors, and takes its room on the disk.</summary>
    public static FileDraft Create(string path, IEnumerable<(string Name, DType DType, long[] Shape)> members, SaveOptions? options = null)
    {
        options ??= new();
        using var declared = new Declarations(members);
        using var kept = options.HoldKept();
        dlf_draft* made;
        fixed (byte* file = Utf8.Encode(path), format = options.EncodeFormat(), metadata = options.EncodeMetadata())
        fixed (byte** names = declared.Names)
        {
            dlf_save_options raw = options.ToNative(format, metadata, kept);
            Native.Check(Native.dlf_file_create(file, declared.Names.Count, names, declared.Descs, &raw, &made), path);
        }
        return new FileDraft(made, path);
    }

    /// <summary>A member of <see cref="Bundle"/>, which is the caller's to dispose. That of a .npy file is always named <c>""</c>.</summary>
    public DLTensor Get(string name = "") => Bundle.Get(name);

    /// <summary>Gives the file its name, in one step. Its views stay valid, and still write to it. It can be tried only once.</summary>
    public void Commit()
    {
        lock (_lock)
        {
            Native.Check(Native.dlf_draft_commit(_handle.Take()), _path);
        }
    }

    /// <summary>Gives the file up, unless it is committed.</summary>
    public void Dispose()
    {
        Bundle.Dispose();
        lock (_lock)
        {
            _handle.Dispose();
        }
    }
}
