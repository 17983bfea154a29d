// One tensor from and to a stream.

namespace DLFerry;

public partial class DLTensor
{
    /// <summary>The tensor of a stream that holds exactly one, and no second file. See <see cref="TensorBundle.Open(Stream, MapMode, CopyMode, bool)"/>.</summary>
    public static DLTensor Load(Stream stream, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false) =>
        OnlyOfStream(TensorBundle.Open(stream, mode, copy, unaligned), nameof(stream));

    /// <summary>As <see cref="Load(Stream, MapMode, CopyMode, bool)"/>, by the stream's asynchronous methods.</summary>
    public static async Task<DLTensor> LoadAsync(
        Stream stream, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false, CancellationToken cancellationToken = default) =>
        OnlyOfStream(await TensorBundle.OpenAsync(stream, mode, copy, unaligned, cancellationToken).ConfigureAwait(false), nameof(stream));

    /// <summary>Writes this tensor alone, named <c>""</c>, to a stream, which need not seek and stays open.</summary>
    public void Save(Stream stream, FileFormat format = FileFormat.Npy, SaveOptions? options = null) =>
        TensorBundle.Save(stream, format, [new("", this)], options);

    /// <summary>As <see cref="Save(Stream, FileFormat, SaveOptions)"/>. See <see cref="TensorBundle.SaveAsync"/>.</summary>
    public Task SaveAsync(Stream stream, FileFormat format = FileFormat.Npy, SaveOptions? options = null, CancellationToken cancellationToken = default) =>
        TensorBundle.SaveAsync(stream, format, [new("", this)], options, cancellationToken);

    // Unlike a file, the stream has been used up, so what is left out here would be lost.
    private static DLTensor OnlyOfStream(TensorBundle bundle, string parameter)
    {
        if (bundle.Skipped.Any(entry => entry.Name == "(trailing bytes)"))
        {
            bundle.Dispose();
            throw new ArgumentException("the stream holds more than one file, or other bytes after the first; use TensorBundle.Open, whose GetSkippedBytes gives the rest", parameter);
        }
        return Only(bundle, "the stream", parameter);
    }
}
