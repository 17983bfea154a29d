// What a call, or arithmetic on pointers, can be given.

namespace DLFerry.Remote;

/// <summary>
/// An argument of a call, or an operand. A pointer, a tensor, a number and a boolean convert to it. It is for the
/// next input, unless it is <see cref="Named"/>.
/// </summary>
/// <remarks>A number takes its input's dtype, which must hold it. An integer stays exact, and a float is one even if it is whole.</remarks>
public readonly struct PlanArgument
{
    private PlanArgument(object? value, string? name = null) => (Value, Name) = (value, name);

    internal object? Value { get; }

    internal string? Name { get; }

    /// <summary>An object at the location.</summary>
    public static implicit operator PlanArgument(RemotePointer remote) => new(remote);

    /// <summary>A tensor here, which is copied there with the call.</summary>
    public static implicit operator PlanArgument(DLTensor tensor) => new(tensor);

    /// <summary>A float.</summary>
    public static implicit operator PlanArgument(double number) => new(number);

    /// <summary>An integer.</summary>
    public static implicit operator PlanArgument(long number) => new(number);

    // Without this one, C# would round a ulong to a double. The four after it would then be ambiguous without theirs.
    /// <summary>An integer.</summary>
    public static implicit operator PlanArgument(ulong number) => new(number);

    /// <summary>An integer.</summary>
    public static implicit operator PlanArgument(int number) => new(number);

    /// <summary>An integer.</summary>
    public static implicit operator PlanArgument(uint number) => new(number);

    /// <summary>An integer.</summary>
    public static implicit operator PlanArgument(ushort number) => new(number);

    /// <summary>An integer.</summary>
    public static implicit operator PlanArgument(byte number) => new(number);

    /// <summary>A boolean.</summary>
    public static implicit operator PlanArgument(bool value) => new(value);

    /// <summary>An argument for the input of this name.</summary>
    public static PlanArgument Named(string name, PlanArgument value)
    {
        ThrowIfNull(name);
        return new(value.Value, name);
    }

    /// <summary>
    /// A tree, as <see cref="TensorTree"/> describes, of tensors and numbers. They are for the inputs that are named
    /// after their paths: <c>weights.fc.bias</c> for <c>fc.bias</c> in the argument <c>weights</c>.
    /// </summary>
    public static PlanArgument Tree(object tree)
    {
        ThrowIfNull(tree);
        return new(tree);
    }
}
