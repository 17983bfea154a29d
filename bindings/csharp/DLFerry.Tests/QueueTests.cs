// Queues with a depth, an end and readers.

using static DLFerry.Tests.Fixtures;

namespace DLFerry.Tests;

internal static class QueueTests
{
    [Test]
    public static void AQueueHoldsItsDepthAndEndsOnceItIsEmpty()
    {
        using var store = SmallStore();
        store.StartQueue("q/", depth: 2);
        store.Push("q/", 1, 2);
        Assert.Fails(Status.Full, () => store.Push("q/", 3));
        store.EndQueue("q/");
        Assert.Fails(Status.Ended, () => store.Push("q/", 3));
        Assert.Equal((1, 2), (Consume(store.TakeOldest("q/")), Consume(store.TakeOldest("q/"))));
        Assert.Fails(Status.Ended, () => store.TakeOldest("q/", Timeout.InfiniteTimeSpan));
        Assert.Fails(Status.Ended, () => store.TryTakeOldest("q/", out _));
        Assert.Throws<ArgumentOutOfRangeException>(() => store.StartQueue("q/", -1));
    }

    [Test]
    public static void RemovingAPrefixLeavesTheOtherKeys()
    {
        using var store = SmallStore();
        store.Push("a/", 1, 2, 3);
        store.Push("b/", 4);
        Assert.Equal((3L, 1L), (store.RemovePrefix("a/"), store.Count));
    }

    [Test]
    public static void EachReaderEnumeratesEveryItemUntilTheEnd()
    {
        using var store = SmallStore();
        using StoreReader first = store.OpenReader("q/"), second = store.OpenReader("q/");
        store.Push("q/", 1, 2, 3);
        store.EndQueue("q/");
        Assert.Sequence<int>([1, 2, 3], first.AsEnumerable().Select(Consume).ToArray());
        Assert.Sequence<int>([1, 2, 3], second.AsEnumerable().Select(Consume).ToArray());
        Assert.Fails(Status.Ended, () => first.Next());
        Assert.Equal(0, store.Count);
    }

    [Test]
    public static void AReaderThatSkipsCountsWhatItMissed()
    {
        using var store = SmallStore();
        store.StartQueue("q/", depth: 2);
        using var reader = store.OpenReader("q/", skip: true);
        store.Push("q/", 1, 2, 3, 4, 5);
        Assert.Equal((4, 3L), (Consume(reader.Next()), reader.Skipped));
    }

    [Test]
    public static void ANamedReaderKeepsItsPlaceUntilItLeaves()
    {
        using var store = SmallStore();
        using (var reader = store.OpenReader("q/", "log"))
        {
            Assert.Fails(Status.Exists, () => store.OpenReader("q/", "log"));
            store.Push("q/", 1);
            store.PutTree(store.NewKey("q/"), (1, 2));
            Assert.Equal(1, Consume(reader.Next()));
        }
        using var again = store.OpenReader("q/", "log");
        Assert.Equal(1, Consume(again.Next()));
        Assert.Throws<ArgumentException>(() => again.Next());
        using var bundle = again.NextBundle();
        Assert.True(bundle.IsTree && bundle.Stored!.Key.StartsWith("q/"));
        again.Leave();
        store.OpenReader("q/", "log").Dispose();
    }

    [Test]
    public static void AStoreOfFormat1RefusesQueuesByName()
    {
        using TensorStore old = TensorStore.CreateTemporary(new() { Capacity = 1 << 20, MaxObjects = 100, FormatVersion = 1 }), store = SmallStore();
        Assert.Equal((1, 2), (old.GetStatistics().FormatVersion, store.GetStatistics().FormatVersion));
        Assert.Throws<NotSupportedException>(() => old.StartQueue("q/", 1), "version 1");
        Assert.Throws<ArgumentOutOfRangeException>(() => TensorStore.CreateTemporary(new() { FormatVersion = 3 }));
    }
}
