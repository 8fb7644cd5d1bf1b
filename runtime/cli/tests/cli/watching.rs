//! `jit-host run --watch`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::folder::Folder;

/// Calls `@step` for each byte of its input.
const MAIN: &str = "
    declare i32 @getchar()
    declare i32 @fflush(ptr)
    define i32 @main() {
      br label %again
    again:
      %byte = call i32 @getchar()
      %is_end = icmp slt i32 %byte, 0
      br i1 %is_end, label %done, label %work
    work:
      call void @step()
      call i32 @fflush(ptr null)
      br label %again
    done:
      ret i32 0
    }";

/// A `@step` that adds to a static counter and prints it after a word of three letters.
fn step(word: &str, amount: i32) -> String {
    format!(
        "declare i32 @printf(ptr, ...)
         @count = internal global i32 0
         @.str = private unnamed_addr constant [8 x i8] c\"{word} %d\\0A\\00\"
         define void @step() {{
           %old = load i32, ptr @count
           %new = add i32 %old, {amount}
           store i32 %new, ptr @count
           call i32 (ptr, ...) @printf(ptr @.str, i32 %new)
           ret void
         }}"
    )
}

struct Watched {
    folder: Folder,
    process: Child,
    output: Receiver<String>,
    messages: Receiver<String>,
}

fn lines_of(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    std::thread::spawn(move || BufReader::new(pipe).lines().try_for_each(|line| sender.send(line.unwrap())));
    lines
}

#[track_caller]
fn next(lines: &Receiver<String>) -> String {
    lines.recv_timeout(Duration::from_secs(60)).unwrap()
}

impl Watched {
    /// Starts a program whose first step prints `one 1`.
    fn start(files: &[(&str, &str)]) -> Self {
        let folder = Folder::with(files);
        let mut command = crate::target::program(env!("CARGO_BIN_EXE_jit-host"));
        command.args(["run", "--watch"]).args(files.iter().map(|(name, _)| name)).current_dir(folder.path());
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (output, messages) =
            (lines_of(process.stdout.take().unwrap()), lines_of(process.stderr.take().unwrap()));
        let mut watched = Self { folder, process, output, messages };
        assert_eq!(watched.step(), "one 1");
        watched
    }

    fn step(&mut self) -> String {
        self.process.stdin.as_mut().unwrap().write_all(b".").unwrap();
        next(&self.output)
    }

    /// Saves as most editors do, and returns what the command says to that.
    fn save(&self, name: &str, text: &str) -> String {
        let draft = self.folder.path().join("draft");
        fs::write(&draft, text).and_then(|()| fs::rename(draft, self.folder.path().join(name))).unwrap();
        self.verdict()
    }

    fn verdict(&self) -> String {
        let mut said = String::new();
        while !said.contains("jit-host: ") {
            said += &next(&self.messages);
        }
        said
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn a_running_loop_sees_each_edit_and_variables_keep_their_values() {
    let mut watched = Watched::start(&[("main.ll", &(step("one", 1) + MAIN))]);
    assert_eq!(watched.save("main.ll", &(step("two", 10) + MAIN)), "jit-host: published @step");
    assert_eq!(watched.step(), "two 11");

    let mut in_place = fs::File::options().write(true).open(watched.folder.path().join("main.ll")).unwrap();
    in_place.write_all((step("one", 20) + MAIN).as_bytes()).unwrap();
    assert_eq!(watched.verdict(), "jit-host: published @step");
    assert_eq!(watched.step(), "one 31");
}

#[test]
fn strings_match_by_content_however_they_are_numbered() {
    let mut watched = Watched::start(&[("main.ll", &(step("one", 1) + MAIN))]);
    let renumbered = step("one", 1).replace("@.str", "@.str.1")
        + "@.str = private unnamed_addr constant [2 x i8] c\"x\\00\"\n"
        + MAIN;
    assert_eq!(watched.save("main.ll", &renumbered), "jit-host: no function changed");
    let added = renumbered + "define ptr @other() { ret ptr @.str }";
    assert_eq!(watched.save("main.ll", &added), "jit-host: published @other");
    assert_eq!(watched.step(), "one 2");
}

#[test]
fn after_a_bad_edit_the_old_code_keeps_running() {
    let mut watched = Watched::start(&[("main.ll", &(step("one", 1) + MAIN))]);
    let good = step("two", 100) + MAIN;
    let bad_edits = [
        (good.replace("add i32", "add i33"), "main.ll:6:"),
        (good[..good.len() / 2].into(), "main.ll:"),
        (String::new(), "half written"),
        (good.replace("global i32", "global i64"), "its size was 4 bytes and is now 8"),
        (good.replace("printf", "printg"), "undefined symbol @printg"),
    ];
    for (count, (text, why)) in (2..).zip(bad_edits) {
        let said = watched.save("main.ll", &text);
        assert!(said.contains(why) && said.ends_with("the old code keeps running"), "{said}");
        assert_eq!(watched.step(), format!("one {count}"));
    }
    watched.save("main.ll", &good);
    assert_eq!(watched.step(), "two 106");
}

#[test]
fn each_of_several_files_keeps_its_own_statics() {
    let main = |word, amount| {
        let own = step(word, amount).replace("@step", "@own_step");
        format!(
            "declare void @step()\n{own}{}",
            MAIN.replace("call void @step()", "call void @step()\ncall void @own_step()")
        )
    };
    let mut watched = Watched::start(&[("main.ll", &main("own", 500)), ("step.ll", &step("one", 1))]);
    assert_eq!(next(&watched.output), "own 500");
    assert_eq!(watched.save("step.ll", &step("two", 10)), "jit-host: published @step");
    assert_eq!([watched.step(), next(&watched.output)], ["two 11", "own 1000"]);
    assert_eq!(watched.save("main.ll", &main("new", 1)), "jit-host: published @own_step");
    assert_eq!([watched.step(), next(&watched.output)], ["two 21", "new 1001"]);
}

#[test]
fn callers_are_published_again_when_a_promise_to_them_is_gone() {
    let text = |amount: &str| {
        let step = step("one", 1)
            .replace("%new = add i32 %old, 1", "%by = call i32 @amount()\n%new = add i32 %old, %by");
        format!("{step}{MAIN}\ndefine internal i32 @amount() {amount}")
    };
    let mut watched = Watched::start(&[("main.ll", &text("memory(none) { ret i32 1 }"))]);
    let said =
        watched.save("main.ll", &text("{ %n = load i32, ptr @count \n %m = add i32 %n, 5 \n ret i32 %m }"));
    assert_eq!((&*said, &*watched.step()), ("jit-host: published @step, @amount", "one 7"));
}
