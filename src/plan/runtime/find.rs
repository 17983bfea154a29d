//! The usual places of ONNX Runtime: its pip and conda packages, and the system's libraries.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::sys::dylib;

const FILE: &str = "libonnxruntime.so";

/// What to try loading, the most specific first.
pub(super) fn candidates() -> impl Iterator<Item = PathBuf> {
    let list = |name| {
        let value = env::var_os(name).unwrap_or_default();
        env::split_paths(&value).collect::<Vec<_>>()
    };
    let above = |file: PathBuf, levels| file.ancestors().nth(levels).map(Path::to_owned);

    // Our own Python package sits beside ONNX Runtime's.
    let own = dylib::own_file();
    let packages = own
        .clone()
        .and_then(|file| above(file, 2))
        .into_iter()
        .chain(list("PYTHONPATH"));

    let programs = [env::current_exe().ok(), own].into_iter().flatten();
    let near = (list("VIRTUAL_ENV").into_iter().chain(list("CONDA_PREFIX")))
        .chain(programs.filter_map(move |file| above(file, 2)));
    let far = (list("PATH")
        .into_iter()
        .filter_map(move |bin| above(bin, 1)))
    .chain(env::home_dir().map(|home| home.join(".local")))
    .chain(["/usr/local".into(), "/usr".into()]);

    (packages.flat_map(|folder| in_packages(&folder)))
        .chain(near.flat_map(|prefix| under_prefix(&prefix)))
        .chain([format!("{FILE}.1").into(), FILE.into()])
        .chain(far.flat_map(|prefix| under_prefix(&prefix)))
}

fn in_packages(folder: &Path) -> Vec<PathBuf> {
    starting_with(&folder.join("onnxruntime/capi"), FILE)
}

fn under_prefix(prefix: &Path) -> Vec<PathBuf> {
    let lib = prefix.join("lib");
    let mut found = starting_with(&lib, FILE);
    for python in starting_with(&lib, "python3") {
        found.extend(in_packages(&python.join("site-packages")));
        found.extend(in_packages(&python.join("dist-packages")));
    }
    found
}

/// A relative folder has nothing: code is never loaded from wherever the process happens to be.
fn starting_with(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = folder.is_absolute().then(|| fs::read_dir(folder).ok());
    let mut found: Vec<_> = (entries.flatten().into_iter().flatten().flatten())
        .filter(|entry| {
            entry
                .file_name()
                .as_encoded_bytes()
                .starts_with(start.as_bytes())
        })
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}
