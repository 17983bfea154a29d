// Computing with pointers.

using DLFerry.Remote;

namespace DLFerry.Tests;

internal static partial class RemoteTests
{
    private static void Gives<T>(RemotePointer result, long[] shape, params T[] values) where T : unmanaged
    {
        using var tensor = result.Get();
        Assert.Sequence<long>(shape, tensor.Shape.ToArray());
        Assert.Sequence<T>(values, tensor.As<T>().ToArray());
    }

    [Test]
    private static void OperatorsTakePointersTensorsAndNumbersOnEitherSide()
    {
        using var alice = Open("alice");
        using RemotePointer x = alice.Send(Floats(2, 4)), y = alice.Send(Floats(1, 8));
        (RemotePointer Result, float First, float Second)[] cases =
        [
            (x + y, 3, 12),
            (x + 1, 3, 5),
            (Floats(1, 2) + x, 3, 6),
            (x - y, 1, -4),
            (x - Floats(1), 1, 3),
            (1 - x, -1, -3),
            (x * y, 2, 32),
            (x * 0.5, 1, 2),
            (3L * x, 6, 12),
            (x / y, 2, 0.5f),
            (x / 2, 1, 2),
            (1f / x, 0.5f, 0.25f),
            (-x, -2, -4),
            (x.Pow(2), 4, 16),
            (RemotePointer.Combine(Arithmetic.Power, 3, x), 9, 81),
        ];
        Array.ForEach(cases, each => Holds(each.Result.Get(), each.First, each.Second));
        Gives(x.MatMul(y), [], 34f);
        Gives(x.MatMul(Floats(1, 10).Reshape(2, 1)), [1], 42f);
        Assert.True(float.IsNegative((-alice.Send(Floats(0))).Get().As<float>()[0]));
        Assert.Equal($"at {x}", "at " + x);
    }

    [Test]
    private static void AWholeDoubleIsAFloatAndALongIsExact()
    {
        using var alice = Open("alice");
        using var x = alice.Send(DLTensor.Wrap(new[] { 1L }, 1));
        Gives(x * 2, [1], 2L);
        Gives(x * 2.0, [1], 2.0);
        Gives(x / 2, [1], 0.5);
        Gives(x + ((1L << 60) + 1), [1], (1L << 60) + 2);
    }

    [Test]
    private static void APointerIsReducedSlicedTransposedAndCast()
    {
        using var alice = Open("alice");
        using var x = alice.Send(Fixtures.Counting(2, 3));
        Gives(x.Sum(), [], 15L);
        Gives(x.Sum([]), [2, 3], 0L, 1, 2, 3, 4, 5);
        Gives(x.Mean([-1]), [2], 1.0, 4.0);
        Gives(x.Max([0], keepAxes: true), [1, 3], 3, 4, 5);
        Gives(x.Min([1]), [2], 0, 3);
        Gives(x.Slice(1, 1..), [2, 2], 1, 2, 4, 5);
        Gives(x.Slice(1, ^2..^1), [2, 1], 1, 4);
        Gives(x.Slice(1, step: -2), [2, 2], 2, 0, 5, 3);
        Gives(x.Select(0, -1), [3], 3, 4, 5);
        Gives(x.Transpose().Cast(DType.Float32), [3, 2], 0f, 3, 1, 4, 2, 5);
    }

    [Test]
    private static void OperandsThatDoNotFitAreRefused()
    {
        using Location alice = Open("alice"), bob = Open("bob");
        using RemotePointer x = alice.Send(Floats(1, 2)), gone = alice.Send(Floats(1));
        gone.Dispose();
        Assert.Throws<ArgumentException>(() => _ = x + Fixtures.Counting(2), "int32");
        Assert.Throws<ArgumentException>(() => _ = x + bob.Send(Floats(1)), "bob");
        Assert.Throws<ArgumentException>(() => _ = -x.Cast(DType.UInt8), "-1");
        Assert.Throws<ArgumentException>(() => RemotePointer.Combine(Arithmetic.Add, 1, Floats(1)), "pointer");
        Assert.Throws<ArgumentException>(() => x.Sum([1]), "axis");
        Assert.Throws<ArgumentException>(() => x.Slice(0, step: 0), "step");
        Assert.Throws<ObjectDisposedException>(() => _ = x + gone);
        Assert.Throws<ObjectDisposedException>(() => gone.Sum());
        Assert.Throws<OperationCanceledException>(() => x.Pow(2, s_cancelled));
        Assert.Throws<OperationCanceledException>(() => x.Slice(0, 1.., s_cancelled));
        Assert.Fails(Status.Remote, () => (x + Floats(1, 2, 3)).Wait());
    }

    [Test]
    private static void WaitsForAnOperandOrARunEnd()
    {
        if (s_url is null)
        {
            throw new SkipException("it needs DLFERRY_TEST_URL, since a location inside the process always has a worker");
        }
        using var idle = Open("csharp unserved");
        using RemotePointer plan = idle.Send(BiasPlan()), undeclared = plan.CallWith(Floats(1))[0];
        Assert.Throws<TimeoutException>(() => plan.Run([Floats(1)], TimeSpan.FromMilliseconds(100)));
        using var source = new CancellationTokenSource(100);
        Assert.Throws<OperationCanceledException>(() => undeclared.Sum(cancellationToken: source.Token));
        using var timer = new Timer(_ => undeclared.Dispose(), null, 100, Timeout.Infinite);
        Assert.Throws<ObjectDisposedException>(() => _ = 1 + undeclared);
    }
}
