//! What the kernels need of a vector register.
//!
//! Every method needs the vector's instruction set, and those that take a pointer need the bytes
//! that they name to be readable or writable. Nothing has to be aligned unless it says so.

/// The bytes of a cache line.
pub const LINE: usize = 64;

/// One, two or four lanes of 16 bytes.
pub trait Vector: Copy {
    const BYTES: usize = size_of::<Self>();

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller vouches for the bytes.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller vouches for the bytes.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Asks for a line, if the target can. Any address will do.
    #[inline(always)]
    fn prefetch(_address: *const u8) {}

    /// Stores to a multiple of 16 bytes, past the caches if the target can.
    #[inline(always)]
    unsafe fn store_far(self, to: *mut u8) {
        // SAFETY: the caller vouches for the bytes.
        unsafe { self.store(to) }
    }

    /// The [`nearest_byte`] of each float32, in order. The thread must round in the standard way.
    #[inline(always)]
    unsafe fn nearest_bytes(floats: [Self; 4]) -> Self {
        let mut bytes = floats[0];
        for at in 0..Self::BYTES {
            // SAFETY: four vectors hold a float for each byte of one.
            unsafe {
                let float = floats.as_ptr().cast::<f32>().add(at).read();
                (&raw mut bytes)
                    .cast::<u8>()
                    .add(at)
                    .write(nearest_byte(float));
            }
        }
        bytes
    }

    /// Alternates the elements of the two within each lane of `N` elements: first those of the
    /// lower halves, then those of the upper.
    unsafe fn zip<const N: usize>(self, other: Self) -> (Self, Self);

    /// Transposes the square of lanes in the first vectors, of which it uses one for each lane.
    #[inline(always)]
    unsafe fn transpose_lanes(square: [Self; 4]) -> [Self; 4] {
        square
    }
}

/// A vector that can also pick bytes by index.
pub trait Picker: Vector {
    /// The bytes that one index can reach. A vector is one window or two.
    const WINDOW: usize;

    /// Loads windows that are `step` bytes apart.
    #[inline(always)]
    unsafe fn load_windows(from: *const u8, _step: isize) -> Self {
        // SAFETY: the caller vouches for the one window.
        unsafe { Self::load(from) }
    }

    /// Stores windows `step` bytes apart, in order.
    #[inline(always)]
    unsafe fn store_windows(self, to: *mut u8, _step: isize) {
        // SAFETY: the caller vouches for the one window.
        unsafe { self.store(to) }
    }

    /// The first windows of all these in turn, and then their second ones.
    #[inline(always)]
    unsafe fn by_window<const N: usize>(vectors: [Self; N]) -> [Self; N] {
        vectors
    }

    /// The bytes of each window at `indices`, and zero where an index has its top bit set.
    unsafe fn pick(self, indices: Self) -> Self;

    /// As [`Self::pick`], with the bytes of `others` in place of those zeros. Its other bytes are zero.
    unsafe fn pick_into(self, indices: Self, others: Self) -> Self;
}

/// A vector that can be written past the caches.
pub trait Streaming: Vector {
    /// The bytes of `other` where those of `mask` are all ones, and these where they are zero.
    unsafe fn blend(self, other: Self, mask: Self) -> Self;

    /// Stores to an aligned address, past the caches.
    unsafe fn stream(self, to: *mut u8);
}

/// Rounds to even and saturates, and gives 0 for NaN.
#[inline(always)]
pub fn nearest_byte(number: f32) -> u8 {
    // In a sum with this, the last bit is worth 1.
    const LARGE: f32 = 8_388_608.0;
    let inside = if number > 0.0 { number } else { 0.0 };
    (if inside < 255.0 { inside } else { 255.0 } + LARGE).to_bits() as u8
}
