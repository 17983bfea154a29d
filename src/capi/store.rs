//! Stores: opening them, putting, getting and removing.

use std::{
    ffi::{CString, c_char, c_void},
    ptr,
};

use super::{
    args,
    bundle::dlf_bundle,
    desc::{dlf_dtype, dlf_tensor},
    status::{dlf_status, guard},
    store_cancel,
};
use crate::{
    DType, Tensor,
    error::{Result, bail},
    store::{Accept, GetOptions, MAX_KEY, Object, OpenOptions, PutOptions, Store, Stored},
    tensor::layout::Dims,
};

/// A client of a store: immutable tensors by key, shared between the processes of one machine. Any
/// client can be killed at any moment. After fork(), the child's copy is a client of its own.
///
/// A client that is stopped while it holds the store's lock stalls the others. A call with a
/// timeout waits for the lock that long, and at least 250 ms; any other waits 5 s. It then returns
/// DLF_E_TIMEOUT. Freeing and closing never wait. See also `dlf_cancel`.
pub struct dlf_store {
    store: Store,
    name: CString,
}

/// The longest key, in bytes.
pub const DLF_STORE_MAX_KEY: u32 = 255;
const _: () = assert!(DLF_STORE_MAX_KEY as usize == MAX_KEY);

/// Create the store if it is missing. The other options apply only then.
pub const DLF_STORE_CREATE: u32 = 1;
/// The store goes away with its last client.
pub const DLF_STORE_TEMPORARY: u32 = 2;

/// Options for `dlf_store_open`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_store_options {
    pub struct_size: u32,
    /// `DLF_STORE_*` bits.
    pub flags: u32,
    /// The bytes for tensors and metadata, taken as they are used. Default: 1 GiB.
    pub capacity: u64,
    /// Default: 1,048,576.
    pub max_objects: u64,
    /// The file's mode. Default: 0600.
    pub permissions: u32,
    /// Default: 512.
    pub max_clients: u32,
}

/// A cache entry: it may be dropped for room, least recently used first.
pub const DLF_PUT_EVICTABLE: u32 = 1;
/// Replace the key's object in one step. Readers keep the version that they hold.
pub const DLF_PUT_REPLACE: u32 = 2;

/// Options for putting or creating an object.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_put_options {
    pub struct_size: u32,
    /// `DLF_PUT_*` bits.
    pub flags: u32,
    /// How long to wait for room before DLF_E_FULL.
    pub timeout_ms: i64,
    /// Bytes to keep with the object.
    pub metadata: *const c_void,
    pub metadata_size: u64,
}

/// Also remove it. Of several takers, exactly one succeeds.
pub const DLF_GET_TAKE: u32 = 1;
/// Writable, unseen by others: copy-on-write, or up to 64 KiB a copy, as its origin says. Without
/// this flag the memory is read-only, and a write to it faults.
pub const DLF_GET_PRIVATE: u32 = 2;

pub(super) unsafe fn store_of<'a>(store: *const dlf_store) -> Result<&'a Store> {
    // SAFETY: the caller vouches for it.
    Ok(&unsafe { args::reference(store, "store") }?.store)
}

unsafe fn put_options<'a>(options: *const dlf_put_options) -> Result<PutOptions<'a>> {
    // SAFETY: the caller vouches for the options and for the metadata.
    unsafe {
        let given = args::options(options)?;
        args::known_flags(
            given.flags,
            DLF_PUT_EVICTABLE | DLF_PUT_REPLACE,
            "options->flags",
        )?;
        let size = given.metadata_size as usize;
        Ok(PutOptions::new()
            .evictable(given.flags & DLF_PUT_EVICTABLE != 0)
            .replace(given.flags & DLF_PUT_REPLACE != 0)
            .timeout(args::timeout(given.timeout_ms, "options->timeout_ms")?)
            .metadata(args::array(
                given.metadata.cast(),
                size,
                "options->metadata",
            )?))
    }
}

fn get_options(flags: u32, timeout_ms: i64) -> Result<GetOptions> {
    args::known_flags(flags, DLF_GET_TAKE | DLF_GET_PRIVATE, "flags")?;
    Ok(GetOptions::new()
        .take(flags & DLF_GET_TAKE != 0)
        .private(flags & DLF_GET_PRIVATE != 0)
        .timeout(args::timeout(timeout_ms, "timeout_ms")?))
}

/// The body of a function that gives a tensor or a bundle, of which either output may be NULL.
unsafe fn output_object(
    tensor: *mut *mut dlf_tensor,
    bundle: *mut *mut dlf_bundle,
    get: impl FnOnce(Accept) -> Result<Object>,
) -> dlf_status {
    // SAFETY: the caller vouches for both, and each is written only if it is not NULL.
    guard(|| unsafe {
        if !tensor.is_null() {
            tensor.write(ptr::null_mut());
        }
        if !bundle.is_null() {
            bundle.write(ptr::null_mut());
        }
        let accept = match (tensor.is_null(), bundle.is_null()) {
            (true, true) => bail!(Invalid, "tensor and bundle are both NULL"),
            (false, true) => Accept::Tensor,
            (true, false) => Accept::Bundle,
            (false, false) => Accept::Either,
        };
        match get(accept)? {
            Object::Tensor(found) => args::non_null(tensor, "tensor")?.write(found.into_raw()),
            Object::Bundle(found) => {
                args::non_null(bundle, "bundle")?.write(Box::into_raw(Box::new(dlf_bundle(found))));
            }
        }
        Ok(())
    })
}

/// Opens a store. `name` is a plain name (in the system's shared memory), a path (it has a '/'), or
/// NULL for a new temporary store with a unique name. Too many clients is DLF_E_LIMIT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_open(
    name: *const c_char,
    options: *const dlf_store_options,
    out: *mut *mut dlf_store,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let given = args::options(options)?;
            args::known_flags(
                given.flags,
                DLF_STORE_CREATE | DLF_STORE_TEMPORARY,
                "options->flags",
            )?;
            let mut options = OpenOptions::new()
                .create(given.flags & DLF_STORE_CREATE != 0)
                .temporary(given.flags & DLF_STORE_TEMPORARY != 0)
                .interrupt(store_cancel::is_triggered);
            if given.capacity != 0 {
                options = options.capacity(given.capacity);
            }
            if given.max_objects != 0 {
                options = options.max_objects(given.max_objects);
            }
            if given.permissions != 0 {
                options = options.permissions(given.permissions);
            }
            if given.max_clients != 0 {
                options = options.max_clients(given.max_clients);
            }
            let store = match args::optional_text(name, "name")? {
                Some(name) => Store::open(name, &options)?,
                None => Store::temporary(&options)?,
            };
            let name = CString::new(store.name()).unwrap_or_default();
            Ok(dlf_store { store, name })
        })
    }
}

/// The name by which another process opens it, valid until it is closed; NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_name(store: *const dlf_store) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { store.as_ref() }.map_or(ptr::null(), |store| store.name.as_ptr())
}

/// Closes a store. Its tensors, bundles and subscriptions stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_close(store: *mut dlf_store) {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::close(store) }
}

/// Deletes a store's name. Open clients keep working. A file that is not a store is left alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_destroy(name: *const c_char) -> dlf_status {
    // SAFETY: the header's rules cover the pointer.
    guard(|| Store::destroy(unsafe { args::text(name, "name") }?))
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
        super::create::dlf_free(consumes);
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
        let names = args::texts(names, count, "names")?;
        let tensors = args::array(tensors, count, "tensors")?.iter().enumerate();
        let tensors = tensors.map(|(at, &t)| args::borrow(t, &format!("tensors[{at}]")));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let members: Vec<(&str, &Tensor)> = names
            .into_iter()
            .zip(tensors.iter().map(|t| &**t))
            .collect();
        store.put_bundle(key, &members, &put_options(options)?)
    })
}

/// The tensor under a key, with `DLF_GET_*` flags. A missing key is DLF_E_NOT_FOUND when timeout_ms
/// is 0, and otherwise DLF_E_TIMEOUT after the wait. A bundle is DLF_E_INVALID, and is not taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_get(
    store: *mut dlf_store,
    key: *const c_char,
    flags: u32,
    timeout_ms: i64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_tensor(out, || {
            store_of(store)?.get(args::text(key, "key")?, &get_options(flags, timeout_ms)?)
        })
    }
}

/// As dlf_store_get, for a bundle. Its dlf_bundle_metadata is "{}": the object's own metadata, key
/// and sequence number come from any of its members.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_get_bundle(
    store: *mut dlf_store,
    key: *const c_char,
    flags: u32,
    timeout_ms: i64,
    out: *mut *mut dlf_bundle,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let options = get_options(flags, timeout_ms)?;
            (store_of(store)?.get_bundle(args::text(key, "key")?, &options)).map(dlf_bundle)
        })
    }
}

/// As dlf_store_get, for a version whose sequence number is above `after`; 0 accepts any. It sets
/// one of `*tensor` and `*bundle`, and the other to NULL. Pass NULL for a kind that you do not
/// accept: such an object is DLF_E_INVALID, and is not taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_get_next(
    store: *mut dlf_store,
    key: *const c_char,
    after: u64,
    flags: u32,
    timeout_ms: i64,
    tensor: *mut *mut dlf_tensor,
    bundle: *mut *mut dlf_bundle,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        output_object(tensor, bundle, |accept| {
            let options = get_options(flags, timeout_ms)?.after(after);
            store_of(store)?.get_as(args::text(key, "key")?, accept, &options)
        })
    }
}

/// Takes the object that was sealed first among those whose keys start with `prefix`, which makes
/// the prefix a queue. The outputs are as for dlf_store_get_next, and dlf_store_key tells the key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_take_oldest(
    store: *mut dlf_store,
    prefix: *const c_char,
    flags: u32,
    timeout_ms: i64,
    tensor: *mut *mut dlf_tensor,
    bundle: *mut *mut dlf_bundle,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        output_object(tensor, bundle, |accept| {
            let options = get_options(flags, timeout_ms)?;
            store_of(store)?.take_oldest_as(args::text(prefix, "prefix")?, accept, &options)
        })
    }
}

unsafe fn ask<T>(t: *const dlf_tensor, question: impl FnOnce(&Stored) -> T) -> Option<T> {
    // SAFETY: the caller vouches for it.
    let tensor = unsafe { args::recognised(t) }?;
    Stored::of(&tensor).map(question)
}

/// The key of a tensor from a store, of a view of one or of a bundle's member, valid while `t` is;
/// NULL for any other tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_key(t: *const dlf_tensor) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { ask(t, Stored::c_key) }.unwrap_or(ptr::null())
}

/// The metadata of such a tensor's object, valid while `t` is; NULL and 0 if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_metadata(t: *const dlf_tensor, size: *mut u64) -> *const c_void {
    // SAFETY: the header's rules cover both pointers.
    unsafe {
        let found =
            ask(t, |stored| ptr::from_ref(stored.metadata())).filter(|bytes| !bytes.is_empty());
        if !size.is_null() {
            size.write(found.map_or(0, |bytes| bytes.len() as u64));
        }
        found.map_or(ptr::null(), |bytes| bytes.cast())
    }
}

/// The sequence number of such a tensor's object, which rises with each seal in its store; 0 if it
/// is unsealed or from no store.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_sequence(t: *const dlf_tensor) -> u64 {
    // SAFETY: the header's rules cover the pointer.
    unsafe { ask(t, Stored::sequence) }.unwrap_or(0)
}

/// Whether a key has a sealed object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_contains(
    store: *mut dlf_store,
    key: *const c_char,
    out: *mut bool,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { args::output_value(out, || store_of(store)?.contains(args::text(key, "key")?)) }
}

/// The number of keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_count(store: *mut dlf_store, out: *mut usize) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { args::output_value(out, || store_of(store)?.count()) }
}

/// Waits until `needed` of the keys exist at once, or returns DLF_E_TIMEOUT. Unless it is NULL,
/// `ready[i]` says which do, also on a timeout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_wait(
    store: *mut dlf_store,
    count: usize,
    keys: *const *const c_char,
    needed: usize,
    timeout_ms: i64,
    ready: *mut bool,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer, and `ready` has an entry for each key.
    guard(|| unsafe {
        let keys = args::texts(keys, count, "keys")?;
        if !ready.is_null() {
            ready.write_bytes(0, count);
        }
        let found =
            store_of(store)?.wait(&keys, needed, args::timeout(timeout_ms, "timeout_ms")?)?;
        if !ready.is_null() {
            ready.copy_from_nonoverlapping(found.as_ptr(), count);
        }
        let present = found.into_iter().filter(|&found| found).count();
        if present < needed {
            bail!(
                Timeout,
                "{present} of the keys exist after {timeout_ms} ms, and {needed} are needed"
            );
        }
        Ok(())
    })
}

/// Removes a key. Its readers keep their tensors, and its space comes free after the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_remove(store: *mut dlf_store, key: *const c_char) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe { store_of(store)?.remove(args::text(key, "key")?) })
}
