//! What becomes of each attribute, calling convention, operand bundle and section name.
//!
//! Whatever is not listed is refused. The exceptions are the two kinds of name that a program may make up, and
//! that mean nothing to LLVM or the linker unless they are listed: keys of string attributes, and section names.
//! docs/supported.md repeats the table, and a test holds it to that.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// What compiled code does about a construct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// What LLVM's code does.
    Honoured,
    /// Perhaps nothing, and a well-defined program cannot tell: it is a promise, a hint, or a defence.
    Harmless,
    Refused,
}

/// What a name is the name of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Attribute,
    StringAttribute,
    Convention,
    Bundle,
    /// A name stands for those that go on after a dot too.
    Section,
}

/// Some names, with spaces between them.
pub(crate) type Row = (Subject, Verdict, &'static str);

use Subject::*;
use Verdict::*;

#[rustfmt::skip]
const TABLE: &[Row] = &[
    (Attribute, Honoured, "align alignstack byval elementtype inreg nest nobuiltin null_pointer_is_valid \
        returns_twice signext sret strictfp swifterror swiftself uwtable zeroext"),
    (Attribute, Harmless, "allocalign allockind allocptr allocsize alwaysinline argmemonly builtin byref \
        captures cold convergent coro_elide_safe coro_only_destroy_when_complete dead_on_return \
        dead_on_unwind dereferenceable dereferenceable_or_null disable_sanitizer_instrumentation \
        fn_ret_thunk_extern hot immarg inaccessiblemem_or_argmemonly inaccessiblememonly initializes \
        inlinehint jumptable memory minsize mustprogress noalias nocallback nocapture nocf_check \
        nocreateundeforpoison nodivergencesource noduplicate noext nofpclass nofree noimplicitfloat noinline \
        nomerge nonlazybind nonnull noprofile norecurse noredzone noreturn nosanitize_bounds \
        nosanitize_coverage nosync noundef nounwind optdebug optforfuzzing optnone optsize range readnone \
        readonly returned safestack sanitize_address sanitize_alloc_token sanitize_hwaddress sanitize_memory \
        sanitize_memtag sanitize_numerical_stability sanitize_realtime sanitize_realtime_blocking \
        sanitize_thread sanitize_type shadowcallstack skipprofile speculatable speculative_load_hardening \
        ssp sspreq sspstrong vscale_range willreturn writable writeonly"),
    (Attribute, Refused, "hybrid_patchable inalloca naked preallocated presplitcoroutine swiftasync"),

    (StringAttribute, Honoured, "frame-pointer min-legal-vector-width prefer-vector-width probe-stack \
        target-cpu target-features tune-cpu"),
    (StringAttribute, Harmless, "denormal-fp-math denormal-fp-math-f32 disable-tail-calls \
        no-realign-stack no-stack-arg-probe reciprocal-estimates stack-probe-size \
        warn-stack-size zero-call-used-regs"),
    (StringAttribute, Refused, "bss-section data-section fentry-call function-instrument \
        instrument-function-entry instrument-function-entry-inlined instrument-function-exit \
        instrument-function-exit-inlined no_callee_saved_registers no_caller_saved_registers \
        patchable-function patchable-function-entry patchable-function-prefix relro-section rodata-section \
        split-stack stackrealign trap-func-name use-soft-float xray-instruction-threshold"),

    (Convention, Honoured, "ccc coldcc fastcc ghccc preserve_allcc preserve_mostcc preserve_nonecc swiftcc \
        tailcc"),

    (Bundle, Harmless, "convergencectrl deopt kcfi"),

    (Section, Honoured, ".ctors .dtors .fini_array .init_array .preinit_array"),
    (Section, Refused, ".dynamic .dynstr .dynsym .eh_frame .eh_frame_hdr .fini .gnu.hash .got .hash .init \
        .interp .jcr .plt .rela"),
];

/// Of the two address spaces whose pointers have 32 bits, the one that is widened by its sign.
pub(crate) const SIGNED_SHORT_SPACE: u32 = 270;

#[inline]
pub(crate) fn verdict(subject: Subject, name: &str) -> Verdict {
    static INDEX: LazyLock<[FxHashMap<&str, Verdict>; Section as usize + 1]> = LazyLock::new(|| {
        let mut index: [FxHashMap<_, _>; _] = Default::default();
        for &(subject, verdict, names) in TABLE.iter().chain(crate::host::SUPPORT) {
            index[subject as usize].extend(names.split(' ').map(|name| (name, verdict)));
        }
        index
    });
    let listed = |name| INDEX[subject as usize].get(name).copied();
    match subject {
        Attribute | Convention | Bundle => listed(name).unwrap_or(Refused),
        StringAttribute => listed(name).unwrap_or(Harmless),
        Section => {
            let stems = name.match_indices('.').map(|(end, _)| &name[..end]);
            stems.chain([name]).find_map(listed).unwrap_or(Harmless)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_each_row() {
        let page = |name| {
            std::fs::read_to_string(format!("{}/../docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
        };
        let manual = ["supported", "aarch64"].map(page).concat();
        for (_, verdict, names) in TABLE.iter().chain(crate::host::SUPPORT) {
            let row = format!("| {verdict:?} | `{}`", names.replace(' ', "`, `"));
            let rest = manual.split_once(&row).map(|(_, rest)| rest);
            assert!(rest.is_some_and(|rest| !rest.starts_with(", `")), "docs/supported.md lacks {row}");
        }
    }

    #[test]
    fn each_attribute_that_the_readers_know_is_listed_once() {
        let listed = TABLE.iter().filter(|row| row.0 == Attribute).flat_map(|row| row.2.split(' '));
        let (mut listed, mut known): (Vec<_>, Vec<_>) =
            (listed.collect(), jit_host_ir::Attribute::keywords().collect());
        listed.sort_unstable();
        known.sort_unstable();
        assert_eq!(listed, known);
    }
}
