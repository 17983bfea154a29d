//! Statistics, comparison and conversion of whole bundles.

use std::{
    ffi::{CString, c_char},
    ptr,
};

use super::save::{dlf_save_options, save_options};
use crate::{
    Scalar,
    capi::{args, status::dlf_status, tensor::bundle::dlf_bundle},
    error::Result,
    file::{self, ConvertOptions, DiffOptions, Filter, Finding, Subject, jobs::values::Number},
    heap,
};

/// The most bins of a histogram.
pub const DLF_STATS_MAX_BINS: u32 = 1048576;
const _: () = assert!(DLF_STATS_MAX_BINS as usize == file::jobs::summary::MAX_BINS);

/// What `dlf_bundle_stats` finds. NaN and infinities are counted, and are left out of the other figures, which
/// are NaN if no element is finite. A complex number counts as its magnitude.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_summary {
    pub elements: u64,
    pub zeros: u64,
    pub nan: u64,
    pub infinite: u64,
    /// An integer of more than 53 bits is rounded.
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    /// The standard deviation of the population.
    pub deviation: f64,
    /// How many bins the histogram has. There are fewer than were asked for if the values are few.
    pub bins: usize,
}

/// Summarises a member of any size, with a histogram of at most `bins` bins, which is from 1 to
/// `DLF_STATS_MAX_BINS`. `edges` gets the lowest value of
/// each bin, and `counts` the elements in it. Each has room for `bins`, or is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_bundle_stats(
    bundle: *const dlf_bundle,
    name: *const c_char,
    bins: usize,
    edges: *mut f64,
    counts: *mut u64,
    out: *mut dlf_summary,
) -> dlf_status {
    let real = |scalar: Scalar| Number::from(scalar).real();
    // SAFETY: the header's rules cover each pointer, and there are no more than `bins` to write.
    unsafe {
        args::output_value(out, || {
            let stats = file::stats(
                &args::reference(bundle, "bundle")?.0,
                args::text(name, "name")?,
                bins,
            )?;
            let (mut figures, mut bins) = ([f64::NAN; 4], 0);
            if let Some(spread) = &stats.spread {
                figures = [
                    real(spread.min),
                    real(spread.max),
                    spread.mean,
                    spread.deviation,
                ];
                bins = spread.counts.len();
                for at in 0..bins {
                    (!edges.is_null()).then(|| edges.add(at).write(real(spread.edges[at])));
                    (!counts.is_null()).then(|| counts.add(at).write(spread.counts[at]));
                }
            }
            let (
                [min, max, mean, deviation],
                file::Stats {
                    elements,
                    zeros,
                    nan,
                    infinite,
                    ..
                },
            ) = (figures, stats);
            Ok(dlf_summary {
                elements,
                zeros,
                nan,
                infinite,
                min,
                max,
                mean,
                deviation,
                bins,
            })
        })
    }
}

/// A finding is about a tensor.
pub const DLF_SUBJECT_TENSOR: i32 = 0;
/// It is about something that a file holds besides its tensors.
pub const DLF_SUBJECT_SKIPPED: i32 = 1;
/// It is about a tree's structure or plain values.
pub const DLF_SUBJECT_TREE: i32 = 2;
/// It is about the metadata.
pub const DLF_SUBJECT_METADATA: i32 = 3;
/// It is about something that could not be read, and so was not compared.
pub const DLF_SUBJECT_UNREADABLE: i32 = 4;
const _: () = assert!(
    DLF_SUBJECT_TENSOR == Subject::Tensor as i32
        && DLF_SUBJECT_SKIPPED == Subject::Skipped as i32
        && DLF_SUBJECT_TREE == Subject::Tree as i32
        && DLF_SUBJECT_METADATA == Subject::Metadata as i32
        && DLF_SUBJECT_UNREADABLE == Subject::Unreadable as i32
);

/// One way in which two bundles differ, or one thing that a conversion left out.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_finding {
    /// The name of the tensor or the entry, the key of the metadata, or the place in the tree.
    pub name: *const c_char,
    /// What was found, for people.
    pub text: *const c_char,
    /// How many of a tensor's elements differ.
    pub elements: u64,
    /// The largest difference among those, apart from NaNs; 0 if there is none.
    pub largest: f64,
    /// A `DLF_SUBJECT_*` value.
    pub subject: i32,
}

/// A list of findings, which owns their text.
pub struct dlf_findings {
    all: Vec<dlf_finding>,
    _texts: Vec<[CString; 2]>,
}

fn findings(found: Vec<Finding>) -> Result<dlf_findings> {
    let c_text = |text: &str| CString::new(text.replace('\0', "\u{2400}")).unwrap_or_default();
    let texts = heap::collect(found.iter().map(|it| [c_text(&it.name), c_text(&it.text)]))?;
    let all = found
        .iter()
        .zip(&texts)
        .map(|(it, [name, text])| dlf_finding {
            name: name.as_ptr(),
            text: text.as_ptr(),
            elements: it.elements,
            largest: it.largest,
            subject: it.subject as i32,
        });
    Ok(dlf_findings {
        all: heap::collect(all)?,
        _texts: texts,
    })
}

/// The number of findings; 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_findings_count(findings: *const dlf_findings) -> usize {
    // SAFETY: the header's rules cover the pointer.
    unsafe { findings.as_ref() }.map_or(0, |findings| findings.all.len())
}

/// One of them, valid until the list is freed; NULL past the last one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_findings_get(
    findings: *const dlf_findings,
    index: usize,
) -> *const dlf_finding {
    // SAFETY: the header's rules cover the pointer.
    let found = unsafe { findings.as_ref() }.and_then(|findings| findings.all.get(index));
    found.map_or(ptr::null(), ptr::from_ref)
}

/// Frees a list of findings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_findings_free(findings: *mut dlf_findings) {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::close(findings) }
}

/// Names, or shell patterns for them, such as "encoder.*.weight". A tensor is chosen if it matches one of
/// `only`, or that is empty, and none of `exclude`. A pattern of `only` that matches nothing is an error.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_filter {
    pub only: *const *const c_char,
    pub only_count: usize,
    pub exclude: *const *const c_char,
    pub exclude_count: usize,
}

unsafe fn filter(given: &dlf_filter) -> Result<Filter> {
    // SAFETY: the caller vouches for both arrays.
    unsafe {
        let only = args::each(
            given.only,
            given.only_count,
            "options->filter.only",
            args::text,
        )?;
        let exclude = args::each(
            given.exclude,
            given.exclude_count,
            "options->filter.exclude",
            args::text,
        )?;
        Ok(Filter::new(&only, &exclude))
    }
}

/// Count NaN as different from NaN.
pub const DLF_DIFF_NAN_DIFFERS: u32 = 1;
/// Let tensors of different dtypes match if their values do.
pub const DLF_DIFF_IGNORE_DTYPE: u32 = 2;
/// Compare the metadata too.
pub const DLF_DIFF_METADATA: u32 = 4;
/// Stop at the first difference, whose count of elements is then not complete.
pub const DLF_DIFF_FIRST: u32 = 8;

/// How to compare. Elements match if |a - b| <= atol + rtol * |b|.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_diff_options {
    pub struct_size: u32,
    /// `DLF_DIFF_*` flags.
    pub flags: u32,
    pub atol: f64,
    pub rtol: f64,
    pub filter: dlf_filter,
}

/// Each way in which two bundles differ, with their tensors paired by name. They match if there is none. NaN
/// matches NaN, 0 matches -0, and an infinity matches only itself. A tree's structure and plain values are
/// compared exactly, and what else a file holds is compared as bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_diff(
    a: *const dlf_bundle,
    b: *const dlf_bundle,
    options: *const dlf_diff_options,
    out: *mut *mut dlf_findings,
) -> dlf_status {
    let known = DLF_DIFF_NAN_DIFFERS | DLF_DIFF_IGNORE_DTYPE | DLF_DIFF_METADATA | DLF_DIFF_FIRST;
    // SAFETY: zeros are valid options, and the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let given = args::options(options, known)?;
            let options = DiffOptions {
                atol: given.atol,
                rtol: given.rtol,
                nan_differs: given.flags & DLF_DIFF_NAN_DIFFERS != 0,
                ignore_dtype: given.flags & DLF_DIFF_IGNORE_DTYPE != 0,
                metadata: given.flags & DLF_DIFF_METADATA != 0,
                first: given.flags & DLF_DIFF_FIRST != 0,
                filter: filter(&given.filter)?,
            };
            findings(file::diff(
                &args::reference(a, "a")?.0,
                &args::reference(b, "b")?.0,
                &options,
            )?)
        })
    }
}

/// Join the tensors of one name along their first axis. Every input must then have the same names.
pub const DLF_CONVERT_CONCAT: u32 = 1;

/// How to convert.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_convert_options {
    pub struct_size: u32,
    /// `DLF_CONVERT_*` flags.
    pub flags: u32,
    /// The format, the dtype and the rest, or NULL. Its metadata is added to that of the inputs.
    pub save: *const dlf_save_options,
    /// The name to give a single tensor. NULL keeps its own, or else gives it its file's.
    pub name: *const c_char,
    /// The part of each tensor to take from each input, as NumPy writes an index: "0:2,::4". NULL takes all.
    pub slice: *const c_char,
    pub filter: dlf_filter,
    /// What to take off the front of the names that have it, such as "model.", once they are chosen; or NULL.
    pub strip_prefix: *const c_char,
}

/// Writes the tensors of one or more bundles as one file, in bounded memory. The metadata and a tree go with
/// them where the format allows, and `out` says what was left out. A path that ends in ".raw" gets one tensor's
/// elements, and no header. It refuses to replace an input of which something would be lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_convert(
    count: usize,
    inputs: *const *const dlf_bundle,
    path: *const c_char,
    options: *const dlf_convert_options,
    out: *mut *mut dlf_findings,
) -> dlf_status {
    // SAFETY: zeros are valid options, and the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let given = args::options(options, DLF_CONVERT_CONCAT)?;
            let slice = args::optional_text(given.slice, "options->slice")?;
            let options = ConvertOptions {
                save: save_options(given.save)?,
                filter: filter(&given.filter)?,
                name: args::optional_text(given.name, "options->name")?.map(Into::into),
                slice: file::parse_index(slice.unwrap_or_default())?,
                strip_prefix: args::optional_text(given.strip_prefix, "options->strip_prefix")?
                    .map(Into::into),
                concat: given.flags & DLF_CONVERT_CONCAT != 0,
            };
            let inputs = args::each(inputs, count, "inputs", args::reference)?;
            let inputs = heap::collect(inputs.into_iter().map(|input| &input.0))?;
            findings(file::convert(&inputs, args::path(path, "path")?, &options)?)
        })
    }
}
