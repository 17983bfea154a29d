using DLFerry.Interop;

namespace DLFerry.Remote;

/// <summary>An ONNX graph with its state. It never changes. <see cref="PlanBuilder"/> builds one.</summary>
public sealed unsafe class Plan : IDisposable
{
    internal Plan(dlf_plan* plan)
    {
        Handle = new(plan, Native.dlf_plan_free, nameof(Plan));
        Signature = new Signature(Native.dlf_plan_signature(plan));
        Tags = Utf8.DecodeEach(plan, Native.dlf_plan_tag);
        nuint size;
        Native.dlf_plan_bytes(plan, &size);
        Handle.Charge(size);
        TensorScope.Enter(Handle);
        GC.KeepAlive(Handle);
    }

    /// <summary>What it takes and gives.</summary>
    public Signature Signature { get; }

    /// <summary>The tags that pointers to it inherit, sorted.</summary>
    public IReadOnlyList<string> Tags { get; }

    /// <summary>The SHA-256 of its bytes in hexadecimal, by which a worker that holds data knows it.</summary>
    public string Sha256
    {
        get
        {
            using var plan = Handle.Hold();
            return Utf8.Decode(Native.dlf_plan_sha256(plan));
        }
    }

    internal NativeHandle<dlf_plan> Handle { get; }

    /// <summary>Reads an ONNX file. Weights that it keeps in files beside it become part of the plan.</summary>
    public static Plan Load(string path)
    {
        dlf_plan* made;
        fixed (byte* file = Utf8.Encode(path))
        {
            Native.Check(Native.dlf_plan_load(file, &made), path);
        }
        return new Plan(made);
    }

    /// <summary>Copies the contents of an ONNX file, which must not name external files.</summary>
    public static Plan FromBytes(ReadOnlySpan<byte> onnx)
    {
        dlf_plan* made;
        fixed (byte* bytes = onnx)
        {
            Native.Check(Native.dlf_plan_from_bytes(bytes, (nuint)onnx.Length, &made));
        }
        return new Plan(made);
    }

    /// <summary>Loads ONNX Runtime now rather than when a plan first runs, and returns its version. Once one is loaded, it stays.</summary>
    /// <param name="path">Its library. The default is the one that <c>ORT_DYLIB_PATH</c> names, or the first in the usual places.</param>
    public static string LoadRuntime(string? path = null)
    {
        byte* version;
        fixed (byte* file = Utf8.EncodeOptional(path))
        {
            Native.Check(Native.dlf_load_runtime(file, &version));
        }
        return Utf8.Decode(version);
    }

    /// <summary>The contents of an ONNX file.</summary>
    public byte[] ToBytes()
    {
        using var plan = Handle.Hold();
        nuint size;
        void* bytes = Native.dlf_plan_bytes(plan, &size);
        return new ReadOnlySpan<byte>(bytes, checked((int)size)).ToArray();
    }

    /// <summary>The same graph, with these tags in place of its own.</summary>
    public Plan WithTags(params string[] tags)
    {
        using var texts = new Utf8Array(tags);
        using var plan = Handle.Hold();
        dlf_plan* made;
        fixed (byte** array = texts)
        {
            Native.Check(Native.dlf_plan_with_tags(plan, texts.Count, array, &made));
        }
        return new Plan(made);
    }

    /// <summary>The signature, the hash, the state and every operator, as lines for someone to review.</summary>
    public string GetListing()
    {
        using var plan = Handle.Hold();
        byte* text;
        Native.Check(Native.dlf_plan_listing(plan, &text));
        return Utf8.Decode(text);
    }

    /// <summary>Its named tensors, which are read-only. Sparse ones are not among them, nor the constants of a trace.</summary>
    public TensorBundle GetState()
    {
        using var plan = Handle.Hold();
        dlf_bundle* made;
        Native.Check(Native.dlf_plan_state(plan, &made));
        return new TensorBundle(made);
    }

    /// <summary>The same plan with copies of these in place of some of its state. Each has the shape of the one that it replaces, and is cast to its dtype.</summary>
    public Plan WithState(IEnumerable<KeyValuePair<string, DLTensor>> members)
    {
        using var held = new Members(members);
        using var plan = Handle.Hold();
        dlf_plan* made;
        fixed (byte** names = held.Names)
        fixed (DLManagedTensorVersioned** tensors = held.Tensors)
        {
            Native.Check(Native.dlf_plan_with_state(plan, held.Names.Count, names, tensors, &made));
        }
        return new Plan(made);
    }

    /// <summary>Runs it in this process, on ONNX Runtime, and gives one tensor for each output.</summary>
    public DLTensor[] Run(params DLTensor[] inputs)
    {
        ThrowIfNull(inputs);
        using var plan = Handle.Hold();
        using var held = DLTensor.Hold(inputs);
        var outputs = new DLManagedTensorVersioned*[Signature.Outputs.Count];
        fixed (DLManagedTensorVersioned** given = held, made = outputs)
        {
            Native.Check(Native.dlf_plan_run(plan, held.Count, given, (nuint)outputs.Length, made));
        }
        return [.. Enumerable.Range(0, outputs.Length).Select(index => DLTensor.Adopt(outputs[index]))];
    }

    /// <summary>As <see cref="Run"/>, with options. The token ends the run after its current operator.</summary>
    public DLTensor[] RunWith(DLTensor[] inputs, PlanRunOptions? options = null, CancellationToken cancellationToken = default)
    {
        ThrowIfNull(inputs);
        options ??= new();
        ThrowIfNegative(options.Threads);
        int count = Signature.Outputs.Count;
        DLTensor?[] into = options.Into is null ? new DLTensor?[count] : [.. options.Into];
        if (into.Length != count)
        {
            throw new ArgumentException($"{nameof(options.Into)} has {into.Length} entries; expected {count}, one for each output", nameof(options));
        }
        using var wait = new Cancellation(TimeSpan.Zero, token: cancellationToken);
        using var plan = Handle.Hold();
        using var held = DLTensor.Hold(inputs);
        using var destinations = DLTensor.Hold(into.OfType<DLTensor>());
        var outputs = new DLManagedTensorVersioned*[count];
        fixed (DLManagedTensorVersioned** given = held, present = destinations, targets = new DLManagedTensorVersioned*[count], made = outputs)
        {
            for (int index = 0, next = 0; index < count; index++)
            {
                targets[index] = into[index] is null ? null : present[next++];
            }
            dlf_run_options raw = new()
            {
                struct_size = (uint)sizeof(dlf_run_options),
                timeout_ms = Native.Milliseconds(options.Timeout),
                into = targets,
                threads = (uint)options.Threads,
            };
            Native.Check(Native.dlf_plan_run_with(plan, held.Count, given, &raw, (nuint)count, made));
        }
        // The new tensors get their owners first, since sharing can fail.
        DLTensor?[] results = [.. into.Select((target, index) => target is null ? DLTensor.Adopt(outputs[index]) : null)];
        return [.. results.Select((result, index) => result ?? into[index]!.Share())];
    }

    /// <summary>The signature.</summary>
    public override string ToString() => Signature.ToString();

    /// <summary>Frees the plan. Pointers to it are not affected.</summary>
    public void Dispose() => Handle.Dispose();
}
