//! The timeline of `--trace`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};

use tracing_chrome::{ChromeLayerBuilder, FlushGuard};
use tracing_subscriber::prelude::*;

use crate::Result;
use crate::output::cannot_write;

pub struct Trace {
    path: PathBuf,
    writer: FlushGuard,
    failure: Receiver<io::Error>,
}

impl Trace {
    pub fn start(path: &Path) -> Result<Self> {
        let file = File::create(path).map_err(|cause| cannot_write(path.display(), cause))?;
        let (sender, failure) = mpsc::channel();
        let sink = Sink { file: Some(file), failure: sender };
        let builder = ChromeLayerBuilder::new().writer(sink).include_args(true).include_locations(false);
        let (layer, writer) = super::process::spawn_helper("trace", || builder.build())?
            .join()
            .map_err(|_| "cannot start tracing")?;
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?;
        Ok(Self { path: path.into(), writer, failure })
    }

    pub fn finish(self) -> Result {
        drop(self.writer);
        self.failure.try_recv().map_or(Ok(()), |cause| Err(cannot_write(self.path.display(), cause)))
    }
}

/// The library panics if a write fails, so this keeps the first failure from it and discards the rest.
struct Sink {
    file: Option<File>,
    failure: Sender<io::Error>,
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(Err(cause)) = self.file.as_mut().map(|file| file.write_all(bytes)) {
            self.file = None;
            _ = self.failure.send(cause);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
