//! Seeded random layouts, each against a fence at one end or misaligned between two.

use std::slice;

use fastrand::Rng;
use memmap2::MmapMut;

use super::{model, supported};
use crate::{
    DType, Device, Flags,
    copy::{arch::Isa, dispatch::copy_with, settings::Settings},
    tensor::{Strided, layout},
};

/// A multiple of every page size in use.
const PAGE: usize = 64 << 10;
const ROOM: usize = 4 << 20;
/// The bytes around a destination that must not change.
const AROUND: usize = 256;

/// Settings under which nothing is large.
fn plain(isa: Isa) -> Settings {
    Settings {
        isa,
        threads: 1,
        thread_share: 1 << 20,
        prefetch_from: usize::MAX,
        stream_from: usize::MAX,
    }
}

/// Memory between two pages that fault when they are touched.
struct Fenced(MmapMut);

impl Fenced {
    fn new(len: usize) -> Self {
        let mut fenced = Self(MmapMut::map_anon(len.next_multiple_of(PAGE) + 2 * PAGE).unwrap());
        let last = fenced.0.len() - PAGE;
        fenced.forbid(0);
        fenced.forbid(last);
        fenced
    }

    /// Makes the page at `offset` in the whole mapping fault.
    fn forbid(&mut self, offset: usize) {
        // SAFETY: the page is part of our own mapping, and nothing refers to it.
        unsafe { crate::sys::map::forbid(self.0.as_mut_ptr().add(offset), PAGE) }.unwrap();
    }

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().wrapping_add(PAGE)
    }
}

#[derive(Debug, Clone)]
struct Operand {
    dtype: DType,
    flags: Flags,
    strides: Vec<i64>,
}

impl Operand {
    fn new(dtype: DType, strides: &[i64]) -> Self {
        let (flags, strides) = (Flags::NONE, strides.to_vec());
        Self {
            dtype,
            flags,
            strides,
        }
    }

    fn at<'a>(&'a self, first: *mut u8, shape: &'a [i64]) -> Strided<'a> {
        Strided {
            first,
            device: Device::CPU,
            dtype: self.dtype,
            flags: self.flags,
            shape,
            strides: &self.strides,
            numel: shape.iter().product(),
        }
    }

    /// The bytes before the first element, and in all.
    fn span(&self, shape: &[i64]) -> (usize, usize) {
        let bits = self.at(std::ptr::null_mut(), shape).element_bits();
        let span = layout::measure(shape, Some(&self.strides), bits).unwrap();
        (-span.start as usize, (span.end - span.start) as usize)
    }

    /// Axes in any order, some of them flipped, stepped, padded or (in a source) repeated.
    fn random(rng: &mut Rng, dtype: DType, shape: &[i64], is_source: bool) -> Self {
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        match rng.u8(..4) {
            0 => rng.shuffle(&mut order),
            1 if order.len() > 1 => rng.shuffle(&mut order[1..]),
            2 if is_source && order.len() > 1 => order.swap(0, 1),
            _ => {}
        }
        let oddity = [4, 10, 1000][rng.usize(..3)];
        let (mut strides, mut next) = (vec![0; shape.len()], 1);
        for axis in order {
            if is_source && rng.u16(..2 * oddity) == 0 {
                continue;
            }
            if rng.u16(..oddity) == 0 {
                next *= rng.i64(2..5);
            }
            strides[axis] = if rng.u16(..oddity) == 0 { -next } else { next };
            next *= shape[axis];
            if rng.u16(..oddity) == 0 {
                next += rng.i64(1..4);
            }
        }
        // Windows that slide over one another.
        if is_source && !shape.is_empty() && rng.u8(..16) == 0 {
            strides[rng.usize(..shape.len())] = rng.i64(-3..4);
        }
        let mut operand = Self::new(dtype, &strides);
        if !dtype.bits().is_multiple_of(8) && rng.bool() {
            operand.flags = Flags::SUBBYTE_PADDED;
        }
        operand
    }
}

fn random_shape(rng: &mut Rng, most: i64) -> Vec<i64> {
    let mut room = most;
    let rank = [0, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 7, 12][rng.usize(..16)];
    let mut shape: Vec<_> = (0..rank)
        .map(|axis| {
            let extent = match rng.u8(..if rank > 5 { 1 } else { 6 }) {
                0 | 1 => rng.i64(1..5),
                2 => rng.i64(5..20),
                3 => (8 << rng.u8(..6)) + rng.i64(-1..2),
                4 if axis + 1 == rank => rng.i64(room / 2..=room),
                _ => rng.i64(20..300),
            };
            let extent = extent.clamp(1, room);
            room /= extent;
            extent
        })
        .collect();
    rng.shuffle(&mut shape);
    shape
}

struct Bench {
    dst: Fenced,
    src: Fenced,
    noise: Vec<u8>,
}

impl Bench {
    fn new() -> Self {
        let mut noise = vec![0; ROOM + PAGE];
        Rng::with_seed(1).fill(&mut noise);
        let (dst, mut src) = (Fenced::new(ROOM), Fenced::new(ROOM));
        // SAFETY: the mapping has this many bytes.
        unsafe { src.start().copy_from(noise[999..].as_ptr(), ROOM) };
        Self { dst, src, noise }
    }

    /// Compares every instruction set and way of writing with the model, gaps and surroundings too.
    fn check(&mut self, rng: &mut Rng, shape: &[i64], dst: &Operand, src: &Operand) -> bool {
        let ((dst_before, dst_len), (src_before, src_len)) = (dst.span(shape), src.span(shape));
        if dst_len.max(src_len) + AROUND > ROOM {
            return false;
        }
        let mut place = |len: usize| [0, ROOM - len, rng.usize(..128)][rng.usize(..3)];
        let (dst_at, src_at) = (place(dst_len), place(src_len));
        let watched = dst_at.saturating_sub(AROUND)..ROOM.min(dst_at + dst_len + AROUND);
        let first = dst_at + dst_before - watched.start;
        let from = src.at(self.src.start().wrapping_add(src_at + src_before), shape);
        let mut expected = self.noise[watched.clone()].to_vec();
        // SAFETY: both sides lie inside their own memory.
        unsafe { model::copy(&dst.at(expected.as_mut_ptr().add(first), shape), &from) };

        for isa in supported() {
            let paced = Settings {
                prefetch_from: 0,
                stream_from: src_len / 2,
                ..plain(isa)
            };
            let streamed = Settings {
                stream_from: 0,
                ..paced
            };
            let shared = Settings {
                threads: 3,
                thread_share: 512,
                ..if rng.bool() { streamed } else { plain(isa) }
            };
            for settings in [plain(isa), paced, streamed, shared] {
                let start = self.dst.start().wrapping_add(watched.start);
                // SAFETY: the watched bytes are inside the mapping, and no copy is running.
                let actual = unsafe {
                    start.copy_from(self.noise[watched.start..].as_ptr(), watched.len());
                    copy_with(&dst.at(start.add(first), shape), &from, &settings).unwrap();
                    slice::from_raw_parts(start, watched.len())
                };
                if actual != expected {
                    let at = (0..).find(|&at| actual[at] != expected[at]).unwrap();
                    panic!(
                        "byte {} differs: {shape:?} {dst:?} at {dst_at} from {src:?} at {src_at}, {settings:?}",
                        at as isize - first as isize
                    );
                }
            }
        }
        true
    }
}

/// `DLFERRY_TEST_ROUNDS` multiplies the number of cases.
fn check_random(cases: u64, most: i64, dtypes: impl Fn(&mut Rng) -> (DType, DType)) {
    let rounds = std::env::var("DLFERRY_TEST_ROUNDS").map_or(1, |text| text.parse().unwrap());
    let total = cases * rounds;
    let mut bench = Bench::new();
    let mut checked = 0;
    for seed in 0..total {
        let mut rng = Rng::with_seed(seed ^ (cases << 32));
        let (to, from) = dtypes(&mut rng);
        let shape = random_shape(&mut rng, most);
        let dst = Operand::random(&mut rng, to, &shape, false);
        let src = Operand::random(&mut rng, from, &shape, true);
        checked += u64::from(bench.check(&mut rng, &shape, &dst, &src));
    }
    assert!(checked > total * 3 / 4, "only {checked} cases fitted");
}

fn of_each_size(rng: &mut Rng) -> (DType, DType) {
    let bytes = [1, 1, 1, 2, 2, 4, 4, 8, 16, 3, 12, 40][rng.usize(..12)];
    (DType::new(1, 8, bytes), DType::new(1, 8, bytes))
}

fn any_cast(rng: &mut Rng) -> (DType, DType) {
    loop {
        let [to, from] = [(); 2].map(|()| *rng.choice(DType::NAMED).unwrap());
        let loses_a_part = from.code() == DType::CODE_COMPLEX && to.code() != DType::CODE_COMPLEX;
        if to.lanes() == 1 && from.lanes() == 1 && !loses_a_part {
            return (to, from);
        }
    }
}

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
