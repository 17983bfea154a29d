// The command's work as calls.

using DLFerry.Interop;

namespace DLFerry;

/// <summary>
/// Statistics, comparison and conversion of files, bundles and tensors of any size, in bounded memory. A token
/// ends the reading of a file that was opened by its path. For other sources it is checked only at the start.
/// </summary>
public static unsafe class TensorFile
{
    /// <summary>Summarises one tensor.</summary>
    /// <param name="source">A path, a bundle or a tensor.</param>
    /// <param name="name">The member. A source of one tensor needs none.</param>
    /// <param name="bins">The most bins that the histogram has.</param>
    /// <param name="cancellationToken">Ends the reading.</param>
    /// <exception cref="KeyNotFoundException">There is no such member.</exception>
    public static TensorStats Stats(TensorSource source, string? name = null, int bins = 10, CancellationToken cancellationToken = default)
    {
        ThrowIfNegativeOrZero(bins);
        using var cancellation = new Cancellation(TimeSpan.Zero, token: cancellationToken);
        using var held = TensorSource.Hold([source]);
        double[] edges = new double[bins];
        long[] counts = new long[bins];
        dlf_summary summary;
        fixed (dlf_bundle** bundle = held)
        fixed (byte* text = Utf8.EncodeOptional(name))
        fixed (double* lowest = edges)
        fixed (long* tallies = counts)
        {
            if (name is null && Native.dlf_bundle_count(*bundle) is not 1 and var count)
            {
                throw new ArgumentException($"the source holds {count} tensors; name one", nameof(name));
            }
            byte* member = name is null ? Native.dlf_bundle_name(*bundle, 0) : text;
            Native.Check(Native.dlf_bundle_stats(*bundle, member, (nuint)bins, lowest, (ulong*)tallies, &summary));
        }
        return new TensorStats(summary, edges, counts);
    }

    /// <summary>Each way in which two sources differ, with their tensors paired by name. They match if there is none.</summary>
    public static IReadOnlyList<Finding> Diff(TensorSource a, TensorSource b, DiffOptions? options = null, CancellationToken cancellationToken = default)
    {
        options ??= new();
        using var filter = new Filter(options.Only, options.Exclude);
        using var cancellation = new Cancellation(TimeSpan.Zero, token: cancellationToken);
        using var held = TensorSource.Hold([a, b]);
        dlf_diff_options raw = options.ToNative(filter.ToNative());
        dlf_findings* found;
        fixed (dlf_bundle** pair = held)
        {
            Native.Check(Native.dlf_diff(pair[0], pair[1], &raw, &found));
        }
        return Finding.TakeAll(found);
    }

    /// <summary>
    /// Writes a source's tensors as a file. The metadata and a tree go with them where the format allows. It refuses
    /// to replace an input of which something would be lost.
    /// </summary>
    /// <returns>What was left out.</returns>
    public static IReadOnlyList<Finding> Convert(TensorSource input, string path, ConvertOptions? options = null, CancellationToken cancellationToken = default) =>
        Convert([input], path, options, cancellationToken);

    /// <summary>As <see cref="Convert(TensorSource, string, ConvertOptions, CancellationToken)"/>, for several sources that make one file.</summary>
    /// <returns>What was left out.</returns>
    public static IReadOnlyList<Finding> Convert(
        IEnumerable<TensorSource> inputs, string path, ConvertOptions? options = null, CancellationToken cancellationToken = default)
    {
        ThrowIfNull(inputs);
        // The caller's enumerator may make calls with tokens of their own, and those cannot be nested.
        TensorSource[] all = [.. inputs];
        options ??= new();
        SaveOptions save = options.Save ?? new();
        using var kept = save.HoldKept();
        using var filter = new Filter(options.Only, options.Exclude);
        using var cancellation = new Cancellation(TimeSpan.Zero, token: cancellationToken);
        using var held = TensorSource.Hold(all);
        dlf_findings* found;
        fixed (byte* file = Utf8.Encode(path), format = save.EncodeFormat(), metadata = save.EncodeMetadata())
        fixed (byte* name = Utf8.EncodeOptional(options.Name), slice = Utf8.EncodeOptional(options.Slice))
        fixed (byte* prefix = Utf8.EncodeOptional(options.StripPrefix))
        fixed (dlf_bundle** bundles = held)
        {
            dlf_save_options saving = save.ToNative(format, metadata, kept);
            dlf_convert_options raw = options.ToNative(&saving, name, slice, prefix, filter.ToNative());
            Native.Check(Native.dlf_convert(held.Count, bundles, file, &raw, &found), path);
        }
        return Finding.TakeAll(found);
    }

    /// <summary>The bytes of a size such as <c>4096</c>, <c>10MB</c> (powers of 1000), <c>1.5GiB</c> or <c>2G</c> (powers of 1024).</summary>
    public static long ParseSize(string size)
    {
        ulong bytes;
        fixed (byte* text = Utf8.Encode(size))
        {
            Native.Check(Native.dlf_parse_size(text, &bytes));
        }
        return checked((long)bytes);
    }
}
