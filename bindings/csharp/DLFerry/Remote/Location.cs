// Locations: opening them, and sending and finding objects.

using System.Diagnostics;
using DLFerry.Interop;

namespace DLFerry.Remote;

/// <summary>How a client uses a location. A zero or null value means the default.</summary>
public sealed record LocationOptions
{
    /// <summary>This client's name. The default is a generated one.</summary>
    public string? Owner { get; init; }

    /// <summary>The limit on each network exchange. The default is 30 s.</summary>
    public TimeSpan NetworkTimeout { get; init; }

    /// <summary>How long owned objects are sure to outlive an owner that is paused or dead. The default is 60 s.</summary>
    public TimeSpan Lease { get; init; }
}

/// <summary>A named place that holds objects and runs plans. Its pointers keep it open, unless it is disposed.</summary>
public sealed unsafe class Location : IDisposable
{
    /// <summary>Opens a location.</summary>
    /// <param name="name">Its name.</param>
    /// <param name="url">A Valkey or Redis server, or any node of a cluster. Without one, it is inside this process.</param>
    /// <param name="options">This client's name and limits.</param>
    public Location(string name, string? url = null, LocationOptions? options = null) : this(name, url, options, default)
    {
    }

    /// <inheritdoc cref="Location(string, string, LocationOptions)"/>
    public Location(string name, string? url, LocationOptions? options, CancellationToken cancellationToken)
    {
        options ??= new();
        using var wait = new Cancellation(TimeSpan.Zero, token: cancellationToken);
        dlf_location* made;
        fixed (byte* text = Utf8.Encode(name), address = Utf8.EncodeOptional(url), owner = Utf8.EncodeOptional(options.Owner))
        {
            dlf_location_options raw = new()
            {
                struct_size = (uint)sizeof(dlf_location_options),
                owner = owner,
                network_ms = Native.Milliseconds(options.NetworkTimeout),
                lease_ms = Native.Milliseconds(options.Lease),
            };
            Native.Check(Native.dlf_location_open(address, text, &raw, &made));
        }
        Handle = new(made, Native.dlf_location_close, nameof(Location), Native.dlf_location_release);
        Name = name;
        Owner = Utf8.Decode(Native.dlf_location_owner(made));
        Url = Utf8.DecodeOptional(Native.dlf_location_url(made));
        Warning = Utf8.DecodeOptional(Native.dlf_location_warning(made));
        GC.KeepAlive(Handle);
        if (Warning is not null)
        {
            Report.Quietly(() => Trace.TraceWarning($"dlferry: {Warning}"));
        }
    }

    /// <summary>The location's name.</summary>
    public string Name { get; }

    /// <summary>This client's name.</summary>
    public string Owner { get; }

    /// <summary>The server's URL without credentials; null inside this process.</summary>
    public string? Url { get; }

    /// <summary>What the user should be told, such as that the server evicts objects; usually null. It is also traced.</summary>
    public string? Warning { get; }

    internal NativeHandle<dlf_location> Handle { get; }

    /// <summary>Copies a tensor there, under a new id.</summary>
    /// <param name="tensor">A tensor of any strides.</param>
    /// <param name="tags">What <see cref="Search(string[])"/> finds it by.</param>
    /// <param name="keep">Publishes it, so that it outlives its pointer and its sender.</param>
    public RemotePointer Send(DLTensor tensor, IEnumerable<string>? tags = null, bool keep = false)
    {
        ThrowIfNull(tensor);
        using var held = tensor.Hold();
        DLManagedTensorVersioned* value = held;
        return SendBy((to, options, made) => Native.dlf_send(to, value, options, made), tensor.ByteLength, tags, keep);
    }

    /// <inheritdoc cref="Send(DLTensor, IEnumerable{string}, bool)"/>
    public RemotePointer Send(DLTensor tensor, CancellationToken cancellationToken, IEnumerable<string>? tags = null, bool keep = false) =>
        Cancellation.Run(() => Send(tensor, tags, keep), cancellationToken);

    /// <summary>Sends a plan with its state. The pointer has the plan's tags as well as those given.</summary>
    public RemotePointer Send(Plan plan, IEnumerable<string>? tags = null, bool keep = false)
    {
        ThrowIfNull(plan);
        using var held = plan.Handle.Hold();
        dlf_plan* value = held;
        return SendBy((to, options, made) => Native.dlf_send_plan(to, value, options, made), plan.Handle.Bytes, tags, keep);
    }

    /// <inheritdoc cref="Send(Plan, IEnumerable{string}, bool)"/>
    public RemotePointer Send(Plan plan, CancellationToken cancellationToken, IEnumerable<string>? tags = null, bool keep = false) =>
        Cancellation.Run(() => Send(plan, tags, keep), cancellationToken);

    /// <summary>
    /// Sends a tree, which <see cref="TensorTree"/> describes, as one object for <see cref="RemotePointer.GetBundle"/>.
    /// A tree that is one tensor is sent as that.
    /// </summary>
    public RemotePointer SendTree(object? tree, IEnumerable<string>? tags = null, bool keep = false)
    {
        using var flat = new FlatTree(tree);
        fixed (dlf_tree_node* pinned = flat)
        {
            dlf_tree_node* nodes = pinned;
            return SendBy((to, options, made) => Native.dlf_send_tree(to, flat.Count, nodes, options, made), flat.Bytes, tags, keep);
        }
    }

    /// <inheritdoc cref="SendTree(object, IEnumerable{string}, bool)"/>
    public RemotePointer SendTree(object? tree, CancellationToken cancellationToken, IEnumerable<string>? tags = null, bool keep = false) =>
        Cancellation.Run(() => SendTree(tree, tags, keep), cancellationToken);

    /// <summary>A pointer to the object with this id. It owns nothing unless asked to.</summary>
    /// <exception cref="KeyNotFoundException">There is no such object.</exception>
    public RemotePointer PointerTo(string id, bool garbageCollect = false)
    {
        using var location = Handle.Hold();
        dlf_pointer* made;
        fixed (byte* text = Utf8.Encode(id))
        {
            Native.Check(Native.dlf_pointer_create(location, text, garbageCollect, &made));
        }
        return new RemotePointer(made);
    }

    /// <inheritdoc cref="PointerTo(string, bool)"/>
    public RemotePointer PointerTo(string id, CancellationToken cancellationToken, bool garbageCollect = false) =>
        Cancellation.Run(() => PointerTo(id, garbageCollect), cancellationToken);

    /// <summary>The objects that have all the tags, oldest first. The pointers own nothing.</summary>
    public RemotePointer[] Search(params string[] tags)
    {
        using var texts = new Utf8Array(tags);
        using var location = Handle.Hold();
        dlf_pointer_list* list;
        fixed (byte** array = texts)
        {
            Native.Check(Native.dlf_search(location, texts.Count, array, &list));
        }
        using var owned = new NativeHandle<dlf_pointer_list>(list, Native.dlf_pointer_list_free, nameof(Location));
        var found = new RemotePointer[Native.dlf_pointer_list_count(list)];
        for (int index = 0; index < found.Length; index++)
        {
            found[index] = new RemotePointer(Native.dlf_pointer_list_next(list));
        }
        return found;
    }

    /// <inheritdoc cref="Search(string[])"/>
    public RemotePointer[] Search(CancellationToken cancellationToken, params string[] tags) =>
        Cancellation.Run(() => Search(tags), cancellationToken);

    /// <summary>
    /// As <see cref="RemotePointer.CallWith(PlanArgument[])"/>, for a plan that is here. It is sent on its first call,
    /// and the last 256 such plans stay until the location is closed.
    /// </summary>
    public RemotePointer[] Call(Plan plan, params PlanArgument[] arguments)
    {
        ThrowIfNull(plan);
        using var location = Handle.Hold();
        using var held = plan.Handle.Hold();
        using var list = new ArgumentList(arguments);
        var outputs = new dlf_pointer*[plan.Signature.Outputs.Count];
        fixed (dlf_argument* given = list)
        fixed (dlf_pointer** made = outputs)
        {
            Native.Check(Native.dlf_location_call(location, held, list.Count, given, (nuint)outputs.Length, made));
        }
        return RemotePointer.AdoptEach(outputs, list.LargestBytes);
    }

    /// <inheritdoc cref="Call(Plan, PlanArgument[])"/>
    public RemotePointer[] Call(Plan plan, CancellationToken cancellationToken, params PlanArgument[] arguments) =>
        Cancellation.Run(() => Call(plan, arguments), cancellationToken);

    /// <summary>Starts a worker in this process. It outlasts this location, and serves until it is stopped or disposed.</summary>
    public Worker Serve(WorkerOptions? options = null) => new(this, options ?? new());

    /// <inheritdoc cref="Serve(WorkerOptions)"/>
    public Worker Serve(WorkerOptions? options, CancellationToken cancellationToken) => Cancellation.Run(() => Serve(options), cancellationToken);

    /// <summary>Deletes the objects that this client owns, and waits for that. Its pointers stop working.</summary>
    public void Dispose() => Handle.Dispose();

    /// <summary>As <see cref="Dispose"/>. If the token ends its wait, it returns, and the deleting goes on in the background.</summary>
    public void Close(CancellationToken cancellationToken) => Cancellation.Run(Dispose, cancellationToken);

    private RemotePointer SendBy(Sender send, double bytes, IEnumerable<string>? tags, bool keep)
    {
        using var texts = new Utf8Array(tags ?? [], nameof(tags));
        using var location = Handle.Hold();
        dlf_pointer* made;
        fixed (byte** array = texts)
        {
            dlf_send_options raw = new()
            {
                struct_size = (uint)sizeof(dlf_send_options),
                flags = keep ? Native.DLF_SEND_KEEP : 0,
                tags = array,
                tag_count = texts.Count,
            };
            Native.Check(send(location, &raw, &made));
        }
        return new RemotePointer(made, new(bytes));
    }
}
