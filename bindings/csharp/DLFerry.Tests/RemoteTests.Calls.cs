// Plain arguments, local runs with options, and what a plan holds.

using System.Security.Cryptography;
using DLFerry.Remote;

namespace DLFerry.Tests;

internal static partial class RemoteTests
{
    private static readonly CancellationToken s_cancelled = new(canceled: true);

    /// <summary>Gives <c>x * scale</c>, and that plus <c>shift</c>.</summary>
    private static Plan LinePlan(string scale = "scale", string shift = "shift")
    {
        using var builder = new PlanBuilder("line");
        return builder.Input("x", DType.Float32, "n").Input(scale, DType.Float32).Input(shift, DType.Float32, "n")
            .Op("Mul", ["x", scale], ["scaled"]).Op("Add", ["scaled", shift], ["y"]).Output("scaled").Output("y").Build();
    }

    private static Plan IdentityPlan(DType dtype)
    {
        using var builder = new PlanBuilder("same");
        return builder.Input("x", dtype).Op("Identity", ["x"], ["y"]).Output("y").Build();
    }

    [Test]
    private static void ACallTakesPointersTensorsAndNumbersInOrderOrByName()
    {
        using var alice = Open("alice");
        using RemotePointer plan = alice.Send(LinePlan()), x = alice.Send(Floats(1, 2));
        RemotePointer[] results = plan.CallWith(x, 3, Floats(10, 20));
        Holds(results[0].Get(), 3, 6);
        Holds(results[1].Get(), 13, 26);
        Holds(plan.Run(x, PlanArgument.Named("shift", x), PlanArgument.Named("scale", 0.5f))[1], 1.5f, 3);
        Holds(plan.Run([Floats(1), 2, Floats(1)], TimeSpan.FromMinutes(1))[1], 3);
        Holds(alice.Call(LinePlan(), results[0], -1.0, x)[1].Get(), -2, -4);

        Assert.Throws<ArgumentException>(() => plan.CallWith(x, 3), "shift");
        Assert.Throws<ArgumentException>(() => plan.Run(x, 3, PlanArgument.Named("nonesuch", x)), "nonesuch");
        Assert.Throws<ArgumentException>(() => plan.Run(x, 3, DLTensor.Zeros<double>(2)), "float64");
        Assert.Throws<ArgumentException>(() => x.Run(x), "plan");
        Assert.Throws<ArgumentNullException>(() => plan.CallWith(x, (DLTensor)null!, x), "arguments[1]");
        Assert.Throws<OperationCanceledException>(() => plan.CallWith(s_cancelled, x, 3, x));
        Assert.Throws<OperationCanceledException>(() => plan.Run([x, 3, x], cancellationToken: s_cancelled));
        Assert.Throws<OperationCanceledException>(() => alice.Call(LinePlan(), s_cancelled, x, 3, x));
    }

    [Test]
    private static void ATreesLeavesFillTheInputsOfTheirPaths()
    {
        using var alice = Open("alice");
        using var plan = alice.Send(LinePlan("w.scale", "w.fc.0"));
        var tree = PlanArgument.Tree(new Dictionary<string, object> { ["fc"] = new[] { Floats(10) }, ["scale"] = 2 });
        Holds(plan.Run(Floats(1), tree)[1], 12);
        Holds(plan.Run(PlanArgument.Named("w", tree), PlanArgument.Named("x", Floats(2)))[1], 14);
        Assert.Throws<ArgumentException>(() => plan.Run(Floats(1), PlanArgument.Tree(new Dictionary<string, object> { ["scale"] = "two" })), "scale");
    }

    [Test]
    private static void ANumberArrivesExactlyOrIsRefused()
    {
        using var alice = Open("alice");
        T Through<T>(PlanArgument number) where T : unmanaged => alice.Call(IdentityPlan(DType.Of<T>()), number)[0].Get().As<T>().ToArray().Single();
        Assert.Equal((long.MaxValue - 1, ulong.MaxValue - 1, true), (Through<long>(long.MaxValue - 1), Through<ulong>(ulong.MaxValue - 1), Through<bool>(true)));
        Assert.Sequence<int>([-1, 2, -3, 4, 5], [Through<int>((sbyte)-1), Through<int>((byte)2), Through<int>((short)-3), Through<int>((ushort)4), Through<int>(5u)]);
        Assert.Throws<ArgumentException>(() => Through<byte>(256), "256");
        Assert.Throws<ArgumentException>(() => Through<int>(0.5), "0.5");
    }

    [Test]
    private static unsafe void ArgumentsAreHeldUntilTheCallEndsOrNotAtAll()
    {
        var released = new Counter();
        DLTensor t = DLTensor.Wrap(new int[3], [3], release: released.Add), gone = Floats(1);
        gone.Dispose();
        Assert.Throws<ObjectDisposedException>(() => new Interop.ArgumentList(t, PlanArgument.Tree(new[] { t }), gone).Dispose());
        using (var list = new Interop.ArgumentList(t, PlanArgument.Tree(new[] { t })))
        {
            t.Dispose();
            Fixtures.Collect();
            fixed (Interop.dlf_argument* raw = list)
            {
                Assert.Equal((3, 3, 0), (Interop.Native.dlf_numel(raw[0].tensor), Interop.Native.dlf_numel(raw[1].nodes[1].tensor), released.Count));
            }
        }
        Assert.Equal(1, released.Count);
    }

    [Test]
    private static void AGetFillsATensorOfAnyStridesAndDType()
    {
        using var alice = Open("alice");
        using var x = alice.Send(Floats(1, 2));
        double[] values = new double[2];
        x.GetInto(DLTensor.Wrap(values, 2).Flip(0));
        Assert.Sequence<double>([2, 1], values);
        Assert.Throws<ArgumentException>(() => x.GetInto(Floats(0, 0, 0)), "3");
        Assert.Throws<InvalidOperationException>(() => x.GetInto(Floats(0, 0).AsReadOnly()));
    }

    [Test]
    private static void ALocalRunWritesIntoTheTensorsThatItIsGiven()
    {
        using var plan = LinePlan();
        DLTensor[] inputs = [Floats(1, 2), Floats(3).Reshape(), Floats(10, 20)];
        using var y = Floats(0, 0);
        DLTensor[] outputs = plan.RunWith(inputs, new() { Into = [null, y], Threads = 1 });
        Holds(outputs[0], 3, 6);
        Assert.True(outputs[1].SharesStorageWith(y));
        outputs[1].Dispose();
        Holds(y, 13, 26);
        Holds(plan.RunWith(inputs)[1], 13, 26);
        Assert.Throws<ArgumentException>(() => plan.RunWith(inputs, new() { Into = [y] }), "expected 2");
        Assert.Throws<InvalidOperationException>(() => plan.RunWith(inputs, new() { Into = [null, y.AsReadOnly()] }));
        Assert.Throws<ArgumentOutOfRangeException>(() => plan.RunWith(inputs, new() { Threads = -1 }));
    }

    [Test]
    private static void ALongLocalRunTimesOutOrIsCancelled()
    {
        using var builder = new PlanBuilder("long").Input("0", DType.Float32, "n", "n");
        for (int step = 0; step < 1000; step++)
        {
            builder.Op("MatMul", [$"{step}", "0"], [$"{step + 1}"]);
        }
        using var plan = builder.Output("1000").Build();
        Holds(plan.Run(Floats(1).Reshape(1, 1))[0], 1);
        DLTensor[] inputs = [DLTensor.Zeros<float>(1024, 1024)];
        Assert.Throws<TimeoutException>(() => plan.RunWith(inputs, new() { Timeout = TimeSpan.FromMilliseconds(50) }));
        using var source = new CancellationTokenSource(100);
        Assert.Equal(source.Token, Assert.Throws<OperationCanceledException>(() => plan.RunWith(inputs, null, source.Token)).CancellationToken);
    }

    [Test]
    private static void APlanShowsAndReplacesItsStateAndGoesIntoAnother()
    {
        using Plan plan = BiasPlan(), other = plan.WithState([new("bias", DLTensor.Wrap(new[] { 10.0 }, 1))]);
        using var sha = SHA256.Create();
        Assert.Equal(string.Concat(sha.ComputeHash(plan.ToBytes()).Select(each => $"{each:x2}")), plan.Sha256);
        Assert.True(plan.Sha256 != other.Sha256 && plan.GetListing().Contains(plan.Sha256) && plan.GetListing().Contains("Add"));
        using var state = other.GetState();
        Assert.Throws<ArgumentException>(() => plan.WithState([new("bias", Floats(1, 2))]), "bias");

        using var builder = new PlanBuilder("both").Input("x", DType.Float32, 1).Call(plan, ["x"], ["a"]).Call(other, ["a"], ["b"]);
        Assert.Throws<ArgumentException>(() => builder.Call(plan, ["nonesuch"], ["c"]), "nonesuch");
        other.Dispose();
        Holds(state.Get(state.Names.Single()), 10);
        Holds(builder.Output("b").Build().Run(Floats(1))[0], 12);
    }
}
