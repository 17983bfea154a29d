//! Tensor files, opened as views of a mapping. Nothing in a file is ever executed.

mod mode;
mod npy;
mod raw;
mod source;

use std::path::Path;

pub use mode::{Mode, OpenOptions};
pub use raw::map;

use crate::{
    Bundle, Tensor,
    error::{Result, bail},
};
use source::Source;

/// Opens a tensor file, reading only its header. A .npy file has one member, named `""`.
pub fn open(path: impl AsRef<Path>, options: impl Into<OpenOptions>) -> Result<Bundle> {
    let (path, options) = (path.as_ref(), options.into());
    if options.mode == Mode::Create {
        bail!(
            Invalid,
            "mode is Create, which is only for mapping raw files"
        );
    }
    let source = Source::open(path, options.mode.access())?;
    open_npy(source, options, format!("{path:?}")).map_err(|e| e.context(format_args!("{path:?}")))
}

fn open_npy(source: Source, options: OpenOptions, label: String) -> Result<Bundle> {
    let bytes = source.bytes();
    if bytes.is_empty() {
        bail!(Format, "the file is empty");
    }
    if !bytes.starts_with(npy::MAGIC) {
        bail!(Format, "it is not a .npy file");
    }
    let (start, array) = npy::parse(bytes, bytes.len() as u64)?;
    let (big_endian, len) = array.as_ref().map_or((false, 0), |a| (a.big_endian, a.len));
    let info = array.map(|a| a.info).map_err(|error| error.context(&label));
    let fetch = move |_, info: &crate::MemberInfo| {
        let complex = info.dtype.code() == crate::DType::CODE_COMPLEX;
        let word = info.dtype.size() >> u8::from(complex);
        let swap = big_endian && word > 1;
        if len == 0 || !swap && start.is_multiple_of(word) {
            return source.view(
                start..start + len,
                info.dtype,
                &info.shape,
                Some(&info.strides),
            );
        }
        if options.no_copy || options.mode == Mode::Shared {
            bail!(
                NeedsCopy,
                "{label}: it is big-endian or unaligned, so it needs a copy"
            );
        }
        let copy = Tensor::empty(info.dtype, &info.shape)?;
        // SAFETY: the tensor is new, and has `len` bytes.
        let target = unsafe { std::slice::from_raw_parts_mut(copy.data(), len) };
        target.copy_from_slice(&source.bytes()[start..start + len]);
        if swap {
            target.chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        let copy = copy.as_strided(&info.shape, &info.strides, 0)?;
        if source.is_read_only() {
            copy.read_only()
        } else {
            Ok(copy)
        }
    };
    Bundle::new([(String::new(), info)], "{}".into(), Box::new(fetch))
}
