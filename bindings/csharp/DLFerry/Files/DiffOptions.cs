using DLFerry.Interop;

namespace DLFerry;

/// <summary>How to compare. Elements match if |a - b| ≤ <see cref="AbsoluteTolerance"/> + <see cref="RelativeTolerance"/> × |b|.</summary>
public sealed record DiffOptions
{
    /// <summary>NumPy's <c>atol</c>.</summary>
    public double AbsoluteTolerance { get; init; }

    /// <summary>NumPy's <c>rtol</c>.</summary>
    public double RelativeTolerance { get; init; }

    /// <summary>Counts NaN as different from NaN.</summary>
    public bool NaNDiffers { get; init; }

    /// <summary>Lets tensors of different dtypes match if their values do.</summary>
    public bool IgnoreDType { get; init; }

    /// <summary>Compares the metadata too.</summary>
    public bool Metadata { get; init; }

    /// <summary>Stops at the first difference, whose count of elements is then not complete.</summary>
    public bool First { get; init; }

    /// <summary>The tensors to take, by names or shell patterns such as <c>encoder.*.weight</c>. Each must match one. Null takes all.</summary>
    public IReadOnlyList<string>? Only { get; init; }

    /// <summary>The tensors to leave out, by names or shell patterns.</summary>
    public IReadOnlyList<string>? Exclude { get; init; }

    internal unsafe dlf_diff_options ToNative(dlf_filter filter) => new()
    {
        struct_size = (uint)sizeof(dlf_diff_options),
        flags = (NaNDiffers ? Native.DLF_DIFF_NAN_DIFFERS : 0)
            | (IgnoreDType ? Native.DLF_DIFF_IGNORE_DTYPE : 0)
            | (Metadata ? Native.DLF_DIFF_METADATA : 0)
            | (First ? Native.DLF_DIFF_FIRST : 0),
        atol = AbsoluteTolerance,
        rtol = RelativeTolerance,
        filter = filter,
    };
}
