//! Every attribute keyword of LLVM 15 to 22.

crate::keywords! {
    /// An attribute's keyword. Its code in bitcode is one more than its position here.
    pub enum AttributeName {
        Align = "align", Alwaysinline = "alwaysinline", Byval = "byval", Inlinehint = "inlinehint",
        Inreg = "inreg", Minsize = "minsize", Naked = "naked", Nest = "nest", Noalias = "noalias",
        Nobuiltin = "nobuiltin", Nocapture = "nocapture", Noduplicate = "noduplicate",
        Noimplicitfloat = "noimplicitfloat", Noinline = "noinline", Nonlazybind = "nonlazybind",
        Noredzone = "noredzone", Noreturn = "noreturn", Nounwind = "nounwind", Optsize = "optsize",
        Readnone = "readnone", Readonly = "readonly", Returned = "returned", ReturnsTwice = "returns_twice",
        Signext = "signext", Alignstack = "alignstack", Ssp = "ssp", Sspreq = "sspreq",
        Sspstrong = "sspstrong", Sret = "sret", SanitizeAddress = "sanitize_address",
        SanitizeThread = "sanitize_thread", SanitizeMemory = "sanitize_memory", Uwtable = "uwtable",
        Zeroext = "zeroext", Builtin = "builtin", Cold = "cold", Optnone = "optnone", Inalloca = "inalloca",
        Nonnull = "nonnull", Jumptable = "jumptable", Dereferenceable = "dereferenceable",
        DereferenceableOrNull = "dereferenceable_or_null", Convergent = "convergent", Safestack = "safestack",
        Argmemonly = "argmemonly", Swiftself = "swiftself", Swifterror = "swifterror",
        Norecurse = "norecurse", Inaccessiblememonly = "inaccessiblememonly",
        InaccessiblememOrArgmemonly = "inaccessiblemem_or_argmemonly", Allocsize = "allocsize",
        Writeonly = "writeonly", Speculatable = "speculatable", Strictfp = "strictfp",
        SanitizeHwaddress = "sanitize_hwaddress", NocfCheck = "nocf_check", Optforfuzzing = "optforfuzzing",
        Shadowcallstack = "shadowcallstack", SpeculativeLoadHardening = "speculative_load_hardening",
        Immarg = "immarg", Willreturn = "willreturn", Nofree = "nofree", Nosync = "nosync",
        SanitizeMemtag = "sanitize_memtag", Preallocated = "preallocated", Nomerge = "nomerge",
        NullPointerIsValid = "null_pointer_is_valid", Noundef = "noundef", Byref = "byref",
        Mustprogress = "mustprogress", Nocallback = "nocallback", Hot = "hot", Noprofile = "noprofile",
        VscaleRange = "vscale_range", Swiftasync = "swiftasync", NosanitizeCoverage = "nosanitize_coverage",
        Elementtype = "elementtype", DisableSanitizerInstrumentation = "disable_sanitizer_instrumentation",
        NosanitizeBounds = "nosanitize_bounds", Allocalign = "allocalign", Allocptr = "allocptr",
        Allockind = "allockind", Presplitcoroutine = "presplitcoroutine",
        FnRetThunkExtern = "fn_ret_thunk_extern", Skipprofile = "skipprofile", Memory = "memory",
        Nofpclass = "nofpclass", Optdebug = "optdebug", Writable = "writable",
        CoroOnlyDestroyWhenComplete = "coro_only_destroy_when_complete", DeadOnUnwind = "dead_on_unwind",
        Range = "range", SanitizeNumericalStability = "sanitize_numerical_stability",
        Initializes = "initializes", HybridPatchable = "hybrid_patchable",
        SanitizeRealtime = "sanitize_realtime", SanitizeRealtimeBlocking = "sanitize_realtime_blocking",
        CoroElideSafe = "coro_elide_safe", Noext = "noext", Nodivergencesource = "nodivergencesource",
        SanitizeType = "sanitize_type", Captures = "captures", DeadOnReturn = "dead_on_return",
        SanitizeAllocToken = "sanitize_alloc_token", Nocreateundeforpoison = "nocreateundeforpoison",
    }
}

impl AttributeName {
    /// Does a type stand between its parentheses?
    pub(crate) fn takes_type(self) -> bool {
        use AttributeName::*;
        matches!(self, Byval | Byref | Sret | Inalloca | Preallocated | Elementtype)
    }
}
