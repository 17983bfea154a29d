using System.Diagnostics;

namespace DLFerry.Tests;

internal static class LifetimeTests
{
    [Test]
    public static void DisposingTwiceReleasesOnce()
    {
        var released = new Counter();
        var t = DLTensor.Wrap(new int[1], [1], release: released.Add);
        t.Dispose();
        t.Dispose();
        Assert.Equal(1, released.Count);
    }

    [Test]
    public static void UseAfterDisposeThrowsEvenWhileALeaseHoldsTheMemory()
    {
        using var other = Fixtures.Counting(2);
        var t = Fixtures.Counting(2);
        using var lease = t.Borrow();
        t.Dispose();
        Action[] uses =
        [
            () => _ = t[0],
            () => t[0] = 1,
            () => _ = t.Address,
            () => t.Borrow(),
            () => t.BorrowReadOnly(),
            () => t.Export(),
            () => t.Share(),
            () => t.Slice(0),
            () => t.ToArray(),
            () => t.Fill(1),
            () => other.CopyTo(t),
            () => t.Flush(),
        ];
        foreach (Action use in uses)
        {
            Assert.Throws<ObjectDisposedException>(use, "DLTensor");
        }
        Assert.Equal("<disposed int32 tensor of shape [2] on cpu>", t.ToString());
    }

    [Test]
    public static void AForgottenTensorIsReleasedOnceAndItsArrayUnpinned()
    {
        var released = new Counter();
        var array = new WeakReference(null);
        Fixtures.Collect(() =>
        {
            int[] values = new int[6];
            array.Target = values;
            DLTensor.Wrap(values, [3, 2], release: released.Add).Transpose().Select(0, 1);
        });
        Assert.Equal((1, false), (released.Count, array.IsAlive));
    }

    [Test]
    public static void AnExceptionInAReleaseIsReportedAndGoesNoFurther()
    {
        var seen = new List<string>();
        void Report(Exception error)
        {
            seen.Add(error.Message);
            throw error;
        }
        DLTensor.ReleaseFailed += Report;
        DLTensor.Wrap(new int[1], [1], release: () => throw new IOException("the pool is gone")).Dispose();
        DLTensor.ReleaseFailed -= Report;
        Assert.Equal("the pool is gone", seen.Single());
    }

    [Test]
    public static void HandlesUsedAndDisposedOnEightThreadsReleaseOnce()
    {
        var released = new Counter();
        var tensors = Enumerable.Range(0, 2000).Select(_ => DLTensor.Wrap([0, 1, 2, 3], [2, 2], release: released.Add)).ToArray();
        var wrong = new Counter();
        using var together = new Barrier(8);
        void Work()
        {
            foreach (var t in tensors)
            {
                together.SignalAndWait();
                try
                {
                    using var view = t.Transpose();
                    using var lease = t.Borrow();
                    nint exported = t.Export();
                    t.Dispose();
                    if (view[0, 1] != 2 || lease.Span[3] != 3)
                    {
                        wrong.Add();
                    }
                    Foreign.Free(exported);
                }
                catch (ObjectDisposedException)
                {
                    // Another thread disposed it first.
                }
            }
        }
        var threads = Enumerable.Range(0, 8).Select(_ => new Thread(Work)).ToList();
        threads.ForEach(thread => thread.Start());
        threads.ForEach(thread => thread.Join());
        Assert.Equal((tensors.Length, 0), (released.Count, wrong.Count));
    }

    [Test]
    public static void AChainOf200000RoundTripsReleasesOnce()
    {
        var released = new Counter();
        DLTensor t = DLTensor.Wrap([7], [1], release: released.Add);
        for (int trip = 0; trip < 200_000; trip++)
        {
            using var before = t;
            t = DLTensor.Import(Foreign.Rewrap(before.Export()));
        }
        Assert.Equal((7, 0), (t.As<int>()[0], released.Count));
        t.Dispose();
        Assert.Equal(1, released.Count);
    }

    [Test]
    public static void TwentyThousandDroppedMebibytesStayUnderOneGibibyteResident()
    {
        // An application's own heap makes full collections slow, and so rare.
        int[][] heap = [.. Enumerable.Range(0, 2_000_000).Select(_ => new int[4])];
        for (int count = 0; count < 20_000; count++)
        {
            using var lease = DLTensor.Empty<byte>(1 << 20).Borrow();
            lease.Span.Fill(1);
        }
        using var process = Process.GetCurrentProcess();
        long peak = process.PeakWorkingSet64;
        Assert.True(peak is > 1 << 20 and < 1 << 30, $"a peak of {peak >> 20} MiB is under 1 GiB");
        GC.KeepAlive(heap);
    }

    [Test]
    public static void TensorsThatAreDisposedCauseNoCollections()
    {
        Fixtures.Collect();
        int before = GC.CollectionCount(1);
        for (int count = 0; count < 200; count++)
        {
            DLTensor.Empty<byte>(100 << 20).Dispose();
        }
        Assert.Equal(before, GC.CollectionCount(1));
    }
}
