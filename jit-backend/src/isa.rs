//! Sets Cranelift up for a level of the processor's instruction set.

use std::sync::OnceLock;

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};

use crate::{Cpu, Error, Result};

impl Cpu {
    /// Cranelift's back end for this level.
    pub(crate) fn isa(self) -> Result<&'static OwnedTargetIsa> {
        static ISAS: [OnceLock<Result<OwnedTargetIsa, String>>; Cpu::ALL.len()] =
            [const { OnceLock::new() }; _];
        let isa = ISAS[self as usize].get_or_init(|| self.build_isa());
        isa.as_ref().map_err(Error::system("generate code for this processor"))
    }

    fn build_isa(self) -> Result<OwnedTargetIsa, String> {
        if !self.is_available() {
            return Err(format!("it lacks the instructions of {}", self.name()));
        }
        let mut flags = settings::builder();
        for (name, value) in [
            // Lowering relies on this: volatile accesses become plain ones, which nothing may merge or move.
            ("opt_level", "none"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
            ("preserve_frame_pointers", "true"),
            ("enable_llvm_abi_extensions", "true"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ] {
            flags.set(name, value).map_err(|error| error.to_string())?;
        }
        self.isa_builder()?.finish(settings::Flags::new(flags)).map_err(|error| error.to_string())
    }
}

impl std::str::FromStr for Cpu {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|cpu| cpu.name() == name).ok_or_else(|| {
            format!(
                "there is no level named `{name}`; the levels are {}",
                Self::ALL.map(Self::name).join(", ")
            )
        })
    }
}
