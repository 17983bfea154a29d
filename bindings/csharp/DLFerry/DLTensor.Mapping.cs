// Tensors that view files, and saving one.

using DLFerry.Interop;

namespace DLFerry;

public unsafe partial class DLTensor
{
    /// <summary>Maps a row-major file that has no header. Nothing is read until an element is.</summary>
    /// <param name="path">The file.</param>
    /// <param name="dtype">The element type.</param>
    /// <param name="shape">The extent of each axis. One may be -1: the rest of the file.</param>
    /// <param name="mode">Whether the tensor is writable, and whether writes reach the file.</param>
    /// <param name="byteOffset">Where in the file the first element lies.</param>
    public static DLTensor Map(string path, DType dtype, ReadOnlySpan<long> shape, MapMode mode = MapMode.Read, long byteOffset = 0)
    {
        ThrowIfNegative(byteOffset);
        DLManagedTensorVersioned* made;
        fixed (byte* file = Utf8.Encode(path))
        fixed (long* extents = shape)
        {
            Native.Check(Native.dlf_map(file, (uint)mode, (ulong)byteOffset, dtype.Raw, shape.Length, extents, &made), path);
        }
        return Adopt(made);
    }

    /// <inheritdoc cref="Map(string, DType, ReadOnlySpan{long}, MapMode, long)"/>
    public static DLTensor<T> Map<T>(string path, ReadOnlySpan<long> shape, MapMode mode = MapMode.Read, long byteOffset = 0)
        where T : struct => (DLTensor<T>)Map(path, DType.Of<T>(), shape, mode, byteOffset);

    /// <summary>The tensor of a file that holds exactly one, such as a .npy file. See <see cref="TensorBundle.Open(string, MapMode, CopyMode, bool)"/>.</summary>
    public static DLTensor Load(string path, MapMode mode = MapMode.Read, CopyMode copy = CopyMode.IfNeeded, bool unaligned = false) =>
        Only(TensorBundle.Open(path, mode, copy, unaligned), path, nameof(path));

    /// <summary>Saves this tensor alone, named <c>""</c>, as a .npy file holds. See <see cref="TensorBundle.Save(string, IEnumerable{KeyValuePair{string, DLTensor}}, SaveOptions)"/>.</summary>
    public void Save(string path, SaveOptions? options = null) => TensorBundle.Save(path, [new("", this)], options);

    /// <summary>As <see cref="Save(string, SaveOptions)"/>, into memory. See <see cref="TensorBundle.SaveBytes"/>.</summary>
    public DLTensor<byte> SaveBytes(FileFormat format = FileFormat.Npy, SaveOptions? options = null) =>
        TensorBundle.SaveBytes(format, [new("", this)], options);

    /// <summary>Makes the writes to a shared mapping durable.</summary>
    public void Flush()
    {
        using var tensor = Hold();
        Native.Check(Native.dlf_flush(tensor));
    }

    /// <summary>The one member of a bundle, which it disposes.</summary>
    private static DLTensor Only(TensorBundle bundle, string source, string parameter)
    {
        using (bundle)
        {
            return bundle.Count == 1
                ? bundle.Get(bundle.Names[0])
                : throw new ArgumentException($"{source} holds {bundle.Count} tensors; use TensorBundle.Open to choose one", parameter);
        }
    }
}
