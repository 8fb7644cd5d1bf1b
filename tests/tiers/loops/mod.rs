//! Loops over arrays, run for every small number of iterations and some large ones.
//!
//! An array starts or ends at a page that cannot be touched, or overlaps another. So an access that the scalar loop
//! does not make is a fault, and one that is out of order changes the result.

mod body;

use body::{Array, Kernel};

use crate::text::{RUNTIME, Text, bits};

/// The bytes around each array's room, and of that room.
const PAGE: u32 = 4096;
const ROOM: u32 = 4 * PAGE;
const ARRAYS: u32 = 3;
/// The loop runs for each count below this, and then for a few up to `MOST_ITERATIONS`.
const SMALL_COUNTS: u32 = 72;
const MOST_ITERATIONS: u32 = 330;

pub fn module(seed: u64) -> String {
    let Kernel { code, arrays } = body::kernel(seed);
    let mut text = Text::new(seed);
    let size = ARRAYS * (ROOM + PAGE) + PAGE;
    text.line("call void @fill(ptr @table, i64 64, i64 %x)");
    text.line(format!("%map = call ptr @mmap(ptr null, i64 {size}, i32 0, i32 34, i32 -1, i64 0)"));
    let rooms: Vec<_> = (0..ARRAYS)
        .map(|at| text.value(format!("getelementptr i8, ptr %map, i64 {}", PAGE + at * (ROOM + PAGE))))
        .collect();
    for (room, at) in rooms.iter().zip(0..) {
        text.line(format!("call i32 @mprotect(ptr {room}, i64 {ROOM}, i32 3)"));
        let seed = text.value(format!("add i64 %x, {at}"));
        text.line(format!("call void @fill(ptr {room}, i64 {}, i64 {seed})", ROOM / 8));
    }
    text.line(format!(
        "br label %loop
loop:
  %turn = phi i64 [0, %entry], [%next, %loop]
  %hash = phi i64 [0, %entry], [%mixed, %loop]
  %spread = mul i64 %turn, 64
  %large = urem i64 %spread, {MOST_ITERATIONS}
  %is_small = icmp ult i64 %turn, {SMALL_COUNTS}
  %n = select i1 %is_small, i64 %turn, i64 %large
  %two_thirds = mul i64 %n, 2
  %limit = udiv i64 %two_thirds, 3
  %dice = add i64 %turn, %x
  %at_end = trunc i64 %dice to i1"
    ));
    let places: Vec<_> =
        arrays.iter().zip(&rooms).map(|(array, room)| place(&mut text, array, room, &rooms[0])).collect();
    let mut hash =
        text.value(format!("call i64 @kernel(ptr {}, i64 %n, i64 %limit, i64 %dice)", places.join(", ptr ")));
    hash = text.value(format!("add i64 {hash}, %hash"));
    for room in &rooms {
        hash = text.value(format!("call i64 @hash(ptr {room}, i64 {}, i64 {hash})", ROOM / 8));
    }
    format!(
        "{RUNTIME}
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)
declare double @sqrt(double) nounwind willreturn
@table = global [64 x i64] zeroinitializer
{code}
define i64 @entry(i64 %x) {{
entry:
{}  %mixed = xor i64 {hash}, %turn
  %next = add i64 %turn, 1
  %more = icmp ult i64 %next, {}
  br i1 %more, label %loop, label %done
done:
  call i32 @munmap(ptr %map, i64 {size})
  ret i64 %mixed
}}",
        text.code,
        SMALL_COUNTS + 12
    )
}

/// Where an array's element 0 is in this turn.
fn place(text: &mut Text, array: &Array, room: &str, shared: &str) -> String {
    let size = bits(array.element) / 8;
    if array.may_overlap {
        let (unit, start) = (text.pick(&[0, 1, size, size, 3 * size]), 64 * text.random.u32(..3));
        let apart = text.value("urem i64 %dice, 37");
        let apart = text.value(format!("mul i64 {apart}, {unit}"));
        let start = text.value(format!("getelementptr i8, ptr {shared}, i64 {start}"));
        return text.value(format!("getelementptr i8, ptr {start}, i64 {apart}"));
    }
    let count = match array {
        Array { wraps: true, .. } => "256",
        Array { is_limited: true, .. } => "%limit",
        _ => "%n",
    };
    let (first, last) = (array.offsets.iter().min().unwrap_or(&0), array.offsets.iter().max().unwrap_or(&0));
    let rows = text.value(format!("mul i64 {count}, -{}", array.stride * size));
    let ending = text.value(format!("add i64 {rows}, {}", ROOM + array.stride * size - (last + 1) * size));
    let offset = text.value(format!("select i1 %at_end, i64 {ending}, i64 -{}", first * size));
    text.value(format!("getelementptr i8, ptr {room}, i64 {offset}"))
}
