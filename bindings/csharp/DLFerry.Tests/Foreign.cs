// Another DLPack producer and consumer, written from dlpack.h and sharing nothing with the binding.

using System.Runtime.InteropServices;

namespace DLFerry.Tests;

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct Described
{
    public void* Data;
    public int DeviceType, DeviceId, Rank;
    public byte Code, Bits;
    public ushort Lanes;
    public long* Shape, Strides;
    public ulong ByteOffset;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct Versioned
{
    public uint Major, Minor;
    public nint Context;
    public delegate* unmanaged<Versioned*, void> Deleter;
    public ulong Flags;
    public Described Tensor;
}

[StructLayout(LayoutKind.Sequential)]
internal unsafe struct Legacy
{
    public Described Tensor;
    public nint Context;
    public delegate* unmanaged<Legacy*, void> Deleter;
}

internal static unsafe class Foreign
{
    /// <summary>An int32 tensor over 64 values that count from 0, all in one block of native memory.</summary>
    public static Versioned* Make(Action deleted, long[] shape, long[]? strides = null, ulong byteOffset = 0)
    {
        var made = (Versioned*)NativeMemory.AllocZeroed((nuint)(sizeof(Versioned) + 16 * shape.Length + 256));
        long* dims = (long*)(made + 1);
        int* values = (int*)(dims + 2 * shape.Length);
        long[] both = [.. shape, .. strides ?? []];
        both.CopyTo(new Span<long>(dims, 2 * shape.Length));
        for (int index = 0; index < 64; index++)
        {
            values[index] = index;
        }
        *made = new Versioned
        {
            Major = 1,
            Minor = 1,
            Context = GCHandle.ToIntPtr(GCHandle.Alloc(deleted)),
            Deleter = &Delete,
            Flags = 0,
            Tensor = new Described
            {
                Data = values,
                DeviceType = 1,
                DeviceId = 0,
                Rank = shape.Length,
                Code = 0,
                Bits = 32,
                Lanes = 1,
                Shape = dims,
                Strides = strides is null ? null : dims + shape.Length,
                ByteOffset = byteOffset,
            },
        };
        return made;
    }

    /// <summary>A wrapper of this producer's around another's tensor, which it consumes.</summary>
    public static nint Rewrap(nint handle)
    {
        Versioned* made = Make(() => Free(handle), []);
        made->Tensor = ((Versioned*)handle)->Tensor;
        return (nint)made;
    }

    public static void Free(nint handle) => ((Versioned*)handle)->Deleter((Versioned*)handle);

    [UnmanagedCallersOnly]
    private static void Delete(Versioned* tensor)
    {
        var root = GCHandle.FromIntPtr(tensor->Context);
        var deleted = (Action)root.Target!;
        root.Free();
        NativeMemory.Free(tensor);
        deleted();
    }
}
