//! The model's drafts as IR.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use super::{Draft, Name};

/// How deep a call goes, unless it is to be held.
pub const DEPTH: i64 = 3;
/// A frame at this depth stops in `@pause`, before it has called anything.
pub const HELD_DEPTH: i64 = DEPTH + 1;

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global(number) => write!(out, "global{number}"),
            Self::Member(unit, number) => write!(out, "unit{unit}.member{number}"),
            Self::Helper(number) => write!(out, "helper{number}"),
            Self::Native(number) => write!(out, "native{number}"),
        }
    }
}

/// A module that defines the drafts, and declares what else they refer to.
pub(super) fn module(drafts: &[Draft], was_wide: impl Fn(Name) -> bool) -> String {
    let drafted = |name| drafts.iter().find(|draft| draft.name == name);
    // The extra parameter comes first, so that a call with the wrong signature shows.
    let extra =
        |name| if drafted(name).map_or_else(|| was_wide(name), |it| it.is_wide) { "i64 0, " } else { "" };
    let mut text = String::from("declare void @pause(i64)\n");
    for &Draft { name, is_wide, stamp, ref callees } in drafts {
        let linkage = if let Name::Helper(_) = name { "internal" } else { "" };
        let unused = if is_wide { "i64 %unused, " } else { "" };
        // The stamp is the size of a type that no other definition has.
        _ = writeln!(
            text,
            "define {linkage} i64 @{name}({unused}i64 %depth) {{
               call void @pause(i64 %depth)
               %end = getelementptr [{stamp} x i8], ptr null, i64 1
               %sum0 = ptrtoint ptr %end to i64
               %is_last = icmp eq i64 %depth, 0
               br i1 %is_last, label %last, label %further
             last:
               ret i64 %sum0
             further:
               %less = sub i64 %depth, 1"
        );
        for (&callee, at) in callees.iter().zip(0..) {
            let result = match callee {
                Name::Native(_) => format!("load i64, ptr @{callee}"),
                _ => format!("call i64 @{callee}({}i64 %less)", extra(callee)),
            };
            _ = writeln!(text, "%result{at} = {result} \n %scaled{at} = mul i64 %sum{at}, 31");
            _ = writeln!(text, "%sum{} = add i64 %scaled{at}, %result{at}", at + 1);
        }
        _ = writeln!(text, "ret i64 %sum{} \n }}", callees.len());
    }
    let callees: BTreeSet<_> = drafts.iter().flat_map(|draft| &draft.callees).collect();
    for &name in callees.into_iter().filter(|&&name| drafted(name).is_none()) {
        _ = match name {
            Name::Native(_) => writeln!(text, "@{name} = external global i64"),
            _ => writeln!(text, "declare i64 @{name}({}i64)", extra(name).replace(" 0", "")),
        };
    }
    text
}

/// A destructor that calls its unit's first member, and reports the result.
pub fn destructor(unit: usize) -> String {
    format!(
        "declare void @report(i64, i64)
         define void @destructor() {{
           %result = call i64 @{}(i64 {DEPTH})
           call void @report(i64 {unit}, i64 %result)
           ret void
         }}\n{}",
        Name::Member(unit, 0),
        crate::hooks::list("dtors", &["destructor"])
    )
}
