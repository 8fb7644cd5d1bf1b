//! Everything that is particular to x86-64 Linux: stubs, trampolines, frames, signals and barriers.

pub(crate) mod calls;
pub(crate) mod disassembly;
pub(crate) mod frames;
pub(crate) mod signals;
pub(crate) mod stubs;
pub(crate) mod system;
pub(crate) mod trampolines;

/// The target triple of this host.
pub(crate) const TRIPLE: &str = "x86_64-unknown-linux-gnu";

/// Does code for this triple follow this host's conventions? One that names no processor means the host.
pub(crate) fn runs_triple(triple: &str) -> bool {
    let mut parts = triple.split('-');
    let other_convention = ["windows", "darwin", "macos", "uefi", "cygwin", "mingw", "gnux32"];
    matches!(parts.next(), Some("x86_64" | "amd64" | "unknown"))
        && !parts.any(|part| other_convention.iter().any(|other| part.starts_with(other)))
}
