namespace DLFerry.Interop;

/// <summary>The patterns that choose tensors, as C arrays that last until this is disposed.</summary>
internal readonly unsafe ref struct Filter
{
    private readonly Utf8Array _patterns;
    private readonly nuint _only;

    internal Filter(IReadOnlyList<string>? only, IReadOnlyList<string>? exclude)
    {
        // The library would take an empty list for every tensor.
        if (only is { Count: 0 })
        {
            throw new ArgumentException("Only is empty, so no tensor is chosen; null chooses all");
        }
        _only = (nuint)(only?.Count ?? 0);
        _patterns = new Utf8Array([.. only ?? [], .. exclude ?? []], "pattern");
    }

    internal dlf_filter ToNative()
    {
        // The array is not managed, so it stays where it is afterwards.
        fixed (byte** first = _patterns)
        {
            return new() { only = first, only_count = _only, exclude = first + _only, exclude_count = _patterns.Count - _only };
        }
    }

    public void Dispose() => _patterns.Dispose();
}
