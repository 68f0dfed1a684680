//! Each thread's memory for the review that it is answering.

use std::cell::RefCell;

use bumpalo::Bump;

/// An arena that one large review has grown past this is given back.
const KEPT_BYTES: usize = 1 << 20;

thread_local! {
    static ARENA: RefCell<Bump> = RefCell::default();
}

pub fn with_arena<T>(work: impl FnOnce(&Bump) -> T) -> T {
    ARENA.with_borrow_mut(|arena| {
        let result = work(arena);
        if arena.allocated_bytes() > KEPT_BYTES {
            *arena = Bump::new()
        } else {
            arena.reset()
        }
        result
    })
}
