//! The file in which `perf` looks for the names of generated code.

use std::fs::File;
use std::io::Write;
use std::ops::Range;

use super::Tier;
use crate::process::error::{Error, Result};

pub(super) struct PerfMap(File);

impl PerfMap {
    pub(super) fn open() -> Result<Self> {
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let opened = File::options().create(true).append(true).open(&path);
        opened.map(Self).map_err(|cause| Error::System(format!("cannot write {path}: {cause}")))
    }

    pub(super) fn add(&self, range: Range<usize>, name: &str, tier: Tier) {
        let suffix = if tier == Tier::Baseline { " (baseline)" } else { "" };
        let line = format!("{:x} {:x} {}{suffix}\n", range.start, range.len(), name.escape_debug());
        // A profile that lacks a name is no reason to stop the program.
        _ = (&self.0).write_all(line.as_bytes());
    }
}
