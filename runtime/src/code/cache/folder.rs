//! Pieces of bytes under keys, in a folder that many processes share.
//!
//! Each process gathers its new pieces into a *pack*, which it writes whole and renames into place. A pack is the number of its
//! pieces, an index in the order of their keys, and the pieces. Each checksum covers its key too. So whatever has
//! become of a file, a piece is either right or missing.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::ops::{Deref, Range};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{SystemTime, UNIX_EPOCH};

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::process::locks::Lock;
use crate::process::threads;
use crate::sys::os;

/// Only files that end so are ever read or removed.
const SUFFIX: &str = ".jhc";
/// New pieces are written once they add up to this.
const PACK_BYTES: usize = 4 << 20;
/// Once there are so many packs of less than this size, the next takes them in.
const MOST_SMALL: usize = 8;
const SMALL_BYTES: u64 = 256 << 10;
/// Once so much is in memory, pieces are read one by one.
const MOST_LOADED: u64 = 64 << 20;

/// A key, an offset, a length and a checksum.
type Row = [u8; 32];

pub(super) struct Folder {
    path: PathBuf,
    /// The start of the name of each pack that this process can use.
    prefix: String,
    limit: u64,
    /// Whoever ends the process must wait for a write that is under way. It is taken before the state.
    writing: Lock<()>,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    /// The newest is first, and counts before the others.
    packs: Vec<Pack>,
    new: FxHashMap<u128, Piece>,
    new_bytes: usize,
    /// Who wants to hear of the next new piece.
    watcher: Option<Thread>,
}

struct Pack {
    path: PathBuf,
    size: u64,
    index: Vec<Row>,
    /// It is read when one of its pieces is first wanted.
    content: Option<Arc<Vec<u8>>>,
}

#[derive(Clone)]
pub(crate) struct Piece(Arc<Vec<u8>>, Range<usize>);

impl Piece {
    /// Its last bytes.
    pub(super) fn last(&self, count: usize) -> Self {
        Self(Arc::clone(&self.0), self.1.end - count..self.1.end)
    }
}

impl Deref for Piece {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

fn checksum(key: u128, bytes: &[u8]) -> u64 {
    xxh3_64_with_seed(bytes, key as u64 ^ (key >> u64::BITS) as u64)
}

fn key_of(row: &Row) -> u128 {
    u128::from_le_bytes(row.as_chunks().0[0])
}

/// Could nobody else have written it?
fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == os::effective_user() && metadata.mode() & 0o022 == 0
}

impl Folder {
    /// Makes the folder if need be. Only packs of this `kind` are read.
    pub(super) fn open(path: &Path, kind: u64, limit: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        // The program may change its working directory.
        let (path, prefix) = (fs::canonicalize(path)?, format!("{kind:016x}-"));
        if !is_private(&fs::metadata(&path)?) {
            return Err(io::Error::other("another user can write to it, and it would hold code"));
        }
        let mut files = files_in(&path)?;
        files.retain(|file| {
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
        });
        files.sort_unstable();
        let packs = files.into_iter().rev().filter_map(|file| Pack::open(file).ok()).collect();
        let folder = Self { path, prefix, limit, writing: Lock::default(), state: Lock::default() };
        folder.state.with(|state| state.packs = packs);
        Ok(folder)
    }

    pub(super) fn get(&self, key: u128) -> Option<Piece> {
        self.state.with(|state| state.new.get(&key).cloned().or_else(|| Some(state.find(key)?.1)))
    }

    pub(super) fn put(&self, key: u128, bytes: Vec<u8>) {
        let is_due = self.state.with(|state| {
            let range = 0..bytes.len();
            state.new_bytes += bytes.len();
            state.new.insert(key, Piece(Arc::new(bytes), range));
            if let Some(watcher) = state.watcher.take() {
                watcher.unpark();
            }
            state.new_bytes >= PACK_BYTES
        });
        if is_due {
            self.write();
        }
    }

    pub(super) fn watch_for_news(&self) -> bool {
        self.state.with(|state| {
            state.watcher = state.new.is_empty().then(thread::current);
            state.watcher.is_none()
        })
    }

    /// Writes the new pieces. If that fails, as on a full disk, they are only compiled again.
    pub(super) fn write(&self) {
        self.writing.with(|()| {
            let (mut pieces, absorbed) = self.state.with(State::take_news);
            // Going past the process's limit would raise a signal.
            keep_what_fits(&mut pieces, self.limit.min(os::file_size_limit()).min(u32::MAX.into()));
            if pieces.is_empty() {
                return;
            }
            pieces.sort_unstable_by_key(|&(key, _)| key);
            let written = discreetly(|| self.write_pack(&pieces).and_then(Pack::open));
            if written.is_ok() {
                for file in &absorbed {
                    _ = fs::remove_file(file);
                }
            }
            let left = discreetly(|| self.make_room()).unwrap_or_default();
            self.state.with(|state| {
                state.packs.splice(..0, written);
                state.packs.retain(|pack| left.contains(&pack.path));
            });
        });
    }

    fn write_pack(&self, pieces: &[(u128, Piece)]) -> io::Result<PathBuf> {
        let start = size_of::<u32>() + pieces.len() * size_of::<Row>();
        let (mut index, mut offset) = (Vec::with_capacity(start), start);
        index.extend((pieces.len() as u32).to_le_bytes());
        for (key, piece) in pieces {
            index.extend(key.to_le_bytes());
            index.extend([offset as u32, piece.len() as u32].map(u32::to_le_bytes).as_flattened());
            index.extend(checksum(*key, piece).to_le_bytes());
            offset += piece.len();
        }
        let draft = tempfile::Builder::new().prefix("draft-").suffix(SUFFIX).tempfile_in(&self.path)?;
        let mut out = io::BufWriter::with_capacity(128 << 10, draft);
        out.write_all(&index)?;
        pieces.iter().try_for_each(|(_, piece)| out.write_all(piece))?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let path = self.path.join(format!("{}{now:016x}-{}{SUFFIX}", self.prefix, std::process::id()));
        out.into_inner()?.persist(&path)?;
        Ok(path)
    }

    /// Removes what was used least recently, drafts that were abandoned too, and returns what is left.
    fn make_room(&self) -> io::Result<Vec<PathBuf>> {
        let described =
            |file: PathBuf| fs::metadata(&file).and_then(|it| Ok((it.modified()?, it.len(), file))).ok();
        let mut files: Vec<_> = files_in(&self.path)?.into_iter().filter_map(described).collect();
        files.sort_unstable();
        let (mut left, mut bytes) = (Vec::new(), 0);
        for (_, size, file) in files.into_iter().rev() {
            bytes += size;
            if bytes <= self.limit {
                left.push(file);
            } else {
                _ = fs::remove_file(file);
            }
        }
        Ok(left)
    }
}

/// Leaves as many of the first pieces as a pack of so many bytes can hold.
fn keep_what_fits(pieces: &mut Vec<(u128, Piece)>, bytes: u64) {
    let mut room = bytes.saturating_sub(size_of::<u32>() as u64);
    pieces.retain(|(_, piece)| {
        let left = room.checked_sub((size_of::<Row>() + piece.len()) as u64);
        room = left.unwrap_or(room);
        left.is_some()
    });
}

/// A program may count on getting the lowest free descriptor, or close any. So only its own threads open files among its own.
fn discreetly<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    if threads::is_attached() { work() } else { os::with_own_descriptors(work)? }
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let files = fs::read_dir(folder)?
        .filter_map(Result::ok)
        .filter(|entry| entry.file_type().is_ok_and(|it| it.is_file()));
    Ok(files
        .filter(|entry| entry.file_name().as_encoded_bytes().ends_with(SUFFIX.as_bytes()))
        .map(|entry| entry.path())
        .collect())
}

impl State {
    /// A piece, and the position of its pack.
    fn find(&mut self, key: u128) -> Option<(usize, Piece)> {
        for position in 0..self.packs.len() {
            let Ok(row) = self.packs[position].index.binary_search_by_key(&key, key_of) else { continue };
            if self.packs[position].content.is_none() {
                let loaded: u64 = self.packs.iter().filter(|it| it.content.is_some()).map(|it| it.size).sum();
                let pack = &mut self.packs[position];
                if loaded + pack.size <= MOST_LOADED {
                    pack.content = Some(pack.read(0..pack.size as usize).unwrap_or_default());
                }
            }
            if let Some(piece) = self.packs[position].piece(row) {
                return Some((position, piece));
            }
        }
        None
    }

    /// The new pieces, and after them, if it is time, those of the small packs, with their files.
    fn take_news(&mut self) -> (Vec<(u128, Piece)>, Vec<PathBuf>) {
        let (new, mut old, mut absorbed) = (std::mem::take(&mut self.new), Vec::new(), Vec::new());
        self.new_bytes = 0;
        let small: Vec<_> = (0..self.packs.len()).filter(|&it| self.packs[it].size < SMALL_BYTES).collect();
        if !new.is_empty() && small.len() >= MOST_SMALL {
            for position in small {
                for key in self.packs[position].index.iter().map(key_of).collect::<Vec<_>>() {
                    if let Some((newest, piece)) = self.find(key)
                        && newest == position
                        && !new.contains_key(&key)
                    {
                        old.push((key, piece));
                    }
                }
                absorbed.push(self.packs[position].path.clone());
            }
        }
        (new.into_iter().chain(old).collect(), absorbed)
    }
}

impl Pack {
    /// No descriptor is kept, since the program may close any.
    fn file(path: &Path) -> io::Result<(File, u64)> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if is_private(&metadata) {
            Ok((file, metadata.len()))
        } else {
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }

    fn open(path: PathBuf) -> io::Result<Self> {
        let ((mut file, size), mut count) = (Self::file(&path)?, [0; size_of::<u32>()]);
        file.read_exact(&mut count)?;
        let mut index =
            vec![Row::default(); (u32::from_le_bytes(count) as usize).min(size as usize / size_of::<Row>())];
        file.read_exact(index.as_flattened_mut())?;
        Ok(Self { path, size, index, content: None })
    }

    fn piece(&self, row: usize) -> Option<Piece> {
        let (row, (words, _)) = (&self.index[row], self.index[row].as_chunks::<4>());
        let [offset, length] = [4, 5].map(|word| u32::from_le_bytes(words[word]) as usize);
        let (content, range) = match &self.content {
            Some(content) => (Arc::clone(content), offset..offset + length),
            None => (self.read(offset..offset + length).ok()?, 0..length),
        };
        let sum = checksum(key_of(row), content.get(range.clone())?);
        row.ends_with(&sum.to_le_bytes()).then_some(Piece(content, range))
    }

    /// As many of these bytes as it has. The time of a file's last change is that of its last use.
    fn read(&self, range: Range<usize>) -> io::Result<Arc<Vec<u8>>> {
        let mut content = Vec::with_capacity(range.len().min(self.size as usize));
        discreetly(|| {
            let (mut file, _) = Self::file(&self.path)?;
            _ = file.set_modified(SystemTime::now());
            file.seek(io::SeekFrom::Start(range.start as u64))?;
            file.take(range.len() as u64).read_to_end(&mut content)
        })?;
        Ok(Arc::new(content))
    }
}
