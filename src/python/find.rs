//! Which Python to start. Its own program is asked, since only that knows its environment.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    error::{Result, bail, error},
    sys,
};

const PROGRAM: &str = "DLFERRY_PYTHON";
const LIBRARY: &str = "DLFERRY_LIBPYTHON";

pub(super) struct Installation {
    /// Python finds its standard library and its packages from this path.
    pub program: PathBuf,
    pub library: PathBuf,
}

fn chosen(variable: &str) -> Option<PathBuf> {
    let value = env::var_os(variable)?;
    (!value.is_empty()).then(|| value.into())
}

/// The Python that the user has named, or else the one that a shell would run.
pub(super) fn active() -> Result<Installation> {
    let asked = chosen(PROGRAM).unwrap_or_else(|| sys::dylib::PYTHON.into());
    let unusable = |cause: &str| {
        error!(
            Unavailable,
            "cannot use {asked:?} as Python: {cause}; activate an environment, or set {PROGRAM} to \
             its python program"
        )
    };
    let probe = Command::new(&asked)
        .args(["-c", include_str!("probe.py")])
        .output();
    let answer = probe.map_err(|cause| unusable(&cause.to_string()))?;
    // What comes before the first NUL was printed by the environment's own start-up code.
    let mut paths = answer.stdout.split(|&byte| byte == 0).skip(1);
    let mut next = || paths.next().and_then(sys::file::path_of);
    let (Some(program), Some(library)) = (next(), next()) else {
        let said = String::from_utf8_lossy(&answer.stderr);
        let last = said
            .lines()
            .rfind(|line| line.starts_with(char::is_alphabetic) && !line.ends_with(':'));
        return Err(unusable(last.unwrap_or("it did not answer as Python does")));
    };
    let library = chosen(LIBRARY).unwrap_or_else(|| library.into());
    if library == Path::new("") {
        bail!(
            Unavailable,
            "{program:?} has no shared library. Install it (libpython3 on Debian), set {LIBRARY} to \
             its path, or set {PROGRAM} to a Python that has one"
        );
    }
    let program = program.into();
    Ok(Installation { program, library })
}
