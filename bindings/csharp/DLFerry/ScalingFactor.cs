namespace DLFerry;

/// <summary>A scale or a shift: a number, or a tensor of real numbers that broadcasts to the result. Both convert to it.</summary>
public readonly struct ScalingFactor
{
    private ScalingFactor(double? number, DLTensor? tensor) => (Number, Tensor) = (number, tensor);

    /// <summary>The number, if it is one.</summary>
    public double? Number { get; }

    /// <summary>The tensor, if it is one.</summary>
    public DLTensor? Tensor { get; }

    /// <summary>One factor for every element.</summary>
    public static implicit operator ScalingFactor(double number) => new(number, null);

    /// <summary>Factors that broadcast to the result, such as one for each channel.</summary>
    public static implicit operator ScalingFactor(DLTensor tensor) => new(null, tensor);
}
