//! Casts to and from `float4_e2m1fn_x2`, each element of which is two numbers along the last axis.

use crate::{
    DType, Flags,
    error::{Result, bail},
    tensor::{
        Strided,
        layout::{self, Dims},
    },
};

const PAIR: DType = DType::FLOAT4_E2M1FN_X2;

/// Whether a cast between the two packs or unpacks pairs.
#[inline]
pub fn are_split(a: DType, b: DType) -> bool {
    (a == PAIR) != (b == PAIR)
}

/// The shape of a tensor after a cast.
pub fn cast_shape(shape: &[i64], to: DType, from: DType) -> Result<Dims> {
    let mut result: Dims = shape.iter().copied().collect();
    if are_split(to, from) {
        let last = result.pop().unwrap_or(1);
        result.push(match from {
            PAIR => last.saturating_mul(2),
            _ if last % 2 == 0 => last / 2,
            _ => bail!(
                Invalid,
                "a cast to {PAIR} needs an even last extent, but the shape is {shape:?}"
            ),
        });
    }
    Ok(result)
}

/// The same numbers, with a new last axis for the two of each pair.
fn split<'a>(
    t: &Strided<'a>,
    name: &str,
    (shape, strides): &'a mut (Dims, Dims),
) -> Result<Strided<'a>> {
    layout::check_rank(t.shape.len() + 1)
        .map_err(|error| error.context(format_args!("{name}, split into pairs")))?;
    shape.extend(t.shape.iter().copied());
    strides.extend(t.strides.iter().copied());
    let (mut dtype, mut flags) = (t.dtype, t.flags);
    // A stride that can wrap is one that is never used.
    if dtype == PAIR {
        (dtype, flags) = (DType::FLOAT4_E2M1FN, flags.without(Flags::SUBBYTE_PADDED));
        strides
            .iter_mut()
            .for_each(|stride| *stride = stride.wrapping_mul(2));
        shape.push(2);
        strides.push(1);
    } else {
        let (last, stride) = shape.pop().zip(strides.pop()).unwrap_or((1, 0));
        shape.extend(match last {
            _ if last % 2 == 0 => [last / 2, 2],
            1 if name == "src" => [1, 1],
            _ => bail!(
                Invalid,
                "{name} has shape {:?}; its last axis must have two elements for each {PAIR}",
                t.shape
            ),
        });
        strides.extend([stride.wrapping_mul(2), stride]);
    }
    // A lone pair counts as a vector of one.
    if shape.len() == 1 {
        shape.insert(0, 1);
        strides.insert(0, 0);
    }
    let numel = layout::count(shape, dtype.element_bits(false))?;
    Ok(Strided {
        dtype,
        flags,
        shape,
        strides,
        numel,
        ..*t
    })
}

/// Has `copy` work on the two sides as single numbers.
#[inline(never)]
pub fn copy_split(
    dst: &Strided<'_>,
    src: &Strided<'_>,
    copy: impl FnOnce(&Strided<'_>, &Strided<'_>) -> Result<()>,
) -> Result<()> {
    let (mut dst_dims, mut src_dims) = Default::default();
    let to = split(dst, "dst", &mut dst_dims)?;
    let from = split(src, "src", &mut src_dims)?;
    if layout::broadcast(from.shape, from.strides, to.shape).is_err() {
        bail!(
            Invalid,
            "src: {} of shape {:?} cannot fill {} of shape {:?}; each {PAIR} is two elements",
            src.dtype,
            src.shape,
            dst.dtype,
            dst.shape
        );
    }
    copy(&to, &from)
}
