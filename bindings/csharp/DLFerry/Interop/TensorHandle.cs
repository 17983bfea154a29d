// Owns one tensor handle, and holds what an indexer needs to check in one step.

namespace DLFerry.Interop;

internal sealed unsafe class TensorHandle : NativeHandle<DLManagedTensorVersioned>
{
    /// <param name="tensor">A handle of ours, which this takes over.</param>
    /// <param name="sibling">A handle to the same storage that is held open, if there is one.</param>
    internal TensorHandle(DLManagedTensorVersioned* tensor, TensorHandle? sibling)
        : base(tensor, Native.dlf_free, nameof(DLTensor))
    {
        Origin = (Origin)Native.dlf_origin(tensor);
        Footprint = sibling is null ? Footprint.Of(Native.dlf_nbytes(tensor), Origin) : sibling.Footprint?.Retain();
        if (Origin == Origin.Store)
        {
            StoreWatch.Pinned();
        }
        dlf_desc* desc = Native.dlf_describe(tensor);
        if (new Device((DeviceType)desc->device.type, desc->device.id).IsHostAccessible)
        {
            Readable = (byte*)desc->data + desc->byte_offset;
            // Sealing makes a store's tensor read-only, so each write to one has to ask.
            bool writable = Origin != Origin.Store && (Native.dlf_flags(tensor) & Native.DLF_FLAG_READ_ONLY) == 0;
            Writable = writable ? Readable : null;
        }
    }

    internal Origin Origin { get; }

    /// <summary>The first element, if it can be read with no further check; otherwise null.</summary>
    internal byte* Readable { get; private set; }

    /// <summary>The first element, if it can be written with no further check; otherwise null.</summary>
    internal byte* Writable { get; private set; }

    protected override void Dispose(bool disposing)
    {
        Readable = Writable = null;
        base.Dispose(disposing);
    }
}
