// Code that leaves its objects to the collector keeps running.

using System.Diagnostics;
using System.Runtime.CompilerServices;
using DLFerry.Remote;

namespace DLFerry.Tests;

internal static class UndisposedTests
{
    // Ten of them fill the store.
    private static readonly long[] s_frame = [1080, 1920, 3];
    private static readonly TimeSpan s_patience = TimeSpan.FromSeconds(20);
    private const int Frames = 40;

    /// <summary>A camera, in a process of its own. Unless it waits for room, it tries again until there is some.</summary>
    internal static void Produce(string name, bool waits)
    {
        using var store = TensorStore.Open(name);
        var clock = Stopwatch.StartNew();
        for (int count = 0; count < Frames;)
        {
            try
            {
                using var frame = store.Create<byte>(store.NewKey("frames/"), s_frame, timeout: waits ? s_patience : default);
                frame[0, 0, 2] = (byte)count;
                store.Seal(frame);
                count++;
            }
            catch (DLFerryException full) when (full.Status == Status.Full && clock.Elapsed < s_patience)
            {
                Thread.Sleep(5);
            }
        }
    }

    [Test]
    public static void ChainedViewsDoNotStallAProducerInAnotherProcess()
    {
        foreach (bool waits in new[] { true, false })
        {
            using var store = Store();
            using Process camera = Program.StartProducer(store.Name, waits);
            // The last eight stay alive, so each is old by the time that it is dropped.
            var recent = new DLTensor[8];
            for (int count = 0; count < Frames; count++)
            {
                recent[count % recent.Length] = Crop(store.TakeOldest("frames/", s_patience), count);
            }
            camera.WaitForExit();
            Assert.Equal(0, camera.ExitCode);
        }
    }

    [Test]
    public static async Task ChainedViewsDoNotStallAnAsynchronousConsumer()
    {
        using var store = Store();
        using Process camera = Program.StartProducer(store.Name, waits: true);
        for (int count = 0; count < Frames; count++)
        {
            Crop(await store.TakeOldestAsync("frames/", s_patience), count).Dispose();
        }
        camera.WaitForExit();
        Assert.Equal(0, camera.ExitCode);
    }

    [Test]
    public static void EveryKindOfPutFindsTheRoomThatGarbageHad()
    {
        using var source = DLTensor.Zeros<byte>(300 << 10);
        Action<TensorStore>[] puts =
        [
            store => store.Put("x", source),
            store => store.Put("x", source, timeout: s_patience),
            store => store.PutAsync("x", source, timeout: TimeSpan.Zero).GetAwaiter().GetResult(),
            store => store.PutAsync("x", source, timeout: s_patience).GetAwaiter().GetResult(),
            store => store.PutBundle("x", [new("a", source)]),
            store => store.PutTree("x", new[] { source }),
            store => store.Seal(store.Create<byte>("x", source.Shape)),
            store => store.SealBundle(store.CreateBundle("x", [("a", DType.UInt8, [source.Length])])),
        ];
        foreach (Action<TensorStore> put in puts)
        {
            using var store = Fixtures.SmallStore();
            for (int count = 0; count < 10; count++)
            {
                Fixtures.OnAThread(() =>
                {
                    put(store);
                    store.GetAny("x", options: GetOptions.Take);
                });
            }
            Assert.Equal(10, store.GetStatistics().Sequence);
        }
    }

    [Test]
    public static void AQuarterOfAStorePromptsACollectionBeforeAnyPutLacksRoom()
    {
        using var store = Fixtures.SmallStore();
        using var source = DLTensor.Zeros<byte>(100 << 10);
        Fixtures.Collect();
        Fixtures.OnAThread(() =>
        {
            Array.ForEach(["a", "b", "c", "d"], key => store.Put(key, source));
            // A store that is closed is still watched.
            using var visitor = TensorStore.Open(store.Name);
            Array.ForEach(["a", "b", "c", "d"], key => visitor.Take(key));
        });
        // It asks seldom, since asking allocates, and that would bring on a collection too.
        for (int asked = 0; store.GetStatistics().Removed == 4; asked++)
        {
            Assert.True(asked < 100);
            Thread.Sleep(100);
        }
    }

    [Test]
    public static void PinsThatAreAliveCauseFewCollectionsAndAreFoundOnceDropped()
    {
        using var store = Fixtures.SmallStore();
        using var source = DLTensor.Zeros<byte>(600 << 10);
        var kept = new List<DLTensor>();
        store.Put("x", source);
        Fixtures.OnAThread(() => kept.Add(store.Take("x")));
        int before = GC.CollectionCount(GC.MaxGeneration);
        Task waiting = store.PutAsync("y", source, timeout: s_patience);
        for (int count = 0; count < 300; count++)
        {
            Assert.Fails(Status.Full, () => store.Put("z", source), "pinned");
            Thread.Sleep(5);
        }
        int collections = GC.CollectionCount(GC.MaxGeneration) - before;
        Assert.True(collections < 15, $"{collections} collections for 300 refusals are few");
        kept.Clear();
        waiting.GetAwaiter().GetResult();
    }

    [Test]
    public static void EightHundredMegabytesOfSendsDoNotPileUp()
    {
        using var location = new Location("csharp undisposed");
        using var source = DLTensor.Zeros<byte>(8_000_000);
        Func<RemotePointer>[] sends = [() => location.Send(source), () => location.SendTree(new[] { source })];
        Assert.True(MostAlive(100, count => sends[count % 2]()) <= 20);
        Assert.True(SpinWait.SpinUntil(() => location.Search().Length <= 20, s_patience));
    }

    [Test]
    public static void ResultsDoNotPileUp()
    {
        using var location = new Location("csharp undisposed");
        using var source = DLTensor.Zeros<float>(4_000_000);
        using RemotePointer x = location.Send(source);
        Assert.True(MostAlive(24, _ => x + 1) <= 12);
    }

    [Test]
    public static void AResultCountsByItsOwnShape()
    {
        using var location = new Location("csharp undisposed");
        using var scope = new TensorScope();
        RemotePointer column = location.Send(DLTensor.Zeros<float>(2048, 1)), row = column.Transpose();
        Assert.True(MostAlive(24, _ => TensorScope.Detach(column * row)) <= 12);

        RemotePointer x = location.Send(DLTensor.Zeros<float>(5, 3, 1)), y = location.Send(DLTensor.Zeros<float>(1, 7)), v = y.Select(0, 0);
        RemotePointer[] results =
        [
            2 * x + (y - 1),
            x.MatMul(y),
            (x * y).MatMul(v),
            v.MatMul((x * y).Transpose()),
            v.MatMul(v),
            x.Transpose(0, -1).Cast(DType.Float64),
            (x * y).Sum(),
            (x * y).Max([-1, 0]),
            (x * y).Mean([1], keepAxes: true),
        ];
        Array.ForEach(results, result => Assert.Equal(result.Get().ByteLength, result.Size.Bytes));
    }

    [Test]
    public static void BatchesThatAreDisposedStopPromptingCollectionsUntilThereIsGarbage()
    {
        static int Collections(int batches)
        {
            int before = GC.CollectionCount(1);
            for (int count = 0; count < batches; count++)
            {
                using var scope = new TensorScope();
                for (int index = 0; index < 8; index++)
                {
                    DLTensor.Empty<byte>(32 << 20);
                    Thread.Sleep(3);
                }
            }
            return GC.CollectionCount(1) - before;
        }
        Fixtures.Collect();
        Collections(6);
        Assert.True(Collections(10) <= 2);
        Assert.True(MostAlive(48, _ => DLTensor.Empty<byte>(16 << 20)) <= 40);
        Assert.True(MostAlive(24, _ => DLTensor.Empty<byte>(16 << 20)) <= 12);
    }

    [Test]
    public static void PlansOf117MegabytesDoNotPileUp()
    {
        using var folder = new TempFolder();
        using (var weights = DLTensor.Zeros<float>(29_250_000))
        using (var builder = new PlanBuilder("large"))
        using (Plan plan = builder.Input("x", DType.Float32, 1).State("w", weights).Op("Add", ["x", "w"], ["y"]).Output("y").Build())
        {
            File.WriteAllBytes(folder["large.onnx"], plan.ToBytes());
        }
        Fixtures.Collect();
        Assert.True(MostAlive(8, _ => Plan.Load(folder["large.onnx"])) <= 4);
    }

    [Test]
    public static void BundlesThatWereReadDoNotPileUp()
    {
        using var source = DLTensor.Zeros<byte>(16 << 20);
        using var bundle = TensorBundle.Of([new("x", source)]);
        Assert.True(MostAlive(24, _ => bundle.ReadAll()) <= 12);
    }

    private static TensorStore Store() => TensorStore.CreateTemporary(new() { Capacity = 64 << 20 });

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static DLTensor<byte> Crop(DLTensor taken, int count)
    {
        using var f = taken.As<byte>();
        var v = f.Slice(0, ..224).Slice(1, ..224).Permute(2, 0, 1);
        Assert.Equal(count, v[2, 0, 0]);
        return v;
    }

    /// <summary>Makes objects and drops them, and gives the most that were uncollected at once.</summary>
    private static int MostAlive(int count, Func<int, object> make)
    {
        var made = new List<WeakReference>();
        int most = 0;
        while (made.Count < count)
        {
            Fixtures.OnAThread(() => made.Add(new(make(made.Count))));
            most = Math.Max(most, made.Count(each => each.IsAlive));
            // Collections are at least 10 ms apart.
            Thread.Sleep(3);
        }
        Fixtures.Collect();
        return most;
    }
}
