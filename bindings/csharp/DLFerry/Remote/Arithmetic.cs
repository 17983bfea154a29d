using DLFerry.Interop;

namespace DLFerry.Remote;

/// <summary>What <see cref="RemotePointer.Combine"/> does.</summary>
public enum Arithmetic
{
    /// <summary>The sum of each pair of elements.</summary>
    Add = Native.DLF_ADD,

    /// <summary>Their difference.</summary>
    Subtract = Native.DLF_SUBTRACT,

    /// <summary>Their product.</summary>
    Multiply = Native.DLF_MULTIPLY,

    /// <summary>Their quotient, which for integers is a float64.</summary>
    Divide = Native.DLF_DIVIDE,

    /// <summary>The first to the power of the second, which for integers is a float64.</summary>
    Power = Native.DLF_POWER,

    /// <summary>The matrix product, as NumPy's <c>@</c>.</summary>
    MatMul = Native.DLF_MATMUL,
}
