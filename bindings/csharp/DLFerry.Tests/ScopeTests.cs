using DLFerry.Remote;

namespace DLFerry.Tests;

internal static class ScopeTests
{
    [Test]
    public static void AScopeFreesUnnamedViewsAtItsEnd()
    {
        using var store = Fixtures.SmallStore();
        using var source = Fixtures.Counting(4, 4, 3);
        store.Put("frame", source);
        using (new TensorScope())
        {
            Assert.Equal(14, store.Take("frame").As<int>().Slice(0, ..2).Slice(1, ..2).Permute(2, 0, 1)[2, 1, 0]);
            Assert.Equal(1, store.GetStatistics().Removed);
        }
        Assert.Equal((0, false), (store.GetStatistics().UsedBytes, source.IsDisposed));
    }

    [Test]
    public static void ResultsMoveOutOneScopeAtATimeOrLeaveThemAll()
    {
        using var argument = Fixtures.Counting(1);
        DLTensor moved, detached, attached = Fixtures.Counting(1);
        using (new TensorScope())
        {
            DLTensor temporary;
            using (var inner = new TensorScope())
            {
                temporary = Fixtures.Counting(2, 3);
                (moved, detached) = (inner.MoveToOuter(temporary.Transpose()), TensorScope.Detach(temporary.Flip(0)));
                inner.MoveToOuter(argument);
                inner.Attach(attached);
            }
            Assert.Equal((true, true, false), (temporary.IsDisposed, attached.IsDisposed, moved.IsDisposed));
        }
        Assert.Equal((true, false, 3), (moved.IsDisposed, argument.IsDisposed, detached.As<int>()[0, 0]));
        detached.Dispose();
    }

    [Test]
    public static async Task AScopeFollowsItsOwnAwaitsAndNoOthers()
    {
        static async Task<(DLTensor Dropped, DLTensor Kept)> Work(Task go)
        {
            using var scope = new TensorScope();
            await go.ConfigureAwait(false);
            return (await Task.Run(() => Fixtures.Counting(1)), scope.MoveToOuter(Fixtures.Counting(1)));
        }
        TaskCompletionSource<bool> first = new(), second = new();
        Task<(DLTensor Dropped, DLTensor Kept)> early = Work(first.Task), late = Work(second.Task);
        using var callers = Fixtures.Counting(1);
        second.SetResult(true);
        await late;
        first.SetResult(true);
        foreach (var (dropped, kept) in await Task.WhenAll(early, late))
        {
            Assert.Equal((true, false, false), (dropped.IsDisposed, kept.IsDisposed, callers.IsDisposed));
        }
    }

    [Test]
    public static async Task WhatATaskGetsAfterItsScopeHasEndedIsNotLost()
    {
        using var store = Fixtures.SmallStore();
        Task<DLTensor> job;
        using (new TensorScope())
        {
            job = store.TakeOldestAsync("jobs/");
        }
        store.Push("jobs/", 7);
        Assert.Equal(7, Fixtures.Consume(await job));
    }

    [Test]
    public static void ScopesMayEndOutOfOrderAndTwice()
    {
        DLTensor later;
        using (new TensorScope())
        {
            TensorScope first = new(), second = new();
            first.Dispose();
            using var t = Fixtures.Counting(1);
            second.Dispose();
            second.Dispose();
            Assert.True(t.IsDisposed);
            Assert.Throws<ObjectDisposedException>(() => second.Attach(t));
            later = Fixtures.Counting(1);
        }
        Assert.True(later.IsDisposed);
    }

    [Test]
    public static void AScopeHasBundlesPlansAndPointersButNoLeasesOrDrafts()
    {
        using var folder = new TempFolder();
        using var location = new Location("csharp scope");
        using var builder = new PlanBuilder("same");
        var scope = new TensorScope();
        var t = Fixtures.Counting(2);
        using var lease = t.Borrow();
        using var draft = FileDraft.Create(folder["a.npy"], DType.Int8, [1]);
        TensorBundle bundle = TensorBundle.Of([new("t", t)]);
        using TensorTree tree = scope.MoveToOuter(bundle.Unpack());
        Plan plan = builder.Input("x", DType.Int32, 2).Op("Neg", ["x"], ["y"]).Output("y").Build();
        RemotePointer pointer = location.Send(t);
        Assert.Throws<ArgumentException>(() => scope.Attach(location), "Location");
        scope.Dispose();
        Array.ForEach<Action>([() => bundle.Get("t"), () => plan.ToBytes(), () => pointer.Get()], use => Assert.Throws<ObjectDisposedException>(use));
        using var drafted = draft.Get();
        Assert.Equal((1, 1, 1), (lease.Span[1], tree.Get<DLTensor<int>>("t")[1], drafted.Length));
    }

    [Test]
    public static void AUseAfterAScopeSaysThatItWasTheScope()
    {
        DLTensor<int> late, early;
        using (new TensorScope())
        {
            (late, early) = (Fixtures.Counting(1), Fixtures.Counting(1));
            early.Dispose();
        }
        Action[] uses = [() => _ = late[0], () => late[0] = 1, () => late.Copy(), () => TensorBundle.SaveTreeBytes(FileFormat.Npz, new[] { late })];
        Array.ForEach(uses, use => Assert.Throws<ObjectDisposedException>(use, "disposed by its TensorScope"));
        Assert.True(!Assert.Throws<ObjectDisposedException>(() => early.Copy()).Message.Contains("TensorScope"));
    }

    [Test]
    public static void ALongScopeForgetsWhatWasDisposed()
    {
        using var scope = new TensorScope();
        var first = new WeakReference(null);
        Fixtures.Collect(() =>
        {
            for (int count = 0; count < 100; count++)
            {
                using var t = Fixtures.Counting(1);
                first.Target ??= t.Handle;
            }
        });
        Assert.True(!first.IsAlive);
    }
}
