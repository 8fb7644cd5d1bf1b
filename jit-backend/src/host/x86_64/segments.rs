//! The bases of the `fs` and `gs` segments, from which the pointers of two address spaces count.

use std::arch::asm;

/// The address spaces whose pointers count from the base of a segment register.
pub(super) const GS_SPACE: u32 = 256;
pub(super) const FS_SPACE: u32 = 257;

/// The C function without arguments that gives an address space's base on this thread, unless that is always 0.
#[inline]
pub(crate) fn base_routine(address_space: u32) -> Option<*const ()> {
    match address_space {
        FS_SPACE => Some(base::<true> as _),
        GS_SPACE => Some(base::<false> as _),
        _ => None,
    }
}

extern "C" fn base<const IS_FS: bool>() -> usize {
    const HWCAP2_FSGSBASE: u64 = 2;
    const ARCH_GET_FS: usize = 0x1003;
    const ARCH_GET_GS: usize = 0x1004;
    let mut base = 0;
    // SAFETY: the instructions only read a register, where the kernel allows it. The system call writes one word.
    unsafe {
        match (libc::getauxval(libc::AT_HWCAP2) & HWCAP2_FSGSBASE != 0, IS_FS) {
            (true, true) => asm!("rdfsbase {}", out(reg) base, options(nomem, nostack)),
            (true, false) => asm!("rdgsbase {}", out(reg) base, options(nomem, nostack)),
            _ => {
                _ = libc::syscall(
                    libc::SYS_arch_prctl,
                    if IS_FS { ARCH_GET_FS } else { ARCH_GET_GS },
                    &raw mut base,
                )
            }
        }
    }
    base
}
