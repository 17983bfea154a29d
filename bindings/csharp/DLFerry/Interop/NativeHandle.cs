// Ownership of native objects. An object is closed once, and never while a call is using it.

using System.Runtime.InteropServices;

namespace DLFerry.Interop;

/// <summary>A <see cref="NativeHandle{T}"/> of any type.</summary>
internal interface IHandle : IDisposable
{
    /// <summary>The scope that will dispose it.</summary>
    TensorScope? Scope { get; set; }

    bool IsDisposed { get; }

    /// <summary>Is cancelled by a disposal that comes later.</summary>
    CancellationToken Disposal { get; }

    void ThrowIfDisposed();

    /// <summary>The exception for a use that comes after the disposal.</summary>
    ObjectDisposedException UsedLate(string? what = null);

    /// <summary>Disposes it at the end of its scope.</summary>
    void EndWithScope();
}

/// <summary>Owns one native object, which <c>Dispose</c> or the finalizer closes.</summary>
internal unsafe class NativeHandle<T> : SafeHandle, IHandle where T : unmanaged
{
    private readonly string _owner;
    private readonly Closer<T>? _abandon;
    private Closer<T> _close;
    private CancellationTokenSource? _disposal;
    private Footprint? _footprint;

    // SafeHandle stays open to new users until its last one has left, so it cannot answer this.
    private volatile bool _disposed;
    private bool _wasGarbage, _endedWithScope;

    /// <param name="pointer">The object.</param>
    /// <param name="close">Its <c>dlf_*_close</c> or <c>dlf_*_free</c>.</param>
    /// <param name="owner">The public type to name in an <see cref="ObjectDisposedException"/>.</param>
    /// <param name="abandon">What the finalizer calls instead, if <paramref name="close"/> may wait.</param>
    internal NativeHandle(T* pointer, Closer<T> close, string owner, Closer<T>? abandon = null)
        : base(IntPtr.Zero, ownsHandle: true)
    {
        _abandon = abandon;
        _close = close;
        _owner = owner;
        SetHandle((nint)pointer);
    }

    public override bool IsInvalid => handle == IntPtr.Zero;

    public TensorScope? Scope { get; set; }

    public bool IsDisposed => _disposed;

    public CancellationToken Disposal => LazyInitializer.EnsureInitialized(ref _disposal, () => new())!.Token;

    /// <summary>What the collector is told that the object keeps, until it is closed.</summary>
    internal Footprint? Footprint { get => _footprint; private protected init => _footprint = value; }

    internal long Bytes => _footprint?.Bytes ?? 0;

    /// <summary>Adds to the <see cref="Footprint"/>. The object must not be closed meanwhile.</summary>
    internal void Charge(double bytes)
    {
        if (bytes > 0)
        {
            LazyInitializer.EnsureInitialized(ref _footprint, () => new())!.Grow((ulong)Math.Min(bytes, long.MaxValue));
        }
    }

    /// <summary>Keeps the object open for a call: <c>using var held = handle.Hold();</c>.</summary>
    internal Held<T> Hold() => new(this, Retain());

    /// <summary>Keeps the object open until the matching <c>DangerousRelease</c>.</summary>
    internal T* Retain()
    {
        ThrowIfDisposed();
        bool retained = false;
        DangerousAddRef(ref retained);
        return (T*)handle;
    }

    /// <summary>Gives the object up, to a function that consumes it. The caller sees to it that no other thread is using it.</summary>
    internal T* Take()
    {
        ThrowIfDisposed();
        _disposed = true;
        SetHandleAsInvalid();
        return (T*)handle;
    }

    public void ThrowIfDisposed()
    {
        if (_disposed)
        {
            ThrowDisposed();
        }
    }

    public ObjectDisposedException UsedLate(string? what = null) => _endedWithScope
        ? new(_owner, $"{what ?? "it"} was disposed by its TensorScope, which has ended; keep it with scope.MoveToOuter or TensorScope.Detach")
        : what is null ? new(_owner) : new(_owner, $"{what} is a tensor that has been disposed");

    public void EndWithScope()
    {
        _endedWithScope |= !_disposed;
        Dispose();
    }

    protected override void Dispose(bool disposing)
    {
        _disposed = true;
        _wasGarbage = !disposing;
        if (!disposing && _abandon != null)
        {
            _close = _abandon;
        }
        base.Dispose(disposing);
        if (disposing)
        {
            Volatile.Read(ref _disposal)?.Cancel();
        }
        else
        {
            StoreWatch.Finalized();
        }
    }

    protected override bool ReleaseHandle()
    {
        _close((T*)handle);
        _footprint?.Release(_wasGarbage);
        return true;
    }

    private void ThrowDisposed() => throw UsedLate();
}

/// <summary>A native object that stays open until this is disposed, which must happen once. The default is NULL.</summary>
internal readonly unsafe ref struct Held<T>(SafeHandle? handle, T* pointer) where T : unmanaged
{
    internal T* Pointer { get; } = pointer;

    public static implicit operator T*(Held<T> held) => held.Pointer;

    public void Dispose() => handle?.DangerousRelease();
}

/// <summary>Several native objects, held open and laid out as a C array: <c>fixed (T** array = held)</c>.</summary>
internal sealed unsafe class HeldArray<T> : IDisposable where T : unmanaged
{
    private readonly NativeHandle<T>[] _handles;

    // Mono cannot load a field whose type is T*[].
    private readonly void*[] _pointers;
    private int _held;

    internal HeldArray(IEnumerable<NativeHandle<T>> handles)
    {
        _handles = [.. handles];
        // One spare entry gives an empty array an address.
        _pointers = new void*[_handles.Length + 1];
        try
        {
            for (; _held < _handles.Length; _held++)
            {
                _pointers[_held] = _handles[_held].Retain();
            }
        }
        catch
        {
            Dispose();
            throw;
        }
    }

    internal nuint Count => (nuint)_handles.Length;

    public ref T* GetPinnableReference()
    {
        // The array is pinned until its address has become a reference again.
        fixed (void** first = _pointers)
        {
            return ref *(T**)first;
        }
    }

    public void Dispose()
    {
        while (_held > 0)
        {
            _handles[--_held].DangerousRelease();
        }
    }
}
