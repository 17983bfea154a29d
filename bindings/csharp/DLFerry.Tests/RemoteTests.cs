// With DLFERRY_TEST_URL these run on that server, where alice has a worker in another process.

using System.Diagnostics;
using System.Runtime.InteropServices;
using DLFerry.Remote;

namespace DLFerry.Tests;

internal static partial class RemoteTests
{
    private static readonly string? s_url = Environment.GetEnvironmentVariable("DLFERRY_TEST_URL");

    private static Location Open(string name) => new(name, s_url, new() { Owner = "me" });

    private static DLTensor<float> Floats(params float[] values) => DLTensor.Wrap(values, values.Length);

    private static void Holds(DLTensor tensor, params float[] values) => Assert.Sequence<float>(values, tensor.As<float>().ToArray());

    private static Plan BiasPlan()
    {
        using var builder = new PlanBuilder("add");
        return builder.Input("x", DType.Float32, 1).State("bias", Floats(1)).Op("Add", ["x", "bias"], ["y"]).Output("y").Build();
    }

    [Test]
    private static void AnEvictingServerIsTraced()
    {
        using var text = new StringWriter();
        using var listener = new TextWriterTraceListener(text);
        Trace.Listeners.Add(listener);
        Open("alice").Dispose();
        Trace.Listeners.Remove(listener);
        Assert.Equal(s_url is not null, text.ToString().Contains("volatile-lru", StringComparison.Ordinal));
    }

    [Test]
    private static async Task APointersTaskGetsAResultOrIsCancelled()
    {
        using var alice = Open("alice");
        using RemotePointer plan = alice.Send(BiasPlan()), x = alice.Send(Floats(1)), y = plan.Call(x)[0];
        Task cancelled = y.GetAsync(cancellationToken: new(canceled: true));
        Holds(await y.GetAsync(), 2);
        Assert.True(cancelled.IsCanceled);
    }

    [Test]
    private static async Task APointersTasksWaitUntilAWorkerComes()
    {
        if (s_url is null)
        {
            throw new SkipException("it needs DLFERRY_TEST_URL, since a location inside the process always has a worker");
        }
        using var idle = Open("idle");
        using RemotePointer plan = idle.Send(BiasPlan()), x = idle.Send(Floats(1)), y = plan.Call(x)[0], dropped = plan.Call(x)[0];
        using var source = new CancellationTokenSource();
        Task<DLTensor> patient = y.GetAsync(), cancelled = y.GetAsync(null, source.Token), orphan = dropped.GetAsync();
        Assert.Throws<TimeoutException>(() => y.GetAsync(TimeSpan.FromMilliseconds(100)).GetAwaiter().GetResult());
        source.Cancel();
        dropped.Dispose();
        await Task.WhenAny(cancelled);
        Assert.True(cancelled.IsCanceled && !patient.IsCompleted);
        Assert.Throws<ObjectDisposedException>(() => orphan.GetAwaiter().GetResult());
        using var worker = idle.Serve();
        Holds(await patient, 2);
    }

    [Test]
    private static void StateThatIsListedAsAnInputCanBeOverridden()
    {
        // Protobuf merges this into the graph: one more input, `bias: float32[1]`.
        byte[] input = [0x3a, 20, 0x5a, 18, 0x0a, 4, .. "bias"u8, 0x12, 10, 0x0a, 8, 0x08, 1, 0x12, 4, 0x0a, 2, 0x08, 1];
        using var plan = Plan.FromBytes([.. BiasPlan().ToBytes(), .. input]);
        using var alice = Open("alice");
        Holds(plan.Run(Floats(1))[0], 2);
        Holds(plan.Run(Floats(1), Floats(5))[0], 6);
        Holds(alice.Send(plan).Call(alice.Send(Floats(1)), alice.Send(Floats(5)))[0].Get(), 6);
    }

    [Test]
    private static void APlanSentToAliceIsCalledThroughASecondPointer()
    {
        using Location alice = Open("alice"), bob = Open("bob"), charlie = Open("charlie");
        using var sent = alice.Send(BiasPlan().WithTags("csharp", "a {b}*"));
        using var second = alice.PointerTo(sent.Id);
        Holds(second.Call(alice.Send(Floats(1)))[0].Get(), 2);
        Assert.Equal(("me", "alice", PointerKind.Plan), (second.Owner, second.LocationName, second.Kind));
        Assert.Sequence<string>(["a {b}*", "csharp"], second.Tags.ToArray());
        Assert.Equal((true, false, s_url is null), (sent.GarbageCollect, second.GarbageCollect, alice.Url is null));
        Assert.True(s_url is null ? alice.Warning is null : alice.Warning!.Contains("volatile-lru", StringComparison.Ordinal));
        Holds(second.Call(second.Call(alice.Send(Floats(1))))[0].Take(), 3);
        Holds(second.Fetch().Run(Floats(4))[0], 5);
        Assert.Throws<ArgumentException>(() => second.Call(bob.Send(Floats(1))), "bob");
        Assert.Equal(0, charlie.Search("csharp").Length);
    }

    [Test]
    private static void ObjectsAreFoundMovedTakenAndDeleted()
    {
        using Location bob = Open("bob"), charlie = Open("charlie");
        using var sent = bob.Send(Fixtures.Counting(3, 2).Transpose(0, 1), ["csharp", "x"]);
        Assert.Equal((DType.Int32, 2L, PointerState.Ready), (sent.DType!.Value, sent.Shape![0], sent.GetState()));
        Assert.Equal((sent.Id, 0), (bob.Search("x", "csharp").Single().Id, bob.Search("csharp", "y").Length));
        using var moved = sent.MoveTo(charlie);
        Assert.Equal(0, bob.Search("csharp").Length);
        Assert.Sequence<int>([0, 2, 4, 1, 3, 5], moved.Take().As<int>().ToArray());
        Assert.Throws<KeyNotFoundException>(() => charlie.PointerTo(moved.Id), moved.Id);
        using var deleted = bob.Send(Floats(1), keep: true);
        deleted.Delete();
        Assert.Throws<KeyNotFoundException>(() => deleted.Get(), deleted.Id);
    }

    [Test]
    private static void DisposingDeletesWhatIsOwnedAndKeepsWhatIsPublished()
    {
        using Location first = Open("bob"), second = Open("bob");
        using RemotePointer owned = first.Send(Floats(1)), published = first.Send(Floats(2));
        published.GarbageCollect = false;
        first.Dispose();
        Assert.Fails(Status.Unavailable, () => owned.Get(), "closed");
        Assert.Throws<ObjectDisposedException>(() => first.Search());
        Assert.Throws<KeyNotFoundException>(() => second.PointerTo(owned.Id));
        Holds(second.PointerTo(published.Id, garbageCollect: true).Get(), 2);
    }

    [Test]
    private static void APointerKeepsItsCollectedLocationOpen()
    {
        RemotePointer? sent = null;
        Fixtures.Collect(() => sent = Open("bob").Send(Floats(7)));
        Holds(sent!.Take(), 7);
        sent.Dispose();
        sent.Dispose();
        Assert.Throws<ObjectDisposedException>(() => sent.Get());
    }

    [Test]
    private static void ABuiltPlanHasAttributesDynamicAxesAndSeveralOutputs()
    {
        using var folder = new TempFolder();
        using var builder = new PlanBuilder("many").Opset(20)
            .Input("x", DType.Float32, "batch", 2)
            .Op("Transpose", ["x"], ["t"], ("perm", new[] { 1, 0 }))
            .Op("LeakyRelu", ["t"], ["leaky"], ("alpha", 2.0))
            .Op("Constant", [], ["half"], ("value_floats", new[] { 0.5f }))
            .Op("Constant", [], ["three"], ("value", Floats(3)))
            .Op("Concat", ["half", "three"], ["both"], ("axis", 0))
            .Op("Gelu", ["x"], ["gelu"], ("approximate", "tanh"))
            .Output("leaky", DType.Float32, [2, "batch"])
            .Output("both");
        Assert.Throws<ArgumentException>(() => builder.Op("Relu", ["x"], ["r"], ("bad", new object())), "\"bad\"");
        File.WriteAllBytes(folder["many.onnx"], Plan.FromBytes(builder.Build().ToBytes()).ToBytes());
        using var plan = Plan.Load(folder["many.onnx"]);
        Assert.Sequence<Dimension>(["batch", 2], plan.Signature.Inputs.Single().Shape!.ToArray());
        Assert.True(plan.ToString().StartsWith("many(x: float32[batch, 2])"));
        DLTensor[] outputs = plan.Run(Floats(-1, 5).Reshape(1, 2));
        Holds(outputs[0], -2, 5);
        Holds(outputs[1], 0.5f, 3);
        Assert.Throws<ArgumentException>(() => plan.Run(DLTensor.Zeros<double>(1, 2)), "float64");
        Assert.Throws<InvalidDataException>(() => Plan.FromBytes("not a model"u8), "ONNX");
    }

    [Test]
    private static void ADTypeIsAnAttribute()
    {
        using var builder = new PlanBuilder("cast").Input("x", DType.Float32, 1);
        Assert.Throws<ArgumentException>(() => builder.Op("Cast", ["x"], ["y"], ("to", DType.Parse("complex32"))), "complex32");
        using var plan = builder.Op("Cast", ["x"], ["y"], ("to", DType.Int16)).Output("y").Build();
        Assert.Equal((short)2, plan.Run(Floats(2.5f))[0].As<short>()[0]);
        Assert.True(Plan.LoadRuntime().StartsWith("1."));
    }

    [Test]
    private static void TheLocationTellsHowAnObjectStands()
    {
        using var alice = Open("alice");
        using var published = alice.Send(Floats(1, 2), keep: true);
        Assert.True(published.GetInfo() is { State: PointerState.Ready, Error: null, Owner: "me", IsPublished: true, ByteLength: 8 });
        published.Delete();
        Assert.Throws<KeyNotFoundException>(() => published.GetInfo(), published.Id);
        using var builder = new PlanBuilder("bad").Op("Nonesuch", [], ["y"]).Output("y");
        using var failed = alice.Send(builder.Build()).Call()[0];
        Assert.Fails(Status.Remote, () => failed.Wait(), "Nonesuch");
        Assert.True(failed.GetInfo() is { State: PointerState.Failed, Error: string error } && error.Contains("Nonesuch"));
    }

    [Test]
    private static void WhatIsDisposedIsRefusedAndLeavesTheRestUsable()
    {
        using var alice = Open("alice");
        Plan plan = BiasPlan();
        using var there = alice.Send(plan);
        RemotePointer input = alice.Send(Floats(1));
        using var result = there.Call(input)[0];
        var closed = Open("bob");
        var builder = new PlanBuilder("gone");
        Array.ForEach<IDisposable>([plan, input, closed, builder], each => each.Dispose());
        Array.ForEach<Action>(
            [() => alice.Send(plan), () => plan.Run(Floats(1)), () => there.Call(input), () => result.MoveTo(closed), () => closed.Serve(), () => builder.Build()],
            use => Assert.Throws<ObjectDisposedException>(use));
        Holds(result.Get(), 2);
    }

    [Test]
    private static void AWorkerThatIsNotKeptServesAndLogsUntilItIsStopped()
    {
        using var location = Open("csharp logger");
        var finished = new Counter();
        void Log(string line)
        {
            if (line.Contains("finished"))
            {
                finished.Add();
                throw new InvalidOperationException("this goes no further");
            }
        }
        WeakReference<Worker>? weak = null;
        Fixtures.Collect(() => weak = new(location.Serve(new() { OnLog = Log })));
        Assert.True(weak!.TryGetTarget(out Worker? worker));
        using var result = location.Send(BiasPlan()).Call(location.Send(Floats(2)))[0];
        result.Wait();
        worker!.Dispose();
        Assert.Equal(1, finished.Count);
        Assert.Throws<ObjectDisposedException>(() => worker.Stop());
    }

    [Test]
    private static void AWorkerInThisProcessServesItsLocation()
    {
        using var location = Open("csharp worker");
        using var plan = location.Send(BiasPlan());
        using var result = plan.Call(location.Send(Floats(2)))[0];
        if (s_url is not null)
        {
            Assert.Throws<TimeoutException>(() => result.Get(TimeSpan.FromMilliseconds(150)));
            using var cancel = new CancellationTokenSource(50);
            Assert.Throws<OperationCanceledException>(() => result.Take(null, cancel.Token));
        }
        using var worker = location.Serve(new() { Threads = 1, TimeLimit = TimeSpan.FromMinutes(1) });
        result.Wait();
        Assert.Equal((PointerKind.Result, 1L), (result.Kind, result.Shape!.Single()));
        Holds(result.Get(), 3);
        worker.Stop();
        Assert.True(worker.Name != "" && worker.Calls >= (s_url is null ? 0 : 1));
    }

    [Test]
    private static void WaitsOnASilentServerEnd()
    {
        if (s_url is null || RuntimeInformation.IsOSPlatform(OSPlatform.Windows))
        {
            throw new SkipException("it needs DLFERRY_TEST_URL, and a system on which a signal stops that server");
        }
        using var location = Open("csharp silent");
        using var result = location.Send(BiasPlan()).Call(location.Send(Floats(2)))[0];
        static void Signal(string name) => Process.Start("sh", $"-c \"kill -{name} $DLFERRY_TEST_SERVER\"").WaitForExit();
        Signal("STOP");
        try
        {
            Assert.Throws<TimeoutException>(() => result.Get(TimeSpan.FromMilliseconds(200)), "silent");
            using CancellationTokenSource first = new(100), second = new(1000);
            Assert.Equal(first.Token, Assert.Throws<OperationCanceledException>(() => result.Take(null, first.Token)).CancellationToken);
            Assert.Throws<OperationCanceledException>(() => location.Send(Floats(1), second.Token));
        }
        finally
        {
            Signal("CONT");
        }
        using var worker = location.Serve();
        Holds(result.Get(), 3);
    }
}
