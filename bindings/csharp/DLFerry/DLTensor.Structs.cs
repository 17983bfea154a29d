// Tensors over arrays of structs.

using DLFerry.Interop;

namespace DLFerry;

public unsafe partial class DLTensor
{
    /// <summary>
    /// Views plain structs whose fields all have one element type, and pins them until the last user is done. The
    /// struct's axes follow the array's: <c>Vector3[n]</c> is float32 of <c>[n, 3]</c>, and <c>Matrix4x4[n]</c> of <c>[n, 4, 4]</c>.
    /// </summary>
    /// <exception cref="NotSupportedException">The struct has fields of several types, or padding, or no fixed layout.</exception>
    public static DLTensor WrapStructs<TStruct>(TStruct[] array) where TStruct : struct => WrapStructArray<TStruct>(array);

    /// <inheritdoc cref="WrapStructs{TStruct}(TStruct[])"/>
    public static DLTensor WrapStructs<TStruct>(TStruct[,] array) where TStruct : struct => WrapStructArray<TStruct>(array);

    /// <inheritdoc cref="WrapStructs{TStruct}(TStruct[])"/>
    public static DLTensor WrapStructs<TStruct>(TStruct[,,] array) where TStruct : struct => WrapStructArray<TStruct>(array);

    /// <inheritdoc cref="WrapStructs{TStruct}(TStruct[])"/>
    public static DLTensor WrapStructs<TStruct>(Memory<TStruct> memory) where TStruct : struct =>
        WrapStructMemory<TStruct>(memory, TensorOptions.None);

    /// <summary>As <see cref="WrapStructs{TStruct}(TStruct[])"/>, as a read-only tensor.</summary>
    public static DLTensor WrapStructs<TStruct>(ReadOnlyMemory<TStruct> memory) where TStruct : struct =>
        WrapStructMemory(memory, TensorOptions.ReadOnly);

    private static DLTensor WrapStructArray<TStruct>(Array array) where TStruct : struct
    {
        var each = StructShape.Of<TStruct>();
        long[] shape = [.. ShapeOf(array), .. each.Shape];
        var owner = new Owner(null);
        return Wrap(new((nint)owner.Pin(array), array.LongLength * sizeof(TStruct), 0, each.DType, Device.Cpu, TensorOptions.None), shape, default, owner);
    }

    private static DLTensor WrapStructMemory<TStruct>(ReadOnlyMemory<TStruct> memory, TensorOptions options) where TStruct : struct
    {
        var each = StructShape.Of<TStruct>();
        long[] shape = [memory.Length, .. each.Shape];
        var owner = new Owner(null);
        return Wrap(new((nint)owner.Pin(memory), (long)memory.Length * sizeof(TStruct), 0, each.DType, Device.Cpu, options), shape, default, owner);
    }
}
