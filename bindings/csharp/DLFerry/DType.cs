using System.Diagnostics.CodeAnalysis;
using System.Numerics;
using DLFerry.Interop;

namespace DLFerry;

/// <summary>A DLPack element type. Those with no property here come from <see cref="Parse"/>.</summary>
[SuppressMessage("Naming", "CA1720", Justification = "These are the dtypes' names.")]
public readonly record struct DType
{
    /// <summary>A type from the fields of a <c>DLDataType</c>.</summary>
    public DType(byte code, byte bits, ushort lanes = 1) => Raw = code | (uint)bits << 8 | (uint)lanes << 16;

    private DType(uint raw) => Raw = raw;

    /// <summary>Elements of <see cref="bool"/>.</summary>
    public static DType Bool => new(Native.DLF_BOOL);

    /// <summary>Elements of <see cref="sbyte"/>.</summary>
    public static DType Int8 => new(Native.DLF_INT8);

    /// <summary>Elements of <see cref="short"/>.</summary>
    public static DType Int16 => new(Native.DLF_INT16);

    /// <summary>Elements of <see cref="int"/>.</summary>
    public static DType Int32 => new(Native.DLF_INT32);

    /// <summary>Elements of <see cref="long"/>.</summary>
    public static DType Int64 => new(Native.DLF_INT64);

    /// <summary>Elements of <see cref="byte"/>.</summary>
    public static DType UInt8 => new(Native.DLF_UINT8);

    /// <summary>Elements of <see cref="ushort"/>.</summary>
    public static DType UInt16 => new(Native.DLF_UINT16);

    /// <summary>Elements of <see cref="uint"/>.</summary>
    public static DType UInt32 => new(Native.DLF_UINT32);

    /// <summary>Elements of <see cref="ulong"/>.</summary>
    public static DType UInt64 => new(Native.DLF_UINT64);

    /// <summary>Elements of <c>Half</c>, which .NET Standard lacks.</summary>
    public static DType Float16 => new(Native.DLF_FLOAT16);

    /// <summary>Elements of <see cref="DLFerry.BFloat16"/>.</summary>
    public static DType BFloat16 => new(Native.DLF_BFLOAT16);

    /// <summary>Elements of <see cref="float"/>.</summary>
    public static DType Float32 => new(Native.DLF_FLOAT32);

    /// <summary>Elements of <see cref="double"/>.</summary>
    public static DType Float64 => new(Native.DLF_FLOAT64);

    /// <summary>Elements of <see cref="DLFerry.Complex64"/>.</summary>
    public static DType Complex64 => new(Native.DLF_COMPLEX64);

    /// <summary>Elements of <see cref="Complex"/>.</summary>
    public static DType Complex128 => new(Native.DLF_COMPLEX128);

    /// <summary>The <c>DLDataTypeCode</c>.</summary>
    public byte Code => (byte)Raw;

    /// <summary>The bits of one lane.</summary>
    public byte Bits => (byte)(Raw >> 8);

    /// <summary>The lanes of one element: 1, unless it is a vector type.</summary>
    public ushort Lanes => (ushort)(Raw >> 16);

    internal uint Raw { get; }

    /// <summary>The dtype of a C# element type.</summary>
    /// <exception cref="NotSupportedException">It has none.</exception>
    public static DType Of<T>() where T : struct => Known<T>.DType ?? throw DLFerryException.Create(
        Status.Unsupported, $"{typeof(T)} has no dtype; DLTensor.WrapStructs views structs whose fields have one");

    /// <summary>Reads NumPy's or PyTorch's spelling: <c>float8_e4m3fn</c>, <c>torch.half</c>, <c>&lt;f4</c>.</summary>
    public static unsafe DType Parse(string name)
    {
        uint raw;
        fixed (byte* text = Utf8.Encode(name))
        {
            Native.Check(Native.dlf_dtype_parse(text, &raw));
        }
        return new(raw);
    }

    /// <summary>The name, such as <c>float32</c>, or the three fields if it has none.</summary>
    public override unsafe string ToString() =>
        Utf8.Decode(Native.dlf_dtype_name(Raw)) is { Length: > 0 } name ? name : $"(code {Code}, bits {Bits}, lanes {Lanes})";

    internal static DType FromRaw(uint raw) => new(raw);

    internal static DType? Of(Type type) =>
        type == typeof(bool) ? Bool
        : type == typeof(sbyte) ? Int8
        : type == typeof(short) ? Int16
        : type == typeof(int) ? Int32
        : type == typeof(long) ? Int64
        : type == typeof(byte) ? UInt8
        : type == typeof(ushort) ? UInt16
        : type == typeof(uint) ? UInt32
        : type == typeof(ulong) ? UInt64
#if NET
        : type == typeof(Half) ? Float16
#endif
        : type == typeof(BFloat16) ? BFloat16
        : type == typeof(float) ? Float32
        : type == typeof(double) ? Float64
        : type == typeof(Complex64) ? Complex64
        : type == typeof(Complex) ? Complex128
        : null;

    private static class Known<T>
    {
        internal static readonly DType? DType = Of(typeof(T));
    }
}
