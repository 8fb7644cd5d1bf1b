//! Functions, calls and exceptions. A function calls only those before it.

use super::function::Label;
use super::memory::WINDOW;
use super::types::{I1, I32, I64, Lane, Ty};
use super::{Builder, Program, list, one_in, pick};

/// No call is added that could take a function past this many instructions run.
const MOST_COST: u32 = 100_000;
/// The C++ types that are thrown: `int`, `long` and `char`.
const THROWN: [&str; 3] = ["@_ZTIi", "@_ZTIl", "@_ZTIc"];
const PERSONALITY: &str = "personality ptr @__gxx_personality_v0";

pub const PRELUDE: &str = "
@_ZTIi = external constant ptr
@_ZTIl = external constant ptr
@_ZTIc = external constant ptr
declare i32 @__gxx_personality_v0(...)
declare ptr @__cxa_allocate_exception(i64) nounwind
declare void @__cxa_throw(ptr, ptr, ptr) noreturn
declare ptr @__cxa_begin_catch(ptr) nounwind
declare void @__cxa_end_catch() nounwind
";

/// What a function may do to memory that is not its own. Only one that writes may throw.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Effects {
    None,
    Reads,
    Writes,
}

#[derive(Clone)]
pub struct Callee {
    /// What stands between `call` and the function's name.
    opening: String,
    result: Ty,
    /// Each with its attributes.
    params: Vec<(Ty, String)>,
    effects: Effects,
    cost: u32,
}

pub fn define_function(program: &mut Program) {
    let effects = if one_in(5) { pick(&[Effects::None, Effects::Reads]) } else { Effects::Writes };
    let (index, result) = (program.callees.len(), pick(&program.palette));
    let mut it = Builder::new(program, effects, result);
    let most = pick(&[3, 3, 12]);
    let params: Vec<_> = [vec![I64], it.some_types(most)].concat().into_iter().map(with_attributes).collect();
    let mut declared = Vec::new();
    for (ty, attributes) in &params {
        let name = it.name();
        declared.push(format!("{ty} {attributes} {}", it.keep(ty.named(name)).text));
    }
    it.declare_locals();
    it.budget = pick(&[3, 8, 20, 40]);
    while it.budget > 0 {
        it.statements(6);
    }
    it.ret();

    let opening = format!("{}{result}", pick(&["", "", "fastcc "]));
    let promises = match effects {
        _ if one_in(4) => "",
        Effects::None => "memory(none) nounwind willreturn",
        Effects::Reads => "memory(read) nounwind willreturn",
        Effects::Writes => "mustprogress",
    };
    let (linkage, cost) = (pick(&["", "internal "]), it.cost);
    let inlining = pick(&["", "", "alwaysinline", "alwaysinline", "noinline"]);
    it.finish(&format!(
        "{linkage}{opening} @f{index}({}) {promises} {inlining} {PERSONALITY}",
        list(declared)
    ));
    program.callees.push(Callee { opening, result, params, effects, cost });
}

fn with_attributes(ty: Ty) -> (Ty, String) {
    let attributes = match (ty.lane, fastrand::u32(..6)) {
        (Lane::Pointer(_), 0) => "noalias".into(),
        (Lane::Pointer(_), 1) => format!("byval([{WINDOW} x i8]) align 8"),
        (Lane::Pointer(_), 2) => format!("nonnull dereferenceable({WINDOW})"),
        (Lane::Int(..=32), 0 | 1) if ty.lanes.is_none() => pick(&["zeroext", "signext"]).into(),
        (_, 3) => "noundef".into(),
        _ => String::new(),
    };
    (ty, attributes)
}

/// Defines `@entry`, which calls the functions, catches whatever they throw, and gives the sum.
pub fn define_entry(program: &mut Program) {
    let mut it = Builder::new(program, Effects::Writes, I64);
    let input = it.keep(I64.named("%input"));
    let spread = it.binary("mul", &input, &I64.number(fastrand::i64(..).into()));
    it.keep(spread);
    for index in 0..it.program.callees.len() {
        let (pad, after) = (it.block(&[]), it.block(&[]));
        it.pad = Some(pad);
        it.nested(|it| {
            it.call_function(index);
            it.jump(after, &[]);
        });
        it.enter(pad);
        let landing = it.untyped("landingpad { ptr, i32 } catch ptr null");
        it.nested(|it| it.catch(&landing));
        it.jump(after, &[]);
        it.enter(after);
    }
    it.observe_globals();
    let sum = it.inst(I64, "load i64, ptr @sum");
    it.line(format!("ret {sum}"));
    it.finish(&format!("i64 @entry({input}) {PERSONALITY}"));
}

impl Builder<'_> {
    pub fn call(&mut self) {
        let is_allowed = |&index: &usize| {
            let callee = &self.program.callees[index];
            callee.effects <= self.effects && self.cost + self.frequency * callee.cost < MOST_COST
        };
        match fastrand::choice((0..self.program.callees.len()).filter(is_allowed).collect::<Vec<_>>()) {
            Some(index) => self.call_function(index),
            None => self.compute(),
        }
    }

    fn call_function(&mut self, index: usize) {
        let callee = self.program.callees[index].clone();
        self.cost += self.frequency * callee.cost;
        let mut arguments = Vec::new();
        for (ty, attributes) in &callee.params {
            let argument = match ty.lane {
                Lane::Pointer(class) if attributes == "noalias" || attributes.starts_with("byval") => {
                    self.fresh_window(class)
                }
                _ => self.operand(*ty),
            };
            arguments.push(format!("{ty} {attributes} {argument:#}"));
        }
        let mut target = format!("@f{index}");
        if one_in(8) {
            let condition = self.condition();
            target = self.untyped(format!("select {condition}, ptr {target}, ptr {target}"));
        }
        let (result, call) = (self.name(), format!("{} {target}({})", callee.opening, list(arguments)));
        self.call_or_invoke(&format!("{result} = "), &call);
        let result = self.keep(callee.result.named(result));
        self.observe(&result);
    }

    fn call_or_invoke(&mut self, assignment: &str, call: &str) {
        let Some(pad) = self.pad else { return self.line(format!("{assignment}call {call}")) };
        let onward = self.block(&[]);
        let [normal, unwinding] = [onward, pad].map(|target| self.edge(target, &[]));
        self.line(format!("{assignment}invoke {call} to {normal} unwind {unwinding}"));
        self.enter(onward);
    }

    /// Throws under a condition.
    pub fn throw(&mut self) {
        if self.effects < Effects::Writes {
            return;
        }
        let condition = if self.pad.is_some() { self.condition() } else { self.rare_condition() };
        let (throwing, onward) = (self.block(&[]), self.block(&[]));
        self.branch(&condition, [throwing, onward]);
        self.nested(|it| {
            it.enter(throwing);
            let (payload, exception) =
                (it.operand(I64), it.untyped("call ptr @__cxa_allocate_exception(i64 8)"));
            it.line(format!("store {payload}, ptr {exception}"));
            it.call_or_invoke(
                "",
                &format!("void @__cxa_throw(ptr {exception}, ptr {}, ptr null)", pick(&THROWN)),
            );
            it.line("unreachable");
        });
        self.enter(onward);
    }

    pub fn try_catch(&mut self) {
        if self.effects < Effects::Writes {
            return;
        }
        let (pad, after) = (self.join(), self.join());
        let outer = self.pad.replace(pad);
        self.nested(|it| {
            it.statements(3);
            it.call();
            it.throw();
            it.jump(after, &[]);
        });
        self.pad = outer;
        self.nested(|it| it.landing_pad(pad, after));
        self.enter(after);
    }

    fn landing_pad(&mut self, pad: Label, after: Label) {
        let mut caught: Vec<_> = THROWN.into_iter().filter(|_| one_in(2)).collect();
        fastrand::shuffle(&mut caught);
        let (catches_all, is_cleanup) = (one_in(4), caught.is_empty() || one_in(2));
        let clauses =
            caught.iter().chain(catches_all.then_some(&"null")).map(|ty| format!(" catch ptr {ty}"));
        let cleanup = if is_cleanup { " cleanup" } else { "" };
        self.enter(pad);
        let landing =
            self.untyped(format!("landingpad {{ ptr, i32 }}{cleanup}{}", clauses.collect::<String>()));
        // Any other pad may or may not be entered for an exception that it does not catch.
        if is_cleanup || catches_all {
            self.statements(2);
        }
        let selector = self.inst(I32, format!("extractvalue {{ ptr, i32 }} {landing}, 1"));
        for ty in caught {
            let number = self.inst(I32, format!("call i32 @llvm.eh.typeid.for(ptr {ty})"));
            let matches = self.inst(I1, format!("icmp eq {selector}, {number:#}"));
            let (handler, next) = (self.block(&[]), self.block(&[]));
            self.branch(&matches, [handler, next]);
            self.nested(|it| {
                it.enter(handler);
                it.observe(&I64.constant());
                it.catch(&landing);
                it.statements(2);
                it.jump(after, &[]);
            });
            self.enter(next);
        }
        if catches_all {
            self.catch(&landing);
            self.jump(after, &[]);
        } else {
            self.line(format!("resume {{ ptr, i32 }} {landing}"));
        }
    }

    /// Ends the exception, and brings what it carries into scope.
    fn catch(&mut self, landing: &str) {
        let exception = self.untyped(format!("extractvalue {{ ptr, i32 }} {landing}, 0"));
        let object = self.untyped(format!("call ptr @__cxa_begin_catch(ptr {exception})"));
        let payload = self.inst(I64, format!("load i64, ptr {object}"));
        self.line("call void @__cxa_end_catch()");
        self.observe(&payload);
        self.keep(payload);
    }
}
