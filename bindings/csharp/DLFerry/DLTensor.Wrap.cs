// Tensors over the caller's memory. A release callback runs exactly once, whatever goes wrong.

using System.Diagnostics;
using DLFerry.Interop;

namespace DLFerry;

public unsafe partial class DLTensor
{
    /// <summary>
    /// Raised when a release callback throws. Its caller may be another runtime, so the exception
    /// goes no further. With no handler, it is written to <see cref="Trace"/>.
    /// </summary>
    public static event Action<Exception>? ReleaseFailed;

    /// <summary>Views an array as a vector, and pins it until the last user is done.</summary>
    public static DLTensor<T> Wrap<T>(T[] array) where T : struct => Wrap(array, ShapeOf(array));

    /// <summary>Views an array with its own shape, and pins it until the last user is done.</summary>
    public static DLTensor<T> Wrap<T>(T[,] array) where T : struct => WrapArray<T>(array, ShapeOf(array), default, 0, null);

    /// <inheritdoc cref="Wrap{T}(T[,])"/>
    public static DLTensor<T> Wrap<T>(T[,,] array) where T : struct => WrapArray<T>(array, ShapeOf(array), default, 0, null);

    /// <inheritdoc cref="Wrap{T}(T[,])"/>
    public static DLTensor<T> Wrap<T>(T[,,,] array) where T : struct => WrapArray<T>(array, ShapeOf(array), default, 0, null);

    /// <summary>Views the start of an array as a row-major tensor, and pins it until the last user is done.</summary>
    public static DLTensor<T> Wrap<T>(T[] array, params long[] shape) where T : struct =>
        WrapArray<T>(array, shape ?? throw new ArgumentNullException(nameof(shape)), default, 0, null);

    /// <summary>Views an array with any layout, and pins it until the last user is done.</summary>
    /// <param name="array">The buffer, in which every element must lie.</param>
    /// <param name="shape">The extent of each axis.</param>
    /// <param name="strides">The step along each axis, in elements; row-major if empty.</param>
    /// <param name="offset">The index of the first element in the buffer.</param>
    /// <param name="release">Runs once, on any thread: after the last user, or before this throws.</param>
    public static DLTensor<T> Wrap<T>(
        T[] array, ReadOnlySpan<long> shape, ReadOnlySpan<long> strides = default, long offset = 0, Action? release = null)
        where T : struct => WrapArray<T>(array, shape, strides, offset, release);

    /// <summary>Views memory with any layout, and pins it until the last user is done.</summary>
    /// <param name="memory">The buffer, in which every element must lie.</param>
    /// <param name="shape">The extent of each axis.</param>
    /// <param name="strides">The step along each axis, in elements; row-major if empty.</param>
    /// <param name="offset">The index of the first element in the buffer.</param>
    /// <param name="release">Runs once, on any thread: after the last user, or before this throws.</param>
    public static DLTensor<T> Wrap<T>(
        Memory<T> memory, ReadOnlySpan<long> shape, ReadOnlySpan<long> strides = default, long offset = 0, Action? release = null)
        where T : struct => WrapMemory<T>(memory, shape, strides, offset, TensorOptions.None, release);

    /// <summary>Views memory as a read-only tensor, and pins it until the last user is done.</summary>
    /// <inheritdoc cref="Wrap{T}(Memory{T}, ReadOnlySpan{long}, ReadOnlySpan{long}, long, Action)"/>
    public static DLTensor<T> Wrap<T>(
        ReadOnlyMemory<T> memory, ReadOnlySpan<long> shape, ReadOnlySpan<long> strides = default, long offset = 0, Action? release = null)
        where T : struct => WrapMemory(memory, shape, strides, offset, TensorOptions.ReadOnly, release);

    /// <summary>Views native memory, which must stay valid until it is released.</summary>
    /// <param name="data">The start of the buffer.</param>
    /// <param name="length">The size of the buffer in elements. Every element must lie in it.</param>
    /// <param name="shape">The extent of each axis.</param>
    /// <param name="strides">The step along each axis, in elements; row-major if empty.</param>
    /// <param name="offset">The index of the first element in the buffer.</param>
    /// <param name="release">Runs once, on any thread: after the last user, or before this throws.</param>
    public static DLTensor<T> Wrap<T>(
        T* data, long length, ReadOnlySpan<long> shape, ReadOnlySpan<long> strides = default, long offset = 0, Action? release = null)
        where T : struct
    {
        var owner = new Owner(release);
        Region region;
        try
        {
            region = Region.Of<T>(data, length, offset, TensorOptions.None);
        }
        catch
        {
            owner.Release();
            throw;
        }
        return (DLTensor<T>)Wrap(region, shape, strides, owner);
    }

    /// <summary>Views native memory of any dtype on any device, which must stay valid until it is released.</summary>
    /// <param name="data">The start of the buffer, or a device's handle to it.</param>
    /// <param name="byteLength">The size of the buffer, in which every element must lie; null if unknown.</param>
    /// <param name="dtype">The element type.</param>
    /// <param name="shape">The extent of each axis.</param>
    /// <param name="strides">The step along each axis, in elements; row-major if empty.</param>
    /// <param name="byteOffset">The bytes from <paramref name="data"/> to the first element.</param>
    /// <param name="device">Where the memory lives; the CPU if null.</param>
    /// <param name="options">Whether the elements are read-only, and whether they are padded.</param>
    /// <param name="release">Runs once, on any thread: after the last user, or before this throws.</param>
    public static DLTensor Wrap(
        nint data, long? byteLength, DType dtype, ReadOnlySpan<long> shape, ReadOnlySpan<long> strides = default,
        long byteOffset = 0, Device? device = null, TensorOptions options = TensorOptions.None, Action? release = null) =>
        Wrap(new Region(data, byteLength, byteOffset, dtype, device ?? Device.Cpu, options), shape, strides, new Owner(release));

    internal static void ReportReleaseFailure(Exception error) => Report.Quietly(() =>
    {
        if (ReleaseFailed is { } handler)
        {
            handler(error);
        }
        else
        {
            Trace.TraceError($"A DLTensor's release callback threw: {error}");
        }
    });

    private static long[] ShapeOf(Array array)
    {
        ThrowIfNull(array);
        long[] shape = new long[array.Rank];
        for (int axis = 0; axis < shape.Length; axis++)
        {
            shape[axis] = array.GetLongLength(axis);
        }
        return shape;
    }

    private static DLTensor<T> WrapArray<T>(Array array, ReadOnlySpan<long> shape, ReadOnlySpan<long> strides, long offset, Action? release)
        where T : struct
    {
        var owner = new Owner(release);
        Region region;
        try
        {
            ThrowIfNull(array);
            _ = DType.Of<T>();
            region = Region.Of<T>(owner.Pin(array), array.LongLength, offset, TensorOptions.None);
        }
        catch
        {
            owner.Release();
            throw;
        }
        return (DLTensor<T>)Wrap(region, shape, strides, owner);
    }

    private static DLTensor<T> WrapMemory<T>(
        ReadOnlyMemory<T> memory, ReadOnlySpan<long> shape, ReadOnlySpan<long> strides, long offset, TensorOptions options, Action? release)
        where T : struct
    {
        var owner = new Owner(release);
        Region region;
        try
        {
            _ = DType.Of<T>();
            region = Region.Of<T>(owner.Pin(memory), memory.Length, offset, options);
        }
        catch
        {
            owner.Release();
            throw;
        }
        return (DLTensor<T>)Wrap(region, shape, strides, owner);
    }

    /// <summary>Consumes <paramref name="owner"/>, even on failure.</summary>
    private static DLTensor Wrap(in Region region, ReadOnlySpan<long> shape, ReadOnlySpan<long> strides, Owner owner)
    {
        try
        {
            ThrowIfNegative(region.ByteLength ?? 0, "byteLength");
            ThrowIfNegative(region.ByteOffset, "byteOffset");
            CheckStrides(shape, strides, optional: true);
        }
        catch
        {
            owner.Release();
            throw;
        }
        fixed (long* extents = shape, steps = strides)
        {
            var desc = new dlf_desc
            {
                data = (void*)region.Data,
                device = new dlf_device { type = (int)region.Device.Type, id = region.Device.Id },
                ndim = shape.Length,
                dtype = region.DType.Raw,
                shape = extents,
                strides = steps,
                byte_offset = (ulong)region.ByteOffset,
            };
            return Wrap(&desc, (ulong?)region.ByteLength ?? Native.DLF_SIZE_UNKNOWN, (ulong)region.Options, owner);
        }
    }

    /// <summary>Consumes <paramref name="owner"/>, even on failure.</summary>
    private static DLTensor Wrap(dlf_desc* desc, ulong size, ulong flags, Owner owner)
    {
        Callbacks callbacks;
        try
        {
            // A library that cannot be loaded fails here, while the owner is still ours.
            _ = Native.dlf_abi_version();
            callbacks = Callbacks.Of(owner);
        }
        catch
        {
            owner.Release();
            throw;
        }
        DLManagedTensorVersioned* made;
        Native.Check(Native.dlf_wrap(desc, size, flags, callbacks.Release, callbacks.Context, &made));
        return Adopt(made);
    }

    private static void CheckStrides(ReadOnlySpan<long> shape, ReadOnlySpan<long> strides, bool optional)
    {
        if (strides.Length != shape.Length && !(optional && strides.IsEmpty))
        {
            throw new ArgumentException($"there are {strides.Length} strides for a shape of rank {shape.Length}", nameof(strides));
        }
    }

    /// <summary>A buffer, and where in it the first element lies.</summary>
    private readonly record struct Region(nint Data, long? ByteLength, long ByteOffset, DType DType, Device Device, TensorOptions Options)
    {
        internal static Region Of<T>(void* data, long length, long offset, TensorOptions options) where T : struct
        {
            ThrowIfNegative(length);
            ThrowIfGreaterThan(length, long.MaxValue / sizeof(T));
            ThrowIfNegative(offset);
            ThrowIfGreaterThan(offset, length);
            return new((nint)data, length * sizeof(T), offset * sizeof(T), DType.Of<T>(), Device.Cpu, options);
        }
    }
}
