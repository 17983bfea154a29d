// Adding objects to a store: by one copy, or by filling them in place.

using DLFerry.Interop;

namespace DLFerry;

public sealed unsafe partial class TensorStore
{
    /// <summary>Copies a tensor into the store, once, whatever its strides.</summary>
    /// <param name="key">Up to 255 bytes of UTF-8.</param>
    /// <param name="tensor">The tensor.</param>
    /// <param name="options">Replacement, eviction and metadata.</param>
    /// <param name="timeout">How long to wait for room, and for a place in a queue.</param>
    /// <param name="cancellationToken">Ends the wait.</param>
    /// <exception cref="DLFerryException"><see cref="Status.Exists"/>, <see cref="Status.Full"/> or <see cref="Status.Ended"/>.</exception>
    public void Put(string key, DLTensor tensor, PutOptions? options = null, TimeSpan timeout = default, CancellationToken cancellationToken = default)
    {
        ThrowIfNull(tensor);
        options ??= PutOptions.Default;
        using var store = _handle.Hold();
        using var source = tensor.Hold();
        using var wait = new Cancellation(timeout, _handle, token: cancellationToken);
        ReadOnlySpan<byte> bytes = options.EncodeMetadata();
        fixed (byte* text = Utf8.Encode(key), metadata = bytes)
        {
            dlf_put_options raw = options.ToNative(metadata, bytes.Length, wait.Milliseconds);
            var room = default(Room);
            int status;
            do
            {
                status = Native.dlf_store_put(store, text, source, &raw);
            }
            while (room.TriesAgain(status, ref raw));
            Native.Check(status);
        }
    }

    /// <summary>As <see cref="Put"/>, for named tensors that appear, are replaced and are evicted as one.</summary>
    public void PutBundle(
        string key, IEnumerable<KeyValuePair<string, DLTensor>> members, PutOptions? options = null, TimeSpan timeout = default,
        CancellationToken cancellationToken = default)
    {
        options ??= PutOptions.Default;
        using var store = _handle.Hold();
        using var held = new Members(members);
        using var wait = new Cancellation(timeout, _handle, token: cancellationToken);
        ReadOnlySpan<byte> bytes = options.EncodeMetadata();
        fixed (byte* text = Utf8.Encode(key), metadata = bytes)
        fixed (byte** names = held.Names)
        fixed (DLManagedTensorVersioned** tensors = held.Tensors)
        {
            dlf_put_options raw = options.ToNative(metadata, bytes.Length, wait.Milliseconds);
            var room = default(Room);
            int status;
            do
            {
                status = Native.dlf_store_put_bundle(store, text, held.Names.Count, names, tensors, &raw);
            }
            while (room.TriesAgain(status, ref raw));
            Native.Check(status);
        }
    }

    /// <summary>
    /// As <see cref="Put"/>, for a tree, which <see cref="TensorTree"/> describes. It becomes one bundle, which
    /// <see cref="TensorBundle.Unpack"/> makes a tree again. A tree that is one tensor is put as that.
    /// </summary>
    public void PutTree(string key, object? tree, PutOptions? options = null, TimeSpan timeout = default, CancellationToken cancellationToken = default)
    {
        using var flat = new FlatTree(tree);
        TryPut(Utf8.Encode(key), flat, options, timeout, cancellationToken);
    }

    /// <summary>
    /// A writable row-major tensor inside the store, with unspecified contents, which no one sees
    /// before <see cref="Seal(DLTensor)"/>. Disposing it unsealed aborts it. The rest is as for <see cref="Put"/>.
    /// </summary>
    public DLTensor Create(
        string key, DType dtype, ReadOnlySpan<long> shape, PutOptions? options = null, TimeSpan timeout = default,
        CancellationToken cancellationToken = default)
    {
        options ??= PutOptions.Default;
        using var store = _handle.Hold();
        using var wait = new Cancellation(timeout, _handle, token: cancellationToken);
        DLManagedTensorVersioned* made;
        ReadOnlySpan<byte> bytes = options.EncodeMetadata();
        fixed (byte* text = Utf8.Encode(key), metadata = bytes)
        fixed (long* extents = shape)
        {
            dlf_put_options raw = options.ToNative(metadata, bytes.Length, wait.Milliseconds);
            var room = default(Room);
            int status;
            do
            {
                status = Native.dlf_store_create(store, text, dtype.Raw, shape.Length, extents, &raw, &made);
            }
            while (room.TriesAgain(status, ref raw));
            Native.Check(status);
        }
        return DLTensor.Adopt(made);
    }

    /// <inheritdoc cref="Create(string, DType, ReadOnlySpan{long}, PutOptions, TimeSpan, CancellationToken)"/>
    public DLTensor<T> Create<T>(
        string key, ReadOnlySpan<long> shape, PutOptions? options = null, TimeSpan timeout = default,
        CancellationToken cancellationToken = default) where T : struct =>
        (DLTensor<T>)Create(key, DType.Of<T>(), shape, options, timeout, cancellationToken);

    /// <summary>
    /// As <see cref="Create"/>, for a bundle whose members are filled in place. No one sees it before
    /// <see cref="SealBundle(TensorBundle)"/>. Disposing it and all its members unsealed aborts it.
    /// </summary>
    public TensorBundle CreateBundle(
        string key, IEnumerable<(string Name, DType DType, long[] Shape)> members, PutOptions? options = null, TimeSpan timeout = default,
        CancellationToken cancellationToken = default)
    {
        options ??= PutOptions.Default;
        using var declared = new Declarations(members);
        using var store = _handle.Hold();
        using var wait = new Cancellation(timeout, _handle, token: cancellationToken);
        dlf_bundle* made;
        ReadOnlySpan<byte> bytes = options.EncodeMetadata();
        fixed (byte* text = Utf8.Encode(key), metadata = bytes)
        fixed (byte** names = declared.Names)
        {
            dlf_put_options raw = options.ToNative(metadata, bytes.Length, wait.Milliseconds);
            var room = default(Room);
            int status;
            do
            {
                status = Native.dlf_store_create_bundle(store, text, declared.Names.Count, names, declared.Descs, &raw, &made);
            }
            while (room.TriesAgain(status, ref raw));
            Native.Check(status);
        }
        return new TensorBundle(made, Origin.Store);
    }

    /// <summary>
    /// Makes a created tensor visible. It and its views become read-only, and must still be disposed.
    /// Leases and exports that were taken before must no longer be written.
    /// </summary>
    /// <exception cref="DLFerryException"><see cref="Status.Exists"/>: another object has taken the key meanwhile.</exception>
    public void Seal(DLTensor tensor)
    {
        ThrowIfNull(tensor);
        using var store = _handle.Hold();
        Native.Check(Native.dlf_store_seal(store, (DLManagedTensorVersioned*)tensor.Export()));
    }

    /// <inheritdoc cref="Seal(DLTensor)"/>
    public void Seal(DLTensor tensor, CancellationToken cancellationToken) => Cancellation.Run(() => Seal(tensor), cancellationToken);

    /// <summary>As <see cref="Seal(DLTensor)"/>, for a created bundle and all its members.</summary>
    public void SealBundle(TensorBundle bundle)
    {
        ThrowIfNull(bundle);
        using DLTensor member = bundle.First();
        Seal(member);
    }

    /// <inheritdoc cref="SealBundle(TensorBundle)"/>
    public void SealBundle(TensorBundle bundle, CancellationToken cancellationToken) => Cancellation.Run(() => SealBundle(bundle), cancellationToken);

    /// <summary>False if it is a try of an <see cref="AsyncWait"/> that must be made again.</summary>
    private bool TryPut(byte[] key, FlatTree tree, PutOptions? options, TimeSpan? timeout, CancellationToken token)
    {
        options ??= PutOptions.Default;
        using var store = _handle.Hold();
        using var wait = new Cancellation(timeout, _handle, token: token);
        ReadOnlySpan<byte> bytes = options.EncodeMetadata();
        fixed (byte* text = key, metadata = bytes)
        fixed (dlf_tree_node* nodes = tree)
        {
            dlf_put_options raw = options.ToNative(metadata, bytes.Length, wait.Milliseconds);
            var room = default(Room);
            int status;
            do
            {
                status = Native.dlf_store_put_tree(store, text, tree.Count, nodes, &raw);
            }
            while (room.TriesAgain(status, ref raw));
            return Native.Finished(status);
        }
    }

    /// <summary>Gives a put that found no room a second try, which does not wait, if garbage may have been in its way.</summary>
    private struct Room
    {
        private bool _hasTried;

        internal bool TriesAgain(int status, ref dlf_put_options options)
        {
            bool again = !_hasTried && StoreWatch.MakesRoom(status);
            (_hasTried, options.timeout_ms) = (true, 0);
            return again;
        }
    }
}
