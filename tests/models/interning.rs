//! The type interner.

use std::borrow::Borrow;
use std::sync::Arc;

use loom::cell::UnsafeCell;

use crate::interner::Interner;

/// Loom reports a read of it that its write does not happen before.
struct Description(UnsafeCell<char>);

// SAFETY: it is written only as it is made.
unsafe impl Sync for Description {}

impl Borrow<char> for Description {
    fn borrow(&self) -> &char {
        // SAFETY: loom checks that nobody writes meanwhile, and nobody does later.
        self.0.with(|described| unsafe { &*described })
    }
}

fn intern(interner: &Interner<char, Description>, key: char) -> usize {
    let index =
        interner.find(&key).unwrap_or_else(|| interner.intern(key, |&key| Description(UnsafeCell::new(key))));
    assert_eq!(interner.get(index).map(Borrow::borrow), Some(&key));
    index
}

#[test]
fn equal_keys_get_one_complete_entry() {
    crate::check(3, || {
        let interner = Arc::new(Interner::new());
        let others = [['a', 'b'], ['b', 'a']].map(|keys| {
            let interner = Arc::clone(&interner);
            loom::thread::spawn(move || keys.map(|key| intern(&interner, key)))
        });
        let own = intern(&interner, 'a');
        let [[a, b], backwards] = others.map(|thread| thread.join().unwrap());
        assert_eq!((own, backwards, interner.len()), (a, [b, a], 2));
    });
}
