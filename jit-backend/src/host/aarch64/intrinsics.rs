//! `llvm.aarch64.*`, and the portable intrinsics that read a register of the system. Each is one instruction of
//! [assembly](super::assembly). Front ends spell the plain operations of NEON in vector IR, and the others are refused.

use jit_host_ir::InlineAsm;

/// Each name without `llvm.`, its constraints and its template.
const TABLE: &[(&str, &str, &str)] = &[
    ("aarch64.clrex", "", "clrex"),
    ("aarch64.dmb", "i", "dmb $0"),
    ("aarch64.dsb", "i", "dsb $0"),
    ("aarch64.isb", "i", "isb $0"),
    ("aarch64.hint", "i", "hint $0"),
    // It is only a hint, and is dropped.
    ("aarch64.prefetch", "r,i,i,i,i", ""),
    ("aarch64.break", "i", "brk $0"),
    ("aarch64.get.fpcr", "=r", "mrs $0, fpcr"),
    ("aarch64.get.fpsr", "=r", "mrs $0, fpsr"),
    ("aarch64.set.fpcr", "r", "msr fpcr, $0"),
    ("aarch64.set.fpsr", "r", "msr fpsr, $0"),
    ("readcyclecounter", "=r", "mrs $0, cntvct_el0"),
    ("readsteadycounter", "=r", "mrs $0, cntvct_el0"),
    ("thread.pointer", "=r", "mrs $0, tpidr_el0"),
    ("thread.pointer.p0", "=r", "mrs $0, tpidr_el0"),
];

fn row(name: &str) -> Option<(&'static str, &'static str)> {
    let name = name.strip_prefix("llvm.")?;
    TABLE.iter().find(|row| row.0 == name).map(|&(_, constraints, template)| (constraints, template))
}

/// Does the table have the intrinsic with this name?
pub(crate) fn is_listed(name: &str) -> bool {
    row(name).is_some()
}

/// Does the intrinsic with this name become plain instructions?
pub(crate) fn is_spelled_out(_name: &str) -> bool {
    false
}

pub(super) fn assembly(name: &str) -> Option<InlineAsm> {
    let (constraints, template) = row(name)?;
    Some(InlineAsm {
        template: template.as_bytes().into(),
        constraints: constraints.into(),
        side_effect: true,
        align_stack: false,
        intel_dialect: false,
        unwind: false,
    })
}
