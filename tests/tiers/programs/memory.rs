//! Objects, pointers into them that overlap at will, and accesses with every kind of promise that is true.
//!
//! Each object is of one [`Class`] and two [windows](WINDOW) long, and starts out with defined bytes.

use super::calls::Effects;
use super::types::{I8, I32, I64, Lane, Ty, Value};
use super::{Builder, Program, list, one_in, pick};

/// The bytes that any pointer in scope may access.
pub const WINDOW: u32 = 64;
const OBJECT: u32 = 2 * WINDOW;

/// What an object holds, as far as `!tbaa` and the alias scopes know. Two classes never overlap.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Bytes,
    Longs,
    /// `struct { int a, b; }`
    Pairs,
}

const CLASSES: [Class; 3] = [Class::Bytes, Class::Longs, Class::Pairs];

pub const PRELUDE: &str = r#"
@small = internal constant [8 x i32] [i32 5, i32 3, i32 9, i32 4, i32 3, i32 7, i32 8, i32 6]
!0 = !{!"root"}
!1 = !{!"char", !0, i64 0}
!2 = !{!"long", !1, i64 0}
!3 = !{!"int", !1, i64 0}
!4 = !{!"pair", !3, i64 0, !3, i64 4}
!5 = distinct !{!5, !"classes"}
!6 = distinct !{!6, !5, !"bytes"}
!7 = distinct !{!7, !5, !"longs"}
!8 = distinct !{!8, !5, !"pairs"}
"#;

impl Class {
    pub fn any() -> Self {
        pick(&CLASSES)
    }

    /// A constant pointer of this class.
    pub fn global(self) -> String {
        match pick(&[0, 0, 8, WINDOW]) {
            0 => format!("@object{}", self as u32),
            offset => format!("getelementptr inbounds (i8, ptr @object{}, i64 {offset})", self as u32),
        }
    }

    fn pointer(self) -> Ty {
        Ty::scalar(Lane::Pointer(self))
    }

    /// What its pointers are aligned to.
    fn align(self) -> u32 {
        if self == Self::Bytes { 1 } else { 8 }
    }

    /// Attachments that are true of an access of `bytes` at this offset from one of its pointers.
    fn attachments(self, offset: Option<u32>, bytes: u32) -> String {
        let tag = match (self, offset) {
            _ if one_in(6) => "!1, !1, i64 0".into(),
            (Self::Pairs, Some(offset)) if bytes == 4 && offset % 4 == 0 => {
                format!("!4, !3, i64 {}", offset % 8)
            }
            _ => format!("!{0}, !{0}, i64 0", 1 + self as u32),
        };
        let scope = |class: &Self| format!("!{}", 6 + *class as u32);
        let others = list(CLASSES.iter().filter(|&&other| other != self).map(scope));
        let all = [
            format!("!tbaa !{{{tag}}}"),
            format!("!alias.scope !{{{}}}", scope(&self)),
            format!("!noalias !{{{others}}}"),
        ];
        all.iter().filter(|_| !one_in(3)).map(|attachment| format!(", {attachment}")).collect()
    }
}

/// A function's own memory.
#[derive(Default)]
pub struct Storage {
    objects: Vec<Value>,
    /// Each is accessed only as its own type, which need not fill its bytes.
    variables: Vec<(String, Ty)>,
    /// A small slot that is accessed at constant offsets as any type, so that it may be split.
    record: Option<String>,
}

const RECORD: u32 = 24;

pub fn define_globals(program: &mut Program) {
    for class in CLASSES {
        let bytes: String = (0..OBJECT).map(|_| format!("\\{:02X}", fastrand::u8(..))).collect();
        let linkage = pick(&["", "internal "]);
        program.text +=
            &format!("@object{} = {linkage}global [{OBJECT} x i8] c\"{bytes}\", align 64\n", class as u32);
    }
    for (index, ty) in program.palette.iter().enumerate() {
        program.text += &format!("@variable{index} = internal global {}\n", ty.constant());
    }
}

/// Can it be read from any bytes, and does it define each byte that it is written to?
fn fills_bytes(ty: Ty) -> bool {
    ty.takes_any_bits() && ty.bits().is_multiple_of(8) && ty.total_bits() <= 8 * WINDOW
}

impl Builder<'_> {
    pub fn declare_locals(&mut self) {
        for _ in 0..fastrand::u32(..3) {
            let class = Class::any();
            let object = class.pointer().named(self.slot(format!("[{OBJECT} x i8]"), pick(&[8, 16, 64])));
            self.initialize(&object.text, OBJECT);
            self.storage.objects.push(object.clone());
            self.keep(object);
        }
        for ty in self.some_types(4) {
            let (slot, first) =
                (self.slot(ty, 64.min(ty.total_bits().div_ceil(8).next_power_of_two())), self.operand(ty));
            self.line(format!("store {first}, ptr {slot}, align 1"));
            self.storage.variables.push((slot, ty));
        }
        let record = self.slot(format!("[{RECORD} x i8]"), 8);
        self.initialize(&record, RECORD);
        self.storage.record = Some(record);
    }

    fn initialize(&mut self, address: &str, bytes: u32) {
        if self.effects == Effects::None || one_in(3) {
            let byte = self.operand(I8);
            self.line(format!("call void @llvm.memset(ptr {address}, {byte}, i64 {bytes}, i1 false)"));
        } else {
            let source = Class::any() as u32;
            self.line(format!(
                "call void @llvm.memcpy(ptr {address}, ptr @object{source}, i64 {bytes}, i1 false)"
            ));
        }
    }

    /// A pointer to memory that nothing else points to.
    pub fn fresh_window(&mut self, class: Class) -> Value {
        let slot = self.slot(format!("[{WINDOW} x i8]"), 8);
        self.initialize(&slot, WINDOW);
        class.pointer().named(slot)
    }

    /// A pointer through which the function may have these effects.
    fn pointer(&mut self, needed: Effects) -> Option<(Value, Class)> {
        let pointer = match self.effects >= needed {
            true => self.operand(Class::any().pointer()),
            false => fastrand::choice(&self.storage.objects)?.clone(),
        };
        let Lane::Pointer(class) = pointer.ty.lane else { unreachable!() };
        Some((pointer, class))
    }

    fn offset_by(&mut self, pointer: &str, element: &str, index: impl std::fmt::Display) -> String {
        let flags = pick(&["", "inbounds ", "inbounds nuw "]);
        self.untyped(format!("getelementptr {flags}{element}, ptr {pointer}, {index}"))
    }

    /// What follows the type or the value in an access of this type: an address, its alignment and attachments.
    fn place(&mut self, ty: Ty, needed: Effects) -> Option<String> {
        let ((pointer, class), bytes) = (self.pointer(needed)?, ty.total_bits() / 8);
        let stride = pick(&[1, 4, 8, bytes, bytes]);
        let places = (WINDOW - bytes) / stride + 1;
        let (index, offset) = if one_in(3) {
            (self.below(pick(&[I32, I64]), places), None)
        } else {
            let index = fastrand::u32(..places.min(pick(&[1, 3, WINDOW])));
            (I64.number(index.into()), Some(index * stride))
        };
        let address = self.offset_by(&pointer.text, &format!("[{stride} x i8]"), index);
        let align = 1 << (class.align() | offset.unwrap_or(stride)).trailing_zeros();
        Some(format!("ptr {address}, align {align}{}", class.attachments(offset, bytes)))
    }

    fn memory_type(&self) -> Ty {
        self.type_where(fills_bytes).filter(|_| !one_in(4)).unwrap_or(pick(&[I8, I32, I32, I64]))
    }

    fn volatility(&self) -> &'static str {
        if self.effects == Effects::Writes && one_in(12) { "volatile " } else { "" }
    }

    fn load_from(&mut self, ty: Ty, place: &str) {
        let loaded = self.inst(ty, format!("load {}{ty}, {place}", self.volatility()));
        self.keep(loaded);
    }

    fn store_to(&mut self, ty: Ty, place: &str) {
        let value = self.operand(ty);
        let value = self.without_nan(&value);
        self.line(format!("store {}{value}, {place}", self.volatility()));
    }

    pub fn load(&mut self) {
        let ty = self.memory_type();
        let Some(place) = self.place(ty, Effects::Reads) else { return };
        self.load_from(ty, &place);
        if one_in(3) {
            self.statements(2);
            self.load_from(ty, &place);
        }
    }

    pub fn store(&mut self) {
        let ty = self.memory_type();
        let Some(place) = self.place(ty, Effects::Writes) else { return };
        self.store_to(ty, &place);
        if one_in(2) {
            self.statements(2);
            if one_in(2) { self.load_from(ty, &place) } else { self.store_to(ty, &place) }
        }
    }

    pub fn derive_pointer(&mut self) {
        let class = Class::any();
        let own = self.storage.objects.iter().find(|object| object.ty == class.pointer() && !one_in(3));
        let object = own.map_or(format!("@object{}", class as u32), |object| object.text.clone());
        let derive = |it: &mut Self| {
            let places = pick(&[4, WINDOW / class.align()]);
            let index = if one_in(2) { it.below(I64, places) } else { I64.named(fastrand::u32(..places)) };
            class.pointer().named(it.offset_by(&object, &format!("[{} x i8]", class.align()), index))
        };
        let (one, other) = (derive(self), derive(self));
        let made = match fastrand::u32(..5) {
            0 => self.compare(pick(&["icmp eq", "icmp ne", "icmp ult", "icmp uge"]), &one, &other),
            1 => {
                let [one, other] = [&one, &other].map(|pointer| self.cast("ptrtoint", pointer, I64));
                self.binary("sub", &one, &other)
            }
            2 => {
                let address = self.cast("ptrtoint", &one, I64);
                self.cast("inttoptr", &address, one.ty)
            }
            _ => {
                let (condition, any) = (self.condition(), self.operand(one.ty));
                self.select(&condition, &one, &any)
            }
        };
        self.scope.extend([made, other]);
    }

    pub fn use_variable(&mut self) {
        let (address, ty) = match fastrand::choice(&self.storage.variables) {
            Some(local) if self.effects < Effects::Writes || !one_in(3) => local.clone(),
            _ if self.effects < Effects::Writes => return,
            _ => {
                let index = fastrand::usize(..self.program.palette.len());
                (format!("@variable{index}"), self.program.palette[index])
            }
        };
        let place = format!("ptr {address}, align 1");
        self.load_from(ty, &place);
        if !one_in(3) {
            self.statements(1);
            self.store_to(ty, &place);
        }
    }

    pub fn use_record(&mut self) {
        let Some(record) = self.storage.record.clone() else { return };
        for _ in 0..fastrand::u32(1..4) {
            let ty = Some(self.memory_type()).filter(|ty| ty.total_bits() <= 8 * RECORD).unwrap_or(I64);
            let (bytes, stride) = (ty.total_bits() / 8, pick(&[1, 4, 8, 8, 8]));
            let address =
                self.offset_by(&record, "i8", I64.named(fastrand::u32(..=RECORD - bytes) / stride * stride));
            let place = format!("ptr {address}, align {stride}");
            match fastrand::u32(..6) {
                0 if let Some((other, _)) = self.pointer(Effects::Writes) => {
                    let (to, from) = pick(&[(&address, &other.text), (&other.text, &address)]);
                    self.line(format!("call void @llvm.memcpy(ptr {to}, ptr {from}, i64 {bytes}, i1 false)"));
                }
                0..3 => self.store_to(ty, &place),
                _ => self.load_from(ty, &place),
            }
        }
    }

    pub fn copy_memory(&mut self) {
        let (Some((to, class)), Some((from, other))) =
            (self.pointer(Effects::Writes), self.pointer(Effects::Reads))
        else {
            return;
        };
        let length = match fastrand::u32(..3) {
            0 => self.below(pick(&[I32, I64]), WINDOW),
            1 => I64.named(fastrand::u32(..=WINDOW)),
            _ => I64.named(pick(&[1, 4, 8, 16, 32])),
        };
        let (name, source) = match one_in(3) {
            true => ("memset", self.operand(I8)),
            false => (if class == other { "memmove" } else { "memcpy" }, from),
        };
        self.line(format!("call void @llvm.{name}({to}, {source}, {length}, i1 false)"));
    }

    pub fn atomic_access(&mut self) {
        if self.effects < Effects::Writes {
            return;
        }
        let (ty, pointer) =
            (Ty::scalar(Lane::Int(pick(&[8, 16, 32, 64]))), self.operand(Class::Longs.pointer()));
        let (value, ordering) = (self.operand(ty), pick(&["monotonic", "seq_cst"]));
        let old = match fastrand::u32(..5) {
            0 => return self.line(format!("store atomic {value}, {pointer} {ordering}, align 8")),
            1 => self.inst(ty, format!("load atomic {ty}, {pointer} {ordering}, align 8")),
            2 => {
                let expected =
                    if one_in(2) { self.inst(ty, format!("load {ty}, {pointer}")) } else { self.operand(ty) };
                let pair =
                    self.untyped(format!("cmpxchg {pointer}, {expected}, {value} {ordering} monotonic"));
                self.inst(ty, format!("extractvalue {{ {ty}, i1 }} {pair}, 0"))
            }
            _ => {
                let op =
                    pick(&["xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin"]);
                self.inst(ty, format!("atomicrmw {op} {pointer}, {value} {ordering}"))
            }
        };
        self.keep(old);
    }

    pub fn masked_access(&mut self) {
        let is_fit = |ty: Ty| ty.lanes > Some(1) && fills_bytes(ty) && !ty.is_odd();
        let (Some(ty), Some((pointer, _))) = (self.type_where(is_fit), self.pointer(Effects::Writes)) else {
            return;
        };
        let (mask, value) = (self.operand(ty.mask()), self.operand(ty));
        let (mut names, mut address) =
            (pick(&[["load", "store"], ["expandload", "compressstore"]]), format!("ptr align 1 {pointer:#}"));
        if ty.count() <= 8 && one_in(2) {
            let indices = self.below(ty.of(I32.lane), 8 * WINDOW / ty.bits());
            let each = self.untyped(format!("getelementptr {}, {pointer}, {indices}", Ty::scalar(ty.lane)));
            (names, address) = (["gather", "scatter"], format!("{} align 1 {each}", ty.of(pointer.ty.lane)));
        }
        if one_in(2) {
            let loaded =
                self.inst(ty, format!("call {ty} @llvm.masked.{}({address}, {mask}, {value})", names[0]));
            self.keep(loaded);
        } else {
            let value = self.without_nan(&value);
            self.line(format!("call void @llvm.masked.{}({value}, {address}, {mask})", names[1]));
        }
    }

    /// Loads whose metadata says what they give.
    pub fn load_with_promises(&mut self) {
        let Some((pointer, class)) = self.pointer(Effects::Reads).filter(|_| self.effects > Effects::None)
        else {
            return;
        };
        let index = self.below(I64, 8);
        let address = self.offset_by("@small", "i32", index);
        self.load_from(
            I32,
            &format!("ptr {address}, !range !{{i32 3, i32 10}}, !noundef !{{}}, !invariant.load !{{}}"),
        );
        let slot = self.slot("ptr", 8);
        self.line(format!("store {pointer}, ptr {slot}"));
        self.statements(1);
        let promises =
            format!("!nonnull !{{}}, !align !{{i64 {}}}, !dereferenceable !{{i64 {WINDOW}}}", class.align());
        self.load_from(pointer.ty, &format!("ptr {slot}, {promises}, !noundef !{{}}"));
    }

    /// What inlining leaves of `restrict` parameters: two addresses that differ each time, but trade places.
    pub fn restricted_accesses(&mut self) {
        let Some((pointer, _)) = self.pointer(Effects::Writes) else { return };
        // The text only grows, so its length is a number that no node has.
        let [domain, first, second] = [0, 1, 2].map(|index| format!("!{}", self.program.text.len() + index));
        self.program.text += &format!("{domain} = distinct !{{{domain}}}\n");
        let index = self.below(I64, 2);
        let indices = [self.binary("xor", &index, &I64.number(1)), index];
        let mut places = Vec::new();
        for (index, (own, other)) in indices.iter().zip([(&first, &second), (&second, &first)]) {
            self.program.text += &format!("{own} = distinct !{{{own}, {domain}}}\n");
            self.line(format!("call void @llvm.experimental.noalias.scope.decl(metadata !{{{own}}})"));
            let address = self.offset_by(&pointer.text, "i64", index);
            places.push(format!("ptr {address}, align 1, !alias.scope !{{{own}}}, !noalias !{{{other}}}"));
        }
        for _ in 0..4 {
            if one_in(2) { self.load_from(I64, &pick(&places)) } else { self.store_to(I64, &pick(&places)) }
        }
    }

    /// An object that lives for a few statements: between lifetime markers, or on a stack that grows.
    pub fn scoped_object(&mut self) {
        let ty = self.memory_type();
        let (object, end) = if one_in(2) {
            let slot = self.slot(format!("[{WINDOW} x i8]"), 16);
            self.line(format!("call void @llvm.lifetime.start(ptr {slot})"));
            let end = format!("call void @llvm.lifetime.end(ptr {slot})");
            (slot, end)
        } else {
            let (extra, saved) = (self.below(I32, 300), self.untyped("call ptr @llvm.stacksave()"));
            let bytes = self.binary("add", &extra, &I32.named(WINDOW));
            let object = self.untyped(format!("alloca i8, {bytes}, align {}", pick(&[16, 64])));
            (object, format!("call void @llvm.stackrestore(ptr {saved})"))
        };
        self.initialize(&object, WINDOW);
        self.store_to(I32, &format!("ptr {object}"));
        self.statements(3);
        self.load_from(ty, &format!("ptr {object}, align 16"));
        self.line(end);
    }

    /// Accesses that never run, and would be undefined if they did. An honest one of the same address follows.
    pub fn false_promises(&mut self) {
        let Some((pointer, class)) =
            self.pointer(Effects::Writes).filter(|_| self.effects == Effects::Writes)
        else {
            return;
        };
        let zero = self.inst(I64, "load i64, ptr @zero, !invariant.load !{}");
        let is_dead = self.compare("icmp ne", &zero, &I64.number(0));
        let (dead, after) = (self.block(&[]), self.block(&[I32]));
        self.branch(&is_dead, [dead, after]);
        self.enter(dead);
        let other = pick(&CLASSES.into_iter().filter(|&other| other != class).collect::<Vec<_>>());
        let lie = match fastrand::u32(..6) {
            0 => format!("ptr {}", self.untyped(format!("inttoptr {zero} to ptr"))),
            1 => format!("{pointer}, align 1, !range !{{i32 0, i32 2}}, !noundef !{{}}"),
            2 => format!("{pointer}, align 1, !invariant.load !{{}}"),
            3 => format!("{pointer}, align 4096"),
            _ => format!("{pointer}, align 1{}", other.attachments(Some(0), 4)),
        };
        let loaded = self.inst(I32, format!("load i32, {lie}"));
        self.jump(after, &[loaded]);
        self.enter(after);
        self.observe(&self.phis(after)[0]);
        let place = format!("{pointer}, align 1{}", class.attachments(Some(0), 4));
        self.load_from(I32, &place);
        self.store_to(I32, &place);
    }

    /// Mixes all that the program has written into the sum.
    pub fn observe_globals(&mut self) {
        for (index, ty) in self.program.palette.clone().into_iter().enumerate() {
            let value = self.inst(ty, format!("load {ty}, ptr @variable{index}"));
            self.observe(&value);
        }
        let (words, after) = (self.block(&[I64]), self.block(&[]));
        self.jump(words, &[I64.number(0)]);
        self.enter(words);
        let index = self.phis(words)[0].clone();
        for class in CLASSES {
            let address = self.offset_by(&format!("@object{}", class as u32), "i64", &index);
            let word = self.inst(I64, format!("load i64, ptr {address}"));
            self.observe(&word);
        }
        let next = self.binary("add", &index, &I64.number(1));
        let goes_on = self.compare("icmp ult", &next, &I64.named(OBJECT / 8));
        let (back, out) = (self.edge(words, &[next]), self.edge(after, &[]));
        self.line(format!("br {goes_on}, {back}, {out}"));
        self.enter(after);
    }
}
