//! `run --cache`: each run is a process with addresses of its own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::folder::Folder;

/// Prints the sum of `@step` over a hot loop. `STEP` computes `%y` from `%x`.
const PROGRAM: &str = r#"
    @.str = private unnamed_addr constant [5 x i8] c"%ld\0A\00"
    @factor = internal constant i64 FACTOR
    @first = internal global i64 0
    @second = internal global i64 0
    @own = internal thread_local global i64 1
    declare i32 @printf(ptr, ...)
    define internal i64 @step(i64 %x) {
      STEP
      ret i64 %y
    }
    define internal i64 @sum(i64 %count) {
    entry:
      br label %loop
    loop:
      %i = phi i64 [0, %entry], [%next, %loop]
      %total = phi i64 [0, %entry], [%more, %loop]
      store i64 %i, ptr @first
      %term = call i64 @step(i64 %i)
      %more = add i64 %total, %term
      %next = add i64 %i, 1
      %goes_on = icmp ult i64 %next, %count
      br i1 %goes_on, label %loop, label %done
    done:
      ret i64 %more
    }
    define i32 @main() {
      %total = call i64 @sum(i64 100000)
      %one = load i64, ptr @own
      %result = mul i64 %total, %one
      call i32 (ptr, ...) @printf(ptr @.str, i64 %result)
      ret i32 0
    }"#;
const SCALES: &str = "%f = load i64, ptr @factor \n %y = mul i64 %x, %f";
const TRIANGLE: u64 = 99_999 * 100_000 / 2;

fn write_program(folder: &Folder, step: &str, factor: u64) {
    let text = PROGRAM.replace("STEP", step).replace("FACTOR", &factor.to_string());
    fs::write(folder.path().join("main.ll"), text).unwrap();
}

fn program() -> Folder {
    let folder = Folder::with(&[]);
    write_program(&folder, SCALES, 3);
    folder
}

/// What a run prints, and its hits and misses.
fn run(folder: &Folder, arguments: &str) -> (u64, [u64; 2]) {
    let printed =
        folder.output(&format!("run --threads 0 --cache cache --stats-json stats.json {arguments}"));
    let stats = folder.json("stats.json");
    (
        printed.trim().parse().unwrap(),
        ["cache_hits", "cache_misses"].map(|name| stats[name].as_u64().unwrap()),
    )
}

fn packs(folder: &Folder) -> Vec<PathBuf> {
    let mut packs: Vec<_> =
        fs::read_dir(folder.path().join("cache")).unwrap().map(|it| it.unwrap().path()).collect();
    packs.sort();
    packs
}

#[test]
fn a_later_run_compiles_nothing() {
    for mode in ["--tier adaptive", "--tier baseline", "--tier optimized", "--unsealed"] {
        for module in ["main.ll", "main.jhm"] {
            let (folder, arguments) = (program(), format!("{mode} {module}"));
            folder.output("pack main.ll -o main.jhm");
            let (first, [hits, misses]) = run(&folder, &arguments);
            assert!(first == 3 * TRIANGLE && hits == 0 && misses > 0, "{arguments}");
            let (second, [hits, misses]) = run(&folder, &arguments);
            assert!(second == first && hits > 0 && misses == 0, "{arguments}: {hits} hits, {misses} misses");
        }
    }
}

#[test]
fn a_later_run_has_the_optimized_code() {
    let folder = program();
    run(&folder, "main.ll");
    run(&folder, "main.ll");
    let stats = folder.json("stats.json");
    assert!(
        stats["functions_compiled"] == 0 && stats["optimizations"] != 0 && stats["loop_entries"] == 1,
        "{stats}"
    );
}

#[test]
fn no_edit_leaves_stale_code() {
    let folder = program();
    for tier in ["adaptive", "optimized"] {
        for (step, factor, expected) in [
            (SCALES, 3, 3 * TRIANGLE),
            (SCALES, 5, 5 * TRIANGLE),
            ("%y = shl i64 %x, 1", 5, 2 * TRIANGLE),
            // These two differ only in whether the caller has the same variable.
            ("%y = load i64, ptr @first", 5, TRIANGLE),
            ("%y = load i64, ptr @second", 5, 0),
            (SCALES, 3, 3 * TRIANGLE),
        ] {
            write_program(&folder, step, factor);
            assert_eq!(run(&folder, &format!("--tier {tier} main.ll")).0, expected, "{tier}: {step}");
        }
    }
}

#[test]
fn an_edit_costs_only_the_function_that_changed() {
    let folder = program();
    run(&folder, "--tier baseline main.ll");
    write_program(&folder, "%y = shl i64 %x, 1", 3);
    let renumbered = fs::read_to_string(folder.path().join("main.ll")).unwrap().replace("@.str", "@.str.1");
    fs::write(folder.path().join("other.ll"), renumbered).unwrap();
    assert_eq!(run(&folder, "--tier baseline other.ll"), (2 * TRIANGLE, [2, 1]));
}

#[test]
fn other_settings_and_other_builds_have_code_of_their_own() {
    let folder = program();
    run(&folder, "main.ll");
    assert_eq!(run(&folder, "--unsealed main.ll").1[0], 0);
    #[cfg(target_arch = "x86_64")]
    assert_eq!(run(&folder, "--cpu x86-64-v2 main.ll").1[0], 0);

    // Under the right name, another setting's pack is as foreign as another build's.
    let other = program();
    run(&other, "--tier baseline main.ll");
    let foreign = fs::read(&packs(&other)[0]).unwrap();
    packs(&folder).iter().for_each(|pack| fs::write(pack, &foreign).unwrap());
    let (result, [hits, _]) = run(&folder, "main.ll");
    assert_eq!((result, hits), (3 * TRIANGLE, 0));
}

#[test]
fn a_damaged_or_half_written_pack_is_a_miss() {
    let folder = program();
    run(&folder, "main.ll");
    let (pack, mut random) = (packs(&folder).remove(0), fastrand::Rng::with_seed(1));
    let whole = fs::read(&pack).unwrap();
    for round in 0..24 {
        let mut damaged = whole.clone();
        match round % 3 {
            0 => damaged.truncate(random.usize(..whole.len())),
            1 => damaged[random.usize(..whole.len())] ^= 1 << random.u8(..8),
            _ => damaged[random.usize(..64)..][..64].fill(random.u8(..)),
        }
        packs(&folder).iter().for_each(|later| fs::remove_file(later).unwrap());
        for file in [&pack, &pack.with_file_name("draft-killed.jhc")] {
            fs::write(file, &damaged).unwrap();
            fs::set_permissions(file, fs::Permissions::from_mode(0o600)).unwrap();
        }
        assert_eq!(run(&folder, "main.ll").0, 3 * TRIANGLE, "round {round}");
    }
}

#[test]
fn a_folder_that_takes_no_more_is_no_error() {
    let folder = program();
    let command = folder.command("run --cache cache main.ll");
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", "ulimit -f 1 && exec \"$@\"", "sh"])
        .arg(command.get_program())
        .args(command.get_args());
    let done = limited.current_dir(folder.path()).output().unwrap();
    assert_eq!(
        (done.status.code(), done.stdout, done.stderr),
        (Some(0), format!("{}\n", 3 * TRIANGLE).into(), vec![])
    );
    // It keeps the few pieces that fit, in a whole file.
    let [pack] = &packs(&folder)[..] else { panic!("{:?}", packs(&folder)) };
    assert!(!pack.file_name().unwrap().as_encoded_bytes().starts_with(b"draft"));
    assert_eq!(run(&folder, "main.ll").0, 3 * TRIANGLE);
}

#[test]
fn what_was_used_least_recently_goes_first_and_other_files_stay() {
    let folder = program();
    run(&folder, "main.ll");
    let (used, place) = (packs(&folder).remove(0), folder.path().join("cache"));
    fs::File::open(&used).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    for name in ["draft-abandoned.jhc", "notes.txt"] {
        fs::write(place.join(name), vec![0; 1 << 20]).unwrap();
    }
    write_program(&folder, SCALES, 5);
    run(&folder, "--cache-limit 1 main.ll");
    assert!(used.exists() && place.join("notes.txt").exists() && !place.join("draft-abandoned.jhc").exists());
}

#[test]
fn many_processes_share_a_folder_whose_packs_stay_few() {
    let folder = program();
    for round in 0..5 {
        let start = |factor: u64| {
            let name = format!("main{factor}.ll");
            fs::write(
                folder.path().join(&name),
                PROGRAM.replace("STEP", &format!("%y = mul i64 %x, {factor}")).replace("FACTOR", "0"),
            )
            .unwrap();
            (
                factor,
                folder
                    .command(&format!("run --cache cache {name}"))
                    .stdout(std::process::Stdio::piped())
                    .spawn()
                    .unwrap(),
            )
        };
        for (factor, child) in [1, 2, 3, 4].map(|number| start(4 * round + number)) {
            assert_eq!(
                child.wait_with_output().unwrap().stdout,
                format!("{}\n", factor * TRIANGLE).as_bytes()
            );
        }
    }
    assert!(packs(&folder).len() < 16, "{:?}", packs(&folder));
    let (result, [hits, _]) = run(&folder, "main1.ll");
    assert!(result == TRIANGLE && hits >= 3);
}

#[test]
fn a_folder_that_others_can_write_to_is_refused() {
    let folder = program();
    fs::create_dir(folder.path().join("open")).unwrap();
    fs::set_permissions(folder.path().join("open"), fs::Permissions::from_mode(0o777)).unwrap();
    folder.assert_fails(
        "run --cache open main.ll",
        1,
        "cannot use open as a cache: another user can write to it",
    );
    folder.assert_fails("run --cache main.ll main.ll", 1, "cannot use main.ll as a cache");
}

#[test]
fn the_order_in_which_types_were_met_changes_no_code() {
    // The loop's exit hands over a union of two vector types.
    let program = |first_type: &str, step: u64| {
        format!(
            r#"@unrelated = global {first_type} zeroinitializer
            @.str = private constant [5 x i8] c"%ld\0A\00"
            @rare = global [16 x i8] zeroinitializer, align 16
            declare i32 @printf(ptr, ...)
            define internal i64 @step(i64 %k) {{ %next = add i64 %k, {step} \n ret i64 %next }}
            define i32 @main(i32 %count) {{
            entry:
              %union = alloca <2 x i64>
              %lanes = insertelement <4 x i32> zeroinitializer, i32 %count, i32 0
              store <4 x i32> %lanes, ptr %union
              %wide = load <2 x i64>, ptr %union
              %narrow = load <4 x i32>, ptr %union
              br label %loop
            loop:
              %k = phi i64 [0, %entry], [%next, %latch]
              %sum = phi <2 x i64> [zeroinitializer, %entry], [%more, %latch]
              %is_rare = icmp eq i64 %k, 90000
              br i1 %is_rare, label %seldom, label %latch
            seldom:
              store volatile <4 x i32> %narrow, ptr @rare
              br label %latch
            latch:
              %more = add <2 x i64> %sum, %wide
              %next = call i64 @step(i64 %k)
              %goes_on = icmp ult i64 %next, 100000
              br i1 %goes_on, label %loop, label %done
            done:
              %total = extractelement <2 x i64> %more, i32 0
              call i32 (ptr, ...) @printf(ptr @.str, i64 %total)
              ret i32 0
            }}"#
        )
        .replace(r"\n", "\n")
    };
    let folder = Folder::with(&[("a.ll", &program("<4 x i32>", 1)), ("b.ll", &program("<2 x i64>", 2))]);
    assert_eq!(run(&folder, "a.ll").0, 100_000);
    let (printed, [hits, _]) = run(&folder, "b.ll");
    assert!(printed == 50_000 && hits > 0);
}

#[test]
fn restored_code_finds_the_systems_routines_anew() {
    let main = r#"@.str = private constant [5 x i8] c"%ld\0A\00"
        @x = global double 47.0
        declare i32 @printf(ptr, ...)
        define i32 @main() {
          %x = load volatile double, ptr @x
          %rest = frem double %x, 10.0
          %whole = fptosi double %rest to i64
          call i32 (ptr, ...) @printf(ptr @.str, i64 %whole)
          ret i32 0
        }"#;
    let folder =
        Folder::with(&[("main.ll", main), ("other.c", "double fmod(double x, double y) { return 42; }")]);
    assert_eq!([run(&folder, "main.ll"), run(&folder, "main.ll")], [(7, [0, 1]), (7, [1, 0])]);
    let mut compiler = crate::target::c_compiler();
    compiler.args(["-shared", "-fPIC", "other.c", "-o", "other.so"]).current_dir(folder.path());
    assert!(compiler.status().unwrap().success());
    let done = folder.command("run --cache cache main.ll").env("LD_PRELOAD", "./other.so").output().unwrap();
    assert_eq!(done.stdout, b"42\n");
}
