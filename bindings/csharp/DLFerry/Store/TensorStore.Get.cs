// Getting objects from a store: by key, or as a queue. What is got stays pinned until it is disposed.

using System.Diagnostics.CodeAnalysis;
using DLFerry.Interop;

namespace DLFerry;

public sealed unsafe partial class TensorStore
{
    /// <summary>The tensor under a key, without a copy.</summary>
    /// <param name="key">The key.</param>
    /// <param name="timeout">How long to wait for it.</param>
    /// <param name="options">Whether to remove it, and whether it is writable.</param>
    /// <param name="after">Accepts only a version whose <see cref="StoredInfo.Sequence"/> is higher.</param>
    /// <param name="cancellationToken">Ends the wait.</param>
    /// <exception cref="KeyNotFoundException">It is missing, and the timeout is zero.</exception>
    /// <exception cref="TimeoutException">It is still missing after the wait.</exception>
    /// <exception cref="ArgumentException">It is a bundle, which is then not taken.</exception>
    public DLTensor Get(
        string key, TimeSpan timeout = default, GetOptions options = default, long after = 0, CancellationToken cancellationToken = default) =>
        Fetch<DLTensor>(Utf8.Encode(key), after, timeout, options, required: true, cancellationToken)!;

    /// <summary>As <see cref="Get"/>, for a bundle.</summary>
    public TensorBundle GetBundle(
        string key, TimeSpan timeout = default, GetOptions options = default, long after = 0, CancellationToken cancellationToken = default) =>
        Fetch<TensorBundle>(Utf8.Encode(key), after, timeout, options, required: true, cancellationToken)!;

    /// <summary>As <see cref="Get"/>, for whichever is there: a <see cref="DLTensor"/> or a <see cref="TensorBundle"/>.</summary>
    public IDisposable GetAny(
        string key, TimeSpan timeout = default, GetOptions options = default, long after = 0, CancellationToken cancellationToken = default) =>
        Fetch<IDisposable>(Utf8.Encode(key), after, timeout, options, required: true, cancellationToken)!;

    /// <summary>As <see cref="Get"/>, but false if it is missing.</summary>
    public bool TryGet(
        string key, [NotNullWhen(true)] out DLTensor? tensor, TimeSpan timeout = default, GetOptions options = default, long after = 0,
        CancellationToken cancellationToken = default) =>
        (tensor = Fetch<DLTensor>(Utf8.Encode(key), after, timeout, options, required: false, cancellationToken)) is not null;

    /// <summary>As <see cref="GetBundle"/>, but false if it is missing.</summary>
    public bool TryGetBundle(
        string key, [NotNullWhen(true)] out TensorBundle? bundle, TimeSpan timeout = default, GetOptions options = default, long after = 0,
        CancellationToken cancellationToken = default) =>
        (bundle = Fetch<TensorBundle>(Utf8.Encode(key), after, timeout, options, required: false, cancellationToken)) is not null;

    /// <summary><see cref="Get"/> with <see cref="GetOptions.Take"/>.</summary>
    public DLTensor Take(string key, TimeSpan timeout = default, GetOptions options = default, CancellationToken cancellationToken = default) =>
        Get(key, timeout, options | GetOptions.Take, 0, cancellationToken);

    /// <summary>
    /// Takes the object that was sealed first among those whose keys start with <paramref name="prefix"/>,
    /// which makes the prefix a queue. <see cref="DLTensor.Stored"/> tells the key. It fails as <see cref="Get"/> does.
    /// </summary>
    public DLTensor TakeOldest(string prefix, TimeSpan timeout = default, GetOptions options = default, CancellationToken cancellationToken = default) =>
        Fetch<DLTensor>(Utf8.Encode(prefix), null, timeout, options, required: true, cancellationToken)!;

    /// <summary>As <see cref="TakeOldest"/>, for a bundle.</summary>
    public TensorBundle TakeOldestBundle(
        string prefix, TimeSpan timeout = default, GetOptions options = default, CancellationToken cancellationToken = default) =>
        Fetch<TensorBundle>(Utf8.Encode(prefix), null, timeout, options, required: true, cancellationToken)!;

    /// <summary>As <see cref="TakeOldest"/>, for a queue of both <see cref="DLTensor"/> and <see cref="TensorBundle"/>.</summary>
    public IDisposable TakeOldestAny(
        string prefix, TimeSpan timeout = default, GetOptions options = default, CancellationToken cancellationToken = default) =>
        Fetch<IDisposable>(Utf8.Encode(prefix), null, timeout, options, required: true, cancellationToken)!;

    /// <summary>As <see cref="TakeOldest"/>, but false if there is none.</summary>
    public bool TryTakeOldest(
        string prefix, [NotNullWhen(true)] out DLTensor? tensor, TimeSpan timeout = default, GetOptions options = default,
        CancellationToken cancellationToken = default) =>
        (tensor = Fetch<DLTensor>(Utf8.Encode(prefix), null, timeout, options, required: false, cancellationToken)) is not null;

    /// <summary>As <see cref="TakeOldestBundle"/>, but false if there is none.</summary>
    public bool TryTakeOldestBundle(
        string prefix, [NotNullWhen(true)] out TensorBundle? bundle, TimeSpan timeout = default, GetOptions options = default,
        CancellationToken cancellationToken = default) =>
        (bundle = Fetch<TensorBundle>(Utf8.Encode(prefix), null, timeout, options, required: false, cancellationToken)) is not null;

    /// <summary>Takes over whichever of the two the library has just returned.</summary>
    internal static T Adopt<T>(DLManagedTensorVersioned* tensor, dlf_bundle* bundle) where T : class, IDisposable =>
        (T)(tensor != null ? DLTensor.Adopt(tensor) : (IDisposable)new TensorBundle(bundle, Origin.Store));

    /// <summary>An object that is a <typeparamref name="T"/>: a key's, or with no <paramref name="after"/> a prefix's oldest.</summary>
    /// <returns>Null for a miss that is allowed, and for a try of an <see cref="AsyncWait"/> that must be made again.</returns>
    private T? Fetch<T>(byte[] key, long? after, TimeSpan? timeout, GetOptions options, bool required, CancellationToken token)
        where T : class, IDisposable
    {
        ThrowIfNegative(after ?? 0, nameof(after));
        using var store = _handle.Hold();
        using var wait = new Cancellation(timeout, _handle, token: token);
        DLManagedTensorVersioned* tensor = null;
        dlf_bundle* bundle = null;
        DLManagedTensorVersioned** tensorOut = typeof(T) == typeof(TensorBundle) ? null : &tensor;
        dlf_bundle** bundleOut = typeof(T) == typeof(DLTensor) ? null : &bundle;
        int status;
        fixed (byte* text = key)
        {
            status = after is long sequence
                ? Native.dlf_store_get_next(store, text, (ulong)sequence, (uint)options, wait.Milliseconds, tensorOut, bundleOut)
                : Native.dlf_store_take_oldest(store, text, (uint)options, wait.Milliseconds, tensorOut, bundleOut);
        }
        // A timeout without a wait is a stalled store, and not a miss.
        if (!required && status == (wait.Milliseconds == 0 ? Native.DLF_E_NOT_FOUND : Native.DLF_E_TIMEOUT))
        {
            return null;
        }
        return Native.Finished(status) ? Adopt<T>(tensor, bundle) : null;
    }
}
