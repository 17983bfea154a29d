//! Stores: putting and creating objects.

use std::{
    ffi::{c_char, c_void},
    iter::zip,
    ops::Deref,
};

use super::open::{dlf_store, store_of};
use crate::{
    DType,
    capi::{
        args,
        desc::{dlf_desc, dlf_dtype, dlf_tensor},
        status::{dlf_status, guard},
        tensor::{
            bundle::dlf_bundle,
            tree::{dlf_tree_node, tree_of},
        },
    },
    error::{Result, bail},
    heap,
    store::{MetadataKind, PutOptions},
    tensor::layout::Dims,
};

/// A cache entry: it may be dropped for room, least recently used first.
pub const DLF_PUT_EVICTABLE: u32 = 1;
/// Replace the key's object in one step. Readers keep the version that they hold.
pub const DLF_PUT_REPLACE: u32 = 2;
/// Keep the members that are the same view of the same memory once, as tied weights are.
pub const DLF_PUT_TIED: u32 = 4;

/// Metadata that is any bytes.
pub const DLF_METADATA_BYTES: i32 = 0;
/// Metadata that is UTF-8.
pub const DLF_METADATA_TEXT: i32 = 1;
/// Metadata that is the text of a JSON object, which dlf_bundle_metadata gives too.
pub const DLF_METADATA_JSON: i32 = 2;

/// Options for putting or creating an object.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_put_options {
    pub struct_size: u32,
    /// `DLF_PUT_*` bits.
    pub flags: u32,
    /// How long to wait for room, and for a place in a queue, before DLF_E_FULL.
    pub timeout_ms: i64,
    /// Bytes to keep with the object.
    pub metadata: *const c_void,
    pub metadata_size: u64,
    /// A `DLF_METADATA_*` value, so that each language gives the bytes back as such. It is checked.
    pub metadata_kind: i32,
    /// A floating-point type that a put casts its floating-point tensors to, or 0.
    pub dtype: dlf_dtype,
}

unsafe fn put_options<'a>(options: *const dlf_put_options) -> Result<PutOptions<'a>> {
    // SAFETY: the caller vouches for the options and for the metadata.
    unsafe {
        let given = args::options(options, DLF_PUT_EVICTABLE | DLF_PUT_REPLACE | DLF_PUT_TIED)?;
        let kind = match given.metadata_kind {
            DLF_METADATA_BYTES => MetadataKind::Bytes,
            DLF_METADATA_TEXT => MetadataKind::Text,
            DLF_METADATA_JSON => MetadataKind::Json,
            kind => bail!(
                Invalid,
                "options->metadata_kind is {kind}; expected a DLF_METADATA_* value"
            ),
        };
        let (metadata, size) = (given.metadata.cast(), given.metadata_size as usize);
        Ok(PutOptions::new()
            .evictable(given.flags & DLF_PUT_EVICTABLE != 0)
            .replace(given.flags & DLF_PUT_REPLACE != 0)
            .tied(given.flags & DLF_PUT_TIED != 0)
            .dtype((given.dtype != 0).then(|| DType::from_raw(given.dtype)))
            .metadata_kind(kind)
            .timeout(args::timeout(given.timeout_ms, "options->timeout_ms")?)
            .metadata(args::array(metadata, size, "options->metadata")?))
    }
}

/// Copies a tensor into the store, once, whatever its strides. A key that is there already is
/// DLF_E_EXISTS. No room in the capacity, the file system or the table of objects is DLF_E_FULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_put(
    store: *mut dlf_store,
    key: *const c_char,
    t: *const dlf_tensor,
    options: *const dlf_put_options,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let mut scratch = Dims::new();
        store_of(store)?.put_strided(
            args::text(key, "key")?,
            &args::strided(t, "t", &mut scratch)?,
            &put_options(options)?,
        )
    })
}

/// A writable row-major tensor inside the store, with unspecified contents, invisible until it is
/// sealed. Freeing it unsealed aborts it. The key is not reserved meanwhile: of two creators, the
/// second to seal gets DLF_E_EXISTS, unless it asked to replace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_create(
    store: *mut dlf_store,
    key: *const c_char,
    dtype: dlf_dtype,
    ndim: i32,
    shape: *const i64,
    options: *const dlf_put_options,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_tensor(out, || {
            store_of(store)?.create(
                args::text(key, "key")?,
                DType::from_raw(dtype),
                args::per_axis(shape, ndim, "shape")?,
                &put_options(options)?,
            )
        })
    }
}

/// Makes a created tensor visible, given any handle to it. Its other views and exports stay valid
/// but must no longer be written: dlf_copy refuses them, and what is derived from them is
/// read-only. A forked child cannot seal what its parent created.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_seal(
    store: *mut dlf_store,
    consumes: *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer, and the handle is freed after its last use.
    unsafe {
        let status = guard(|| store_of(store)?.seal(&*args::ours(consumes, "the tensor")?));
        crate::capi::tensor::create::dlf_free(consumes);
        status
    }
}

/// Copies at least one named tensor into the store as one object, which appears, is replaced and is
/// evicted as a whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_put_bundle(
    store: *mut dlf_store,
    key: *const c_char,
    count: usize,
    names: *const *const c_char,
    tensors: *const *const dlf_tensor,
    options: *const dlf_put_options,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let (store, key) = (store_of(store)?, args::text(key, "key")?);
        let names = args::each(names, count, "names", args::text)?;
        let tensors = args::each(tensors, count, "tensors", args::borrow)?;
        let members = heap::collect(zip(names, tensors.iter().map(Deref::deref)))?;
        store.put_bundle(key, &members, &put_options(options)?)
    })
}

/// Copies a tree into the store as one bundle, which dlf_bundle_unpack makes a tree again. A tree that is
/// one tensor is put as that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_put_tree(
    store: *mut dlf_store,
    key: *const c_char,
    count: usize,
    nodes: *const dlf_tree_node,
    options: *const dlf_put_options,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let (store, key) = (store_of(store)?, args::text(key, "key")?);
        store.put_tree(key, &tree_of(count, nodes)?, &put_options(options)?)
    })
}

/// As dlf_store_create, for a bundle. Of each of the `members`, only dtype, ndim and shape are read. Sealing
/// any member seals the bundle, and it is aborted once it and all its members are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_create_bundle(
    store: *mut dlf_store,
    key: *const c_char,
    count: usize,
    names: *const *const c_char,
    members: *const dlf_desc,
    options: *const dlf_put_options,
    out: *mut *mut dlf_bundle,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let (store, key) = (store_of(store)?, args::text(key, "key")?);
            let names = args::each(names, count, "names", args::text)?;
            let members = args::declared(names, members)?;
            store
                .create_bundle(key, &members, &put_options(options)?)
                .map(dlf_bundle)
        })
    }
}
