namespace DLFerry.Tests;

internal static class IndexingTests
{
    [Test]
    public static void RangesAndPositionsMakeOneView()
    {
        var released = new Counter();
        var t = DLTensor.Wrap(Enumerable.Range(0, 24).ToArray(), [2, 3, 4], release: released.Add);
        using (new TensorScope())
        {
            Assert.Sequence([2, 2, 4], t[.., 1..99].Shape);
            Assert.Sequence([13, 14, 17, 18], t[1, ..2, 1..^1].ToArray());
            Assert.Sequence([11, 23], t[.., ^1, ^1].ToArray());
            Assert.Sequence([0, 3, 4], t[^0..].Shape);
            Assert.Sequence([3, 4], ((DLTensor)t)[1].Shape);
            Assert.Equal((23, 23), (t[1, 2, 3], t[^1, ^1, ^1].Value));
        }
        using (var view = t[1.., 1.., 1..])
        {
            t.Dispose();
            Assert.Equal((17, 0), (view[0, 0, 0], released.Count));
        }
        Assert.Equal(1, released.Count);
    }

    [Test]
    public static void ABadIndexNamesItsAxisAndLeavesNoView()
    {
        var released = new Counter();
        var t = DLTensor.Wrap(new int[6], [2, 3], release: released.Add);
        Assert.Throws<IndexOutOfRangeException>(() => _ = t[^1, 3], "index 3 is out of range for axis 1");
        Assert.Throws<IndexOutOfRangeException>(() => _ = t[.., ^0], "axis 1");
        Assert.Throws<IndexOutOfRangeException>(() => _ = t[.., -1], "axis 1");
        Assert.Throws<ArgumentException>(() => _ = t[.., .., ..], "at most 2 indices");
        t.Dispose();
        Assert.Equal(1, released.Count);
    }

    [Test]
    public static unsafe void ALeaseGivesTheLayoutThatATensorSpanTakes()
    {
        using var scope = new TensorScope();
        var t = Fixtures.Counting(2, 3, 4);
        (DLTensor<int> View, nint[] Lengths, nint[] Strides, nint DataLength)[] cases =
        [
            (t, [2, 3, 4], [12, 4, 1], 24),
            (t[.., 1..2, 1..3].Permute(2, 1, 0), [2, 1, 2], [1, 0, 12], 14),
            (t[0, 0, ..].Broadcast(5, 4), [5, 4], [0, 1], 4),
            (t[^1, 2, 3], [1], [0], 1),
            (t[.., ..0], [2, 0, 4], [0, 0, 0], 0),
        ];
        foreach (var (view, lengths, strides, dataLength) in cases)
        {
            using var lease = view.BorrowReadOnly();
            Assert.Sequence(lengths, lease.Lengths);
            Assert.Sequence(strides, lease.Strides);
            Assert.Equal((dataLength, view.Address), (lease.DataLength, lease.Address));
        }
        using var backwards = t.Flip(1).Borrow();
        Assert.Fails(Status.NeedsCopy, () => _ = backwards.DataLength, "Need.Forward");
    }
}
