//! Output that is full or closed.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::folder::Folder;

const MAIN: &str = "define i32 @main() { ret i32 0 }";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Full,
    ClosedPipe,
    Closed,
}

const FAULTS: [Fault; 3] = [Fault::Full, Fault::ClosedPipe, Fault::Closed];

/// The status and the messages of a run in which a descriptor has a fault.
fn run_with(folder: &Folder, arguments: &str, descriptor: i32, fault: Fault) -> (Option<i32>, String) {
    let mut command = folder.command(arguments);
    let sink: Stdio = match fault {
        Fault::Full => File::create("/dev/full").unwrap().into(),
        Fault::ClosedPipe => io::pipe().unwrap().1.into(),
        Fault::Closed => {
            // SAFETY: the child only closes a descriptor.
            unsafe { command.pre_exec(move || Ok(_ = libc::close(descriptor))) };
            Stdio::null()
        }
    };
    let redirect = if descriptor == 1 { Command::stdout::<Stdio> } else { Command::stderr };
    let done = redirect(&mut command, sink).output().unwrap();
    (done.status.code(), String::from_utf8(done.stderr).unwrap())
}

#[test]
fn every_command_says_that_it_cannot_write_standard_output() {
    let folder = Folder::with(&[("a.ll", MAIN)]);
    let commands = [
        "--help",
        "--version",
        "demo",
        "stress --seconds 1",
        "print a.ll",
        "opt a.ll",
        "link a.ll",
        "extract a.ll --function main",
        "renumber a.ll --map 1=2",
        "show a.ll --function main",
        "run a.ll --dump-current -",
    ];
    for (arguments, fault) in commands.into_iter().flat_map(|it| FAULTS.map(|fault| (it, fault))) {
        let (status, messages) = run_with(&folder, arguments, 1, fault);
        let is_reported = messages.starts_with("error: cannot write standard output: ");
        assert!(status == Some(1) && is_reported, "{arguments}, {fault:?}: {status:?} {messages}");
    }
}

#[test]
fn the_status_tells_what_standard_error_cannot() {
    let trap = "define i32 @main() { call void @llvm.trap() \n ret i32 0 }";
    let folder = Folder::with(&[("a.ll", MAIN), ("trap.ll", trap)]);
    for fault in FAULTS {
        let runs =
            [("run a.ll", 0), ("run a.ll --stats", 1), ("check no.ll", 1), ("no", 2), ("run trap.ll", 132)];
        for (arguments, status) in runs {
            assert_eq!(run_with(&folder, arguments, 2, fault).0, Some(status), "{arguments}, {fault:?}");
        }
    }
}

#[test]
fn a_report_that_cannot_be_written_is_an_error_and_leaves_its_file_in_place() {
    let folder = Folder::with(&[("a.ll", MAIN)]);
    // It names the run's standard output, which is a pipe without a reader.
    symlink("/proc/self/fd/1", folder.path().join("out.ll")).unwrap();
    for option in ["--stats-json", "--trace", "--dump-pristine", "--dump-current"] {
        let (status, messages) =
            run_with(&folder, &format!("run a.ll {option} out.ll"), 1, Fault::ClosedPipe);
        let is_reported = messages.lines().count() == 1 && messages.contains("out.ll: Broken pipe");
        assert!(status == Some(1) && is_reported, "{option}: {status:?} {messages}");
    }
    assert!(Command::new("mkfifo").arg(folder.path().join("queue.ll")).status().unwrap().success());
    let queue = folder.path().join("queue.ll");
    std::thread::scope(|threads| {
        threads.spawn(|| assert!(std::fs::read_to_string(&queue).unwrap().contains("@main")));
        folder.output("print a.ll -o queue.ll");
    });
    assert!(queue.metadata().unwrap().file_type().is_fifo());
}
