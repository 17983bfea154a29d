//! The usual places of ONNX Runtime: its pip and conda packages, and the system's libraries.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::{
    error::{Error, error},
    sys::dylib,
};

const LIBRARY: &str = "onnxruntime";

/// The error for a library that is missing or unusable, with what to do about it.
pub fn unavailable(cause: &str) -> Error {
    error!(
        Unavailable,
        "{cause}; install it with `pip install onnxruntime` or `conda install -c conda-forge \
         onnxruntime`, or set ORT_DYLIB_PATH to its {}",
        dylib::file_name(LIBRARY, None)
    )
}

/// The library that the user has chosen, which no search overrides.
pub fn chosen() -> Option<PathBuf> {
    let value = env::var_os("ORT_DYLIB_PATH")?;
    (!value.is_empty()).then(|| value.into())
}

/// What to try loading, the most specific first.
pub fn candidates() -> impl Iterator<Item = PathBuf> {
    let list = |name| Vec::from_iter(env::split_paths(&env::var_os(name).unwrap_or_default()));
    let above = |file: PathBuf, levels| file.ancestors().nth(levels).map(Path::to_owned);

    // Our own Python package sits beside ONNX Runtime's.
    let own = dylib::own_file();
    let beside = own.clone().and_then(|file| above(file, 2));
    let packages = beside.into_iter().chain(list("PYTHONPATH"));

    let programs = [env::current_exe().ok(), own].into_iter().flatten();
    let near = (list("VIRTUAL_ENV").into_iter().chain(list("CONDA_PREFIX")))
        .chain(programs.filter_map(move |file| above(file, 2)));
    let bins = list("PATH").into_iter();
    let far = (bins.filter_map(move |bin| above(bin, 1)))
        .chain(env::home_dir().map(|home| home.join(".local")))
        .chain(["/usr/local".into(), "/usr".into()]);

    (packages.flat_map(|folder| in_package(&folder.join("onnxruntime"))))
        .chain(near.flat_map(|prefix| under_prefix(&prefix)))
        .chain([Some(1), None].map(|version| dylib::file_name(LIBRARY, version).into()))
        .chain(far.flat_map(|prefix| under_prefix(&prefix)))
}

/// In the folder of its pip package.
pub fn in_package(package: &Path) -> Vec<PathBuf> {
    starting_with(&package.join("capi"), &dylib::file_name(LIBRARY, None))
}

fn under_prefix(prefix: &Path) -> Vec<PathBuf> {
    let lib = prefix.join("lib");
    let mut found = starting_with(&lib, &dylib::file_name(LIBRARY, None));
    for python in starting_with(&lib, "python3") {
        found.extend(in_package(&python.join("site-packages/onnxruntime")));
        found.extend(in_package(&python.join("dist-packages/onnxruntime")));
    }
    found
}

/// A relative folder has nothing: code is never loaded from wherever the process happens to be.
fn starting_with(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = folder.is_absolute().then(|| fs::read_dir(folder).ok());
    let mut found: Vec<_> = (entries.flatten().into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(start))
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}
