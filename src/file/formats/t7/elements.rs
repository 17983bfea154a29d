//! The elements of a storage, which may be text, or longs of four bytes.

use super::cursor::{Cursor, Encoding, parse, shown};
use crate::{
    DType,
    error::{Result, bail, error},
    file::core::{Block, Decoder, Scanner},
    tensor::minifloat::Minifloat,
};

#[derive(Clone, Copy)]
enum Form {
    Text(DType),
    ShortLongs { big_endian: bool },
}

struct Converter {
    scanner: Scanner,
    form: Form,
}

/// Passes the body of a storage.
pub(super) fn read(cursor: &mut Cursor<'_>, dtype: DType) -> Result<Block> {
    let (source, big_endian) = (cursor.source, cursor.big_endian);
    let count = cursor.count(Cursor::long, "a storage's size")?;
    let (range, form, obstacle) = match cursor.encoding {
        Encoding::Ascii if dtype.size() > 1 && count != 0 => {
            let line = cursor.line()?;
            if count > line.len().div_ceil(2) {
                return Err(cursor.damaged(format_args!("a line is too short for {count} numbers")));
            }
            (line, Form::Text(dtype), "it is stored as text")
        }
        Encoding::ShortLongs if dtype == DType::INT64 && count != 0 => {
            let form = Form::ShortLongs { big_endian };
            (
                cursor.raw(count as u128 * 4)?,
                form,
                "it is stored as 4-byte longs",
            )
        }
        _ => {
            let range = cursor.raw(count as u128 * dtype.size() as u128)?;
            let mut block = Block::plain(source, range, dtype);
            block.big_endian = big_endian;
            return Ok(block);
        }
    };
    let len = count * dtype.size();
    Ok(Block::coded(
        source,
        Err(obstacle),
        len,
        dtype,
        move |source| {
            let scanner = Scanner::new(source, range.clone());
            Ok(Box::new(Converter { scanner, form }))
        },
    ))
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
