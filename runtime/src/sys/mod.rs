//! What is particular to the processor and to the operating system. Each processor has a folder with the same
//! exports, and the rest of the runtime reaches those through [`arch`].

#[cfg(target_arch = "aarch64")]
pub(crate) mod aarch64;
pub(crate) mod arch;
pub(crate) mod os;
pub(crate) mod sync;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86_64;

#[cfg(target_arch = "aarch64")]
pub(crate) use aarch64 as processor;
pub(crate) use processor::TRIPLE;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_64 as processor;

/// Does code for this triple follow this host's conventions? One that names no processor means the host.
pub(crate) fn runs_triple(triple: &str) -> bool {
    let mut parts = triple.split('-');
    let other_convention =
        ["windows", "darwin", "macos", "uefi", "cygwin", "mingw", "gnux32", "gnu_ilp32", "ios"];
    parts.next().is_some_and(|name| name == "unknown" || processor::NAMES.contains(&name))
        && !parts.any(|part| other_convention.iter().any(|other| part.starts_with(other)))
}
