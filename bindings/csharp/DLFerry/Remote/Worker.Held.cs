// Tensors that stay with a worker, and the plans that may run on them.

using DLFerry.Interop;

namespace DLFerry.Remote;

public sealed unsafe partial class Worker
{
    /// <summary>
    /// Keeps a share of a tensor for the plans that are allowed to run on it, until it is withdrawn or the worker stops.
    /// The location, which must not have been disposed, gets only its tags, dtype and shape.
    /// </summary>
    /// <remarks>From then on the worker runs only allowed plans. What those give may reveal the data.</remarks>
    /// <param name="tensor">It is not copied, and must not be written during a call on it. The handle may be disposed at once.</param>
    /// <param name="tags">What <see cref="Location.Search(string[])"/> finds it by.</param>
    /// <param name="allow">The plans that may run on it.</param>
    /// <param name="cancellationToken">Ends the wait for the server.</param>
    public RemotePointer Hold(
        DLTensor tensor, IEnumerable<string>? tags = null, IEnumerable<Allowance>? allow = null, CancellationToken cancellationToken = default)
    {
        ThrowIfNull(tensor);
        using var texts = new Utf8Array(tags ?? [], nameof(tags));
        using var allowances = new AllowanceList(allow ?? [], nameof(allow));
        using var wait = new Cancellation(TimeSpan.Zero, token: cancellationToken);
        using var worker = _handle.Hold();
        using var held = tensor.Hold();
        dlf_pointer* made;
        fixed (byte** array = texts)
        fixed (dlf_allowance* raw = allowances)
        {
            Native.Check(Native.dlf_worker_hold(worker, held, texts.Count, array, allowances.Count, raw, &made));
        }
        GC.KeepAlive(_location);
        return new RemotePointer(made);
    }

    /// <summary>Allows one more plan on a held tensor, in place of any allowance for the same plan and input.</summary>
    public void Allow(RemotePointer held, Allowance allowance)
    {
        ThrowIfNull(held);
        using var allowances = new AllowanceList([allowance], nameof(allowance));
        using var worker = _handle.Hold();
        using var pointer = held.Handle.Hold();
        fixed (dlf_allowance* raw = allowances)
        {
            Native.Check(Native.dlf_worker_allow(worker, pointer, raw));
        }
    }

    /// <summary>Ends every allowance of a plan on a held tensor. A call that is running goes on.</summary>
    public void Revoke(RemotePointer held, Plan plan)
    {
        ThrowIfNull(held);
        ThrowIfNull(plan);
        using var worker = _handle.Hold();
        using var pointer = held.Handle.Hold();
        using var revoked = plan.Handle.Hold();
        Native.Check(Native.dlf_worker_revoke(worker, pointer, revoked));
    }

    /// <summary>Stops holding a tensor. The calls that wait for it fail.</summary>
    public void Withdraw(RemotePointer held, CancellationToken cancellationToken = default)
    {
        ThrowIfNull(held);
        using var wait = new Cancellation(TimeSpan.Zero, token: cancellationToken);
        using var worker = _handle.Hold();
        using var pointer = held.Handle.Hold();
        Native.Check(Native.dlf_worker_withdraw(worker, pointer));
    }
}
