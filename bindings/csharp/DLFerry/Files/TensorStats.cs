using DLFerry.Interop;

namespace DLFerry;

/// <summary>
/// A tensor's statistics. NaN and infinities are counted, and are left out of the other figures, which are NaN if no
/// element is finite. A complex number counts as its magnitude, and an integer of more than 53 bits is rounded.
/// </summary>
public sealed class TensorStats
{
    internal TensorStats(in dlf_summary summary, double[] edges, long[] counts)
    {
        (Elements, Zeros, NaNs, Infinities) = ((long)summary.elements, (long)summary.zeros, (long)summary.nan, (long)summary.infinite);
        (Min, Max, Mean, StandardDeviation) = (summary.min, summary.max, summary.mean, summary.deviation);
        int bins = (int)summary.bins;
        Edges = bins == 0 ? [] : [.. edges.Take(bins), Max];
        Counts = [.. counts.Take(bins)];
    }

    /// <summary>The number of elements.</summary>
    public long Elements { get; }

    /// <summary>How many are zero.</summary>
    public long Zeros { get; }

    /// <summary>How many are NaN.</summary>
    public long NaNs { get; }

    /// <summary>How many are infinite.</summary>
    public long Infinities { get; }

    /// <summary>The least finite element.</summary>
    public double Min { get; }

    /// <summary>The greatest finite element.</summary>
    public double Max { get; }

    /// <summary>The mean of the finite elements.</summary>
    public double Mean { get; }

    /// <summary>That of the population, as NumPy's is by default.</summary>
    public double StandardDeviation { get; }

    /// <summary>The lowest value of each bin of the histogram, and then <see cref="Max"/>. It is empty if no element is finite.</summary>
    public IReadOnlyList<double> Edges { get; }

    /// <summary>The elements in each bin. There are fewer bins than were asked for if the values are few.</summary>
    public IReadOnlyList<long> Counts { get; }
}
