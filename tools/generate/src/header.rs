//! The C header.

use cbindgen::{Builder, Config};

use crate::Result;

/// The configuration that the header is written with.
pub fn config() -> Result<Config> {
    Ok(Config::from_file("cbindgen.toml")?)
}

/// The declarations of `src/capi`, as cbindgen writes them under `config`.
pub fn declarations(config: Config) -> Result<String> {
    let bindings = Builder::new()
        .with_config(config)
        .with_src("src/capi/mod.rs")
        .generate()?;
    let mut text = Vec::new();
    bindings.write(&mut text);
    Ok(String::from_utf8(text)?)
}

pub fn generate() -> Result<String> {
    // cbindgen writes every constant in decimal, in which all ones is hard to recognise.
    Ok(declarations(config()?)?.replace(&u64::MAX.to_string(), "0xFFFFFFFFFFFFFFFF"))
}
