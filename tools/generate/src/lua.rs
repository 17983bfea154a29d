//! The declarations for LuaJIT's FFI, which has no preprocessor.
//!
//! Each `#define` that is a C `int` becomes a `static const`, which Lua reads from the library's
//! namespace. The FFI has no other kind of constant, so the rest go in the module's table.

use std::fmt::Write;

use cbindgen::FunctionConfig;

use crate::{Result, header};

fn declarations() -> Result<String> {
    let mut config = header::config()?;
    config.header = None;
    config.trailer = None;
    config.include_guard = None;
    config.sys_includes.clear();
    config.cpp_compat = false;
    config.documentation = false;
    config.function = FunctionConfig::default();
    config.after_includes =
        Some("struct DLManagedTensor;\nstruct DLManagedTensorVersioned;".into());
    header::declarations(config)
}

/// A constant as a Lua literal, unless it is an `int` or an expression, which the FFI evaluates.
fn lua_literal(value: &str) -> Option<String> {
    const EXACT: u128 = 1 << 53;
    let digits = value.trim_end_matches(['u', 'l', 'U', 'L']);
    let integer = match digits.strip_prefix("0x") {
        Some(hex) => i128::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    match integer {
        Ok(integer) if i32::try_from(integer).is_ok() => None,
        Ok(integer) if integer.unsigned_abs() <= EXACT => Some(integer.to_string()),
        Ok(integer) => {
            let kind = if integer < 0 { "int64_t" } else { "uint64_t" };
            let (high, low) = (integer >> 32, integer & 0xFFFF_FFFF);
            Some(format!("ffi.new(\"{kind}\", {high}) * 2 ^ 32 + {low}"))
        }
        Err(_) => (value.starts_with('"') || value.parse::<f64>().is_ok()).then(|| value.into()),
    }
}

pub fn generate() -> Result<String> {
    let (mut c, mut table) = (String::new(), String::new());
    for line in declarations()?.lines().filter(|line| !line.is_empty()) {
        let definition = line.strip_prefix("#define ");
        match definition.and_then(|rest| rest.split_once(' ')) {
            Some((name, value)) => match lua_literal(value) {
                Some(literal) => writeln!(table, "  {name} = {literal},")?,
                None => writeln!(c, "static const int {name} = {value};")?,
            },
            None if line.starts_with('#') => {}
            None => writeln!(c, "{line}")?,
        }
    }
    Ok(format!(
        r#"-- Generated from src/capi by `make generate`; do not edit.
local ffi = require("ffi")

local declarations = [==[
{c}]==]

-- Declarations outlive a module that is reloaded, and cannot be made twice.
if not pcall(ffi.typeof, "dlf_desc") then
  ffi.cdef(declarations)
end

-- The constants that are not a C int.
return {{
{table}}}
"#
    ))
}
