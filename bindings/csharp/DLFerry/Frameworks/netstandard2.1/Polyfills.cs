// What the binding uses of .NET 8 and .NET Standard lacks. All of it is internal.

global using static DLFerry.Polyfills;
using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;

namespace DLFerry
{
    /// <summary>Static members that .NET 8 adds to its types. See <c>net8.0/Imports.cs</c>.</summary>
    internal static unsafe class Polyfills
    {
        internal static T[] AllocateUninitializedArray<T>(int length) => new T[length];

        // The processors that the library runs on need no alignment.
        internal static T ReadUnaligned<T>(void* source) where T : struct => *(T*)source;

        internal static void WriteUnaligned<T>(void* destination, T value) where T : struct => *(T*)destination = value;

        internal static TTo BitCast<TFrom, TTo>(TFrom source) where TFrom : struct where TTo : struct => *(TTo*)&source;

        internal static void ThrowIf(bool condition, object instance)
        {
            if (condition)
            {
                throw new ObjectDisposedException(instance.GetType().FullName);
            }
        }

        internal static void ThrowIfNull([NotNull] object? argument, [CallerArgumentExpression(nameof(argument))] string? name = null) =>
            _ = argument ?? throw new ArgumentNullException(name);

        internal static void ThrowIfNegative(long value, [CallerArgumentExpression(nameof(value))] string? name = null) =>
            ThrowIfLessThan(value, 0, name);

        internal static void ThrowIfNegativeOrZero(long value, [CallerArgumentExpression(nameof(value))] string? name = null) =>
            ThrowIfLessThan(value, 1, name);

        internal static void ThrowIfLessThan<T>(T value, T other, [CallerArgumentExpression(nameof(value))] string? name = null)
            where T : IComparable<T> => Expect(value.CompareTo(other) >= 0, name, value, "at least", other);

        internal static void ThrowIfGreaterThan(long value, long other, [CallerArgumentExpression(nameof(value))] string? name = null) =>
            Expect(value <= other, name, value, "at most", other);

        internal static void ThrowIfGreaterThanOrEqual(long value, long other, [CallerArgumentExpression(nameof(value))] string? name = null) =>
            Expect(value < other, name, value, "less than", other);

        private static void Expect<T>(bool holds, string? name, T value, string relation, T other)
        {
            if (!holds)
            {
                throw new ArgumentOutOfRangeException(name, value, $"{name} is {value}; it must be {relation} {other}");
            }
        }
    }
}

namespace System.Diagnostics
{
    [AttributeUsage(AttributeTargets.Method)]
    internal sealed class StackTraceHiddenAttribute : Attribute;
}

namespace System.Runtime.CompilerServices
{
    [AttributeUsage(AttributeTargets.Parameter)]
    internal sealed class CallerArgumentExpressionAttribute(string parameterName) : Attribute
    {
        public string ParameterName { get; } = parameterName;
    }

    internal static class IsExternalInit;
}
