//! Mapping and opening files.

use std::ffi::c_char;

use crate::{
    DType,
    capi::{
        args, cancel,
        desc::{dlf_dtype, dlf_tensor},
        status::{dlf_status, guard},
        tensor::bundle::dlf_bundle,
    },
    error::{Result, bail},
    file::{self, Mode, OpenOptions, Reader},
};

/// The tensors are read-only, copies included.
pub const DLF_MAP_READ: u32 = 0;
/// The tensors are writable and copy-on-write: the file never changes.
pub const DLF_MAP_PRIVATE: u32 = 1;
/// Writes reach the file. It implies `DLF_FILE_NO_COPY`, and is refused for .npz and PyTorch's zip form,
/// whose checksums a write would break.
pub const DLF_MAP_SHARED: u32 = 2;
/// For `dlf_map` only: as `DLF_MAP_SHARED`, on a new file of zeros whose blocks are reserved. An
/// existing file is `DLF_E_EXISTS`.
pub const DLF_MAP_CREATE: u32 = 3;
/// Added to the mode of a bundle: getting a member that is compressed, byte-swapped, text or not
/// aligned to its element is `DLF_E_NEEDS_COPY`, and not a copy.
pub const DLF_FILE_NO_COPY: u32 = 16;

/// Added to the mode of a bundle or a graph: every tensor is a writable copy, which neither keeps
/// the file or the bytes alive nor changes with them. Those that shared a storage still share one.
pub const DLF_FILE_COPY: u32 = 32;
/// Added to the mode of a bundle or a graph: a member that is not aligned to its element is a view
/// too. This library reads it safely, but in C it must be read with `memcpy`.
pub const DLF_FILE_UNALIGNED: u32 = 64;
/// Added to the mode of a bundle or a graph: opening an .npz or a PyTorch file reads all of it, and is
/// `DLF_E_FORMAT` if a checksum is wrong. Views are not checked otherwise. The other formats have no
/// checksums.
pub const DLF_FILE_VERIFY: u32 = 128;
/// Added to the mode of a bundle or a graph: a .npy file that was cut short opens, for as many whole rows
/// as it has.
pub const DLF_FILE_WHOLE_ROWS: u32 = 256;

fn map_mode(mode: u32) -> Result<Mode> {
    Ok(match mode {
        DLF_MAP_READ => Mode::Read,
        DLF_MAP_PRIVATE => Mode::Private,
        DLF_MAP_SHARED => Mode::Shared,
        DLF_MAP_CREATE => Mode::Create,
        _ => bail!(Invalid, "mode is {mode}; expected a DLF_MAP_* value"),
    })
}

pub(in crate::capi) fn open_options(mode: u32) -> Result<OpenOptions> {
    const FLAGS: u32 = DLF_FILE_NO_COPY
        | DLF_FILE_COPY
        | DLF_FILE_UNALIGNED
        | DLF_FILE_VERIFY
        | DLF_FILE_WHOLE_ROWS;
    args::known_flags(mode, DLF_MAP_CREATE | FLAGS, "mode")?;
    Ok(OpenOptions {
        copy: mode & DLF_FILE_COPY != 0,
        unaligned: mode & DLF_FILE_UNALIGNED != 0,
        no_copy: mode & DLF_FILE_NO_COPY != 0,
        verify: mode & DLF_FILE_VERIFY != 0,
        whole_rows: mode & DLF_FILE_WHOLE_ROWS != 0,
        ..map_mode(mode & !FLAGS)?.into()
    })
}

/// Maps row-major elements that start at any byte `offset` of a file. `mode` is a `DLF_MAP_*`
/// value. One extent may be -1, and the tensor then covers the rest of the file. No header is read or
/// written: a file that has one is for `dlf_file_open`, and `dlf_file_create` makes one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_map(
    path: *const c_char,
    mode: u32,
    offset: u64,
    dtype: dlf_dtype,
    ndim: i32,
    shape: *const i64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_tensor(out, || {
            let path = args::path(path, "path")?;
            let shape = args::per_axis(shape, ndim, "shape")?;
            file::map(path, map_mode(mode)?, offset, DType::from_raw(dtype), shape)
        })
    }
}

/// Waits until the writes to a shared mapping are on the disk. A read-only mapping has none. Any
/// other tensor is `DLF_E_INVALID`, since no write to it can reach a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_flush(t: *const dlf_tensor) -> dlf_status {
    // SAFETY: the header's rules cover the pointer.
    guard(|| unsafe { args::ours(t, "t") }?.flush())
}

/// Opens a .npy (one member, named ""), .npz, .safetensors, PyTorch, GGUF or Torch7 .t7 file, or a
/// sharded checkpoint by its index, its first part or its folder. The format is recognised by content, and only headers are
/// read. `mode` is `DLF_MAP_READ`, `DLF_MAP_PRIVATE` or `DLF_MAP_SHARED`, to which
/// `DLF_FILE_*` flags may be added. A member that cannot be a tensor is listed,
/// and fails when it is described or got. The members of a nested file are named by dotted paths.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_file_open(
    path: *const c_char,
    mode: u32,
    out: *mut *mut dlf_bundle,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let (path, options) = (args::path(path, "path")?, open_options(mode)?);
            let reader = Reader::open_with_interrupt(path, options, cancel::is_triggered)?;
            Ok(dlf_bundle(reader.into_bundle()))
        })
    }
}

/// As `dlf_file_open`, from a contiguous uint8 tensor, which the members view and keep alive.
/// `DLF_MAP_SHARED` gives writable views of writable bytes. `DLF_MAP_PRIVATE` needs `DLF_FILE_COPY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_file_open_bytes(
    bytes: *const dlf_tensor,
    mode: u32,
    out: *mut *mut dlf_bundle,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            file::open_bytes(&*args::ours(bytes, "bytes")?, open_options(mode)?).map(dlf_bundle)
        })
    }
}
