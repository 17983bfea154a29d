// Pointers to what a location holds.

using DLFerry.Interop;

namespace DLFerry.Remote;

/// <summary>Refers to one tensor, tree or plan at a location.</summary>
/// <remarks>
/// A timeout ends the wait for a result's call, or a transfer that has stopped moving, and null has no
/// limit. A wait that times out, is cancelled, or ends because the pointer was disposed, has lost nothing.
/// </remarks>
public sealed unsafe partial class RemotePointer : IDisposable
{
    private readonly NativeHandle<dlf_pointer> _handle;

    /// <param name="pointer">A pointer that the library has just returned, which this takes over.</param>
    /// <param name="estimate">For when the object has no shape yet. A plan's result is taken to be as large as its largest input.</param>
    internal RemotePointer(dlf_pointer* pointer, Estimate estimate = default)
    {
        _handle = new(pointer, Native.dlf_pointer_free, nameof(RemotePointer));
        Id = Utf8.Decode(Native.dlf_pointer_id(pointer));
        Owner = Utf8.Decode(Native.dlf_pointer_owner(pointer));
        LocationName = Utf8.Decode(Native.dlf_pointer_location(pointer));
        Holder = Utf8.DecodeOptional(Native.dlf_pointer_holder(pointer));
        Kind = (PointerKind)Native.dlf_pointer_kind(pointer);
        Tags = Utf8.DecodeEach(pointer, Native.dlf_pointer_tag);
        dlf_signature* signature = Native.dlf_pointer_signature(pointer);
        Signature = signature == null ? null : new Signature(signature);
        int rank = Native.dlf_pointer_ndim(pointer);
        Size = rank < 0 ? estimate : Estimate.Of(DLFerry.DType.FromRaw(Native.dlf_pointer_dtype(pointer)), new(Native.dlf_pointer_shape(pointer), rank));
        ChargeIfCollecting(pointer);
        TensorScope.Enter(_handle);
        GC.KeepAlive(_handle);
    }

    /// <summary>The object's id at its location.</summary>
    public string Id { get; }

    /// <summary>The name of the client that holds this pointer.</summary>
    public string Owner { get; }

    /// <summary>The name of the location that has the object.</summary>
    public string LocationName { get; }

    /// <summary>The name of the worker that holds the tensor; null if none does. A held tensor cannot be got, moved, deleted or owned.</summary>
    public string? Holder { get; }

    /// <summary>What it refers to.</summary>
    public PointerKind Kind { get; }

    /// <summary>The object's tags, sorted.</summary>
    public IReadOnlyList<string> Tags { get; }

    /// <summary>A plan's signature; null for a tensor.</summary>
    public Signature? Signature { get; }

    /// <summary>Whether it refers to a tree. Its kind is then that of a tensor, but it has no dtype or shape.</summary>
    public bool IsBundle
    {
        get
        {
            using var pointer = _handle.Hold();
            return Native.dlf_pointer_is_bundle(pointer);
        }
    }

    /// <summary>A tensor's dtype. It is null for a plan, and for a result until a wait or a get has succeeded.</summary>
    public DType? DType
    {
        get
        {
            using var pointer = _handle.Hold();
            return Native.dlf_pointer_dtype(pointer) is not 0 and uint raw ? DLFerry.DType.FromRaw(raw) : null;
        }
    }

    /// <summary>A tensor's extents; null wherever <see cref="DType"/> is.</summary>
    public IReadOnlyList<long>? Shape
    {
        get
        {
            using var pointer = _handle.Hold();
            int rank = Native.dlf_pointer_ndim(pointer);
            return rank < 0 ? null : new ReadOnlySpan<long>(Native.dlf_pointer_shape(pointer), rank).ToArray();
        }
    }

    /// <summary>Whether disposing the pointer deletes the object. Turning it on takes ownership; turning it off publishes.</summary>
    public bool GarbageCollect
    {
        get
        {
            using var pointer = _handle.Hold();
            return Native.dlf_pointer_garbage_collect(pointer);
        }
        set
        {
            using var pointer = _handle.Hold();
            Native.Check(Native.dlf_pointer_set_garbage_collect(pointer, value));
            ChargeIfCollecting(pointer);
        }
    }

    internal NativeHandle<dlf_pointer> Handle => _handle;

    /// <summary>About how large the object is.</summary>
    internal Estimate Size { get; }

    /// <inheritdoc cref="GarbageCollect"/>
    public void SetGarbageCollect(bool value, CancellationToken cancellationToken) =>
        Cancellation.Run(() => GarbageCollect = value, cancellationToken);

    /// <summary>Asks the location how far the object has come, without waiting for its call.</summary>
    public PointerState GetState()
    {
        using var pointer = _handle.Hold();
        int state;
        Native.Check(Native.dlf_pointer_state(pointer, &state));
        return (PointerState)state;
    }

    /// <inheritdoc cref="GetState()"/>
    public PointerState GetState(CancellationToken cancellationToken) => Cancellation.Run(GetState, cancellationToken);

    /// <summary>As <see cref="GetState()"/>, with all else that the location says about the object.</summary>
    public PointerInfo GetInfo()
    {
        using var pointer = _handle.Hold();
        dlf_pointer_details* details;
        Native.Check(Native.dlf_pointer_info(pointer, &details));
        try
        {
            return new PointerInfo(details);
        }
        finally
        {
            Native.dlf_pointer_details_free(details);
        }
    }

    /// <inheritdoc cref="GetInfo()"/>
    public PointerInfo GetInfo(CancellationToken cancellationToken) => Cancellation.Run(GetInfo, cancellationToken);

    /// <summary>Waits until the object is ready, and throws its call's failure.</summary>
    public void Wait(TimeSpan? timeout = null, CancellationToken cancellationToken = default)
    {
        using var wait = new Cancellation(timeout, _handle, token: cancellationToken);
        using var pointer = _handle.Hold();
        Native.Check(Native.dlf_pointer_wait(pointer, wait.Milliseconds));
    }

    /// <summary>A copy of the tensor, which stays at its location.</summary>
    public DLTensor Get(TimeSpan? timeout = null, CancellationToken cancellationToken = default) => Read(0, timeout, cancellationToken)!;

    /// <summary>As <see cref="Get"/>, into a tensor of its shape, with any strides and dtype. After a failure that may be partly written.</summary>
    public void GetInto(DLTensor destination, TimeSpan? timeout = null, CancellationToken cancellationToken = default)
    {
        ThrowIfNull(destination);
        using var wait = new Cancellation(timeout, _handle, token: cancellationToken);
        using var pointer = _handle.Hold();
        using var into = destination.Hold();
        Native.Check(Native.dlf_pointer_get_into(pointer, into, wait.Milliseconds));
    }

    /// <summary>As <see cref="Get"/>, and deletes it there. Of several takers, one succeeds.</summary>
    public DLTensor Take(TimeSpan? timeout = null, CancellationToken cancellationToken = default) =>
        Read(Native.DLF_GET_TAKE, timeout, cancellationToken)!;

    /// <summary>As <see cref="Get"/>, for a tree that was sent.</summary>
    public TensorBundle GetBundle(TimeSpan? timeout = null, CancellationToken cancellationToken = default) =>
        ReadBundle(0, timeout, cancellationToken)!;

    /// <summary>As <see cref="Take"/>, for a tree that was sent.</summary>
    public TensorBundle TakeBundle(TimeSpan? timeout = null, CancellationToken cancellationToken = default) =>
        ReadBundle(Native.DLF_GET_TAKE, timeout, cancellationToken)!;

    /// <summary>As <see cref="Get"/>. No thread waits for the result, and the transfer runs on the thread pool.</summary>
    public Task<DLTensor> GetAsync(TimeSpan? timeout = null, CancellationToken cancellationToken = default) =>
        AsyncWait.RunOnPool(() => Read(0, timeout, cancellationToken), _handle, cancellationToken);

    /// <summary>As <see cref="GetAsync"/>, for a tree that was sent.</summary>
    public Task<TensorBundle> GetBundleAsync(TimeSpan? timeout = null, CancellationToken cancellationToken = default) =>
        AsyncWait.RunOnPool(() => ReadBundle(0, timeout, cancellationToken), _handle, cancellationToken);

    /// <summary>A copy of the plan, which stays at its location.</summary>
    public Plan Fetch()
    {
        using var pointer = _handle.Hold();
        dlf_plan* made;
        Native.Check(Native.dlf_pointer_fetch(pointer, &made));
        return new Plan(made);
    }

    /// <inheritdoc cref="Fetch()"/>
    public Plan Fetch(CancellationToken cancellationToken) => Cancellation.Run(Fetch, cancellationToken);

    /// <summary>Moves the object, and points to it at its new location. After a failure it is where it was.</summary>
    public RemotePointer MoveTo(Location destination, TimeSpan? timeout = null, CancellationToken cancellationToken = default)
    {
        ThrowIfNull(destination);
        using var wait = new Cancellation(timeout, _handle, destination.Handle, cancellationToken);
        using var pointer = _handle.Hold();
        using var to = destination.Handle.Hold();
        dlf_pointer* made;
        Native.Check(Native.dlf_pointer_move(pointer, to, wait.Milliseconds, &made));
        return new RemotePointer(made, Size);
    }

    /// <summary>Deletes the object, whoever owns it. Calls that are already queued on it still run.</summary>
    public void Delete()
    {
        using var pointer = _handle.Hold();
        Native.Check(Native.dlf_pointer_delete(pointer));
    }

    /// <inheritdoc cref="Delete()"/>
    public void Delete(CancellationToken cancellationToken) => Cancellation.Run(Delete, cancellationToken);

    /// <summary>Queues a call of this plan, and returns at once with a pointer for each output. Inputs need not be ready.</summary>
    public RemotePointer[] Call(params RemotePointer[] inputs)
    {
        ThrowIfNull(inputs);
        using var plan = _handle.Hold();
        using var held = new HeldArray<dlf_pointer>(inputs.Select(input => (input ?? throw new ArgumentNullException(nameof(inputs)))._handle));
        var outputs = new dlf_pointer*[Signature?.Outputs.Count ?? 0];
        fixed (dlf_pointer** given = held, made = outputs)
        {
            Native.Check(Native.dlf_pointer_call(plan, held.Count, given, (nuint)outputs.Length, made));
        }
        return AdoptEach(outputs, inputs.Aggregate(0.0, (most, input) => Math.Max(most, input.Size.Bytes)));
    }

    /// <inheritdoc cref="Call(RemotePointer[])"/>
    public RemotePointer[] Call(CancellationToken cancellationToken, params RemotePointer[] inputs) =>
        Cancellation.Run(() => Call(inputs), cancellationToken);

    /// <summary>As <see cref="Call(RemotePointer[])"/>, with tensors, numbers and trees too, in order or by name.</summary>
    public RemotePointer[] CallWith(params PlanArgument[] arguments)
    {
        using var plan = _handle.Hold();
        using var list = new ArgumentList(arguments);
        var outputs = new dlf_pointer*[Signature?.Outputs.Count ?? 0];
        fixed (dlf_argument* given = list)
        fixed (dlf_pointer** made = outputs)
        {
            Native.Check(Native.dlf_pointer_call_with(plan, list.Count, given, (nuint)outputs.Length, made));
        }
        return AdoptEach(outputs, list.LargestBytes);
    }

    /// <inheritdoc cref="CallWith(PlanArgument[])"/>
    public RemotePointer[] CallWith(CancellationToken cancellationToken, params PlanArgument[] arguments) =>
        Cancellation.Run(() => CallWith(arguments), cancellationToken);

    /// <summary>Calls this plan and gets its outputs, which leaves nothing at the location.</summary>
    public DLTensor[] Run(params PlanArgument[] arguments) => Run(arguments, null);

    /// <summary>As <see cref="Run(PlanArgument[])"/>. If the wait times out or is cancelled, the call is dropped.</summary>
    public DLTensor[] Run(PlanArgument[] arguments, TimeSpan? timeout = null, CancellationToken cancellationToken = default)
    {
        using var list = new ArgumentList(arguments);
        using var wait = new Cancellation(timeout, _handle, token: cancellationToken);
        using var plan = _handle.Hold();
        var outputs = new DLManagedTensorVersioned*[Signature?.Outputs.Count ?? 0];
        fixed (dlf_argument* given = list)
        fixed (DLManagedTensorVersioned** made = outputs)
        {
            Native.Check(Native.dlf_pointer_run(plan, list.Count, given, wait.Milliseconds, (nuint)outputs.Length, made));
        }
        return [.. Enumerable.Range(0, outputs.Length).Select(index => DLTensor.Adopt(outputs[index]))];
    }

    /// <summary>The kind, the id and the location.</summary>
    public override string ToString() => $"{Kind} {Id} at {LocationName}";

    /// <summary>Frees the pointer, and has its object deleted if it collects. It never waits for the network.</summary>
    public void Dispose() => _handle.Dispose();

    /// <summary>Takes over the outputs of a call.</summary>
    internal static RemotePointer[] AdoptEach(dlf_pointer*[] outputs, double estimate)
    {
        var pointers = new RemotePointer[outputs.Length];
        for (int index = 0; index < pointers.Length; index++)
        {
            pointers[index] = new RemotePointer(outputs[index], new(estimate));
        }
        return pointers;
    }

    private void ChargeIfCollecting(dlf_pointer* pointer)
    {
        if (_handle.Footprint is null && Native.dlf_pointer_garbage_collect(pointer))
        {
            _handle.Charge(Size.Bytes);
        }
    }

    /// <summary>Null for a try of an <see cref="AsyncWait"/> that must be made again.</summary>
    private DLTensor? Read(uint flags, TimeSpan? timeout, CancellationToken token)
    {
        using var wait = new Cancellation(timeout, _handle, token: token);
        using var pointer = _handle.Hold();
        DLManagedTensorVersioned* made;
        return Native.Finished(Native.dlf_pointer_get(pointer, flags, wait.Milliseconds, &made)) ? DLTensor.Adopt(made) : null;
    }

    /// <inheritdoc cref="Read"/>
    private TensorBundle? ReadBundle(uint flags, TimeSpan? timeout, CancellationToken token)
    {
        using var wait = new Cancellation(timeout, _handle, token: token);
        using var pointer = _handle.Hold();
        dlf_bundle* made;
        return Native.Finished(Native.dlf_pointer_get_bundle(pointer, flags, wait.Milliseconds, &made)) ? new TensorBundle(made) : null;
    }
}
