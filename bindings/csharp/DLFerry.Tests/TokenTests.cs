// The overloads that take a token do what the plain ones do, and nothing once it is cancelled.

using DLFerry.Remote;

namespace DLFerry.Tests;

internal static class TokenTests
{
    /// <summary>Each step is refused with a cancelled token, and then says whether it worked with a live one.</summary>
    private static void Check(params Func<CancellationToken, bool>[] steps)
    {
        using var live = new CancellationTokenSource();
        var cancelled = new CancellationToken(canceled: true);
        for (int step = 0; step < steps.Length; step++)
        {
            Assert.Throws<OperationCanceledException>(() => steps[step](cancelled), what: $"step {step}");
            Assert.True(steps[step](live.Token), $"step {step}");
        }
    }

    [Test]
    public static void EveryCallOnAStoreTakesOne()
    {
        using var store = TensorStore.CreateTemporary();
        using var created = store.Create<int>("a/t", [1]);
        Check(
            token => TensorStore.Open(store.Name, token).Name == store.Name,
            token => TensorStore.OpenOrCreate(store.Name, null, token).Name == store.Name,
            token => { store.Seal(created, token); return created.IsReadOnly; },
            token => store.Contains("a/t", token) && store.GetCount(token) == 1,
            token => store.List("a/", token).Count == 1 && store.List("b/", token).Count == 0,
            token => store.GetStatistics(token).Objects == 1,
            token => store.Subscribe("a/", token).Next(TimeSpan.Zero) is null,
            token => store.Remove("a/t", token),
            token => store.GetCount(token) == 0);
    }

    [Test]
    public static void EveryLongReadingOfAFileTakesOne()
    {
        using var folder = new TempFolder();
        using var file = TensorBundle.Open("tests/data/checkpoints/weights.pt");
        using var steps = DLTensor.Zeros<long>();
        Check(
            token => file.Read<long>("steps", token).Value == 7,
            token => file.ReadAll(null, token).Count == 4,
            token => { file.ReadInto([new("steps", steps)], token); return steps.Value == 7; },
            token => TensorFile.Stats(steps, cancellationToken: token).Max == 7,
            token => TensorFile.Convert(steps, folder["x.npy"], null, token).Count == 0,
            token => TensorFile.Diff(steps, folder["x.npy"], null, token).Count == 0);
    }

    [Test]
    public static void EveryCallOnALocationTakesOne()
    {
        using var t = Fixtures.Counting(2);
        using var builder = new PlanBuilder("negate").Input("x", DType.Int32, 2).Op("Neg", ["x"], ["y"]).Output("y");
        Location here = null!;
        RemotePointer x = null!, plan = null!;
        Check(
            token => (here = new Location("csharp tokens", null, new() { Owner = "me" }, token)).Owner == "me",
            token => (x = here.Send(t, token, ["x"], keep: true)).GetInfo().IsPublished,
            token => (plan = here.Send(builder.Build(), token, ["plan"])).Tags.Single() == "plan",
            token => here.Search(token, "x").Single().Id == x.Id,
            token => !here.PointerTo(x.Id, token).GarbageCollect,
            token => { x.SetGarbageCollect(true, token); return !x.GetInfo().IsPublished; },
            token => x.GetState(token) == PointerState.Ready,
            token => x.GetInfo(token).ByteLength == 8,
            token => plan.Fetch(token).Signature.Name == "negate",
            token => plan.Call(token, x)[0].Get().As<int>()[1] == -1,
            token => { using var worker = here.Serve(null, token); return worker.Name != ""; },
            token => { x.Delete(token); return here.Search("x").Length == 0; },
            token => { here.Close(token); return Assert.Throws<ObjectDisposedException>(() => here.Search()).ObjectName == nameof(Location); });
    }
}
