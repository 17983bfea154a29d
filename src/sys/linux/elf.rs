//! Changing what one loaded library imports. No other object, and no file, is affected.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    io,
    ops::Range,
    slice,
    sync::atomic::{AtomicPtr, Ordering::Release},
};

use libc::{Elf64_Rela, Elf64_Sym, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};
use rustix::mm::{MprotectFlags as Protection, mprotect};

// Tags of the dynamic section. Calls and addresses each have a table of relocations, and its size.
const STRINGS: usize = 5;
const SYMBOLS: usize = 6;
const RELOCATIONS: [[usize; 2]; 2] = [[23, 2], [7, 8]];

/// Has the library that holds the address `inside` call `function` in place of `import`.
///
/// # Safety
/// `function` can stand for `import` for good.
pub(super) unsafe fn rebind(inside: usize, import: &CStr, function: *mut c_void) -> io::Result<()> {
    let mut outcome = Err(io::Error::other(format!("it does not import {import:?}")));
    for_each_object(|object| {
        // A function in the library itself could not call what it stands for.
        if object.holds(inside) && !object.holds(function.addr()) {
            for slot in object.slots(import) {
                // SAFETY: the slot is for such a function.
                outcome = unsafe { object.write(slot, function) };
            }
        }
    });
    outcome
}

/// The loader holds its lock meanwhile, which keeps out any other copy of this code.
fn for_each_object<F: FnMut(Object<'_>)>(mut visit: F) {
    type Info = *mut dl_phdr_info;
    unsafe extern "C" fn call<F: FnMut(Object<'_>)>(info: Info, _: usize, f: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and passes on our argument.
        unsafe { (*f.cast::<F>())(Object(&*info)) };
        0
    }
    // SAFETY: the argument is what `call` takes, and outlives the loader's use of it.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}

/// A program or library that stays loaded while this lives.
struct Object<'a>(&'a dl_phdr_info);

impl Object<'_> {
    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the loader gave these headers.
        let headers = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        let of_kind = headers.iter().filter(move |header| header.p_type == kind);
        of_kind.map(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            start..start + header.p_memsz as usize
        })
    }

    fn holds(&self, address: usize) -> bool {
        self.segments(PT_LOAD).any(|range| range.contains(&address))
    }

    /// The value of a tag of the dynamic section, or 0.
    fn dynamic(&self, tag: usize) -> usize {
        let places = self.segments(PT_DYNAMIC).flat_map(|all| all.step_by(16));
        // SAFETY: the segment is an array of such pairs.
        let entries = places.map(|place| unsafe { *(place as *const [usize; 2]) });
        let mut entries = entries.take_while(|entry| entry[0] != 0);
        entries.find(|entry| entry[0] == tag).unwrap_or_default()[1]
    }

    /// The table that a tag points to. Some loaders add the base in place, and others do not.
    fn table<T>(&self, tag: usize) -> *const T {
        let (value, base) = (self.dynamic(tag), self.0.dlpi_addr as usize);
        (if value < base { base + value } else { value }) as *const T
    }

    /// Where the loader has written the address of an import.
    fn slots(&self, import: &CStr) -> Vec<usize> {
        let (strings, mut slots) = (self.table::<c_char>(STRINGS), Vec::new());
        let symbols = self.table::<Elf64_Sym>(SYMBOLS);
        for [table, size] in RELOCATIONS {
            let table = self.table::<Elf64_Rela>(table);
            for at in 0..self.dynamic(size) / size_of::<Elf64_Rela>() {
                // SAFETY: the loader has followed these same tables.
                unsafe {
                    let relocation = &*table.add(at);
                    let symbol = &*symbols.add((relocation.r_info >> 32) as usize);
                    if CStr::from_ptr(strings.add(symbol.st_name as usize)) == import {
                        slots.push((self.0.dlpi_addr + relocation.r_offset) as usize);
                    }
                }
            }
        }
        slots
    }

    /// A thread that calls through the slot meanwhile gets one function or the other.
    unsafe fn write(&self, slot: usize, function: *mut c_void) -> io::Result<()> {
        // SAFETY: a slot is an aligned pointer among the object's data, and its page ends as it began.
        unsafe {
            let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let covers = |range: Range<usize>| {
                (range.start / size..range.end / size).contains(&(slot / size))
            };
            let page = (slot - slot % size) as *mut c_void;
            mprotect(page, size, Protection::READ | Protection::WRITE)?;
            AtomicPtr::from_ptr(slot as *mut *mut c_void).store(function, Release);
            if self.segments(PT_GNU_RELRO).any(covers) {
                mprotect(page, size, Protection::READ)?;
            }
        }
        Ok(())
    }
}
