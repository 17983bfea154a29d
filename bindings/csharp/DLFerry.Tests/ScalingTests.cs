namespace DLFerry.Tests;

internal static class ScalingTests
{
    [Test]
    public static void AFlippedAndPermutedCropIsNormalisedByChannelAndComesBack()
    {
        byte[] pixels = new byte[20 * 50 * 3];
        new Random(1).NextBytes(pixels);
        float[] scales = [0.0171f, 0.0175f, 0.0174f], shifts = [-2.118f, -2.036f, -1.804f];
        using var frame = DLTensor.Wrap(pixels, 20, 50, 3);
        using DLTensor<byte> crop = frame.Slice(0, 2..19).Slice(1, 5..42).Flip(-1).Permute(2, 0, 1);
        var normalise = new Scaling { Scale = DLTensor.Wrap(scales, 3, 1, 1), Shift = DLTensor.Wrap(shifts, 3, 1, 1) };
        float[] expected =
        [
            .. from channel in Enumerable.Range(0, 3)
               from y in Enumerable.Range(2, 17)
               from x in Enumerable.Range(5, 37)
               select (float)(frame[y, x, 2 - channel] * scales[channel]) + shifts[channel],
        ];

        using var planes = DLTensor.Empty<float>(3, 17, 37);
        crop.CopyTo(planes, normalise);
        Assert.Sequence<float>(expected, planes.ToArray());
        Assert.Sequence<float>(expected, crop.Scaled<float>(normalise).ToArray());

        var restore = new Scaling
        {
            Scale = DLTensor.Wrap(scales.Select(scale => 1.0 / scale).ToArray(), 3, 1, 1),
            Shift = DLTensor.Wrap(shifts.Zip(scales, (shift, scale) => -shift / scale).ToArray(), 3, 1, 1),
            Round = true,
        };
        Assert.Sequence<byte>(crop.ToArray(), planes.Scaled<byte>(restore).ToArray());
    }

    [Test]
    public static void IntegersSaturateAndAreTruncatedUnlessRounded()
    {
        using var t = DLTensor.Wrap(new[] { -9, 0.25f, 0.75f, 0.875f, 200, float.NaN });
        Assert.Sequence<byte>([0, 0, 1, 1, 255, 0], t.Scaled<byte>(new() { Scale = 2 }).ToArray());
        Assert.Sequence<byte>([0, 0, 2, 2, 255, 0], t.Scaled<byte>(new() { Scale = 2, Round = true }).ToArray());
    }

    [Test]
    public static void AFactorThatIsNotSetChangesNothingAndZeroIsAFactor()
    {
        using var t = DLTensor.Wrap(new[] { -0.0, 0.0, 1.5 });
        Assert.Sequence<long>(t.Bitcast<long>().ToArray(), t.Scaled(default).Bitcast<long>().ToArray());
        Assert.Sequence<double>([1, 1, 2.5], t.Scaled<double>(new() { Shift = 1 }).ToArray());
        Assert.Sequence<double>([0, 0, 0], t.Scaled<double>(new() { Scale = 0 }).ToArray());
    }

    [Test]
    public static void ANewTensorIsAFloatUnlessItIsRoundedOrGivenADType()
    {
        using var t = DLTensor.Zeros<byte>(2);
        Assert.Equal(DType.Float32, t.Scaled(default).DType);
        Assert.Equal(DType.UInt8, t.Scaled(new() { Round = true }).DType);
        Assert.Equal(DType.Float16, t.Scaled(default, DType.Float16).DType);
    }

    [Test]
    public static void ATensorIsScaledInPlaceWithNoManagedAllocation()
    {
        using var t = Fixtures.Counting(2, 2);
        using var shifts = DLTensor.Wrap(new[] { 10, 20 });
        t.CopyTo(t, new() { Scale = 2, Shift = shifts });
        long before = GC.GetAllocatedBytesForCurrentThread();
        t.CopyTo(t, new() { Scale = -1, Shift = shifts });
        Assert.Equal(before, GC.GetAllocatedBytesForCurrentThread());
        Assert.Sequence<int>([0, -2, -4, -6], t.ToArray());
    }

    [Test]
    public static void ABadFactorSaysWhyChangesNothingAndHoldsNothing()
    {
        var released = new Counter();
        using var t = Fixtures.Counting(2, 3);
        DLTensor good = DLTensor.Wrap(new float[3], [3], release: released.Add), gone = Fixtures.Counting(3);
        gone.Dispose();
        Assert.Throws<ArgumentException>(() => t.CopyTo(t, new() { Scale = Fixtures.Counting(2), Shift = good }), "scale");
        Assert.Throws<ArgumentException>(() => t.Scaled(new() { Scale = good, Shift = Fixtures.Counting(2) }), "shift");
        Assert.Throws<ArgumentNullException>(() => t.CopyTo(t, new() { Scale = good, Shift = (DLTensor)null! }), "Shift is null");
        Assert.Throws<ObjectDisposedException>(() => t.CopyTo(t, new() { Scale = good, Shift = gone }));
        Assert.Throws<ArgumentNullException>(() => t.CopyTo(null!, default), "destination");
        Assert.Throws<InvalidOperationException>(() => t.CopyTo(t.AsReadOnly(), new() { Scale = good }), "read-only");
        Assert.Sequence<int>([0, 1, 2, 3, 4, 5], t.ToArray());
        good.Dispose();
        Assert.Equal(1, released.Count);
    }
}
