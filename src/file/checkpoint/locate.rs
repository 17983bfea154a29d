//! The names of a checkpoint's files, and finding the file that a path or a folder stands for.

use std::{
    borrow::Cow,
    fs,
    path::{Path, PathBuf},
};

use super::index;
use crate::{
    Error, ErrorKind,
    error::{Result, bail},
    file::core::{Contents, Label, Source, open_regular},
    sys::{file::is_same_file, map::Access},
};

const SUFFIX: &str = ".index.json";

/// The index of the checkpoint that was saved as `path`.
pub(crate) fn index_path(path: &Path) -> PathBuf {
    let mut index = path.as_os_str().to_owned();
    index.push(SUFFIX);
    index.into()
}

/// What comes before `-00001-of-00003` in a shard's name.
pub(crate) fn shard_prefix(name: &str) -> Option<&str> {
    let (rest, count) = name.strip_suffix(".safetensors")?.rsplit_once("-of-")?;
    let (prefix, number) = rest.rsplit_once('-')?;
    (number.parse::<u32>().is_ok() && count.parse::<u32>().is_ok()).then_some(prefix)
}

/// Opens the file or the checkpoint that a path stands for, and says which file that was. A
/// checkpoint is read at once, and gives its contents too.
pub(crate) fn open(
    path: &Path,
    access: Access,
) -> Result<(Cow<'_, Path>, Source, Option<Contents>)> {
    // A save can replace a checkpoint, and remove its shards, while it is being opened.
    for _ in 0..100 {
        let mut found = Cow::Borrowed(path);
        let mut opened = open_regular(path, access);
        if opened.is_err() {
            found = resolve(path)?.into();
            opened = open_regular(&found, access);
        }
        let (file, len) = match opened {
            Err(error) if error.kind() == ErrorKind::NotFound && resolve(path)? != *found => {
                continue;
            }
            other => other?,
        };
        let mut source = Source::map(&file, &found, 0, len, access)?;
        if !index::is_index(&source.head()?) {
            return Ok((found, source, None));
        }
        let contents = index::read(&mut source, &found);
        if is_same_file(&file, &found) {
            let contents = contents.map_err(|error| Label::path(&found).file(error))?;
            return Ok((found, source, Some(contents)));
        }
    }
    bail!(Io, "{path:?} keeps being replaced while it is opened")
}

fn resolve(path: &Path) -> Result<PathBuf> {
    let path = match path.is_dir() {
        true => path.join(choose(path)?),
        false => path.into(),
    };
    let index = index_path(&path);
    Ok(if !path.exists() && index.exists() {
        index
    } else {
        path
    })
}

/// The name under which a folder's one checkpoint was saved.
fn choose(folder: &Path) -> Result<String> {
    let failed = |cause| Error::io(format_args!("cannot list {folder:?}"), &cause);
    let (mut sharded, mut single, mut shard) = (Vec::new(), Vec::new(), None);
    for entry in fs::read_dir(folder).map_err(failed)? {
        let name = entry.map_err(failed)?.file_name();
        let Some(name) = name.to_str().filter(|name| !name.starts_with('.')) else {
            continue;
        };
        match name.strip_suffix(SUFFIX) {
            Some(stem) if stem.ends_with(".safetensors") => sharded.push(stem.to_owned()),
            _ if shard_prefix(name).is_some() => shard = Some(name.to_owned()),
            _ if name.ends_with(".safetensors") => single.push(name.to_owned()),
            _ => {}
        }
    }
    const USUAL: &str = "model.safetensors";
    if sharded.iter().chain(&single).any(|name| name == USUAL) {
        return Ok(USUAL.into());
    }
    let mut names = if sharded.is_empty() { single } else { sharded };
    names.sort();
    match (&mut names[..], shard) {
        ([name], _) => Ok(std::mem::take(name)),
        ([], Some(shard)) => bail!(
            NotFound,
            "the folder {folder:?} has the shard {shard:?}, but not its index"
        ),
        ([], None) => bail!(
            NotFound,
            "the folder {folder:?} has no safetensors file or index"
        ),
        (several, _) => bail!(
            Invalid,
            "the folder {folder:?} has several checkpoints, such as {:?}; name one",
            &several[..2]
        ),
    }
}
