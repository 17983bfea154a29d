// Statistics, comparison and conversion.

using System.Runtime.InteropServices;
using System.Text;
using static DLFerry.Tests.Fixtures;

namespace DLFerry.Tests;

internal static class JobTests
{
    private static string Listed(IEnumerable<Finding> findings) => string.Join(", ", findings.Select(found => $"{found.Subject} {found.Name}".Trim()));

    [Test]
    public static void StatsAreTheSameOfATensorAPathAndABundle()
    {
        using var folder = new TempFolder();
        using DLTensor<double> t = DLTensor.Wrap([0, 0, 0, 2, 8, 8, double.NaN, double.NaN, double.PositiveInfinity]), nothing = t.Slice(0, 6);
        TensorBundle.Save(folder["x.npz"], [new("nothing", nothing), new("t", t)]);
        using var file = TensorBundle.Open(folder["x.npz"]);
        foreach (TensorStats stats in new[] { TensorFile.Stats(t, bins: 2), TensorFile.Stats(folder["x.npz"], "t", 2), TensorFile.Stats(file, "t", 2) })
        {
            Assert.Equal((9L, 3L, 2L, 1L), (stats.Elements, stats.Zeros, stats.NaNs, stats.Infinities));
            Assert.Equal((0.0, 8.0, 3.0, Math.Sqrt(13)), (stats.Min, stats.Max, stats.Mean, stats.StandardDeviation));
            Assert.Sequence<double>([0, 4, 8], [.. stats.Edges]);
            Assert.Sequence<long>([4, 2], [.. stats.Counts]);
        }
        Assert.True(TensorFile.Stats(file, "nothing") is { Mean: double.NaN, Edges.Count: 0, Counts.Count: 0 });
        Assert.Throws<ArgumentException>(() => TensorFile.Stats(file), "holds 2 tensors");
        Assert.Throws<KeyNotFoundException>(() => TensorFile.Stats(file, "absent"), "absent");
        Assert.Throws<FileNotFoundException>(() => TensorFile.Stats(folder["absent.npy"]), "absent.npy");
        Assert.Throws<ArgumentOutOfRangeException>(() => TensorFile.Stats(t, bins: 0), "bins");
    }

    [Test]
    public static void ADiffSaysWhatDiffersWithinItsOptions()
    {
        using var folder = new TempFolder();
        string path = folder["x.npz"];
        using DLTensor before = DLTensor.Wrap([1, 100, double.NaN]), after = DLTensor.Wrap([1, 100.25, double.NaN]), narrow = before.Cast<float>();
        TensorBundle.Save(path, [new("w", before), new("gone", before)], new() { Metadata = """{"k": "v"}""" });
        using var other = TensorBundle.Of([new("w", after)]);
        IReadOnlyList<Finding> found = TensorFile.Diff(path, other, new() { Metadata = true });
        Assert.Equal(("Tensor w, Tensor gone, Metadata k", 1L, 0.25), (Listed(found), found[0].Elements, found[0].Largest));
        Assert.Equal("Tensor w", Listed(TensorFile.Diff(path, other, new() { First = true })));
        Assert.Equal("Tensor gone", Listed(TensorFile.Diff(path, other, new() { Only = ["g*", "w"], Exclude = ["w"] })));
        Assert.Equal("", Listed(TensorFile.Diff(path, other, new() { Only = ["w"], AbsoluteTolerance = 0.25 })));
        Assert.Equal("", Listed(TensorFile.Diff(before, after, new() { RelativeTolerance = 0.01 })));
        Assert.Equal((0, 1), (TensorFile.Diff(before, before).Count, TensorFile.Diff(before, before, new() { NaNDiffers = true }).Count));
        Assert.Equal((1, 0), (TensorFile.Diff(before, narrow).Count, TensorFile.Diff(before, narrow, new() { IgnoreDType = true }).Count));
        Assert.Throws<ArgumentException>(() => TensorFile.Diff(path, other, new() { Only = [] }), "Only is empty");
    }

    [Test]
    public static void AConversionGathersSlicesJoinsAndNames()
    {
        using var folder = new TempFolder();
        using var grid = Counting(2, 3);
        string[] paths = [folder["a.npy"], folder["b.npy"]];
        Array.ForEach(paths, path => grid.Save(path));
        TensorFile.Convert([.. paths], folder["both.npz"], new() { Save = new() { DType = DType.Int8 } });
        using var both = TensorBundle.Open(folder["both.npz"]);
        Assert.Equal(("a b", "int8 [2, 3]"), (string.Join(" ", both.Names), both.Describe("b").ToString()));
        TensorFile.Convert(both, folder["one.npz"], new() { Exclude = ["a"], Name = "c" });
        using var one = TensorBundle.Open(folder["one.npz"]);
        Assert.Equal("c", one.Names.Single());
        TensorFile.Convert([paths[0], grid], folder["long.raw"], new() { Concat = true, Slice = "::-1,1" });
        using var joined = DLTensor.Map<int>(folder["long.raw"], [-1]);
        Assert.Sequence<int>([4, 1, 4, 1], joined.ToArray());
    }

    [Test]
    public static void AConversionSaysWhatItLeftOut()
    {
        using var folder = new TempFolder();
        const string Training = "tests/data/checkpoints/training.pt";
        Assert.Equal("", Listed(TensorFile.Convert(Training, folder["all.safetensors"])));
        Assert.Equal("", Listed(TensorFile.Diff(Training, folder["all.safetensors"])));
        Assert.True(TensorFile.Convert(Training, folder["one.npy"], new() { Only = ["column"] }).Any(left => left.Subject == FindingSubject.Tree));
        Assert.Throws<IOException>(() => TensorFile.Convert(Training, folder["all.safetensors"], new() { Save = new() { Overwrite = false } }));
    }

    [Test]
    public static void AJobHoldsNothingAfterItEndsOrFails()
    {
        using var folder = new TempFolder();
        var releases = new Counter();
        var t = DLTensor.Wrap(new int[1], [1], release: releases.Add);
        Assert.Equal(1, TensorFile.Stats(t).Zeros);
        Assert.Throws<FileNotFoundException>(() => TensorFile.Diff(t, folder["absent.npy"]));
        Assert.Throws<ArgumentNullException>(() => TensorFile.Diff(t, (string)null!));
        Assert.Throws<ArgumentException>(() => TensorFile.Convert(t, folder["x.npy"], new() { Slice = "a" }), "index");
        t.Dispose();
        Assert.Equal(1, releases.Count);
    }

    [Test]
    public static void ATokenEndsALongJob()
    {
        if (RuntimeInformation.IsOSPlatform(OSPlatform.Windows))
        {
            throw new SkipException("it needs a sparse file");
        }
        using var folder = new TempFolder();
        string path = folder["huge.npy"];
        const long Length = 1L << 38;
        using (FileStream file = File.Create(path))
        {
            file.Write([0x93, .. "NUMPY"u8, 1, 0, 118, 0]);
            file.Write(Encoding.ASCII.GetBytes($"{{'descr': '|u1', 'fortran_order': False, 'shape': ({Length},)}}".PadRight(117) + "\n"));
            file.SetLength(128 + Length);
        }
        using var opened = TensorBundle.Open(path);
        foreach (var job in new Action<CancellationToken>[] { token => TensorFile.Stats(path, null, 10, token), token => TensorFile.Diff(opened, opened, null, token) })
        {
            using var stop = new CancellationTokenSource(100);
            Assert.Equal(stop.Token, Assert.Throws<OperationCanceledException>(() => job(stop.Token)).CancellationToken);
        }
    }
}
