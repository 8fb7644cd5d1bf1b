//! Attributes of functions, results and parameters, and calling conventions.
//!
//! Attributes are kept in a generic form, so that those of any LLVM release survive printing. The few
//! that code generation and passes ask about are also indexed by a bit.

use std::sync::Arc;

use crate::verify::Demands;
use crate::{Align, Name, Type, keywords};

/// A calling convention, by LLVM's number for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Convention(pub u16);

impl Convention {
    /// `ccc`, the default.
    pub const C: Self = Self(0);
    /// `fastcc`
    pub const FAST: Self = Self(8);
    /// `coldcc`
    pub const COLD: Self = Self(9);
    /// `ghccc`
    pub const GHC: Self = Self(10);
    /// `anyregcc`: the callee changes no register. That is how instrumented code calls its runtime.
    pub const ANY_REGISTER: Self = Self(13);
    /// `preserve_mostcc`
    pub const PRESERVE_MOST: Self = Self(14);
    /// `preserve_allcc`
    pub const PRESERVE_ALL: Self = Self(15);
    /// `swiftcc`
    pub const SWIFT: Self = Self(16);
    /// `tailcc`
    pub const TAIL: Self = Self(18);
    /// `preserve_nonecc`
    pub const PRESERVE_NONE: Self = Self(21);
    /// `x86_64_sysvcc`
    pub const SYSTEM_V: Self = Self(78);
    /// `win64cc`
    pub const WIN64: Self = Self(79);
    /// `aarch64_vector_pcs`
    pub const AARCH64_VECTOR: Self = Self(97);

    /// The highest number that LLVM allows.
    pub const MAX: Self = Self(1023);

    #[rustfmt::skip]
    const KEYWORDS: &[(u16, &str)] = &[
        (0, "ccc"), (8, "fastcc"), (9, "coldcc"), (10, "ghccc"), (13, "anyregcc"), (14, "preserve_mostcc"),
        (15, "preserve_allcc"), (16, "swiftcc"), (17, "cxx_fast_tlscc"), (18, "tailcc"),
        (19, "cfguard_checkcc"), (20, "swifttailcc"), (21, "preserve_nonecc"), (64, "x86_stdcallcc"),
        (65, "x86_fastcallcc"), (66, "arm_apcscc"), (67, "arm_aapcscc"), (68, "arm_aapcs_vfpcc"),
        (69, "msp430_intrcc"), (70, "x86_thiscallcc"), (71, "ptx_kernel"), (72, "ptx_device"),
        (75, "spir_func"), (76, "spir_kernel"), (77, "intel_ocl_bicc"), (78, "x86_64_sysvcc"),
        (79, "win64cc"), (80, "x86_vectorcallcc"), (83, "x86_intrcc"), (84, "avr_intrcc"),
        (85, "avr_signalcc"), (87, "amdgpu_vs"), (88, "amdgpu_gs"), (89, "amdgpu_ps"), (90, "amdgpu_cs"),
        (91, "amdgpu_kernel"), (92, "x86_regcallcc"), (93, "amdgpu_hs"), (95, "amdgpu_ls"), (96, "amdgpu_es"),
        (97, "aarch64_vector_pcs"), (98, "aarch64_sve_vector_pcs"), (100, "amdgpu_gfx"),
        (102, "aarch64_sme_preservemost_from_x0"), (103, "aarch64_sme_preservemost_from_x2"),
        (104, "amdgpu_cs_chain"), (105, "amdgpu_cs_chain_preserve"), (106, "m68k_rtdcc"), (107, "graalcc"),
        (110, "riscv_vector_cc"), (111, "aarch64_sme_preservemost_from_x1"),
        (112, "riscv_vls_cc(32)"), (113, "riscv_vls_cc(64)"), (114, "riscv_vls_cc(128)"),
        (115, "riscv_vls_cc(256)"), (116, "riscv_vls_cc(512)"), (117, "riscv_vls_cc(1024)"),
        (118, "riscv_vls_cc(2048)"), (119, "riscv_vls_cc(4096)"), (120, "riscv_vls_cc(8192)"),
        (121, "riscv_vls_cc(16384)"), (122, "riscv_vls_cc(32768)"), (123, "riscv_vls_cc(65536)"),
        (124, "amdgpu_gfx_whole_wave"),
        (125, "cheriot_compartmentcallcc"), (126, "cheriot_compartmentcalleecc"),
        (127, "cheriot_librarycallcc"),
    ];

    /// The spelling in IR text. Any other convention is written `cc` and its number.
    pub fn keyword(self) -> Option<&'static str> {
        Self::KEYWORDS.iter().find(|(number, _)| *number == self.0).map(|(_, keyword)| *keyword)
    }

    /// The convention that has this spelling.
    pub fn from_keyword(text: &[u8]) -> Option<Self> {
        Self::KEYWORDS.iter().find(|(_, keyword)| keyword.as_bytes() == text).map(|(number, _)| Self(*number))
    }

    /// Is a `tail call` between two functions of this convention as binding as `musttail`?
    #[inline]
    pub fn guarantees_tail_calls(self) -> bool {
        matches!(self, Self::TAIL | Self::GHC)
    }
}

impl std::fmt::Display for Convention {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.keyword() {
            Some(keyword) => out.write_str(keyword),
            None => write!(out, "cc{}", self.0),
        }
    }
}

keywords! {
    /// The attributes that can be tested in constant time.
    pub enum Known {
        ZeroExt = "zeroext", SignExt = "signext", InReg = "inreg", ByVal = "byval", StructRet = "sret",
        ByRef = "byref", InAlloca = "inalloca", Preallocated = "preallocated", Nest = "nest",
        SwiftSelf = "swiftself", SwiftError = "swifterror", SwiftAsync = "swiftasync",
        Align = "align", AlignStack = "alignstack", NoAlias = "noalias", NonNull = "nonnull",
        Dereferenceable = "dereferenceable", NoCapture = "nocapture", Captures = "captures",
        Returned = "returned", ReadNone = "readnone", ReadOnly = "readonly", WriteOnly = "writeonly",
        Memory = "memory", NoUnwind = "nounwind", NoReturn = "noreturn", WillReturn = "willreturn",
        ReturnsTwice = "returns_twice", AlwaysInline = "alwaysinline", InlineHint = "inlinehint",
        NoInline = "noinline", OptNone = "optnone", Cold = "cold", Hot = "hot", Naked = "naked",
        NoBuiltin = "nobuiltin", NoDuplicate = "noduplicate", Convergent = "convergent", StrictFp = "strictfp",
    }
}

/// One attribute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attribute {
    /// The keyword, or the key of a string attribute.
    pub name: Name,
    /// What follows the name.
    pub value: AttributeValue,
}

/// What follows an attribute's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AttributeValue {
    /// Nothing, as in `nounwind`.
    None,
    /// One number, as in `align 8` and `dereferenceable(16)`.
    Int(u64),
    /// A type, as in `byval(%struct.point)`.
    Type(Type),
    /// Any other text between the parentheses, as in `memory(argmem: read)`.
    Arguments(Name),
    /// The value of `"key"="value"`; empty for a bare `"key"`.
    String(Name),
}

impl Attribute {
    /// A known attribute with this value.
    pub fn new(known: Known, value: AttributeValue) -> Self {
        Self { name: Name::new_static(known.keyword()), value }
    }

    /// Every keyword that the readers know.
    pub fn keywords() -> impl Iterator<Item = &'static str> {
        crate::reading::AttributeName::ALL.iter().map(|name| name.keyword())
    }

    /// Which known attribute it is, if any.
    pub fn known(&self) -> Option<Known> {
        Known::from_keyword(&self.name).filter(|_| !matches!(self.value, AttributeValue::String(_)))
    }
}

impl From<Known> for Attribute {
    fn from(known: Known) -> Self {
        Self::new(known, AttributeValue::None)
    }
}

/// The attributes of one function, result or parameter. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AttributeSet {
    known: KnownGroup,
    demands: Demands,
    all: Option<Arc<[Attribute]>>,
}

const _: () = assert!(Known::ALL.len() <= 64);

/// Some known attributes, to be tested together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct KnownGroup(u64);

impl KnownGroup {
    pub(crate) const fn of(members: &[Known]) -> Self {
        match members {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u8 | Self::of(rest).0),
        }
    }

    #[inline]
    pub(crate) fn contains(self, known: Known) -> bool {
        self.0 >> known as u8 & 1 != 0
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub(crate) fn common(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub(crate) fn has_several(self) -> bool {
        self.0 & self.0.wrapping_sub(1) != 0
    }

    pub(crate) fn members(self) -> Vec<Known> {
        Known::ALL.iter().copied().filter(|&known| self.contains(known)).collect()
    }
}

static NO_ATTRIBUTES: AttributeSet =
    AttributeSet { known: KnownGroup(0), demands: Demands::empty(), all: None };

impl AttributeSet {
    /// Is the attribute present?
    #[inline]
    pub fn has(&self, known: Known) -> bool {
        self.known.contains(known)
    }

    #[inline]
    pub(crate) fn known(&self) -> KnownGroup {
        self.known
    }

    #[inline]
    pub(crate) fn demands(&self) -> Demands {
        self.demands
    }

    /// The attribute's value, if it is present.
    #[inline]
    pub fn get(&self, known: Known) -> Option<&AttributeValue> {
        let all = self.all.as_deref().filter(|_| self.has(known))?;
        all.iter().find(|attribute| attribute.known() == Some(known)).map(|attribute| &attribute.value)
    }

    /// The type inside an attribute such as `byval`.
    #[inline]
    pub fn type_of(&self, known: Known) -> Option<Type> {
        match self.get(known)? {
            AttributeValue::Type(ty) => Some(*ty),
            _ => None,
        }
    }

    /// The number inside an attribute such as `dereferenceable`.
    pub fn int_of(&self, known: Known) -> Option<u64> {
        match self.get(known)? {
            AttributeValue::Int(number) => Some(*number),
            _ => None,
        }
    }

    /// The `align` attribute.
    pub fn align(&self) -> Option<Align> {
        self.int_of(Known::Align).and_then(Align::new)
    }

    /// The value of the string attribute with this key.
    pub fn text_of(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|attribute| match &attribute.value {
            AttributeValue::String(text) if attribute.name == key => Some(text.as_str()),
            _ => None,
        })
    }

    /// The attributes, in the order they were given.
    pub fn iter(&self) -> std::slice::Iter<'_, Attribute> {
        self.all.as_deref().unwrap_or_default().iter()
    }

    /// Is the set empty?
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.is_none()
    }

    fn map_types(&self, map: &mut impl FnMut(Type) -> Type) -> Self {
        let mut mapped = |attribute: &Attribute| match attribute.value {
            AttributeValue::Type(ty) => {
                Attribute { name: attribute.name.clone(), value: AttributeValue::Type(map(ty)) }
            }
            _ => attribute.clone(),
        };
        if self.types().next().is_some() { self.iter().map(&mut mapped).collect() } else { self.clone() }
    }

    fn types(&self) -> impl Iterator<Item = Type> {
        let candidates = if self.demands.contains(Demands::CLOSER_LOOK) { self.iter() } else { [].iter() };
        candidates.filter_map(|attribute| match attribute.value {
            AttributeValue::Type(ty) => Some(ty),
            _ => None,
        })
    }
}

impl<A: Into<Attribute>> FromIterator<A> for AttributeSet {
    fn from_iter<I: IntoIterator<Item = A>>(attributes: I) -> Self {
        let all: Vec<Attribute> = attributes.into_iter().map(A::into).collect();
        let known = all.iter().filter_map(Attribute::known).fold(0, |bits, known| bits | 1 << known as u8);
        let known = KnownGroup(known);
        Self { known, demands: Demands::of_all(&all, known), all: (!all.is_empty()).then(|| all.into()) }
    }
}

/// The attributes of a function or a call: its own, its result's and its parameters'. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes(Option<Arc<[AttributeSet]>>);

impl Attributes {
    /// Joins the sets for each position.
    pub fn new(
        function: AttributeSet,
        result: AttributeSet,
        params: impl IntoIterator<Item = AttributeSet>,
    ) -> Self {
        let mut sets: Vec<_> = [function, result].into_iter().chain(params).collect();
        while sets.pop_if(|set| set.is_empty()).is_some() {}
        Self((!sets.is_empty()).then(|| sets.into()))
    }

    /// The attributes of the function or call as a whole.
    #[inline]
    pub fn function(&self) -> &AttributeSet {
        self.set(0)
    }

    /// The attributes of the result.
    #[inline]
    pub fn result(&self) -> &AttributeSet {
        self.set(1)
    }

    /// The attributes of one parameter.
    #[inline]
    pub fn param(&self, index: usize) -> &AttributeSet {
        self.set(2 + index)
    }

    /// The attributes of each parameter, up to the last that has any.
    #[inline]
    pub fn params(&self) -> &[AttributeSet] {
        self.sets().get(2..).unwrap_or_default()
    }

    /// Are there no attributes at all?
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The types inside attributes such as `byval`.
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.sets().iter().flat_map(AttributeSet::types)
    }

    /// The same attributes, with each type inside them replaced.
    pub fn map_types(&self, map: &mut impl FnMut(Type) -> Type) -> Self {
        match self.types().next() {
            Some(_) => Self(Some(self.sets().iter().map(|set| set.map_types(map)).collect())),
            None => self.clone(),
        }
    }

    #[inline]
    pub(crate) fn sets(&self) -> &[AttributeSet] {
        self.0.as_deref().unwrap_or_default()
    }

    #[inline]
    fn set(&self, position: usize) -> &AttributeSet {
        self.sets().get(position).unwrap_or(&NO_ATTRIBUTES)
    }
}
