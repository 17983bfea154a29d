// Tensors that stay with a worker.

using DLFerry.Remote;

namespace DLFerry.Tests;

internal static partial class RemoteTests
{
    [Test]
    private static void AHeldTensorServesOnlyTheAllowedPlans()
    {
        using Location clinic = Open("csharp clinic"), analyst = Open("csharp clinic");
        using var worker = clinic.Serve();
        using Plan bias = BiasPlan(), line = LinePlan();
        using var held = worker.Hold(Floats(5), ["rows"], [bias]);
        using var rows = analyst.Search("rows").Single();
        Assert.Equal((worker.Name, worker.Name, null), (held.Holder, rows.Holder, analyst.Send(Floats(1)).Holder));
        Holds(analyst.Call(bias, rows)[0].Get(), 6);
        Array.ForEach<Action>(
            [() => rows.Get(), () => rows.GetInto(Floats(0)), rows.Delete, () => (rows + 0).Get(), () => analyst.Call(line, rows, 1, Floats(0))[1].Get()],
            use => Assert.Throws<UnauthorizedAccessException>(use));

        worker.Allow(held, new(line) { Input = "shift", MaxCalls = 1 });
        Assert.Throws<UnauthorizedAccessException>(() => analyst.Call(line, rows, 1, Floats(0))[1].Get());
        Holds(analyst.Call(line, Floats(2), 3, rows)[1].Get(), 11);
        Assert.Throws<UnauthorizedAccessException>(() => analyst.Call(line, Floats(2), 3, rows)[1].Get());

        worker.Revoke(held, bias);
        Assert.Throws<UnauthorizedAccessException>(() => analyst.Call(bias, rows)[0].Get());
        worker.Withdraw(held);
        Assert.Equal(0, analyst.Search("rows").Length);
    }

    [Test]
    private static void ABadAllowanceHoldsNothing()
    {
        using var clinic = Open("csharp careful");
        using var worker = clinic.Serve();
        using Plan plan = BiasPlan(), gone = BiasPlan();
        gone.Dispose();
        Assert.Throws<ArgumentOutOfRangeException>(() => worker.Hold(Floats(1), ["rows"], [new(plan) { MaxCalls = 0 }]), "MaxCalls");
        Assert.Throws<ArgumentException>(() => worker.Hold(Floats(1), ["rows"], [new(plan) { Input = "nonesuch" }]), "nonesuch");
        Assert.Throws<ObjectDisposedException>(() => worker.Hold(Floats(1), ["rows"], [plan, gone]));
        Assert.Throws<ArgumentNullException>(() => worker.Hold(Floats(1), ["rows"], [null!]), "allow");
        Assert.Throws<OperationCanceledException>(() => worker.Hold(Floats(1), ["rows"], [plan], s_cancelled));
        Assert.Equal(0, clinic.Search("rows").Length);
        Assert.Throws<KeyNotFoundException>(() => worker.Allow(clinic.Send(Floats(1)), plan));
        clinic.Dispose();
        Assert.Fails(Status.Unavailable, () => worker.Hold(Floats(1)), "closed");
    }

    [Test]
    private static void AWorkerKeepsItsLocationAndItsShareOfAHeldTensor()
    {
        Worker? worker = null;
        Fixtures.Collect(() => worker = Open("csharp keeper").Serve());
        using (worker)
        {
            var released = new Counter();
            var rows = DLTensor.Wrap(new float[] { 5 }, [1], release: released.Add);
            using var held = worker!.Hold(rows, allow: [BiasPlan()]);
            rows.Dispose();
            Fixtures.Collect();
            using var analyst = Open("csharp keeper");
            Holds(analyst.Call(BiasPlan(), analyst.PointerTo(held.Id))[0].Get(), 6);
            Assert.Equal(0, released.Count);
            worker.Dispose();
            Assert.Equal(1, released.Count);
        }
    }
}
