namespace DLFerry.Remote;

/// <summary>Leave for one plan to take a held tensor as one of its inputs. A plan converts to it.</summary>
/// <param name="Plan">The plan, which the worker knows by its <see cref="Plan.Sha256"/>. It may be disposed once it is allowed.</param>
public sealed record Allowance(Plan Plan)
{
    /// <summary>The name of the input that the tensor may fill. The default is the first.</summary>
    public string? Input { get; init; }

    /// <summary>How many calls it may have, at least 1. One that fails while it runs counts too. Null has no limit.</summary>
    public long? MaxCalls { get; init; }

    /// <summary>For the plan's first input, with no limit.</summary>
    public static implicit operator Allowance(Plan plan) => new(plan);
}
