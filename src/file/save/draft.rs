//! A file whose tensors are declared first, and are then filled where they lie.

use std::{
    fmt, iter, mem,
    ops::Deref,
    path::{self, Path, PathBuf},
};

use super::{
    entry::Entry,
    options::SaveOptions,
    steps::{check, check_forms, format_for, gather, remove_other_form},
    target::Target,
};
use crate::{
    Bundle, DType, Tensor,
    error::{Result, bail, error},
    file::{
        core::{Mode, Source},
        encode::write_failed,
        formats::Format,
        reader::Opened,
    },
    heap,
    sys::{atomic_file::AtomicFile, fork::Process, map::Access, space},
};

/// A new file that has no name until it is [committed](Self::commit). It is a [`Bundle`] of writable views,
/// which start as zeros. Dropping it leaves what is at the path as it was.
pub struct Draft {
    members: Bundle,
    /// A view of every byte.
    whole: Tensor,
    new: Option<AtomicFile>,
    target: Target,
    path: PathBuf,
    format: Format,
    process: Process,
}

/// The same members, in a bundle that keeps no file open.
fn views_of(bundle: &Bundle) -> Result<Bundle> {
    let views = bundle
        .all_names()
        .map(|name| Ok((heap::string(name)?, bundle.get(name)?)));
    Bundle::holding(
        heap::try_collect::<_, crate::Error>(views)?,
        heap::string(bundle.metadata())?,
    )
}

/// Declares a .npy or safetensors file, by the name, dtype and shape of each tensor. Its room on the disk is
/// taken at once. The one member of a .npy file is named `""`, whatever it is declared as.
///
/// ```
/// use dlferry::{DType, file::{self, Mode, SaveOptions}};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("embeddings.npy");
/// let draft = file::create(&path, &[("", DType::FLOAT32, &[1000, 8])], &SaveOptions::default())?;
/// draft.get("")?.set(&[999, 7], 0.5f32)?;
/// draft.commit()?;
/// assert_eq!(file::open(&path, Mode::Read)?.get("")?.get::<f32>(&[999, 7])?, 0.5);
/// # Ok::<(), dlferry::Error>(())
/// ```
pub fn create(
    path: impl AsRef<Path>,
    members: &[(&str, DType, &[i64])],
    options: &SaveOptions,
) -> Result<Draft> {
    // The working folder may change before the commit.
    let path = path::absolute(&path).map_err(|cause| write_failed(path.as_ref(), &cause))?;
    if options.shard_bytes.is_some() {
        bail!(
            Unsupported,
            "a file that is filled in place cannot be sharded"
        );
    }
    let format = format_for(&path, options)?;
    let (declare, metadata) = (format.declare()?, options.check(format)?);
    let entries = members
        .iter()
        .map(|&(name, dtype, shape)| Entry::lazy(name, dtype, shape, |_| Ok(iter::empty())));
    let tensors = gather(entries, options)?;
    let elements = check(&tensors)?;
    let header = declare(tensors, &metadata)?;
    check_forms(&path, format, options)?;

    let target = Target::new(&path, options)?;
    let ((new, place), len) = (target.start()?, header.len() as u64 + elements);
    let file = (space::check_room(new.file(), len))
        .and_then(|()| space::fill(new.file(), len))
        .and_then(|()| new.write_at(&header, 0))
        .and_then(|()| new.file().try_clone())
        .map_err(|cause| write_failed(&place, &cause))?;
    let source = Source::file(file, None, 0..len, Access::Shared);
    let whole = source.view(0..source.len(), DType::UINT8, &[len as i64])?;
    let opened = Opened::of_source(source, &path, Mode::Shared)?.into_reader()?;
    Ok(Draft {
        members: views_of(&opened)?,
        whole,
        new: Some(new),
        target,
        path,
        format,
        process: Process::current(),
    })
}

impl Draft {
    /// Gives the file its name, as the last step of a [save](super::save) does. The views stay valid, and
    /// still write to the file. A forked child can fill them, but cannot commit.
    pub fn commit(mut self) -> Result<()> {
        let new = self.new.take_if(|_| self.process.is_current());
        let new = new.ok_or_else(|| {
            error!(
                Invalid,
                "only the process that created {:?} can commit it", self.path
            )
        })?;
        if self.target.sync {
            self.whole.flush()?;
        }
        self.target.commit(new)?;
        remove_other_form(&self.path, self.format);
        Ok(())
    }

    /// Another bundle of the same views, which outlives the draft.
    pub fn bundle(&self) -> Result<Bundle> {
        views_of(self)
    }
}

impl Deref for Draft {
    type Target = Bundle;

    fn deref(&self) -> &Bundle {
        &self.members
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // A forked child would remove its parent's temporary name.
        mem::forget(self.new.take_if(|_| !self.process.is_current()));
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Draft({:?}, {:?})", self.path, self.members)
    }
}
