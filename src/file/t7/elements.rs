//! The elements of a storage, which may be text, or longs of four bytes.

use std::ops::Range;

use super::cursor::{Cursor, Encoding, parse};
use crate::{
    DType,
    error::{Result, bail, error},
    file::{
        block::{Block, Coding, Decoder},
        source::Source,
        trail::Trail,
    },
    tensor::minifloat::Minifloat,
};

#[derive(Clone, Copy)]
enum Form {
    Text(DType),
    ShortLongs { big_endian: bool },
}

struct Converted {
    range: Range<usize>,
    form: Form,
}

struct Converter {
    source: Source,
    trail: Trail,
    rest: Range<usize>,
    form: Form,
}

/// Passes the body of a storage.
pub(super) fn read(cursor: &mut Cursor<'_>, source: &Source, dtype: DType) -> Result<Block> {
    let count = cursor.long()?;
    let count = cursor.count(count, "a storage's size")?;
    let (range, form) = match cursor.encoding {
        Encoding::Ascii if dtype.size() > 1 && count != 0 => {
            let line = cursor.line()?;
            if count > line.len().div_ceil(2) {
                return Err(cursor.damaged(format_args!("a line is too short for {count} numbers")));
            }
            (line, Form::Text(dtype))
        }
        Encoding::Binary {
            big_endian,
            short_longs: true,
        } if dtype == DType::INT64 && count != 0 => (
            cursor.raw(count as u128 * 4)?,
            Form::ShortLongs { big_endian },
        ),
        encoding => {
            let range = cursor.raw(count as u128 * dtype.size() as u128)?;
            let big_endian = matches!(
                encoding,
                Encoding::Binary {
                    big_endian: true,
                    ..
                }
            );
            return Ok(Block::plain(source, range, dtype, big_endian));
        }
    };
    Ok(Block {
        source: source.clone(),
        dtype,
        len: count * dtype.size(),
        range: None,
        coding: Some(Box::new(Converted { range, form })),
        big_endian: false,
    })
}

/// The bits of a number in text.
fn bits(word: &[u8], dtype: DType) -> Option<u64> {
    Some(match dtype {
        DType::INT16 => parse::<i16>(word)? as u64,
        DType::INT32 => parse::<i32>(word)? as u64,
        DType::INT64 => parse::<i64>(word)? as u64,
        DType::FLOAT32 => parse::<f32>(word)?.to_bits().into(),
        DType::FLOAT64 => parse::<f64>(word)?.to_bits(),
        _ => Minifloat::of(dtype)?
            .encode(parse::<f32>(word)?.into())
            .into(),
    })
}

impl Coding for Converted {
    fn obstacle(&self) -> &'static str {
        match self.form {
            Form::Text(_) => "it is stored as text",
            Form::ShortLongs { .. } => "it is stored as 4-byte longs",
        }
    }

    fn decoder(&self, source: &Source) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(Converter {
            source: source.clone(),
            trail: Trail::new(source),
            rest: self.range.clone(),
            form: self.form,
        }))
    }
}

impl Converter {
    fn convert(&mut self, target: &mut [u8]) -> Result<()> {
        self.trail.reach(self.rest.start);
        let mut rest = &self.source.bytes()[self.rest.clone()];
        match self.form {
            Form::ShortLongs { big_endian } => {
                let int = [i32::from_le_bytes, i32::from_be_bytes][usize::from(big_endian)];
                for (long, short) in target.as_chunks_mut().0.iter_mut().zip(rest.as_chunks().0) {
                    *long = i64::from(int(*short)).to_le_bytes();
                }
                rest = &rest[target.len() / 2..];
            }
            Form::Text(dtype) => {
                for element in target.chunks_exact_mut(dtype.size()) {
                    let text = rest.trim_ascii_start();
                    let len = text.iter().position(u8::is_ascii_whitespace);
                    let word;
                    (word, rest) = text.split_at(len.unwrap_or(text.len()));
                    let bits = bits(word, dtype).ok_or_else(|| {
                        let shown = word[..word.len().min(32)].escape_ascii();
                        error!(Format, "its text has \"{shown}\" in place of a {dtype}")
                    })?;
                    element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
                }
            }
        }
        self.rest.start = self.rest.end - rest.len();
        Ok(())
    }
}

impl Decoder for Converter {
    fn read(&mut self, target: &mut [u8]) -> Result<()> {
        (target.chunks_mut(Trail::STEP)).try_for_each(|part| self.convert(part))
    }

    fn finish(&mut self) -> Result<()> {
        if !self.source.bytes()[self.rest.clone()]
            .trim_ascii()
            .is_empty()
        {
            bail!(Format, "its text has more numbers than its storage's size");
        }
        self.trail.reach(self.rest.end);
        self.trail.release();
        Ok(())
    }
}
