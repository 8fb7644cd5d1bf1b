//! Runs Pebble as its users do: scripts, and a conversation at the prompt.

use std::io::{BufRead, BufReader, Lines, PipeReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const PEBBLE: &str = env!("CARGO_BIN_EXE_pebble");

/// A prompt whose output and errors arrive as one stream.
struct Prompt {
    process: Child,
    output: Lines<BufReader<PipeReader>>,
}

impl Prompt {
    fn new() -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let (output, errors) = (writer.try_clone().unwrap(), writer);
        let process =
            Command::new(PEBBLE).stdin(Stdio::piped()).stdout(output).stderr(errors).spawn().unwrap();
        Self { process, output: BufReader::new(reader).lines() }
    }

    fn say(&mut self, input: &str) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{input}").unwrap();
    }

    fn hear(&mut self) -> String {
        self.output.next().expect("the prompt has ended").unwrap()
    }

    /// All that has been printed by the time the input is dealt with.
    fn ask(&mut self, input: &str) -> String {
        self.say(&format!("{input}\n-987654321"));
        let lines = std::iter::repeat_with(|| self.hear()).take_while(|line| line != "-987654321");
        lines.collect::<Vec<_>>().join("\n")
    }

    /// Repeats an input until what it prints is as wanted.
    fn repeat_until(&mut self, input: &str, is_wanted: impl Fn(&str) -> bool) {
        let start = Instant::now();
        while !is_wanted(&self.ask(input)) {
            assert!(start.elapsed() < Duration::from_secs(60), "waited in vain");
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(self.ask(":stats").contains("optimizer_failures: 0,"));
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
fn the_benchmarks_print_what_python_prints() {
    let answers = [
        ("fib", "9227465"),
        ("mandelbrot", "10985158"),
        ("queens", "14200"),
        ("sieve", "348513"),
        ("spectral_norm", "1274224081"),
    ];
    for (program, answer) in answers {
        let path = format!("{}/pebble/programs/{program}.peb", env!("CARGO_MANIFEST_DIR"));
        let output = Command::new(PEBBLE).arg(path).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{program}: {output:?}");
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), answer, "{program}");
    }
}

#[test]
fn evaluates_expressions_and_statements() {
    let mut prompt = Prompt::new();
    for (input, output) in [
        ("1 + 2 * 3 - -4", "11"),
        ("7 / 2", "3.5"),
        ("7 % 4 + 0.5", "3.5"),
        ("2147483647 + 1", "2147483648.0"),
        ("1 == 1.0 and nil != false and !(2 >= 3)", "true"),
        ("nil or 5", "5"),
        ("floor(sqrt(17))", "4"),
        ("let items = list(3, 7); items[1] = 2; items[0] * items[1] + len(items)", "17"),
        ("fn sign(x) {\n if x < 0 { return -1 } else if x > 0 { return 1 } else { return 0 }\n}", ""),
        ("print(sign(-2.5)); print(sign(0)); sign(items[2])", "-1\n0\n1"),
    ] {
        assert_eq!(prompt.ask(input), output, "{input}");
    }
}

#[test]
fn errors_name_their_place_and_leave_the_prompt_usable() {
    let mut prompt = Prompt::new();
    prompt.ask("fn first(items) {\n let at = 0\n return items[at]\n}");
    let trace = "\n    in first/1 at input:3\n    in top level at input:1";
    assert_eq!(prompt.ask("first(3)"), format!("error: expected a list{trace}"));
    assert_eq!(prompt.ask("first(list(0, 1))"), format!("error: the index is out of range{trace}"));
    assert_eq!(prompt.ask("1 + nil"), "error: expected a number\n    in top level at input:1");
    assert_eq!(prompt.ask("1 + * 2"), "error: input:1: expected a value, found `*`");
    assert_eq!(prompt.ask("later(1)"), "error: there is no function later/1");
    assert_eq!(prompt.ask("fn later(x) { return first(list(1, x)) } later(1)"), "1");
}

#[test]
fn runaway_recursion_is_an_error_with_a_backtrace() {
    let mut prompt = Prompt::new();
    prompt.ask("fn deeper(n) {\n return 1 + deeper(n + 1)\n}");
    for _ in 0..3 {
        let error = prompt.ask("deeper(0)");
        assert!(error.starts_with("error: the recursion is too deep\n"), "{error}");
        assert!(error.contains("in deeper/1 at input:2 (") && error.ends_with(" more"), "{error}");
    }
}

#[test]
fn specialized_code_exits_for_other_types() {
    let mut prompt = Prompt::new();
    prompt.ask("fn twice(x) { return x + x }");
    // Its definition has no branch. Its helpers may well be optimized before it is.
    prompt.repeat_until(&("twice(1); ".repeat(200) + "\n:show twice/1"), |code| code.contains("br i1"));
    let code = prompt.ask(":show twice/1");
    assert!(code.contains("jit_host.frame") && !code.contains("call i64 @operate"), "{code}");
    assert!(!code.contains("fadd") && !code.contains("@seen") && !code.contains("@is_integer"), "{code}");

    assert_eq!(
        prompt.ask("print(twice(21)); print(twice(0.25)); twice(2000000000)"),
        "42\n0.5\n4000000000.0"
    );
    assert!(prompt.ask("twice(nil)").starts_with("error: expected a number\n    in twice/1 at input:1"));
    assert!(!prompt.ask(":stats").contains("exits_taken: 0,"));
}

#[test]
fn a_global_is_a_constant_until_an_assignment_to_it_is_compiled() {
    let mut prompt = Prompt::new();
    prompt.ask("let limit = 20 \n fn next() { return limit + 1 }");
    prompt.repeat_until(&("next(); ".repeat(200) + "\n:show next/0"), |code| !code.contains("$limit"));
    assert_eq!(prompt.ask("next()"), "21");
    assert_eq!(prompt.ask("fn raise() { limit = 30; return next() } print(next()); raise()"), "21\n31");
    assert_eq!(prompt.ask("let limit = 40; fn get() { return limit } raise(); get()"), "30");

    // An assignment may also have been compiled before the `let`.
    prompt.ask("fn reset() { early = 0 } let early = 5; fn get() { return early }");
    assert_eq!(prompt.ask("print(get()); reset(); get()"), "5\n0");
}

#[test]
fn a_running_loop_sees_a_constant_become_a_variable() {
    let mut prompt = Prompt::new();
    prompt.ask("let answer = nil \n fn wait() { while !answer { } return answer }\n:start wait()");
    prompt.repeat_until(":stats", |stats| !stats.contains("loop_entries: 0,"));
    prompt.say("answer = 42");
    assert_eq!(prompt.hear(), "42");
}

#[test]
fn a_redefinition_reaches_a_running_optimized_loop() {
    let mut prompt = Prompt::new();
    prompt
        .ask("fn answer() { return nil }\nfn wait() { while !answer() { } return answer() }\n:start wait()");
    prompt.repeat_until(":stats", |stats| !stats.contains("loop_entries: 0,"));
    prompt.say("fn answer() { return 42 }");
    assert_eq!(prompt.hear(), "42");

    prompt.say(":start while true { }\n:stop");
    assert_eq!(prompt.hear(), "error: interrupted");
}

#[test]
fn ctrl_c_stops_an_endless_loop() {
    let mut prompt = Prompt::new();
    prompt.say("fn spin() { print(1); while true { } }\nspin()");
    assert_eq!(prompt.hear(), "1");
    assert!(
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -INT {}", prompt.process.id()))
            .status()
            .unwrap()
            .success()
    );
    assert!(prompt.ask("").starts_with("error: interrupted\n    in spin/0"));
    assert_eq!(prompt.ask("6 * 7"), "42");
}
