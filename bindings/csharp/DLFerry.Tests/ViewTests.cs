namespace DLFerry.Tests;

internal static class ViewTests
{
    [Test]
    public static void SlicesFollowPythonAndRangesFollowCSharp()
    {
        using var t = Fixtures.Counting(5);
        Assert.Sequence<int>([4, 3, 2, 1, 0], t.Slice(0, step: -1).ToArray());
        Assert.Sequence<int>([3, 1], t.Slice(0, -2, step: -2).ToArray());
        Assert.Sequence<int>([1, 2, 3, 4], t.Slice(-1, 1, 99).ToArray());
        Assert.Sequence<int>([1, 2, 3], t.Slice(0, 1..^1).ToArray());
        Assert.Sequence<int>([3, 4], t.Slice(0, ^2..).ToArray());
        Assert.Equal((0, 0), (t.Slice(0, ^0..).Length, t.Slice(0, ..0).Length));
    }

    [Test]
    public static void AViewThatCannotBeMadeSaysWhy()
    {
        using var t = Fixtures.Counting(3, 2);
        Assert.Fails(Status.NeedsCopy, () => t.Transpose().Reshape(6));
        Assert.Throws<ArgumentException>(() => t.Slice(0, step: 0), "step");
        Assert.Throws<ArgumentException>(() => t.Select(2, 0), "axis");
        Assert.Throws<ArgumentException>(() => t.Permute(0, 0), "twice");
        Assert.Throws<ArgumentException>(() => t.AsStrided([4], [2]), "outside");
        Assert.Throws<ArgumentException>(() => t.AsStrided([4], []), "0 strides");
    }

    [Test]
    public static void AxesAreFlippedRemovedAndAdded()
    {
        using var t = Fixtures.Counting(1, 3, 1);
        Assert.Sequence<int>([2, 1, 0], t.Flip(-2).ToArray());
        Assert.Sequence<long>([3], t.Squeeze().Shape);
        Assert.Sequence<long>([1, 3], t.Squeeze(-1).Shape);
        Assert.Sequence<long>([1, 1, 3, 1], t.Unsqueeze(0).Shape);
        Assert.True(t.Flip(1).Squeeze(0).Unsqueeze(-1).Squeeze().SharesStorageWith(t));
        Assert.Throws<ArgumentException>(() => t.Squeeze(1), "extent");
        Assert.Throws<ArgumentException>(() => t.Flip(3), "axis");
        Assert.Throws<ArgumentException>(() => t.Unsqueeze(4), "axis");
    }

    [Test]
    public static void AsStridedMakesSlidingWindows()
    {
        using var t = Fixtures.Counting(5);
        using var windows = t.AsStrided([3, 2], [1, 1], offset: 1);
        Assert.Sequence<int>([1, 2, 2, 3, 3, 4], windows.ToArray());
    }

    [Test]
    public static void CopyToBroadcastsAndCastsAndFillReachesOnlyTheView()
    {
        using var t = DLTensor.Zeros<double>(2, 3);
        Fixtures.Counting(3).CopyTo(t);
        t.Select(1, 0).Fill(0.5);
        Assert.Sequence<double>([0.5, 1, 2, 0.5, 1, 2], t.ToArray());
    }

    [Test]
    public static void RequireSharesWhenItCanAndCopyNeverDoes()
    {
        using var t = Fixtures.Counting(3, 2);
        Assert.True(t.Require(Need.Contiguous).SharesStorageWith(t) && t.Cast<int>().SharesStorageWith(t));
        Assert.Equal((Origin.Allocated, Origin.Allocated), (t.Copy().Origin, t.Transpose().Require(Need.Contiguous).Origin));
    }

    [Test]
    public static void RandomChainsOfViewsAndCopiesAgreeWithANaiveModel()
    {
        var random = new Random(2);
        for (int chain = 0; chain < 2000; chain++)
        {
            long[] shape = [.. Enumerable.Range(0, random.Next(6)).Select(_ => (long)random.Next(1, 5))];
            var t = Fixtures.Counting(shape);
            var model = new Model(shape, index => (int)Flat(index, shape));
            for (int step = 0; step < 6; step++)
            {
                using var before = t;
                (t, model) = Step(random, t, model);
                Assert.Sequence(model.Shape, t.Shape, $"the shape in chain {chain}");
                int[] expected = [.. Indices(model.Shape).Select(model.At)];
                Assert.Sequence<int>(expected, Indices(model.Shape).Select(index => t[index]).ToArray(), $"chain {chain}");
                Assert.Sequence<int>(expected, t.ToArray(), $"the copy in chain {chain}");
            }
            t.Dispose();
        }
    }

    private sealed record Model(long[] Shape, Func<long[], int> At);

    private static (DLTensor<int>, Model) Step(Random random, DLTensor<int> t, Model model)
    {
        var (shape, at) = model;
        int axis = random.Next(shape.Length);
        bool indexable = shape.Length > 0 && shape[axis] > 0;
        long position = indexable ? random.Next((int)shape[axis]) : 0;
        switch (random.Next(6))
        {
            case 0 when indexable:
                long stop = random.Next((int)shape[axis]), step = random.Next(1, 3) * (stop < position ? -1 : 1);
                long count = (Math.Abs(stop - position) + Math.Abs(step) - 1) / Math.Abs(step);
                return (t.Slice(axis, position, stop, step), new(With(shape, axis, count), index => at(With(index, axis, position + index[axis] * step))));
            case 1 when indexable:
                return (t.Select(axis, position), new([.. shape[..axis], .. shape[(axis + 1)..]], index => at([.. index[..axis], position, .. index[axis..]])));
            case 2:
                int[] axes = [.. Enumerable.Range(0, shape.Length).OrderBy(_ => random.Next())];
                return (t.Permute(axes), new([.. axes.Select(old => shape[old])], index => at([.. axes.Select((_, old) => index[Array.IndexOf(axes, old)])])));
            case 3:
                return (t.Broadcast([2, .. shape]), new([2, .. shape], index => at(index[1..])));
            case 4:
                long[] turned = [.. shape.Reverse()];
                using (var compact = t.Require(Need.Contiguous))
                {
                    return (compact.Reshape(turned), new(turned, index => at(Unflat(Flat(index, turned), shape))));
                }
            default:
                return shape.Length == 0
                    ? (t.Copy(), model)
                    : (t.Slice(axis, step: -1), new(shape, index => at(With(index, axis, shape[axis] - 1 - index[axis]))));
        }
    }

    private static long[] With(long[] values, int axis, long value) => [.. values[..axis], value, .. values[(axis + 1)..]];

    private static long Flat(long[] index, long[] shape) => Enumerable.Range(0, shape.Length).Aggregate(0L, (flat, axis) => flat * shape[axis] + index[axis]);

    private static long[] Unflat(long flat, long[] shape) => shape.Length == 0 ? [] : [.. Unflat(flat / shape[^1], shape[..^1]), flat % shape[^1]];

    private static IEnumerable<long[]> Indices(long[] shape) =>
        Enumerable.Range(0, (int)shape.Aggregate(1L, (count, extent) => count * extent)).Select(flat => Unflat(flat, shape));
}
