//! What is particular to the processor and to the operating system.

pub(crate) mod arch;
pub(crate) mod os;
pub(crate) mod sync;

/// The target triple of this host.
pub(crate) const TRIPLE: &str = "x86_64-unknown-linux-gnu";

/// Does code for this triple follow this host's conventions? One that names no processor means the host.
pub(crate) fn runs_triple(triple: &str) -> bool {
    let mut parts = triple.split('-');
    let other_convention = ["windows", "darwin", "macos", "uefi", "cygwin", "mingw", "gnux32"];
    matches!(parts.next(), Some("x86_64" | "amd64" | "unknown"))
        && !parts.any(|part| other_convention.iter().any(|other| part.starts_with(other)))
}
