//! `jit-host run`: how a program ends, what is written then, and what is refused.

use crate::folder::Folder;

const LIBC: &str = "
    declare i32 @puts(ptr)
    declare i32 @atexit(ptr)
    declare void @exit(i32)
    declare i32 @usleep(i32)
    declare i32 @fork()
    declare ptr @signal(i32, ptr)
    declare i32 @wait(ptr)
    declare i32 @pthread_create(ptr, ptr, ptr, ptr)
    declare void @pthread_exit(ptr)
    @bye = constant [4 x i8] c\"bye\\00\"
    define void @say_bye() { call i32 @puts(ptr @bye) \n ret void }
    define ptr @dawdle(ptr %unused) { call i32 @usleep(i32 20000) \n call void @say_bye() \n ret ptr null }
    define ptr @spin(ptr %unused) { br label %again \n again: br label %again }
    define i32 @twice(i32 %x) { %y = add i32 %x, %x \n ret i32 %y }";

/// Ends with status 6, after a loop that is long enough to be optimized.
const HOT: &str = "
    entry: br label %again
    again: %n = phi i32 [0, %entry], [%next, %again]; %next = add i32 %n, 1; %y = call i32 @twice(i32 3)
           %more = icmp ult i32 %next, 100000; br i1 %more, label %again, label %done
    done: call void @exit(i32 %y); unreachable";

fn program(main: &str) -> Folder {
    let text = format!("define i32 @main(i32 %count, ptr %words) {{\n{}\n}}{LIBC}", main.replace(';', "\n"));
    Folder::with(&[("main.ll", &text)])
}

/// One that is big enough for several threads to read it.
fn big_program(main: &str) -> Folder {
    let filler = |number| format!("}} define void @filler{number}() {{ {:1000} ret void ", "");
    program(&(main.to_owned() + &(0..400).map(filler).collect::<String>()))
}

/// Sealed or not, the program ends with this status and output.
#[track_caller]
fn assert_ends(folder: &Folder, arguments: &str, status: i32, output: &str) {
    for options in ["", " --unsealed"] {
        let outcome = folder.run(&format!("run{options} {arguments}"));
        assert_eq!(
            (outcome.status, &*outcome.output),
            (Some(status), output),
            "{options}: {}",
            outcome.messages
        );
    }
}

#[test]
fn the_program_gets_its_arguments_and_gives_the_status() {
    let folder = program(
        "%at = getelementptr ptr, ptr %words, i32 2; %word = load ptr, ptr %at; call i32 @puts(ptr %word); ret i32 %count",
    );
    assert_ends(&folder, "main.ll -- one --two", 3, "--two\n");
}

#[test]
fn exit_handlers_run_while_other_threads_still_do() {
    let start = "%thread = alloca i64; call i32 @pthread_create(ptr %thread, ptr null, ptr @spin, ptr null); call i32 @atexit(ptr @say_bye)";
    assert_ends(&program(&format!("{start}; ret i32 4")), "main.ll", 4, "bye\n");
    assert_ends(&program(&format!("{start}; call void @exit(i32 5); unreachable")), "main.ll", 5, "bye\n");
}

#[test]
fn after_main_has_left_by_pthread_exit_the_last_thread_ends_the_process() {
    let main = "%thread = alloca i64; call i32 @pthread_create(ptr %thread, ptr null, ptr @dawdle, ptr null)
                call void @pthread_exit(ptr null); unreachable";
    assert_ends(&program(main), "main.ll", 0, "bye\n");
    assert_ends(&big_program(main), "--trace trace.json main.ll", 0, "bye\n");
}

#[test]
fn no_thread_of_ours_takes_a_signal_that_the_program_has_blocked() {
    let main = "%set = alloca [16 x i64]; %number = alloca i32; call i32 @sigfillset(ptr %set)
                call i32 @sigprocmask(i32 0, ptr %set, ptr null); %process = call i32 @getpid()
                call i32 @kill(i32 %process, i32 10); call i32 @usleep(i32 20000)
                call i32 @sigwait(ptr %set, ptr %number); %got = load i32, ptr %number; ret i32 %got }
        declare i32 @sigfillset(ptr); declare i32 @sigprocmask(i32, ptr, ptr); declare i32 @getpid()
        declare i32 @kill(i32, i32); declare i32 @sigwait(ptr, ptr); define void @unused() { ret void";
    assert_ends(&big_program(main), "--trace trace.json main.ll", 10, "");
}

#[test]
fn a_handler_is_compiled_without_overrunning_a_signal_stack_in_a_frame() {
    let main = "%memory = alloca [1048576 x i8]; call ptr @memset(ptr %memory, i32 0, i64 1048576)
                %stack = alloca {ptr, i64, i64}; %start = getelementptr i8, ptr %memory, i64 1024000
                %settings = insertvalue {ptr, i64, i64} {ptr null, i64 0, i64 24576}, ptr %start, 0
                store {ptr, i64, i64} %settings, ptr %stack; call i32 @sigaltstack(ptr %stack, ptr null)
                call i32 @sigaction(i32 10, ptr @on_stack, ptr null); call i32 @raise(i32 10)
                %next = getelementptr i8, ptr %memory, i64 1; %order = call i32 @memcmp(ptr %memory, ptr %next, i64 1023999)
                %differs = icmp ne i32 %order, 0; %status = zext i1 %differs to i32; ret i32 %status }
        @on_stack = global {ptr, [16 x i64], i32, ptr} {ptr @handle, [16 x i64] zeroinitializer, i32 u0x8000000, ptr null}
        declare ptr @memset(ptr, i32, i64); declare i32 @memcmp(ptr, ptr, i64); declare i32 @raise(i32)
        declare i32 @sigaltstack(ptr, ptr); declare i32 @sigaction(i32, ptr, ptr)
        define void @handle(i32 %number) { call void @say_bye(); ret void";
    assert_ends(&program(main), "main.ll", 0, "bye\n");
}

#[test]
fn a_fault_is_reported_while_another_thread_is_blocked_in_a_stream() {
    let main = "%thread = alloca i64; %ends = alloca [2 x i32]; call i32 @pipe(ptr %ends); %end = load i32, ptr %ends
                %stream = call ptr @fdopen(i32 %end, ptr @mode); call i32 @pthread_create(ptr %thread, ptr null, ptr @fgetc, ptr %stream)
                call i32 @usleep(i32 50000); call void @say_bye(); call void @llvm.trap(); unreachable }
        @mode = constant [2 x i8] c\"r\\00\"; declare i32 @pipe(ptr); declare ptr @fdopen(i32, ptr)
        declare i32 @fgetc(ptr); declare void @llvm.trap(); define void @unused() { ret void";
    assert_ends(&program(main), "main.ll", 128 + libc::SIGILL, "bye\n");
}

#[test]
fn an_overflow_on_a_thread_of_the_program_has_a_backtrace() {
    let folder = program(
        "%thread = alloca i64; call i32 @pthread_create(ptr %thread, ptr null, ptr @deeper, ptr null)
         call i32 @usleep(i32 60000000); ret i32 0 }
         define ptr @deeper(ptr %x) { %y = call ptr @deeper(ptr %x); store volatile ptr %y, ptr %x; ret ptr %y",
    );
    for command in ["run main.ll", "run --unsealed main.ll"] {
        folder.assert_fails(command, 128 + libc::SIGSEGV, "stack overflow\n    in deeper");
    }
}

#[test]
fn a_forked_child_compiles_and_optimizes_for_itself() {
    let parent = "%status = alloca i32; %child = call i32 @fork(); %is_child = icmp eq i32 %child, 0
                  br i1 %is_child, label %entry, label %parent
                  parent: call i32 @wait(ptr %status); %word = load i32, ptr %status; %code = lshr i32 %word, 8
                  %sum = call i32 @twice(i32 %code); ret i32 %sum";
    assert_ends(&program(&format!("{parent}{HOT}")), "main.ll", 12, "");
}

#[test]
fn an_exit_handler_may_fork() {
    let folder = program("call i32 @atexit(ptr @spawn); call void @spawn(); ret i32 3 }
        declare void @_exit(i32)
        define void @spawn() { %child = call i32 @fork(); %is_child = icmp eq i32 %child, 0
          br i1 %is_child, label %leave, label %stay; leave: call void @_exit(i32 0); unreachable; stay: ret void");
    assert_ends(&folder, "main.ll", 3, "");
}

#[test]
fn a_fault_has_a_backtrace_and_the_status_of_its_signal() {
    let division = program("%zero = sub i32 %count, 1; %y = sdiv i32 %count, %zero; ret i32 %y");
    division.assert_fails("run main.ll", 128 + libc::SIGFPE, "division by zero or overflow\n    in main");
    let access = program("store volatile i32 0, ptr inttoptr (i64 8 to ptr); ret i32 0");
    access.assert_fails(
        "run --stats-json stats.json main.ll",
        128 + libc::SIGSEGV,
        "bad memory access at 0x8",
    );
    assert!(access.json("stats.json")["functions_compiled"].as_u64() >= Some(1));
}

#[test]
fn statistics_and_dumps_are_written_when_the_program_calls_exit() {
    let folder = program(HOT);
    let reports = "--stats --stats-json stats.json --dump-pristine pristine.ll --dump-current current.jhm";
    let outcome = folder.run(&format!("run --threads 0 --hot-threshold 10 {reports} main.ll"));
    assert!(outcome.status == Some(6) && outcome.messages.contains(" loop entries\n"), "{outcome:?}");
    let stats = folder.json("stats.json");
    for key in ["functions_compiled", "publications", "loop_entries", "code_bytes_live"] {
        assert!(stats[key].as_u64() > Some(0), "{key} in {stats}");
    }
    assert!(stats["stale_rejected"].is_u64() && stats["code_bytes_freed"].is_u64());
    assert_eq!(folder.output("print pristine.ll"), folder.output("print main.ll"));
    assert_ends(&folder, "pristine.ll", 6, "");
    assert_ends(&folder, "current.jhm", 6, "");
}

#[test]
fn the_current_dump_has_the_optimized_bodies() {
    let folder = program("%y = call i32 @twice(i32 4); ret i32 %y");
    assert_ends(&folder, "--tier optimized --dump-current current.ll main.ll", 8, "");
    assert_ends(&folder, "current.ll", 8, "");
    // Only in a sealed run is no fallback left beside the inlined call.
    assert!(folder.run("run --tier optimized --dump-current - main.ll").output.contains("ret i32 8"));
}

#[test]
fn bad_input_gets_one_clear_message() {
    let folder = Folder::with(&[
        ("typo.ll", "define i32 @main() {\n  ret i64 0\n}"),
        ("library.ll", "define i32 @f() { ret i32 0 }"),
        (
            "missing.ll",
            "declare i32 @nowhere()\ndefine i32 @main() {\n  %y = call i32 @nowhere()\n  ret i32 %y\n}",
        ),
        ("cpp.ll", "declare ptr @_Znwm(i64)\ndefine i32 @main() { call ptr @_Znwm(i64 1) \n ret i32 0 }"),
        ("power.ll", "target triple = \"powerpc64le-linux-gnu\"\ndefine i32 @main() { ret i32 0 }"),
        ("asm.ll", "define i32 @main() {\n  call void asm sideeffect \"made_up\", \"\"()\n  ret i32 0\n}"),
        ("heap.ll", "define ptr @malloc(i64) { ret ptr null }\ndefine void @free(ptr) { ret void }"),
        ("hello.c", "#include <stdio.h>\nint main(void) { return 0; }\n"),
    ]);
    for (arguments, message) in [
        ("absent.ll", "absent.ll"),
        ("typo.ll", "typo.ll:2:"),
        ("library.ll", "no function @main"),
        ("missing.ll", "missing.ll:3:"),
        ("missing.ll", "undefined symbol @nowhere"),
        ("cpp.ll", "--load libstdc++.so.6"),
        ("power.ll", "powerpc64le-linux-gnu, and this host is"),
        ("asm.ll", "asm.ll:2:"),
        ("heap.ll", "@malloc: the C library cannot be made to use"),
        ("hello.c", "-emit-llvm"),
        ("missing.ll cpp.ll", "@main"),
        ("--load libabsent.so library.ll", "libabsent.so"),
        ("--watch -", "standard input cannot be watched"),
    ] {
        folder.assert_fails(&format!("run {arguments}"), 1, message);
    }
    folder.assert_fails("run", 2, "MODULE");
    folder.assert_fails("run --dump-current out.txt typo.ll", 2, "out.txt");
}

#[test]
fn a_program_hears_of_its_own_division_by_zero() {
    let text = "declare ptr @signal(i32, ptr)
        declare void @_exit(i32)
        @zero = global i32 0
        define void @leave(i32 %signal) { call void @_exit(i32 %signal) \n unreachable }
        define i32 @main() {
          call ptr @signal(i32 8, ptr @leave)
          %zero = load i32, ptr @zero
          %quotient = sdiv i32 %zero, %zero
          ret i32 %quotient
        }";
    let folder = Folder::with(&[("main.ll", text)]);
    for tier in ["baseline", "optimized"] {
        assert_ends(&folder, &format!("--tier {tier} main.ll"), 8, "");
    }
}

#[test]
fn a_level_of_the_instruction_set_can_be_chosen() {
    let folder = program(HOT);
    let levels = jit_host::Cpu::ALL.map(jit_host::Cpu::name);
    assert_ends(&folder, &format!("--cpu {} main.ll", levels[0]), 6, "");
    folder.assert_fails("run --cpu pentium main.ll", 2, &levels.join(", "));
}

#[test]
fn show_says_what_became_of_each_loop() {
    let folder = program(
        "entry: br label %fill
         fill: %i = phi i32 [0, %entry], [%next, %fill]; %at = getelementptr i32, ptr %words, i32 %i
               store i32 %i, ptr %at; %next = add nsw i32 %i, 1; %more = icmp slt i32 %next, %count
               br i1 %more, label %fill, label %talk
         talk: %failed = call i32 @puts(ptr %words); %again = icmp slt i32 %failed, 0
               br i1 %again, label %talk, label %done
         done: ret i32 0",
    );
    let loops = folder
        .output(&format!("show main.ll --function main --only loops --cpu {}", jit_host::Cpu::ALL[0].name()));
    let lines: Vec<_> = loops.lines().collect();
    assert!(lines.len() == 2 && lines[0].starts_with("; loop %fill: vectorized, 4 lanes"), "{loops}");
    assert!(lines[1].starts_with("; loop %talk: not vectorized: "), "{loops}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_programs_own_handler_sees_a_division_by_zero_as_sigfpe() {
    for division in ["sdiv i32 %count, 0", "sdiv i32 %count, %zero", "urem i32 %count, 0"] {
        let folder = program(&format!(
            "call ptr @signal(i32 4, ptr @exit); call ptr @signal(i32 8, ptr @exit); %zero = sub i32 %count, 1
             %result = {division}; ret i32 %result"
        ));
        for tier in ["baseline", "optimized"] {
            assert_ends(&folder, &format!("--tier {tier} main.ll"), 8, "");
        }
    }
}

#[test]
fn a_run_and_a_stress_run_fit_in_a_gigabyte_of_address_space() {
    use std::os::unix::process::CommandExt;
    let folder = Folder::with(&[("a.ll", "define i32 @main() { ret i32 0 }")]);
    for arguments in ["run a.ll --threads 4", "stress --seconds 1"] {
        let (mut command, limit) =
            (folder.command(arguments), libc::rlimit { rlim_cur: 1 << 30, rlim_max: 1 << 30 });
        // SAFETY: the child only lowers a limit.
        unsafe {
            command.pre_exec(move || {
                libc::setrlimit(libc::RLIMIT_AS, &limit);
                Ok(())
            })
        };
        let done = command.output().unwrap();
        assert!(done.status.success(), "{arguments}: {done:?}");
    }
}

#[test]
fn a_forked_child_dies_of_its_fault() {
    let text = "declare i32 @fork() \n declare i32 @wait(ptr)
        @status = global i32 0
        define i32 @main() {
          %child = call i32 @fork()
          switch i32 %child, label %parent [i32 0, label %fault]
        fault:
          store volatile i8 1, ptr inttoptr (i64 8 to ptr)
          ret i32 0
        parent:
          call i32 @wait(ptr @status)
          %status = load i32, ptr @status
          %signal = and i32 %status, 127
          ret i32 %signal
        }";
    Folder::with(&[("main.ll", text)]).assert_fails("run main.ll", libc::SIGSEGV, "bad memory access");
}
