//! The elements of a storage, which may be text, or longs of four bytes.

use std::ops::Range;

use super::cursor::{Cursor, Encoding, parse, shown};
use crate::{
    DType,
    error::{Result, bail, error},
    file::core::{Block, Coding, Decoder, Scanner, Source},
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
    scanner: Scanner,
    form: Form,
}

/// Passes the body of a storage.
pub(super) fn read(cursor: &mut Cursor<'_>, dtype: DType) -> Result<Block> {
    let (source, big_endian) = (cursor.source, cursor.encoding.is_big_endian());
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
            short_longs: true, ..
        } if dtype == DType::INT64 && count != 0 => (
            cursor.raw(count as u128 * 4)?,
            Form::ShortLongs { big_endian },
        ),
        _ => {
            let range = cursor.raw(count as u128 * dtype.size() as u128)?;
            let mut block = Block::plain(source, range, dtype);
            block.big_endian = big_endian;
            return Ok(block);
        }
    };
    let coding = Box::new(Converted { range, form });
    Ok(Block::coded(source, coding, count * dtype.size(), dtype))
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
            scanner: Scanner::new(source, self.range.clone()),
            form: self.form,
        }))
    }
}

impl Decoder for Converter {
    fn read(&mut self, target: &mut [u8]) -> Result<()> {
        match self.form {
            Form::ShortLongs { big_endian } => {
                let int = [i32::from_le_bytes, i32::from_be_bytes][usize::from(big_endian)];
                let shorts = self.scanner.peek(target.len() / 2)?.as_chunks().0;
                for (long, short) in target.as_chunks_mut().0.iter_mut().zip(shorts) {
                    *long = i64::from(int(*short)).to_le_bytes();
                }
                self.scanner.skip(target.len() / 2);
            }
            Form::Text(dtype) => {
                for element in target.chunks_exact_mut(dtype.size()) {
                    let word = self.scanner.word()?;
                    let bits = bits(word, dtype).ok_or_else(|| {
                        error!(Format, "its text has {} in place of a {dtype}", shown(word))
                    })?;
                    element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if !self.scanner.word()?.is_empty() {
            bail!(Format, "its text has more numbers than its storage's size");
        }
        self.scanner.release();
        Ok(())
    }
}
