//! Copies between layouts, random and chosen.

use fastrand::Rng;

use super::{
    bench::{Bench, Fenced, Operand, PAGE, any_cast, check_random, of_each_size, plain},
    supported,
};
use crate::{
    DType,
    copy::{dispatch::copy_with, settings::Settings},
    tensor::Strided,
};

#[test]
fn small_copies_equal_the_naive_copy() {
    check_random(2000, 400, of_each_size);
}

#[test]
fn copies_of_several_tiles_equal_the_naive_copy() {
    check_random(700, 20_000, of_each_size);
}

#[test]
fn copies_of_many_tiles_equal_the_naive_copy() {
    check_random(40, 200_000, of_each_size);
}

#[test]
fn casts_in_any_layout_equal_the_naive_copy() {
    check_random(600, 10_000, any_cast);
}

#[test]
fn casts_between_the_extreme_sizes_fit_their_buffers() {
    check_random(60, 60_000, |rng| match rng.bool() {
        true => (DType::COMPLEX128, DType::UINT8),
        false => (DType::INT8, DType::INT64),
    });
}

#[test]
fn bytes_become_floats_in_any_layout() {
    check_random(300, 20_000, |_| (DType::FLOAT32, DType::UINT8));
}

#[test]
fn packed_elements_equal_the_naive_copy() {
    let odd = [(1, 1, 1), (1, 3, 2), (0, 12, 1), (17, 4, 3)];
    let odd = odd.map(|(code, bits, lanes)| DType::new(code, bits, lanes));
    let named = [
        DType::INT4,
        DType::UINT2,
        DType::FLOAT4_E2M1FN,
        DType::FLOAT6_E2M3FN,
    ];
    check_random(400, 3000, |rng| {
        let dtype = rng.choice([odd, named].concat()).unwrap();
        (dtype, dtype)
    });
}

#[test]
fn every_count_of_channels_is_split_joined_and_reordered() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(2));
    for bytes in [1, 2, 4, 8] {
        let side = |strides: [i64; 2]| Operand::new(DType::new(1, 8, bytes), &strides);
        for channels in 1..=17 {
            let pixels = 2100 / channels + rng.i64(0..64);
            let (packed, planar, with_alpha) = ([channels, 1], [1, pixels + 3], [channels + 1, 1]);
            let (swapped, mirrored, grey) = ([channels, -1], [-channels, 1], [1, 0]);
            let pairs = [
                (planar, packed),
                (packed, planar),
                (planar, with_alpha),
                (with_alpha, planar),
                (packed, with_alpha),
                (packed, swapped),
                (planar, swapped),
                (packed, mirrored),
                (packed, grey),
            ];
            for (dst, src) in pairs {
                assert!(bench.check(&mut rng, &[pixels, channels], &side(dst), &side(src)));
            }
        }
    }
}

#[test]
fn crops_are_split_into_planes() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(5));
    for round in 0..120 {
        let (channels, height, width) = (rng.i64(2..6), rng.i64(2..40), rng.i64(16..150));
        let mut signed = |stride: i64| if rng.u8(..3) == 0 { -stride } else { stride };
        let src = [signed(1), signed((width + 5) * channels), signed(channels)];
        let (to, from) = [
            (DType::UINT8, DType::UINT8),
            (DType::FLOAT32, DType::UINT8),
            (DType::FLOAT16, DType::INT16),
        ][round % 3];
        let dst = Operand::new(to, &[height * width + rng.i64(0..2), width, 1]);
        assert!(bench.check(
            &mut rng,
            &[channels, height, width],
            &dst,
            &Operand::new(from, &src)
        ));
    }
}

#[test]
fn pixels_of_every_size_are_turned_mirrored_and_cropped() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(4));
    for (bytes, _) in (1..=17).flat_map(|bytes| (0..3).map(move |round| (bytes, round))) {
        let (height, width) = (rng.i64(7..70), rng.i64(7..150));
        let side = |strides: [i64; 2]| Operand::new(DType::new(1, 8, bytes), &strides);
        let pitch = width + rng.i64(0..2);
        for src in [
            [1, height],
            [-1, height],
            [1, -height - 1],
            [width, -1],
            [-width - 3, -1],
        ] {
            assert!(bench.check(&mut rng, &[height, width], &side([pitch, 1]), &side(src)));
        }
    }
}

#[test]
fn destinations_whose_axes_interleave_equal_the_naive_copy() {
    let (mut bench, mut checked) = (Bench::new(), 0);
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (to, from) = [of_each_size, any_cast][rng.usize(..2)](&mut rng);
        // Strides of `few` and `few + 1` runs meet only after more than `few` steps of the second.
        let (few, run) = (rng.i64(2..40), [1, 1, 2, 3, 16, 130][rng.usize(..6)]);
        let shape = [rng.i64(2..=8000 / (few * run) + 2), few, run];
        let mut dst = Operand::random(&mut rng, to, &shape, false);
        dst.strides = vec![few * run, (few + 1) * run, 1];
        let src = Operand::random(&mut rng, from, &shape, true);
        checked += u32::from(bench.check(&mut rng, &shape, &dst, &src));
    }
    assert!(checked > 150, "only {checked} cases fitted");
}

#[test]
fn long_rows_are_cropped_swapped_and_repeated() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(5));
    for len in [255, 256, 700, 2047, 2048, 4100, 20_479, 20_480, 33_000] {
        for (to, rows) in [(DType::UINT8, 40_000 / len + 1), (DType::UINT16, 2)] {
            let (compact, cropped) = ([rows * len, len, 1], [rows * (len + 9) + 5, len + 9, 1]);
            let (swapped, repeated) = ([len, 2 * len, 1], [0, 0, 1]);
            for (dst, src) in [
                (compact, cropped),
                (cropped, compact),
                (compact, swapped),
                (compact, repeated),
            ] {
                let (dst, src) = (Operand::new(to, &dst), Operand::new(DType::UINT8, &src));
                assert!(bench.check(&mut rng, &[2, rows, len], &dst, &src));
            }
        }
    }
}

#[test]
fn unmapped_pages_between_rows_are_never_touched() {
    const ROWS: usize = 18;
    let mut memory = Fenced::new(ROWS * 2 * PAGE);
    (0..ROWS).for_each(|row| memory.forbid((2 * row + 2) * PAGE));
    let mut compact = vec![0u8; ROWS * PAGE];
    let (mut rng, pitch) = (Rng::with_seed(3), 2 * PAGE as i64);
    for _ in 0..150 {
        let size = 1 << rng.u8(..4);
        let dtype = DType::new(1, 8, size as u16);
        let shape = [rng.i64(2..=ROWS as i64), rng.i64(200..700), rng.i64(1..4)];
        let step = shape[2] + rng.i64(0..2);
        let sparse = Operand::new(dtype, &[pitch / size, step, 1]);
        let dense = Operand::random(&mut rng, dtype, &shape, false);
        let (before, dense_len) = dense.span(&shape);
        if dense_len > compact.len() {
            continue;
        }
        let len = ((shape[1] - 1) * step + shape[2]) * size;
        let skipped = if rng.bool() { 0 } else { PAGE - len as usize };
        let sparse = sparse.at(memory.start().wrapping_add(skipped), &shape);
        let dense = dense.at(compact.as_mut_ptr().wrapping_add(before), &shape);
        let last = shape.map(|extent| extent - 1);
        for isa in supported() {
            let settings = Settings {
                stream_from: rng.usize(..2) << 40,
                ..plain(isa)
            };
            for (dst, src) in [(&dense, &sparse), (&sparse, &dense)] {
                let offset = |t: &Strided<'_>| (t.offset_of(&last).unwrap() * size) as isize;
                // SAFETY: it is the last element of each.
                unsafe {
                    let (to, from) = (dst.first.offset(offset(dst)), src.first.offset(offset(src)));
                    *from = rng.u8(..);
                    copy_with(dst, src, &settings).unwrap();
                    assert_eq!(*to, *from);
                }
            }
        }
    }
}
