//! The functions that are redefined, each version as IR text, and which versions may be running.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// What every version's text may call. `fixed.ll` says what they do.
const IMPORTS: &str = "
    declare i64 @stamp(i64, i64)
    declare i64 @in_order(i64, i64)
    declare i32 @usleep(i32)";

/// A switch of this many functions takes long enough for callers to fall into it.
const RING_SIZE: usize = 16;

/// Functions that get each new version together.
pub struct Subject {
    text: fn(u64) -> String,
    /// The functions that return its stamps, each with the most effort to ask of it.
    pub entries: &'static [(&'static str, u64)],
    /// The latest version whose commit has returned, and the latest whose commit may have begun.
    pub floor: AtomicU64,
    ceiling: AtomicU64,
    turn: Mutex<()>,
}

impl Subject {
    /// The first is `@leaf`.
    pub fn all() -> Vec<Self> {
        let leaf_entries = &[("leaf", 0), ("inliner", 0), ("spin", 200_000), ("relay", 0), ("spawn", 0)];
        vec![
            Self::new(leaf, leaf_entries),
            Self::new(|version| link("descend", "descend", version), &[("descend", 300)]),
            Self::new(nap, &[("nap", 3000)]),
            Self::new(edition, &[("edition", 1000)]),
            Self::new(throw, &[("attempt", 40)]),
            Self::new(pair, &[("front", 1000)]),
            Self::new(ring, &[("sweep", 400_000), ("ring.first", 100), ("ring.middle", 100)]),
        ]
    }

    fn new(text: fn(u64) -> String, entries: &'static [(&'static str, u64)]) -> Self {
        Self { text, entries, floor: 1.into(), ceiling: 1.into(), turn: Mutex::new(()) }
    }

    pub fn text(&self, version: u64) -> String {
        (self.text)(version) + IMPORTS
    }

    /// Lets `publish` make the next version take effect, unless another thread is at it.
    pub fn advance(&self, publish: impl FnOnce(&str) -> crate::Result) -> crate::Result {
        let Ok(_turn) = self.turn.try_lock() else { return Ok(()) };
        self.step(|version| publish(&self.text(version)))
    }

    /// The same for two versions in a row. The first step gets its number, and the second what the first gives.
    pub fn advance_twice<T>(
        &self,
        first: impl FnOnce(u64) -> crate::Result<T>,
        second: impl FnOnce(T) -> crate::Result,
    ) -> crate::Result {
        let Ok(_turn) = self.turn.try_lock() else { return Ok(()) };
        let made = self.step(first)?;
        self.step(|_| second(made))
    }

    fn step<T>(&self, take_effect: impl FnOnce(u64) -> crate::Result<T>) -> crate::Result<T> {
        let version = self.ceiling.fetch_add(1, SeqCst) + 1;
        let made = take_effect(version)?;
        self.floor.store(version, SeqCst);
        Ok(made)
    }

    /// Makes a call, and fails unless a version that was current meanwhile gives its result.
    pub fn check(&self, x: u64, call: impl FnOnce() -> jit_host::Result<u64>) -> crate::Result {
        let floor = self.floor.load(SeqCst);
        let result = call()?;
        let (legal, version) = (floor..=self.ceiling.load(SeqCst), result >> 16);
        match result {
            0 => Err("it saw an older version after a newer one, or missed a cleanup".into()),
            _ if result != stamp(version, x) => {
                Err(format!("it gave {result:#x}, as no version does").into())
            }
            _ if !legal.contains(&version) => {
                Err(format!("it ran version {version}, and not one of {legal:?}").into())
            }
            _ => Ok(()),
        }
    }
}

/// `@stamp` again.
pub fn stamp(version: u64, x: u64) -> u64 {
    version << 16 | version.wrapping_mul(x) & 0xffff
}

fn leaf(version: u64) -> String {
    format!(
        "define i64 @leaf(i64 %x, i64 %effort) {{
           %stamp = call i64 @stamp(i64 {version}, i64 %x)
           ret i64 %stamp
         }}"
    )
}

/// Calls on for as long as the effort lasts, and expects no older version than its own.
fn link(name: &str, next: &str, version: u64) -> String {
    format!(
        "define i64 @{name}(i64 %x, i64 %effort) {{
           %own = call i64 @stamp(i64 {version}, i64 %x)
           %is_last = icmp eq i64 %effort, 0
           br i1 %is_last, label %last, label %further
         last:
           ret i64 %own
         further:
           %less = sub i64 %effort, 1
           %inner = call i64 @{next}(i64 %x, i64 %less)
           %result = call i64 @in_order(i64 %own, i64 %inner)
           ret i64 %result
         }}\n"
    )
}

/// A group in which each member calls the one before it, and the first calls the last.
fn ring(version: u64) -> String {
    let name = |member| match member % RING_SIZE {
        0 => "ring.first".into(),
        member if member == RING_SIZE / 2 => "ring.middle".into(),
        member => format!("ring.{member}"),
    };
    (0..RING_SIZE).map(|member| link(&name(member), &name(member + RING_SIZE - 1), version)).collect()
}

/// Blocks in native code, and comes back to code that may have been retired meanwhile.
fn nap(version: u64) -> String {
    format!(
        "define i64 @nap(i64 %x, i64 %effort) {{
           %microseconds = trunc i64 %effort to i32
           call i32 @usleep(i32 %microseconds)
           %stamp = call i64 @stamp(i64 {version}, i64 %x)
           ret i64 %stamp
         }}"
    )
}

/// Each version gives `@back` another signature, so an old `@front` must wake up to its own `@back`.
fn pair(version: u64) -> String {
    let unused = ["", "i64 %effort, ", "i64 %effort, i32 %microseconds, "][version as usize % 3];
    format!(
        "define i64 @front(i64 %x, i64 %effort) {{
           %microseconds = trunc i64 %effort to i32
           call i32 @usleep(i32 %microseconds)
           %stamp = call i64 @back({unused}i64 %x)
           ret i64 %stamp
         }}
         define i64 @back({unused}i64 %x) {{
           %stamp = call i64 @stamp(i64 {version}, i64 %x)
           ret i64 %stamp
         }}"
    )
}

/// Each version has a helper of another name, which its sleeping frames still need once it has left the program.
fn edition(version: u64) -> String {
    nap(version).replace("@nap", &format!("@helper.{version}")).replace("define", "define internal")
        + &format!(
            "define i64 @edition(i64 %x, i64 %effort) {{
               call i64 @helper.{version}(i64 %x, i64 %effort)
               %stamp = call i64 @helper.{version}(i64 %x, i64 0)
               ret i64 %stamp
             }}"
        )
}

/// Raises its stamp from under frames of any version, each of which has a cleanup.
fn throw(version: u64) -> String {
    format!(
        "declare void @raise(i64)
         declare void @clean_up()
         declare i32 @personality(...)
         define i64 @throw(i64 %x, i64 %effort) personality ptr @personality {{
           %is_last = icmp eq i64 %effort, 0
           br i1 %is_last, label %last, label %further
         last:
           %stamp = call i64 @stamp(i64 {version}, i64 %x)
           invoke void @raise(i64 %stamp) to label %wrong unwind label %pad
         further:
           %less = sub i64 %effort, 1
           invoke i64 @throw(i64 %x, i64 %less) to label %wrong unwind label %pad
         pad:
           %exception = landingpad {{ ptr, i32 }} cleanup
           call void @clean_up()
           resume {{ ptr, i32 }} %exception
         wrong:
           ret i64 0
         }}
         declare i64 @catch(ptr, i64, i64)
         define i64 @attempt(i64 %x, i64 %effort) {{
           %stamp = call i64 @catch(ptr @throw, i64 %x, i64 %effort)
           ret i64 %stamp
         }}"
    )
}
