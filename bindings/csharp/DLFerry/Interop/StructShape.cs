// Reads a plain struct as a small tensor: Vector3 is three floats, and a struct of three of those is 3 by 3.

using System.Numerics;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace DLFerry.Interop;

/// <summary>A struct's element type, and the axes that the struct adds to an array's.</summary>
internal sealed record StructShape(DType DType, long[] Shape)
{
    private long Bytes => Elements * (DType.Bits / 8);

    private long Elements => Shape.Aggregate(1L, (count, extent) => count * extent);

    /// <exception cref="NotSupportedException">It is not a struct of one element type.</exception>
    internal static unsafe StructShape Of<T>() where T : struct
    {
        if (Known<T>.Shape is null)
        {
            StructShape found = Of(typeof(T));
            Known<T>.Shape = found.Bytes == sizeof(T) ? found : throw Refusal(typeof(T), $"it has {sizeof(T)} bytes, and its fields have {found.Bytes}");
        }
        return Known<T>.Shape;
    }

    private static StructShape Of(Type type)
    {
        if (DType.Of(type.IsEnum ? Enum.GetUnderlyingType(type) : type) is DType dtype)
        {
            return new(dtype, []);
        }
        if (type == typeof(Matrix4x4) || type == typeof(Matrix3x2))
        {
            return new(DType.Float32, type == typeof(Matrix4x4) ? [4, 4] : [3, 2]);
        }
        FieldInfo[] fields = type.GetFields(BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic);
        // The fields of Half and of the processor's vectors are integers, whatever they hold.
        bool isOpaque = type.FullName == "System.Half" || (type.IsGenericType && type.Namespace is "System.Numerics" or "System.Runtime.Intrinsics");
        if (!type.IsValueType || type.IsPrimitive || isOpaque || fields.Length == 0)
        {
            throw Refusal(type, "it has no dtype, and no fields that have one");
        }
        if (type.IsAutoLayout)
        {
            throw Refusal(type, "the runtime may reorder its fields");
        }
        // A private field may overlay the public ones, as in Unity's Color32.
        if (type.IsExplicitLayout && fields.Any(field => field.IsPublic))
        {
            fields = [.. fields.Where(field => field.IsPublic)];
        }
        StructShape[] parts = [.. fields.Select(Of)];
        StructShape first = parts[0];
        if (parts.FirstOrDefault(part => part.DType != first.DType) is { } other)
        {
            throw Refusal(type, $"it has both {first.DType} and {other.DType}");
        }
        if (type.IsExplicitLayout)
        {
            CheckOffsets(type, fields);
        }
        if (type.CustomAttributes.FirstOrDefault(found => found.AttributeType.Name == "InlineArrayAttribute") is { } inline)
        {
            return first.Times((int)inline.ConstructorArguments[0].Value!);
        }
        return parts.Length == 1 && first.Shape.Length > 0 ? first
            : parts.All(part => part.Shape.SequenceEqual(first.Shape)) ? first.Times(parts.Length)
            : new(first.DType, [parts.Sum(part => part.Elements)]);
    }

    private static StructShape Of(FieldInfo field) =>
        field.GetCustomAttribute<FixedBufferAttribute>() is { } buffer ? Of(buffer.ElementType).Times(buffer.Length) : Of(field.FieldType);

    private static void CheckOffsets(Type type, FieldInfo[] fields)
    {
        static int Offset(FieldInfo field) => field.GetCustomAttribute<FieldOffsetAttribute>()!.Value;

        long end = 0;
        foreach (FieldInfo field in fields.OrderBy(Offset))
        {
            if (Offset(field) != end)
            {
                throw Refusal(type, Offset(field) < end ? $"its field {field.Name} overlaps another" : $"it has a gap before its field {field.Name}");
            }
            end += Of(field).Bytes;
        }
    }

    private static Exception Refusal(Type type, string cause) =>
        DLFerryException.Create(Status.Unsupported, $"{type} is not a plain struct of one element type: {cause}");

    private StructShape Times(int count) => new(DType, [count, .. Shape]);

    private static class Known<T>
    {
        internal static StructShape? Shape { get; set; }
    }
}
