//! The inner loops. Each is written once over [`vector::Vector`] and compiled for every instruction
//! set; [`Kernels`] is the table of one set's.
//!
//! No kernel writes a byte that is not an element's. None reads outside the source either, though
//! [`shuffle`] reads across gaps of less than a cache line between its elements.

pub(super) mod cells;
mod portable;
pub(super) mod shuffle;
pub(super) mod spread;
pub(super) mod transpose;
mod vector;
pub(super) mod write;
#[cfg(target_arch = "x86_64")]
mod x86;

/// The bytes of a cache line.
pub(super) const LINE: usize = 64;

/// An instruction set. Only one that [`Isa::is_supported`] is ever chosen, and the kernels rely on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Isa {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// With VBMI: Ice Lake, Zen 4 and later. Earlier cores slow their clocks for wide vectors.
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    /// Each includes the ones before it.
    pub const ALL: &[Self] = &[
        Self::Portable,
        #[cfg(target_arch = "x86_64")]
        Self::Avx2,
        #[cfg(target_arch = "x86_64")]
        Self::Avx512,
    ];

    pub fn is_supported(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => x86::has_avx2(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => x86::has_avx512(),
        }
    }

    #[inline]
    pub fn kernels(self) -> &'static Kernels {
        match self {
            Self::Portable => &portable::KERNELS,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => &x86::AVX2,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => &x86::AVX512,
        }
    }
}

pub(super) struct Kernels {
    /// Each with the bytes of its vector, widest first.
    pub transposes: &'static [(usize, transpose::Kernel)],
    /// With the bytes of its window.
    pub shuffle: Option<(usize, shuffle::Kernel)>,
    pub spread: Option<spread::Kernel>,
    pub wide_cells: cells::Kernel,
    pub long_cells: cells::Kernel,
    pub write: write::Kernel,
    pub stream: Option<write::StreamKernel>,
}

/// The offsets of a sequence of cells or rows.
#[derive(Debug, Clone, Copy)]
pub(super) enum Offsets<'a> {
    Step(isize),
    Table(&'a [isize]),
}

impl Offsets<'_> {
    #[inline(always)]
    pub fn at(self, index: usize) -> isize {
        match self {
            Self::Step(step) => step * index as isize,
            Self::Table(table) => table[index],
        }
    }

    /// The sequence from `index` on, and what to add to its offsets.
    #[inline(always)]
    pub fn skip(self, index: usize) -> (isize, Self) {
        match self {
            Self::Step(_) => (self.at(index), self),
            Self::Table(table) => (0, Self::Table(&table[index..])),
        }
    }
}

/// Defines `$name` as `$generic` compiled for an instruction set.
#[cfg(target_arch = "x86_64")]
macro_rules! compiled_for {
    (avx2, $($rest:tt)*) => {
        $crate::copy::kernels::compiled_for!(#[target_feature(enable = "avx2,f16c")] $($rest)*);
    };
    (avx512, $($rest:tt)*) => {
        $crate::copy::kernels::compiled_for!(
            #[target_feature(enable = "avx2,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi")]
            $($rest)*
        );
    };
    ($(#[$attribute:meta])? fn $name:ident$(<$type:ident: $bound:path>)?($($argument:ident: $kind:ty),*) = $generic:expr) => {
        $(#[$attribute])?
        unsafe fn $name$(<$type: $bound>)?($($argument: $kind),*) {
            // SAFETY: the conditions are those of the generic function, and are the caller's.
            unsafe { $generic($($argument),*) }
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use compiled_for;
