using DLFerry.Interop;

namespace DLFerry;

/// <summary>What <see cref="TensorFile"/> works on. A path, a bundle and a tensor each convert to it.</summary>
public readonly struct TensorSource
{
    private readonly object? _value;

    private TensorSource(object value) => _value = value;

    /// <summary>A file, which is open only during the call.</summary>
    public static implicit operator TensorSource(string path) => new(path);

    /// <summary>A bundle, which stays open.</summary>
    public static implicit operator TensorSource(TensorBundle bundle) => new(bundle);

    /// <summary>One tensor, named <c>""</c> as that of a .npy file is.</summary>
    public static implicit operator TensorSource(DLTensor tensor) => new(tensor);

    /// <summary>Each as a bundle. Those that are opened here close when the array lets go of them.</summary>
    internal static HeldArray<dlf_bundle> Hold(IEnumerable<TensorSource> sources)
    {
        List<TensorBundle> opened = [];
        try
        {
            return TensorBundle.Hold(sources.Select(source => source._value switch
            {
                TensorBundle bundle => bundle,
                string path => Opened(TensorBundle.Open(path, unaligned: true)),
                DLTensor tensor => Opened(TensorBundle.Of([new("", tensor)])),
                _ => throw new ArgumentNullException(nameof(sources), "a path, bundle or tensor is null"),
            }));
        }
        finally
        {
            opened.ForEach(bundle => bundle.Dispose());
        }

        TensorBundle Opened(TensorBundle bundle)
        {
            opened.Add(bundle);
            return bundle;
        }
    }
}
