namespace DLFerry.Interop;

/// <summary>A <c>dlf_scaling*</c>, whose tensors are held open until this is disposed. It is NULL for no scaling.</summary>
internal readonly unsafe ref struct HeldScaling
{
    private readonly Held<DLManagedTensorVersioned> _scales;
    private readonly Held<DLManagedTensorVersioned> _shifts;
    private readonly dlf_scaling* _pointer;

    /// <param name="scaling">The scaling, if there is one.</param>
    /// <param name="room">A local of the caller's, which this fills.</param>
    internal HeldScaling(Scaling? scaling, dlf_scaling* room)
    {
        if (scaling is not Scaling given)
        {
            return;
        }
        _scales = Hold(given.Scale, nameof(given.Scale), nameof(scaling));
        try
        {
            _shifts = Hold(given.Shift, nameof(given.Shift), nameof(scaling));
        }
        catch
        {
            _scales.Dispose();
            throw;
        }
        *room = new dlf_scaling
        {
            struct_size = (uint)sizeof(dlf_scaling),
            flags = given.Round ? Native.DLF_SCALING_ROUND : 0,
            scale = given.Scale.Number.GetValueOrDefault(),
            shift = given.Shift.Number.GetValueOrDefault(),
            scales = _scales,
            shifts = _shifts,
        };
        _pointer = room;
    }

    public static implicit operator dlf_scaling*(HeldScaling held) => held._pointer;

    public void Dispose()
    {
        _scales.Dispose();
        _shifts.Dispose();
    }

    private static Held<DLManagedTensorVersioned> Hold(ScalingFactor factor, string name, string argument) =>
        factor.Number is not null ? default : (factor.Tensor ?? throw new ArgumentNullException(argument, $"{name} is null")).Hold();
}
