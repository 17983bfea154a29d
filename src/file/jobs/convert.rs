//! Tensors from some bundles to one file, a piece at a time.

use std::path::Path;

use indexmap::IndexMap;

use super::{
    filter::Filter,
    finding::{Finding, Refusal, Side, Subject},
    skipped, text, tree,
};
use crate::{
    Bundle, Error, ErrorKind, Index, MemberInfo, Result,
    error::{bail, error},
    file::{
        cast::Cast,
        checkpoint::replaces,
        core::{Metadata, json},
        formats::{Format, gguf::OTHER_PARTS},
        member::Member,
        save::{Entry, SaveOptions, format_for, metadata_of, save},
    },
    heap::Grow,
    tensor::{bundle::SKELETON, indexed},
};

/// How to [convert]. Start from the default, and set fields.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct ConvertOptions {
    /// The format, the dtype and the rest. Its metadata is added to that of the inputs.
    pub save: SaveOptions,
    /// The tensors to write.
    pub filter: Filter,
    /// The name to give a single tensor. The default is its own, or else its file's.
    pub name: Option<String>,
    /// What to take off the front of the names that have it, such as `model.`, once they are chosen.
    pub strip_prefix: Option<String>,
    /// The part of each tensor to take, from each input.
    pub slice: Vec<Index>,
    /// Join the tensors of one name along their first axis. Every input must then have the same names.
    pub concat: bool,
}

/// Writes the tensors of one or more bundles as one file, in bounded memory, and says what it left out.
///
/// The metadata and a tree go with them where the format allows. An output that ends in `.raw` gets one
/// tensor's elements, and no header. It refuses to replace an input of which something would be lost.
pub fn convert(
    inputs: &[&Bundle],
    output: impl AsRef<Path>,
    options: &ConvertOptions,
) -> Result<Vec<Finding>> {
    let (output, mut notes, mut saving) = (output.as_ref(), Vec::new(), options.save.clone());
    let format = output_format(output, &saving)?;
    let selection = plan(inputs, output, format, options, &mut notes).map_err(Refusal::joined)?;
    let entries = selection.fit(format, &mut saving, &mut notes);
    save(output, entries, &saving).map(|()| notes)
}

pub(crate) fn output_format(path: &Path, options: &SaveOptions) -> Result<Format> {
    let is_raw = path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("raw"));
    format_for(path, options).or_else(|error| if is_raw { Ok(Format::Raw) } else { Err(error) })
}

/// All that a copy is to hold, whether or not its format can.
pub(crate) struct Selection<'a> {
    pub entries: Vec<Entry<'a>>,
    /// It makes the entries a tree.
    pub skeleton: Option<Entry<'a>>,
    /// The text of a JSON object.
    pub metadata: Option<String>,
}

impl<'a> Selection<'a> {
    /// What to save, with `options`, in a format. `notes` are told of the rest.
    pub fn fit(
        mut self,
        format: Format,
        options: &mut SaveOptions,
        notes: &mut Vec<Finding>,
    ) -> Vec<Entry<'a>> {
        if self.skeleton.take_if(|_| format.holds_one()).is_some() {
            notes.push(tree::left_out(&format!("{format} holds one tensor")));
        }
        let limit = format.metadata_limit();
        if self.metadata.take_if(|json| json.len() > limit).is_some() {
            let past = match limit {
                0 => String::new(),
                _ => format!(" of more than {} bytes", text::grouped(limit as u64)),
            };
            let text = format!("{format} cannot hold metadata{past}, so that was left out");
            notes.push(Finding::new(Subject::Metadata, "", text));
        }
        (options.format, options.metadata) = (Some(format), self.metadata);
        self.entries.extend(self.skeleton);
        self.entries
    }
}

/// What is taken of one member.
struct Part<'a> {
    side: Side<'a>,
    member: Member<'a>,
    view: MemberInfo,
    offset: i64,
}

impl<'a> Part<'a> {
    fn new(side: Side<'a>, name: &'a str, slice: &[Index]) -> Result<Self> {
        let member = Member::named(side.bundle, name)?;
        member.check_decodable()?;
        let (whole, mut view) = (member.info, member.info.clone());
        let sliced = match whole.dtype.element_bits(false) % 8 {
            1.. if !slice.is_empty() => Err(error!(
                Unsupported,
                "{} cannot be sliced inside its bytes", whole.dtype
            )),
            _ => indexed(&whole.shape, &whole.strides, slice),
        };
        let (shape, strides, offset) =
            sliced.map_err(|error| member.blame(error.context("the slice")))?;
        (view.shape, view.strides) = (shape.to_vec(), strides.to_vec());
        Ok(Self {
            side,
            member,
            view,
            offset,
        })
    }
}

/// Parts one after another along their first axis, as one tensor.
fn entry<'a>(name: &str, parts: Vec<Part<'a>>) -> Result<Entry<'a>> {
    let (first, mut shape) = (&parts[0], parts[0].view.shape.clone());
    for Part { side, view, .. } in &parts[1..] {
        let MemberInfo {
            dtype, shape: ours, ..
        } = &first.view;
        let total =
            (shape.first().zip(view.shape.first())).and_then(|(sum, more)| sum.checked_add(*more));
        match total.filter(|_| view.dtype == *dtype && view.shape[1..] == ours[1..]) {
            Some(total) => shape[0] = total,
            None if ours.is_empty() => bail!(
                Invalid,
                "cannot join {} along a first axis: it has no axes",
                text::name(name)
            ),
            None => bail!(
                Invalid,
                "cannot join {} along a first axis: it is {dtype} {ours:?} in {}, and {} {:?} in {side}",
                text::name(name),
                first.side,
                view.dtype,
                view.shape
            ),
        }
    }
    let dtype = first.view.dtype;
    let pieces = parts.into_iter().flat_map(
        |Part {
             member,
             view,
             offset,
             ..
         }| {
            let (pieces, error) =
                match member.pieces_of(&view, offset, member.piece_len(member.in_order())) {
                    Ok(pieces) => (Some(pieces), None),
                    Err(error) => (None, Some(Err(error))),
                };
            pieces.into_iter().flatten().chain(error)
        },
    );
    Ok(Entry::lazy(name, dtype, &shape, |_| Ok(pieces)))
}

fn named_twice(name: &str, [first, second]: [Side<'_>; 2], filter: &Filter) -> Refusal {
    let mut cause = format!("both {first} and {second} have a tensor named {name:?}");
    let hint = if first.position == second.position {
        cause = format!("without the prefix, two tensors of {first} are named {name:?}");
        format!("choose among them with {}", filter.option("only"))
    } else if second
        .bundle
        .skipped()
        .iter()
        .any(|entry| entry.name() == OTHER_PARTS)
    {
        "the first part of a model opens all of it, so name only that".into()
    } else {
        format!(
            "{} joins them along their first axis",
            filter.option("concat")
        )
    };
    Refusal::new(ErrorKind::Invalid, cause, hint)
}

/// The parts of each tensor that is to be written, by its name.
fn gather<'a>(
    sides: &[Side<'a>],
    options: &'a ConvertOptions,
) -> Result<IndexMap<String, Vec<Part<'a>>>, Refusal> {
    let (filter, mut tensors) = (&options.filter, IndexMap::<_, Vec<Part<'_>>>::new());
    let all: Vec<_> = sides
        .iter()
        .map(|side| filter.candidates(side.bundle))
        .collect();
    filter.check(&all.concat())?;
    for (&side, mut names) in sides.iter().zip(all) {
        names.retain(|name| filter.keeps(name));
        for &name in &names {
            let hint = (names.len() > 1)
                .then(|| format!("{} {name:?} converts the rest", filter.option("exclude")));
            let part =
                Part::new(side, name, &options.slice).map_err(|error| Refusal { error, hint })?;
            let name = match options
                .strip_prefix
                .as_deref()
                .and_then(|prefix| name.strip_prefix(prefix))
            {
                _ if name.is_empty() && sides.len() > 1 && !options.concat => stem(side),
                stripped => stripped.unwrap_or(name).into(),
            };
            let earlier = tensors
                .get(&name)
                .and_then(|parts| Some(parts.last()?.side));
            if let Some(earlier) =
                earlier.filter(|earlier| !options.concat || earlier.position == side.position)
            {
                return Err(named_twice(&name, [earlier, side], filter));
            }
            let parts = tensors.grow(1)?.entry(name).or_default();
            parts.push(part);
        }
    }
    if let Some((name, parts)) = tensors
        .iter()
        .find(|(_, parts)| options.concat && parts.len() < sides.len())
    {
        let lacking = (0..)
            .find(|&at| parts.get(at).is_none_or(|part| part.side.position != at))
            .unwrap_or(0);
        let cause = format!(
            "{} has {} to join, and {} has not",
            parts[0].side,
            text::name(name),
            sides[lacking]
        );
        let hint = format!("{} {name:?} joins the rest", filter.option("exclude"));
        return Err(Refusal::new(ErrorKind::Invalid, cause, hint));
    }
    Ok(tensors)
}

/// What a tensor is called that has no name of its own.
fn stem(side: Side<'_>) -> String {
    let stem = side.bundle.path().and_then(Path::file_stem);
    stem.map_or_else(
        || format!("arr_{}", side.position),
        |stem| stem.to_string_lossy().into(),
    )
}

/// Why an input is a tree and the output cannot be, unless that was asked for.
fn tree_loss(
    sides: &[Side<'_>],
    names: &[&str],
    format: Format,
    options: &ConvertOptions,
) -> Option<String> {
    let is_renamed = options.name.as_deref().is_some_and(|name| names != [name]);
    Some(match sides {
        _ if options.filter.gives_up(SKELETON)
            || !sides.iter().any(|side| side.bundle.is_tree()) =>
        {
            return None;
        }
        [only] if !tree::is_whole(only.bundle, &options.filter, names) => {
            "not every tensor was chosen".into()
        }
        [_] if format.holds_one() => format!("{format} holds one tensor"),
        [_] if is_renamed => "the tensor has another name".into(),
        [_] if options.strip_prefix.is_some() => "the tensors have other names".into(),
        [_] => return None,
        _ => "several inputs were joined".into(),
    })
}

/// The metadata of all the inputs, in which the first value of a key counts, under that which is given.
fn metadata(
    sides: &[Side<'_>],
    given: Metadata,
    notes: &mut Vec<Finding>,
) -> Result<Option<String>> {
    let mut all = Metadata::new();
    for side in sides {
        for (key, value) in metadata_of(side.bundle)? {
            match all.get(&key) {
                Some(kept) if *kept != value && !given.contains_key(&key) => {
                    let text = format!(
                        "{side} has another value for the metadata {key:?}, which was left out"
                    );
                    notes.push(Finding::new(Subject::Metadata, &key, text));
                }
                Some(_) => {}
                None => drop(all.grow(1)?.insert(key, value)),
            }
        }
    }
    all.grow(given.len())?.extend(given);
    (!all.is_empty()).then(|| json::text(&all)).transpose()
}

/// Checks a conversion, and gives what it writes. After a refusal, `notes` have what that is about.
pub(crate) fn plan<'a>(
    inputs: &[&'a Bundle],
    output: &Path,
    format: Format,
    options: &'a ConvertOptions,
    notes: &mut Vec<Finding>,
) -> Result<Selection<'a>, Refusal> {
    let (filter, invalid) = (&options.filter, ErrorKind::Invalid);
    let sides = Vec::from_iter(
        inputs
            .iter()
            .enumerate()
            .map(|(position, &bundle)| Side { bundle, position }),
    );
    let Some(&first) = sides.first() else {
        return Err(Error::new(invalid, "there is no input").into());
    };
    // Metadata that is asked for by name is not left out with only a note.
    let given = options.save.check(format)?;
    let tensors = gather(&sides, options)?;
    let names: Vec<_> = tensors.values().map(|parts| parts[0].member.name).collect();
    if let Some(prefix) = &options.strip_prefix
        && !names.iter().any(|name| name.starts_with(prefix))
    {
        let cause = format!(
            "no name starts with {} {prefix:?}",
            filter.option("strip_prefix")
        );
        return Err(Refusal::new(
            invalid,
            cause,
            "`dlferry info` lists the names",
        ));
    }
    if names.len() != 1 && (format.holds_one() || options.name.is_some()) {
        let what = match format {
            Format::Npy => "a .npy file".into(),
            Format::Raw => "a raw file".into(),
            _ => filter.option("name"),
        };
        let join = if sides.len() > 1 && !options.concat {
            format!(", or join them with {}", filter.option("concat"))
        } else {
            String::new()
        };
        let cause = format!("{what} takes one tensor, and there are {}", names.len());
        return Err(Refusal::new(
            invalid,
            cause,
            format!("choose one with {}{join}", filter.option("only")),
        ));
    }

    let (tree_loss, exclude) = (
        tree_loss(&sides, &names, format, options),
        filter.option("exclude"),
    );
    let is_replaced = |side: Side<'_>| {
        side.bundle
            .path()
            .map_or(Ok(false), |input| replaces(output, format, input))
    };
    for &side in &sides {
        let left_out = skipped::entries(side, filter);
        if let Some(entry) = left_out.first()
            && is_replaced(side)?
        {
            let hint = format!(
                "write elsewhere, or give each up, as with {exclude} {:?}",
                entry.name
            );
            notes.extend(left_out.into_iter().map(skipped::SkippedEntry::note));
            let cause = "the output would replace the input, and what was skipped would be lost";
            return Err(Refusal::new(invalid, cause.into(), hint));
        }
        if let Some(loss) = tree_loss.as_ref().filter(|_| side.bundle.is_tree())
            && is_replaced(side)?
        {
            let cause = format!(
                "the output would replace the input, and {loss}, so the tree's structure and plain \
                 values would be lost"
            );
            return Err(Refusal::new(
                invalid,
                cause,
                format!("write elsewhere, or give them up with {exclude} {SKELETON}"),
            ));
        }
    }

    let keeps_tree = tree_loss.is_none() && tree::is_whole(first.bundle, filter, &names);
    let skeleton = keeps_tree
        .then(|| entry(SKELETON, vec![Part::new(first, SKELETON, &[])?]))
        .transpose()?;
    let needs_name = tensors.keys().eq([""]) && format != Format::T7 && !keeps_tree;
    let name = options
        .name
        .clone()
        .or_else(|| needs_name.then(|| stem(first)));
    let entries = tensors
        .into_iter()
        .map(|(own, parts)| entry(name.as_ref().unwrap_or(&own), parts));
    let entries = entries.collect::<Result<Vec<_>>>()?;

    let mut about_metadata = Vec::new();
    let metadata = metadata(&sides, given, &mut about_metadata)?;
    notes.extend(tree_loss.as_deref().map(tree::left_out));
    notes.extend(
        sides
            .iter()
            .flat_map(|&side| skipped::entries(side, filter))
            .map(skipped::SkippedEntry::note),
    );
    notes.extend(about_metadata);
    Ok(Selection {
        entries,
        skeleton,
        metadata,
    })
}

/// How many of these tensors the dtype of `options` does not apply to.
pub(crate) fn spared(entries: &[Entry<'_>], options: &SaveOptions) -> usize {
    let cast = Cast::new(
        options.dtype,
        options.cast_all,
        entries.iter().map(Entry::dtype),
    );
    entries
        .iter()
        .filter(|entry| cast.spares(entry.dtype()))
        .count()
}
