// What a pointer refers to, and how that stands.

using DLFerry.Interop;

namespace DLFerry.Remote;

/// <summary>What a pointer refers to.</summary>
public enum PointerKind
{
    /// <summary>A tensor that was sent.</summary>
    Tensor = Native.DLF_KIND_TENSOR,

    /// <summary>A plan.</summary>
    Plan = Native.DLF_KIND_PLAN,

    /// <summary>A call's output: a tensor, once the call has run.</summary>
    Result = Native.DLF_KIND_RESULT,
}

/// <summary>How far an object has come.</summary>
public enum PointerState
{
    /// <summary>Its call has not run yet.</summary>
    Pending = Native.DLF_POINTER_PENDING,

    /// <summary>It can be got.</summary>
    Ready = Native.DLF_POINTER_READY,

    /// <summary>Its call failed. A get throws the reason.</summary>
    Failed = Native.DLF_POINTER_FAILED,
}

/// <summary>What a location says about an object, without its data.</summary>
public sealed class PointerInfo
{
    internal unsafe PointerInfo(dlf_pointer_details* raw)
    {
        State = (PointerState)raw->state;
        Error = Utf8.DecodeOptional(raw->error);
        Owner = Utf8.Decode(raw->owner);
        IsPublished = raw->published;
        ByteLength = (long)raw->nbytes;
    }

    /// <summary>How far it has come.</summary>
    public PointerState State { get; }

    /// <summary>Why it failed, if it did.</summary>
    public string? Error { get; }

    /// <summary>The client that sent it, called for it, or last changed whether it is collected.</summary>
    public string Owner { get; }

    /// <summary>Whether it stays until it is deleted, rather than for as long as its owner does.</summary>
    public bool IsPublished { get; }

    /// <summary>The size of its elements or of its model; 0 unless it is ready.</summary>
    public long ByteLength { get; }
}
