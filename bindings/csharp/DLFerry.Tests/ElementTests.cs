using System.Numerics;

namespace DLFerry.Tests;

internal static class ElementTests
{
    private static void Check<T>(T value, string name, string printed) where T : unmanaged
    {
        using var t = DLTensor.Zeros(DType.Parse(name), 2).As<T>();
        t[1] = value;
        Assert.Equal((name, value), (DType.Of<T>().ToString(), t[1]));
        Assert.True(t.ToString().EndsWith($" {printed}]"), t.ToString());
    }

    [Test]
    public static void EachElementTypeMeansTheSameToTheLibrary()
    {
        Check(true, "bool", "true");
        Check(sbyte.MinValue, "int8", "-128");
        Check(short.MinValue, "int16", "-32768");
        Check(int.MinValue, "int32", "-2147483648");
        Check(long.MinValue, "int64", "-9223372036854775808");
        Check(byte.MaxValue, "uint8", "255");
        Check(ushort.MaxValue, "uint16", "65535");
        Check(uint.MaxValue, "uint32", "4294967295");
        Check(ulong.MaxValue, "uint64", "18446744073709551615");
        Check((BFloat16)(-2.5f), "bfloat16", "-2.5");
        Check(3.14f, "float32", "3.14");
        Check(6.28, "float64", "6.28");
        Check(new Complex64(1, -2), "complex64", "1-2i");
        Check(new Complex(3, 4), "complex128", "3+4i");
    }

    [Test]
    public static void Float16IsHalf() =>
#if NET
        Check((Half)1.5, "float16", "1.5");
#else
        throw new SkipException(".NET Standard has no Half");
#endif

    [Test]
    public static void Float16IsReachedByCast()
    {
        using var source = DLTensor.Wrap([1.5f]);
        using var t = source.Cast(DType.Float16);
        Assert.Equal((1.5f, 0x3E00), (t.Cast<float>()[0], t.Bitcast<ushort>()[0]));
    }

    [Test]
    public static void AnyNonZeroByteReadsAsTrue()
    {
        using var bytes = DLTensor.Wrap(new byte[] { 0, 1, 2 });
        using var t = bytes.Bitcast<bool>();
        Assert.Equal((false, true, true), (t[0], t[1], t[1] & t[2]));
        bool[] array = t.ToArray();
        Assert.Equal((false, true), (array[0], array[1] & array[2]));
    }

    [Test]
    public static void BFloat16RoundsAsTheLibraryDoes()
    {
        // Every tie, the doubles on either side of it, and the ends of the range.
        double[] ends = [0.0, -0.0, double.Epsilon, -double.Epsilon, double.MaxValue, double.NegativeInfinity];
        double[] values =
        [
            .. from upper in Enumerable.Range(0, 1 << 16)
               let tie = (double)BitConverter.Int32BitsToSingle(upper << 16 | 0x8000)
               where !double.IsNaN(tie)
               from step in new[] { 0, 1, -1 }
               select BitConverter.Int64BitsToDouble(BitConverter.DoubleToInt64Bits(tie) + step),
            .. ends,
        ];
        using var wide = DLTensor.Wrap(values);
        using var narrow = wide.Cast<BFloat16>();
        for (int index = 0; index < values.Length; index++)
        {
            Assert.Equal(narrow[index].Bits, ((BFloat16)values[index]).Bits);
        }
        Assert.True(float.IsNaN((BFloat16)BitConverter.Int32BitsToSingle(0x7F800001)));
    }

    [Test]
    public static void ADtypeWithNoCSharpTypeIsReachedByCastOrBitcast()
    {
        using var source = DLTensor.Wrap([1f, -2f]);
        using var t = source.Cast(DType.Parse("float8_e4m3fn"));
        using var bytes = t.Bitcast<byte>();
        using var back = t.Cast<float>();
        Assert.Sequence<byte>([0x38, 0xC0], bytes.ToArray());
        Assert.Sequence<float>([1, -2], back.ToArray());
        Assert.Throws<InvalidCastException>(() => t.As<byte>(), "float8_e4m3fn");
        Assert.Throws<ArgumentException>(() => DType.Parse("float33"), "float33");
    }

    [Test]
    public static void EachRankHasAnIndexer()
    {
        using var t = Fixtures.Counting(2, 3, 4, 5, 6);
        using var four = t.Select(0, 1);
        using var three = four.Select(0, 2);
        using var two = three.Select(0, 3);
        using var one = two.Select(0, 4);
        using var none = one.Select(0, 5);
        Assert.Sequence([719, 719, 719, 719, 719, 719], [t[1, 2, 3, 4, 5], four[2, 3, 4, 5], three[3, 4, 5], two[4, 5], one[5], none.Value]);
        (t[0, 0, 0, 0, 1], four[0, 0, 0, 1], three[0, 0, 1], two[0, 1], one[1], none.Value) = (-1, -2, -3, -4, -5, -6);
        int[] all = t.ToArray();
        Assert.Sequence([-1, -2, -3, -4, -5, -6], [all[1], all[361], all[601], all[691], all[715], all[719]]);
    }

    [Test]
    public static void AnIndexOutOfRangeOrOfAnotherRankThrows()
    {
        using var t = Fixtures.Counting(3, 2);
        Assert.Throws<IndexOutOfRangeException>(() => _ = t[3, 0], "axis 0");
        Assert.Throws<IndexOutOfRangeException>(() => t[0, 2] = 1, "axis 1");
        Assert.Throws<IndexOutOfRangeException>(() => _ = t[-1, 0], "-1");
        Assert.Throws<IndexOutOfRangeException>(() => _ = t[[1L << 32, 0]], "4294967296");
        Assert.Throws<ArgumentException>(() => _ = t[1], "2 indices, not 1; for a view, add a range, as in t[0, ..]");
        Assert.Throws<ArgumentException>(() => _ = t.Value, "2 indices");
        using var empty = DLTensor.Zeros<int>(0);
        Assert.Throws<IndexOutOfRangeException>(() => _ = empty[0]);
    }

    [Test]
    public static unsafe void MisalignedElementsAreReadAndWritten()
    {
        byte* bytes = stackalloc byte[40];
        using var t = DLTensor.Wrap((nint)bytes, 40, DType.Complex128, [2], byteOffset: 1).As<Complex>();
        t[1] = new Complex(1, 2);
        Assert.Equal((new Complex(1, 2), 2.0), (t[1], BitConverter.ToDouble(new ReadOnlySpan<byte>(bytes + 25, 8))));
    }

    [Test]
    public static void EveryWriteToAReadOnlyTensorIsRefused()
    {
        using var t = Fixtures.Counting(2);
        using var frozen = t.AsReadOnly();
        Assert.Throws<InvalidOperationException>(() => frozen[0] = 9, "read-only");
        Assert.Throws<InvalidOperationException>(() => frozen.Borrow(), "read-only");
        Assert.Throws<InvalidOperationException>(() => frozen.Fill(9), "read-only");
        var error = Assert.Throws<InvalidOperationException>(() => t.CopyTo(frozen), "read-only");
        Assert.Equal(Status.ReadOnly, DLFerryException.StatusOf(error));
        Assert.Sequence<int>([0, 1], t.ToArray());
    }

    [Test]
    public static void AnImpossibleAllocationIsAnException()
    {
        Assert.Throws<InsufficientMemoryException>(() => DLTensor.Zeros<byte>(1L << 60), "allocate");
        Assert.Throws<ArgumentException>(() => DLTensor.Empty<int>(2, -3), "-3");
        Assert.Throws<ArgumentException>(() => DLTensor.Empty(default, 2), "dtype");
    }

    [Test]
    public static void EveryRankPrints()
    {
        Assert.Equal("0", Fixtures.Counting().ToString());
        Assert.Equal("[0 1 2]", Fixtures.Counting(3).ToString());
        Assert.Equal("⎡0 1⎤\n⎢2 3⎥\n⎣4 5⎦", Fixtures.Counting(3, 2).ToString());
        Assert.True(Fixtures.Counting(10, 10, 10).ToString().EndsWith("998 999⎦"));
        Assert.True(Fixtures.Counting(2, 2, 2, 2).ToString().EndsWith("[1, 1, :, :]\n⎡12 13⎤\n⎣14 15⎦"));
        Assert.True(Fixtures.Counting(0, 3).ToString().StartsWith("[]"));
    }
}
