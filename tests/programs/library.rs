//! Rust's standard library: collections, formatting, wide arithmetic, trait objects, panics and threads.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt::Debug;
use std::hint::black_box;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

#[derive(Debug, Clone, PartialEq)]
enum Token {
    Number(f64),
    Word(String),
    Pair(Box<(Token, Option<i128>)>),
}

fn collections() {
    let mut state = 1u64;
    let mut random = move || {
        state = state.wrapping_mul(6364136223846793005).rotate_left(17) ^ 5;
        state % 1000
    };
    let mut counts = HashMap::new();
    (0..20_000).for_each(|_| *counts.entry(format!("k{}", random())).or_insert(0u32) += 1);
    let sorted: BTreeMap<_, _> = counts.into_iter().collect();
    let mut queue: VecDeque<u32> = sorted.values().copied().collect();
    queue.rotate_left(10);
    queue.make_contiguous().sort_unstable_by_key(|count| count.reverse_bits());
    println!("{:?} {:?} {}", sorted.first_key_value(), queue.back(), queue.iter().sum::<u32>());

    let text = "Grüße, wide wörld! ".repeat(20).to_uppercase();
    println!("{} {:?} {:?}", text.chars().count(), text.rfind("WÖR"), text.split(", ").nth(3));
}

fn numbers() {
    let large: u128 = black_box("170141183460469231731687303715884105727").parse().unwrap();
    println!(
        "{} {:?} {:?} {:e}",
        large / 1_000_003,
        large.checked_mul(3),
        (large as i128).checked_mul(-1),
        large as f32
    );
    for value in black_box([f64::NAN, -1e300, 300.7, -0.0]) {
        println!(
            "{} {} {} {:8.2} {:?}",
            value as u8,
            value as i64,
            value as i128,
            value.max(1.0).powi(3).ln(),
            value.total_cmp(&0.0)
        );
    }
    let tokens: [&dyn Debug; 2] =
        [&Token::Pair(Box::new((Token::Number(0.1), Some(-1)))), &Token::Word("w".into())];
    println!("{tokens:#?}");
}

struct Noisy(&'static str);

impl Drop for Noisy {
    fn drop(&mut self) {
        println!("drop {} {}", self.0, std::thread::panicking());
    }
}

fn panics() {
    panic::set_hook(Box::new(|_| ()));
    let mut caught = 0;
    for round in 0..2000usize {
        let values = vec![round; round % 5];
        caught += usize::from(panic::catch_unwind(|| values[2] / (round % 3)).is_err());
    }
    let mut words = vec![Noisy("b"), Noisy("a")];
    let payload = panic::catch_unwind(AssertUnwindSafe(move || words.sort_by(|_, _| panic::panic_any(7u8))));
    println!("{caught} {:?}", payload.unwrap_err().downcast_ref::<u8>());
}

fn threads() {
    static DROPPED: AtomicUsize = AtomicUsize::new(0);
    struct Tally(usize);
    impl Drop for Tally {
        fn drop(&mut self) {
            DROPPED.fetch_add(self.0, Ordering::SeqCst);
        }
    }
    thread_local!(static TALLY: RefCell<Tally> = RefCell::new(Tally(1)));

    let (total, (sender, receiver)) = (Arc::new(Mutex::new(0)), mpsc::channel());
    let spawn = |number: usize| {
        let (total, sender) = (Arc::clone(&total), sender.clone());
        std::thread::spawn(move || {
            for round in 0..3000 {
                TALLY.with_borrow_mut(|tally| tally.0 += 1);
                *total.lock().unwrap() += round;
                sender.send(number).unwrap();
                std::hint::spin_loop();
            }
            assert_ne!(number, 2);
        })
    };
    let workers: Vec<_> = (0..4).map(spawn).collect();
    let outcomes: Vec<bool> = workers.into_iter().map(|worker| worker.join().is_ok()).collect();
    println!("{outcomes:?} {total:?} {} {DROPPED:?}", receiver.try_iter().sum::<usize>());
}

fn main() {
    let _last = Noisy("main");
    collections();
    numbers();
    panics();
    threads();
}
