//! A temporary folder with some files, in which to run the command.

use std::path::Path;
use std::process::{Command, Stdio};

pub struct Folder(tempfile::TempDir);

/// How a run of the command ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub output: String,
    pub messages: String,
}

impl Folder {
    /// A folder that has a file for each name and content.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, content)| std::fs::write(folder.path().join(name), content).unwrap());
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The content of a JSON file here.
    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&std::fs::read(self.path().join(name)).unwrap()).unwrap()
    }

    /// `jit-host` with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = crate::target::program(env!("CARGO_BIN_EXE_jit-host"));
        command.args(arguments.split(' ')).current_dir(self.path()).stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        let done = self.command(arguments).output().unwrap();
        let [output, messages] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: done.status.code(), output, messages }
    }

    /// What a run prints, which must succeed without a message.
    #[track_caller]
    pub fn output(&self, arguments: &str) -> String {
        let outcome = self.run(arguments);
        assert!(outcome.status == Some(0) && outcome.messages.is_empty(), "{arguments}: {outcome:?}");
        outcome.output
    }

    /// Checks that a run ends with this status and no output, and has this in its message.
    #[track_caller]
    pub fn assert_fails(&self, arguments: &str, status: i32, message: &str) {
        let outcome = self.run(arguments);
        let is_as_expected = outcome.status == Some(status) && outcome.messages.contains(message);
        assert!(is_as_expected && outcome.output.is_empty(), "{arguments}: {outcome:?}");
    }
}
