//! Publishes edits to the modules' files while the program runs.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use jit_host::Host;
use jit_host::ir::{Module, Name, Types, Unit};

use crate::Result;
use crate::output::remark;

/// Looking at the path, and not at an open file, also sees a save that renames another file over it.
const INTERVAL: Duration = Duration::from_millis(25);

/// Tells one version of a file from the next.
type Stamp = Option<(u64, u64, i64, i64)>;

pub struct Watcher {
    /// Each file as the user named it, and wherever the program moves its working directory.
    paths: Vec<(PathBuf, PathBuf)>,
    last_read: Vec<Stamp>,
}

impl Watcher {
    pub fn new(paths: &[PathBuf]) -> Result<Self> {
        if paths.iter().any(|path| path == "-") {
            return Err("standard input cannot be watched".into());
        }
        let paths =
            paths.iter().map(|path| Ok((path.clone(), std::path::absolute(path)?))).collect::<Result<_>>()?;
        Ok(Self { paths, last_read: Vec::new() })
    }

    fn stamps(&self) -> Vec<Stamp> {
        let stamp = |file: fs::Metadata| (file.ino(), file.size(), file.ctime(), file.ctime_nsec());
        self.paths.iter().map(|(_, path)| fs::metadata(path).ok().map(stamp)).collect()
    }

    /// Reads and links the files as they are now. Each is the same unit every time.
    pub fn read(&mut self, types: &Types) -> Result<Module> {
        self.last_read = self.stamps();
        let read = |(position, (name, path)): (usize, &(PathBuf, PathBuf))| {
            let bytes = fs::read(path).map_err(|cause| format!("{}: {cause}", name.display()))?;
            let mut module = Module::read(types, &name.to_string_lossy(), &bytes)?;
            module.set_unit(Unit::derived_from(position.to_le_bytes()));
            Ok(module)
        };
        super::link(self.paths.iter().enumerate().map(read).collect::<Result<_>>()?)
    }

    pub fn follow(mut self, host: &Host, unit: Unit) {
        let mut before = self.last_read.clone();
        loop {
            thread::sleep(INTERVAL);
            let now = self.stamps();
            // A file that is still changing is still being written.
            if now != self.last_read && now == before {
                match self.reload(host, unit) {
                    Ok(changed) if changed.is_empty() => remark("jit-host: no function changed"),
                    Ok(changed) => remark(format_args!("jit-host: published {changed}")),
                    Err(error) => {
                        crate::complain(format_args!("{error}\njit-host: the old code keeps running"))
                    }
                }
            }
            before = now;
        }
    }

    fn reload(&mut self, host: &Host, unit: Unit) -> Result<String> {
        let module = self.read(host.types())?;
        if module.find("main").is_err() {
            return Err(format!("{} has no @main; it may be half written", module.name).into());
        }
        let (old, changed) = (host.pristine_module()?, host.reload(unit, module.clone())?);
        let type_in = |module: &Module, name: &str| Some(module[module.find(name).ok()?].value_type());
        let describe = |name: &Name| match &**name {
            "main" => "@main (whose running call goes on in its old code)".into(),
            _ if type_in(&old, name).is_some_and(|before| Some(before) != type_in(&module, name)) => {
                format!(
                    "@{} (with another signature, so calls under way go on calling the old one)",
                    name.escape_debug()
                )
            }
            _ => format!("@{}", name.escape_debug()),
        };
        Ok(changed.iter().map(describe).collect::<Vec<_>>().join(", "))
    }
}
