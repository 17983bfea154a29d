//! Saving named tensors.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    io, ptr,
};

use crate::{
    capi::{
        args,
        desc::{dlf_dtype, dlf_tensor},
        status::{catch, dlf_status, guard},
        tensor::{
            bundle::dlf_bundle,
            tree::{dlf_tree_node, tree_of},
        },
    },
    error::{Result, error},
    file::{self, Entry, SaveOptions},
    heap,
};

/// Deflate the members of an .npz file.
pub const DLF_SAVE_COMPRESS: u32 = 1;
/// Do not wait for the disk. The save is still atomic, but not across a power cut.
pub const DLF_SAVE_NO_SYNC: u32 = 2;
/// `DLF_E_EXISTS` rather than replacing a file or a checkpoint.
pub const DLF_SAVE_NO_OVERWRITE: u32 = 4;
/// Apply `dtype` to every tensor, integers and booleans too.
pub const DLF_SAVE_CAST_ALL: u32 = 8;

/// How to save.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_save_options {
    pub struct_size: u32,
    /// `DLF_SAVE_*` flags.
    pub flags: u32,
    /// "npy", "npz", "safetensors", "t7" or "raw"; NULL goes by the path's extension.
    pub format: *const c_char,
    /// A JSON object. Where a format cannot hold a value, its JSON text is saved. Not for .npy.
    pub metadata: *const c_char,
    /// For safetensors: write `<path>.index.json` and shards with at most this many bytes of data.
    /// A larger tensor gets a shard to itself. Opening `<path>` then finds the index.
    pub shard_bytes: u64,
    /// An opened file whose own metadata is saved too, under that of `metadata`; or NULL.
    pub keep_metadata: *const dlf_bundle,
    /// Cast as it saves, unless this is 0. A floating-point dtype applies to the floating-point tensors, or to
    /// all if there is none. Any other applies to all.
    pub dtype: dlf_dtype,
    /// It must be 0.
    pub reserved: u32,
}

pub(in crate::capi) unsafe fn save_options(
    options: *const dlf_save_options,
) -> Result<SaveOptions> {
    // SAFETY: zeros are valid options, and the header's rules cover each pointer.
    unsafe {
        let known =
            DLF_SAVE_COMPRESS | DLF_SAVE_NO_SYNC | DLF_SAVE_NO_OVERWRITE | DLF_SAVE_CAST_ALL;
        let options = args::options(options, known)?;
        let format = args::optional_text(options.format, "options->format")?;
        args::known_flags(options.reserved, 0u32, "options->reserved")?;
        let mut saving = SaveOptions {
            format: format.map(str::parse).transpose()?,
            metadata: args::optional_text(options.metadata, "options->metadata")?.map(Into::into),
            compress: options.flags & DLF_SAVE_COMPRESS != 0,
            sync: options.flags & DLF_SAVE_NO_SYNC == 0,
            overwrite: options.flags & DLF_SAVE_NO_OVERWRITE == 0,
            shard_bytes: (options.shard_bytes != 0).then_some(options.shard_bytes),
            dtype: args::optional_dtype(options.dtype)?,
            cast_all: options.flags & DLF_SAVE_CAST_ALL != 0,
        };
        if let Some(opened) = options.keep_metadata.as_ref() {
            saving.keep_metadata(&opened.0)?;
        }
        Ok(saving)
    }
}

/// The result must not outlive the call that was given the tensors.
unsafe fn entries(
    count: usize,
    names: *const *const c_char,
    tensors: *const *const dlf_tensor,
) -> Result<Vec<Entry<'static>>> {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        let names = args::names(names, count)?;
        let tensors = args::each(tensors, count, "tensors", args::borrow)?;
        let named = names.into_iter().zip(tensors);
        heap::try_collect(named.map(|(name, t)| Ok(Entry::new(heap::string(name)?, &t))))
    }
}

/// Saves tensors of any strides. `names` may be NULL for one tensor, which is then named "". A .npy
/// file takes one tensor, and drops its name. A dtype that the format cannot hold is refused before
/// anything is written. If the save fails or is killed, what was at the path stays whole; tensors
/// that view it stay valid either way. Neither holds for a file that is itself mounted, which can
/// only be overwritten in place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_save(
    path: *const c_char,
    count: usize,
    names: *const *const c_char,
    tensors: *const *const dlf_tensor,
    options: *const dlf_save_options,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let path = args::path(path, "path")?;
        let entries = entries(count, names, tensors)?;
        file::save(path, entries, &save_options(options)?)
    })
}

/// As `dlf_save`, into a new uint8 tensor of one axis. `options->format` must be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_save_bytes(
    count: usize,
    names: *const *const c_char,
    tensors: *const *const dlf_tensor,
    options: *const dlf_save_options,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_tensor(out, || {
            file::save_bytes(entries(count, names, tensors)?, &save_options(options)?)
        })
    }
}

/// As `dlf_save`, for a tree, which a .npy file cannot hold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_save_tree(
    path: *const c_char,
    count: usize,
    nodes: *const dlf_tree_node,
    options: *const dlf_save_options,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let path = args::path(path, "path")?;
        file::save(
            path,
            tree_of(count, nodes)?.members()?,
            &save_options(options)?,
        )
    })
}

/// As `dlf_save_bytes`, for a tree.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_save_tree_bytes(
    count: usize,
    nodes: *const dlf_tree_node,
    options: *const dlf_save_options,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_tensor(out, || {
            file::save_bytes(tree_of(count, nodes)?.members()?, &save_options(options)?)
        })
    }
}

/// Is given the next bytes of a file, on the thread that saves. They are valid until it returns. It
/// returns 0 if it has taken them all, and anything else to end the save with `DLF_E_IO`. It must not
/// throw, jump out or change the tensors.
pub type dlf_write_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, bytes: *const c_void, size: usize) -> c_int>;

/// cbindgen:ignore
struct Stream {
    write: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> c_int,
    context: *mut c_void,
}

impl Stream {
    fn new(write: dlf_write_fn, context: *mut c_void) -> Result<Self> {
        let write = write.ok_or_else(|| error!(Invalid, "write is NULL"))?;
        Ok(Self { write, context })
    }
}

impl io::Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the header's rules cover the callback and its context, and this ends with their call.
        match unsafe { (self.write)(self.context, bytes.as_ptr().cast(), bytes.len()) } {
            0 => Ok(bytes.len()),
            code => Err(io::Error::other(format!("write returned {code}"))),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// As `dlf_save`, through a function that is given the file in order. `options->format` must be set.
/// Row-major elements are given from where they lie, and others in pieces of at most 32 MiB. What is
/// refused is refused before the first write. After a later failure, part of a file has been written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_save_stream(
    write: dlf_write_fn,
    context: *mut c_void,
    count: usize,
    names: *const *const c_char,
    tensors: *const *const dlf_tensor,
    options: *const dlf_save_options,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let stream = Stream::new(write, context)?;
        let entries = entries(count, names, tensors)?;
        file::save_stream(stream, entries, &save_options(options)?)
    })
}

/// As `dlf_save_stream`, for a tree.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_save_tree_stream(
    write: dlf_write_fn,
    context: *mut c_void,
    count: usize,
    nodes: *const dlf_tree_node,
    options: *const dlf_save_options,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        file::save_stream(
            Stream::new(write, context)?,
            tree_of(count, nodes)?.members()?,
            &save_options(options)?,
        )
    })
}

/// The format that a reader would expect of a file of this name, or NULL if there is none. Use it to
/// warn before saving another. It is a static string: one of the formats that can be saved, even for a
/// mistyped `x.safetensor`, or a word for people, such as "PyTorch" for `x.pt`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_suggested_format(path: *const c_char) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    let format = catch(|| unsafe { args::path(path, "path") }.map(file::suggested_format));
    format.ok().flatten().map_or(ptr::null(), CStr::as_ptr)
}

/// The bytes of a size such as "4096", "10MB" (powers of 1000), "1.5GiB" or "2G" (powers of 1024). It is
/// not 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_parse_size(text: *const c_char, out: *mut u64) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { args::output_value(out, || file::parse_size(args::text(text, "text")?)) }
}
