namespace DLFerry.Tests;

internal static class JoinTests
{
    [Test]
    public static void PartsAreJoinedAlongAnyAxis()
    {
        using DLTensor<int> a = Fixtures.Counting(2, 2), b = DLTensor.Wrap(new[] { 4, 5, 6, 7 }, 2, 2);
        Check([2, 2, 2], [0, 1, 2, 3, 4, 5, 6, 7], DLTensor.Stack([a, b]));
        Check([2, 2, 2], [0, 1, 4, 5, 2, 3, 6, 7], DLTensor.Stack([a, b], 1));
        Check([2, 2, 2], [0, 4, 1, 5, 2, 6, 3, 7], DLTensor.Stack(new List<DLTensor<int>> { a, b }, -1));
        Check([3, 2], [0, 1, 2, 3, 6, 7], DLTensor.Concat([a, b.Slice(0, 1)]));
        Check([2, 3], [0, 1, 5, 2, 3, 7], DLTensor.Concat([a, b.Slice(1, 1)], -1));
    }

    [Test]
    public static void PartsAreCastAndScaledOnlyIfAsked()
    {
        using DLTensor a = Fixtures.Counting(2), b = DLTensor.Wrap(new[] { 2.5, 3.5 }), large = DLTensor.Wrap(new[] { long.MaxValue - 1 });
        Check([4], [0, 1, 2.5f, 3.5f], DLTensor.Concat([a, b], dtype: DType.Float32).As<float>());
        Check([2, 2], [0, 0.5, 0, 0.5], DLTensor.Stack([a, a], scaling: new() { Scale = 0.5 }).As<double>());
        Check([1, 1], [long.MaxValue - 1], DLTensor.Stack([large]).As<long>());
        Assert.Throws<ArgumentException>(() => DLTensor.Stack([a, b]), "dtype");
    }

    [Test]
    public static void AStridedDestinationKeepsItsGaps()
    {
        using var t = DLTensor.Zeros<short>(6);
        DLTensor.ConcatInto([Fixtures.Counting(1), Fixtures.Counting(2)], t.Slice(0, step: -2), scaling: new() { Shift = 1 });
        Check<short>([6], [0, 2, 0, 1, 0, 1], t);
    }

    [Test]
    public static void FramesAreStackedIntoATensorThatAStoreHasReserved()
    {
        using var store = Fixtures.SmallStore();
        using var frame = Fixtures.Counting(2, 3);
        using (var batch = store.Create<float>("batch", [2, 3, 2]))
        {
            using var pixels = batch.Transpose();
            DLTensor.StackInto([frame, frame.Flip(0)], pixels, scaling: new() { Scale = 2 });
            store.Seal(batch);
            Assert.Throws<InvalidOperationException>(() => DLTensor.StackInto([frame, frame], pixels), "read-only");
        }
        Check([2, 3, 2], [0, 6, 2, 8, 4, 10, 6, 0, 8, 2, 10, 4], store.Get("batch").As<float>());
    }

    [Test]
    public static void RowsAreGatheredByIndicesOfAnyKind()
    {
        using var t = Fixtures.Counting(3, 2);
        int[] narrow = [2, -3, 1];
        long[] wide = [-1, 0];
        Check([3, 2], [4, 5, 0, 1, 2, 3], t.Gather([2, 0, -2]));
        Check([3, 2], [4, 5, 0, 1, 2, 3], t.Gather(narrow));
        Check([2, 2], [0, 1, 2, 3], t.Gather(narrow.AsSpan(1)));
        Check([2, 2], [4, 5, 0, 1], t.Gather(wide));
#if !NET10_0_OR_GREATER
        Check([0, 2], [], t.Gather([]));
#endif
        Check([0, 2], [], t.Gather(Array.Empty<int>()));
        Check([2, 1, 2], [4, 5, 2, 3], t.Gather(DLTensor.Wrap(new sbyte[] { -1, 1 }, 2, 1)));
        Check([1, 2], [2, 2.5f], t.Gather([-1], DType.Float32, new() { Scale = 0.5 }).As<float>());

        using var columns = DLTensor.Empty<double>(3, 2);
        t.Transpose().GatherInto(wide, columns.Transpose(), new() { Shift = 10 });
        Check([3, 2], [11, 10, 13, 12, 15, 14], columns);
        t.GatherInto(narrow, t);
        Check([3, 2], [4, 5, 0, 1, 2, 3], t);
    }

    [Test]
    public static void AFailureSaysWhyChangesNothingAndHoldsNothing()
    {
        var released = new Counter();
        using var t = Fixtures.Counting(2, 3);
        DLTensor part = DLTensor.Wrap(new int[3], [3], release: released.Add), gone = Fixtures.Counting(3);
        gone.Dispose();
        Assert.Throws<ArgumentNullException>(() => DLTensor.StackInto(null!, t), "parts");
        Assert.Throws<ArgumentNullException>(() => DLTensor.StackInto([part, null!], t), "parts[1] is null");
        Assert.Throws<ArgumentNullException>(() => DLTensor.ConcatInto([part], null!), "destination");
        Assert.Throws<ObjectDisposedException>(() => DLTensor.StackInto([part, gone], t));
        Assert.Throws<ObjectDisposedException>(() => DLTensor.ConcatInto([part], gone));
        Assert.Throws<ArgumentException>(() => DLTensor.StackInto([], t), "parts");
        Assert.Throws<ArgumentException>(() => DLTensor.StackInto([part, Fixtures.Counting(4)], t), "parts[1]");
        Assert.Throws<ArgumentException>(() => DLTensor.ConcatInto([t.Slice(0, 1), Fixtures.Counting(1, 4)], t), "parts[1]");
        Assert.Throws<ArgumentException>(() => DLTensor.StackInto([part, part, part], t), "shape");
        Assert.Throws<ArgumentException>(() => DLTensor.StackInto([part, part], t, 2), "axis");
        Assert.Throws<ArgumentException>(() => DLTensor.StackInto([part, part], t, scaling: new() { Scale = Fixtures.Counting(2) }), "scale");

        using var rows = DLTensor.Zeros<int>(4, 3);
        Assert.Throws<ArgumentException>(() => rows.GatherInto([0, 17], t), "17");
        Assert.Throws<ArgumentException>(() => rows.GatherInto([0, -5], t), "-5");
        Assert.Throws<NotSupportedException>(() => rows.GatherInto(DLTensor.Zeros<float>(2), t), "float32");
        Assert.Throws<ArgumentNullException>(() => rows.GatherInto((long[])null!, t), "indices");
        Assert.Throws<ObjectDisposedException>(() => rows.GatherInto(gone, t));

        Check([2, 3], [0, 1, 2, 3, 4, 5], t);
        part.Dispose();
        Assert.Equal(1, released.Count);
    }

    private static void Check<T>(long[] shape, T[] elements, DLTensor<T> t) where T : unmanaged
    {
        Assert.Sequence<long>(shape, t.Shape);
        Assert.Sequence<T>(elements, t.ToArray());
    }
}
