//! The program's allocator, which ends the program with a clear error when memory is refused.

use std::alloc::{GlobalAlloc, Layout};
use std::io::Write;

use mimalloc::MiMalloc;

use super::exit::Exit;

/// mimalloc, because large matrices and sites are mostly small strings. It leaves `malloc`, and so
/// CUDA's libraries, as they are.
pub struct Allocator;

// SAFETY: each call goes to mimalloc unchanged, and what it returns is returned or never used.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_exit(unsafe { MiMalloc.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        or_exit(unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        or_exit(unsafe { MiMalloc.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(memory, layout) }
    }
}

fn or_exit(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        // This allocates nothing. Results are replaced atomically, so none is damaged.
        let _ = std::io::stderr().write_all(
            b"error: knowngood was refused more memory; raise the limit (`ulimit -v`), or keep less `history` in the results\n",
        );
        std::process::exit(Exit::Inconclusive as i32);
    }
    memory
}
