namespace DLFerry.Remote;

/// <summary>How <see cref="Plan.RunWith"/> runs a plan. A zero or null value means the default.</summary>
public sealed record PlanRunOptions
{
    /// <summary>A run that takes longer throws <see cref="TimeoutException"/>, after its current operator. By default there is no limit.</summary>
    public TimeSpan Timeout { get; init; }

    /// <summary>The threads that the run may use. The default is one for each core.</summary>
    public int Threads { get; init; }

    /// <summary>
    /// For each output, null or a tensor of its shape, with any strides and dtype. The output goes there, and the run
    /// gives a second handle to it. After a failure it may be partly written.
    /// </summary>
    public IReadOnlyList<DLTensor?>? Into { get; init; }
}
