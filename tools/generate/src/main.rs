//! Writes every generated file or, with `--check`, fails if one is out of date. Run it from the
//! repository's root.

mod csharp;
mod header;
mod lua;

use std::{fs, process::ExitCode};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<ExitCode> {
    let check = std::env::args().any(|argument| argument == "--check");
    let outputs = [
        ("include/dlferry.h", header::generate()?),
        (
            "bindings/csharp/DLFerry/Interop/Native.g.cs",
            csharp::generate()?,
        ),
        ("bindings/lua/dlferry/cdef.lua", lua::generate()?),
    ];

    let mut status = ExitCode::SUCCESS;
    for (path, text) in outputs {
        if fs::read_to_string(path).is_ok_and(|current| current == text) {
            continue;
        }
        if check {
            eprintln!("{path} is out of date; run `make generate`");
            status = ExitCode::FAILURE;
        } else {
            fs::write(path, text)?;
        }
    }
    Ok(status)
}
