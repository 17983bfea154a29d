//! Files that are filled in place.

use std::ffi::c_char;

use super::save::{dlf_save_options, save_options};
use crate::{
    capi::{
        args,
        desc::dlf_desc,
        status::{dlf_status, guard},
        tensor::bundle::dlf_bundle,
    },
    file::{self, Draft},
};

/// A new file that has no name until it is committed.
pub struct dlf_draft(Draft);

/// Declares a .npy or safetensors file, and takes its room on the disk. Of each of the `members`, only dtype,
/// ndim and shape are read. `names` may be NULL for one. The member of a .npy file is always named "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_file_create(
    path: *const c_char,
    count: usize,
    names: *const *const c_char,
    members: *const dlf_desc,
    options: *const dlf_save_options,
    out: *mut *mut dlf_draft,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let members = args::declared(args::names(names, count)?, members)?;
            file::create(args::path(path, "path")?, &members, &save_options(options)?)
                .map(dlf_draft)
        })
    }
}

/// A bundle of its members, as writable views that start as zeros. It and they outlive the draft, and after a
/// commit they still write to the file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_draft_bundle(
    draft: *const dlf_draft,
    out: *mut *mut dlf_bundle,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            args::reference(draft, "draft")?.0.bundle().map(dlf_bundle)
        })
    }
}

/// Gives the file its name, as the last step of `dlf_save` does, and frees the draft even if that fails. A
/// forked child can fill the views, but cannot commit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_draft_commit(consumes: *mut dlf_draft) -> dlf_status {
    guard(|| {
        let draft = args::non_null(consumes, "the draft")?;
        // SAFETY: it came from a box, and the caller gives it up.
        unsafe { Box::from_raw(draft.as_ptr()) }.0.commit()
    })
}

/// Frees a draft, and leaves what is at its path as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_draft_close(draft: *mut dlf_draft) {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::close(draft) }
}
