//! The code heap, and the host's libraries.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use jit_host_backend::{Code, Effort, Error, Heap, Libraries};

use crate::processor::{self, CODE_GRANULE, TRAP_SIGNAL};
use crate::program::{Program, in_child, raw_code};

fn returning(heap: &Heap, value: u8) -> Code {
    raw_code(heap, &processor::returning(value))
}

fn run(address: usize) -> i32 {
    // SAFETY: the tests pass only code from `returning`, or traps in a child that may die.
    unsafe { std::mem::transmute::<usize, extern "C" fn() -> i32>(address)() }
}

#[test]
fn endless_installs_reuse_a_few_pages() {
    // Each core has its own few.
    core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0]);
    let mut program = Program::new("define i64 @test(i64 %x) { ret i64 %x }", &[]).compiled(Effort::Fast);
    let (compiled, live) = (program.compile("test").unwrap(), program.heap.code_bytes_live());
    for round in 0..50_000 {
        program.install(program.id("test"), &compiled);
        assert_eq!(program.call(round), round);
        assert!(program.function::<usize>("test") < program.heap.range().start + (64 << 10));
    }
    assert_eq!(
        (program.heap.code_bytes_live(), program.heap.code_bytes_freed()),
        (live, 50_000 * CODE_GRANULE)
    );
}

#[test]
fn dropped_code_traps_and_no_mapping_is_writable_and_executable() {
    let heap = Heap::new(None).unwrap();
    let address = returning(&heap, 1).address();
    assert_eq!(in_child(|| run(address)), -TRAP_SIGNAL);
    assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains(" rwx"));
}

#[test]
fn the_code_limit_is_an_error_until_code_is_dropped() {
    const LIMIT: usize = 2 * CODE_GRANULE;
    let heap = Heap::new(Some(LIMIT)).unwrap();
    let both = [returning(&heap, 1), returning(&heap, 2)];
    assert!(matches!(heap.raw_code(1, |_, _| ()), Err(Error::OutOfCodeMemory { limit: LIMIT })));
    drop(both);
    assert_eq!(run(returning(&heap, 3).address()), 3);
    assert!(matches!(heap.data(usize::MAX, 8), Err(Error::OutOfDataMemory { .. })));
}

#[test]
fn no_core_keeps_room_from_another_at_the_code_limit() {
    const EACH: usize = 50;
    let cores: Vec<_> = core_affinity::get_core_ids().unwrap().into_iter().cycle().take(4).collect();
    // The limit is no multiple of the bytes that a function takes.
    let heap = Heap::new(Some(cores.len() * EACH * CODE_GRANULE + 31)).unwrap();
    let fill_and_refill = |core, value| {
        core_affinity::set_for_current(core);
        let mut own = Vec::new();
        for _ in 0..20 {
            own.clear();
            own.extend((0..EACH).map(|_| returning(&heap, value)));
            assert!(own.iter().all(|code| run(code.address()) == value.into()));
        }
        own
    };
    let all = thread::scope(|threads| {
        let fillers =
            cores.iter().zip(1..).map(|(&core, value)| threads.spawn(move || fill_and_refill(core, value)));
        fillers.collect::<Vec<_>>().into_iter().flat_map(|filler| filler.join().unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(
        (heap.code_bytes_live(), heap.code_bytes_freed()),
        (all.len() * CODE_GRANULE, all.len() * CODE_GRANULE * 19)
    );
    assert!(matches!(heap.raw_code(1, |_, _| ()), Err(Error::OutOfCodeMemory { .. })));
}

#[test]
fn allocations_of_any_one_size_lie_close_together() {
    for size in [600, 1000, 1032, 5500, 8200, 16_392] {
        let heap = Heap::new(None).unwrap();
        let all: Vec<_> = (0..(16 << 20) / size).map(|_| heap.data(size, 8).unwrap()).collect();
        let span = all.iter().map(|data| data.range().end).max().unwrap() - heap.code_range().end;
        assert!(span < all.len() * size * 11 / 10, "{size} bytes each take up {span}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn addresses_are_used_again_without_membarrier() {
    let heap = Heap::new(Some(64)).unwrap();
    let status = in_child(|| {
        crate::sandbox::refuse_membarrier();
        let end = heap.range().start + 64;
        let is_right = |code: Code, value: u8| code.address() < end && run(code.address()) == value.into();
        (0..100).filter(|&value| is_right(returning(&heap, value), value)).count() as i32
    });
    assert_eq!(status, 100);
}

#[test]
fn data_is_aligned_zeroed_and_apart_in_any_order_of_use() {
    let (heap, mut random, mut live) = (Heap::new(None).unwrap(), fastrand::Rng::with_seed(3), Vec::new());
    for _ in 0..3000 {
        let (size, align) =
            (if random.u8(..50) == 0 { 200_000 } else { random.usize(..300) }, 1 << random.u32(..10));
        let data = heap.data(size, align).unwrap();
        // SAFETY: the memory was just allocated.
        let bytes = unsafe { std::slice::from_raw_parts_mut(data.address() as *mut u8, size) };
        assert!(data.address().is_multiple_of(align) && bytes.iter().all(|&byte| byte == 0));
        bytes.fill(1);
        live.push(data);
        if live.len() > 100 {
            live.swap_remove(random.usize(..100));
        }
    }
    live.clear();
    let all = heap.code_range().end..heap.range().end;
    assert_eq!(heap.data(all.len(), 8).unwrap().range(), all, "every hole is joined again");
}

#[test]
fn a_forked_child_has_its_own_code() {
    let heap = Heap::new(None).unwrap();
    let mut code = Some(returning(&heap, 7));
    let (address, guard) = (code.as_ref().unwrap().address(), heap.prepare_fork().unwrap());
    let status = in_child(|| {
        guard.in_child().unwrap();
        let inherited = run(address);
        code.take();
        inherited + run(returning(&heap, 30).address())
    });
    assert_eq!((status, run(address)), (37, 7));
}

#[test]
fn each_host_runs_only_its_own_exit_handlers() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn handler<const STEP: u32>() {
        RUNS.fetch_add(STEP, SeqCst);
    }
    let hosts = [(Libraries::new(), handler::<1> as extern "C" fn()), (Libraries::new(), handler::<10>)];
    // SAFETY: that is the signature of `atexit`, and the handlers only count.
    unsafe {
        for (libraries, handler) in &hosts {
            std::mem::transmute::<usize, extern "C" fn(extern "C" fn()) -> i32>(
                libraries.find("atexit").unwrap(),
            )(*handler);
        }
        for (index, total) in [(1, 10), (1, 10), (0, 11)] {
            hosts[index].0.finalize();
            assert_eq!(RUNS.load(SeqCst), total);
        }
        assert!(hosts[0].0.open("libabsent.so").unwrap_err().to_string().contains("libabsent.so"));
    }
    for name in ["pthread_atfork", "__dso_handle", "__divti3", "__muldc3", "__gcc_personality_v0"] {
        assert!(hosts[0].0.find(name).is_some(), "{name}");
    }
}
