using System.Numerics;
using System.Runtime.InteropServices;

// The fields are only looked at.
#pragma warning disable CS0649

namespace DLFerry.Tests;

internal static class StructTests
{
    private enum Level : short { Low }

    [Test]
    public static void VectorsAndMatricesAreViewedInPlace()
    {
        Vector3[] points = [new(1, 2, 3), new(4, 5, 6)];
        using var t = DLTensor.WrapStructs(points).As<float>();
        Fixtures.Collect();
        t[1, 2] = 60;
        Assert.Sequence([2, 3], t.Shape);
        Assert.Equal((2, 60), (t[0, 1], points[1].Z));

        using var poses = DLTensor.WrapStructs([Matrix4x4.Identity, Matrix4x4.CreateTranslation(7, 8, 9)]).As<float>();
        Assert.Sequence([2, 4, 4], poses.Shape);
        Assert.Equal((1, 8), (poses[0, 2, 2], poses[1, 3, 1]));

        using var tail = DLTensor.WrapStructs(points.AsMemory(1)).As<float>();
        using var frozen = DLTensor.WrapStructs((ReadOnlyMemory<Vector3>)points);
        Assert.Equal((4, false, true), (tail[0, 0], tail.IsReadOnly, frozen.IsReadOnly));
    }

    [Test]
    public static void TheStructsAxesFollowTheArrays()
    {
        static void Is(DLTensor t, DType dtype, params long[] shape)
        {
            Assert.Equal(dtype, t.DType);
            Assert.Sequence(shape, t.Shape);
            t.Dispose();
        }
        Is(DLTensor.WrapStructs(new Quaternion[0]), DType.Float32, 0, 4);
        Is(DLTensor.WrapStructs(new Matrix3x2[1, 2, 5]), DType.Float32, 1, 2, 5, 3, 2);
        Is(DLTensor.WrapStructs(new Plane[2]), DType.Float32, 2, 4);
        Is(DLTensor.WrapStructs(new Triangle[2]), DType.Float32, 2, 3, 3);
        Is(DLTensor.WrapStructs(new Color32[4, 6]), DType.UInt8, 4, 6, 4);
        Is(DLTensor.WrapStructs(new Samples[2]), DType.Int16, 2, 6);
        Is(DLTensor.WrapStructs(new Complex[2]), DType.Complex128, 2);
#if NET
        Is(DLTensor.WrapStructs(new Five[2]), DType.Float32, 2, 5, 2);
        Assert.Throws<NotSupportedException>(() => DLTensor.WrapStructs(new System.Runtime.Intrinsics.Vector128<float>[1]), "no dtype");
#endif
    }

    [Test]
    public static void OtherStructsAreRefusedWithTheCause()
    {
        Assert.Throws<NotSupportedException>(() => DLTensor.WrapStructs(new Mixed[1]), "both float32 and int32");
        Assert.Throws<NotSupportedException>(() => DLTensor.WrapStructs(new Padded[1]), "16 bytes, and its fields have 12");
        Assert.Throws<NotSupportedException>(() => DLTensor.WrapStructs(new Overlaid[1]), "Y overlaps");
        Assert.Throws<NotSupportedException>(() => DLTensor.WrapStructs(new Gapped[1]), "gap before its field Y");
        Assert.Throws<NotSupportedException>(() => DLTensor.WrapStructs(new Named[1]), "System.String");
        Assert.Throws<NotSupportedException>(() => DLTensor.WrapStructs(new Unordered[1]), "reorder");
        Assert.Throws<NotSupportedException>(() => DLTensor.Wrap(new Vector3[1]), "WrapStructs");
        var released = new Counter();
        Assert.Throws<NotSupportedException>(() => DLTensor.Wrap(new Named[1], [1], release: released.Add), "no dtype");
        Assert.Equal(1, released.Count);
    }

    private record struct Triangle(Vector3 A, Vector3 B, Vector3 C);

    private record struct Mixed(float X, int Id);

    private record struct Named(string Name);

    [StructLayout(LayoutKind.Sequential, Size = 16)]
    private record struct Padded(float X, float Y, float Z);

    [StructLayout(LayoutKind.Auto)]
    private record struct Unordered(float X, float Y);

    [StructLayout(LayoutKind.Explicit, Size = 8)]
    private struct Overlaid
    {
        [FieldOffset(0)] public float X;
        [FieldOffset(0)] public float Y;
    }

    [StructLayout(LayoutKind.Explicit)]
    private struct Gapped
    {
        [FieldOffset(8)] public float Y;
        [FieldOffset(0)] public float X;
        [FieldOffset(8)] public float Z;
    }

    private unsafe struct Samples
    {
        public fixed short Values[5];
        public Level Level;
    }

    [StructLayout(LayoutKind.Explicit)]
    private struct Color32
    {
        [FieldOffset(0)] internal int Packed;
        [FieldOffset(0)] public byte R;
        [FieldOffset(1)] public byte G;
        [FieldOffset(2)] public byte B;
        [FieldOffset(3)] public byte A;
    }

#if NET
    [System.Runtime.CompilerServices.InlineArray(5)]
    private struct Five
    {
        public Vector2 First;
    }
#endif
}
