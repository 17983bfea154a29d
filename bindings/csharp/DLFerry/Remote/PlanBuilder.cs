using DLFerry.Interop;

namespace DLFerry.Remote;

/// <summary>Builds a plan from named values, each defined once and before it is used. A step that fails changes nothing.</summary>
public sealed unsafe class PlanBuilder : IDisposable
{
    private readonly NativeHandle<dlf_plan_builder> _handle;

    /// <summary>Starts an empty plan. Its name shows in its signature and in workers' logs.</summary>
    public PlanBuilder(string name)
    {
        dlf_plan_builder* made;
        fixed (byte* text = Utf8.Encode(name))
        {
            Native.Check(Native.dlf_plan_builder_create(text, &made));
        }
        _handle = new(made, Native.dlf_plan_builder_free, nameof(PlanBuilder));
    }

    /// <summary>Chooses the version of a domain's operators. The standard domain is the empty one.</summary>
    public PlanBuilder Opset(long version, string domain = "")
    {
        using var builder = _handle.Hold();
        fixed (byte* text = Utf8.Encode(domain))
        {
            Native.Check(Native.dlf_plan_builder_opset(builder, text, version));
        }
        return this;
    }

    /// <summary>Adds the next input, as in <c>Input("x", DType.Float32, "batch", 3)</c>.</summary>
    public PlanBuilder Input(string name, DType dtype, params Dimension[] shape)
    {
        ThrowIfNull(shape);
        return AddPort(Native.dlf_plan_builder_input, name, dtype, shape);
    }

    /// <summary>Adds a weight or a constant, which is copied and travels with the plan.</summary>
    public PlanBuilder State(string name, DLTensor tensor)
    {
        ThrowIfNull(tensor);
        using var builder = _handle.Hold();
        using var held = tensor.Hold();
        fixed (byte* text = Utf8.Encode(name))
        {
            Native.Check(Native.dlf_plan_builder_state(builder, text, held));
        }
        _handle.Charge(tensor.ByteLength);
        return this;
    }

    /// <summary>Adds an ONNX operator.</summary>
    /// <param name="type">Such as <c>Add</c>, or <c>ai.onnx.ml.Scaler</c> for one of another domain.</param>
    /// <param name="inputs">The values that it reads. An empty name leaves out an optional one.</param>
    /// <param name="outputs">The values that it defines.</param>
    /// <param name="attributes">Each is an integer, a boolean, a float, a string, a dtype, a tensor, or an array of integers, floats or strings.</param>
    public PlanBuilder Op(string type, IEnumerable<string> inputs, IEnumerable<string> outputs, params (string Name, object Value)[] attributes)
    {
        using Utf8Array reads = new(inputs), defines = new(outputs);
        using var builder = _handle.Hold();
        using var list = new AttributeList(attributes);
        fixed (byte* text = Utf8.Encode(type))
        fixed (byte** from = reads, to = defines)
        fixed (dlf_attribute* raw = list.Raw)
        {
            Native.Check(Native.dlf_plan_builder_op(builder, text, reads.Count, from, defines.Count, to, (nuint)list.Raw.Length, raw));
        }
        return this;
    }

    /// <summary>Adds all that another plan does, with a copy of its state.</summary>
    /// <param name="plan">The other plan.</param>
    /// <param name="inputs">The values for its inputs, and then for any of its optional ones. An empty name leaves out an optional one.</param>
    /// <param name="outputs">New names for its outputs. An empty name leaves one out.</param>
    public PlanBuilder Call(Plan plan, IEnumerable<string> inputs, IEnumerable<string> outputs)
    {
        ThrowIfNull(plan);
        using Utf8Array reads = new(inputs), defines = new(outputs);
        using var builder = _handle.Hold();
        using var called = plan.Handle.Hold();
        fixed (byte** from = reads, to = defines)
        {
            Native.Check(Native.dlf_plan_builder_call(builder, called, reads.Count, from, defines.Count, to));
        }
        _handle.Charge(plan.Handle.Bytes);
        return this;
    }

    /// <summary>Makes a value the next output. Its dtype, and then its shape, may be given to show in the signature.</summary>
    public PlanBuilder Output(string name, DType? dtype = null, Dimension[]? shape = null) =>
        AddPort(Native.dlf_plan_builder_output, name, dtype, shape);

    /// <summary>The plan so far.</summary>
    public Plan Build()
    {
        using var builder = _handle.Hold();
        dlf_plan* made;
        Native.Check(Native.dlf_plan_builder_build(builder, &made));
        return new Plan(made);
    }

    /// <summary>Frees the builder. Its plans are not affected.</summary>
    public void Dispose() => _handle.Dispose();

    private PlanBuilder AddPort(PortAdder add, string name, DType? dtype, Dimension[]? shape)
    {
        Dimension[] axes = shape ?? [];
        using var texts = new Utf8Array(axes.Select(axis => axis.Name ?? ""), nameof(shape));
        using var builder = _handle.Hold();
        fixed (byte* text = Utf8.Encode(name))
        fixed (long* extents = axes.Select(axis => axis.Extent).ToArray())
        fixed (byte** names = texts)
        {
            for (int axis = 0; axis < axes.Length; axis++)
            {
                names[axis] = axes[axis].Name is null ? null : names[axis];
            }
            Native.Check(add(builder, text, dtype?.Raw ?? 0, shape?.Length ?? -1, extents, names));
        }
        return this;
    }
}
