//! Seeded modules that run: `i64 @entry(i64)` calls into a web of functions, variables and tables.
//!
//! They are made of what moving code can get wrong: every linkage, cycles of calls, state in internal
//! variables, named structs in constants and attributes, aliases, address spaces and block addresses.

use std::fmt::Write;

use fastrand::Rng;

const VARIABLES: usize = 4;
const LINKAGES: [&str; 6] = ["", "internal", "private", "linkonce_odr", "weak_odr", "internal"];

/// The text of a module with this many functions `@f0`, `@f1` and so on, besides `@entry`.
pub fn module(seed: u64, functions: usize) -> String {
    let mut generator = Generator { random: Rng::with_seed(seed), functions, globals: String::new() };
    let mut code = String::new();
    for index in 0..VARIABLES {
        generator.variables(index);
    }
    for index in 0..functions {
        generator.function(index, &mut code);
    }
    format!(
        r#"%cell = type {{ i8, i64 }}
%row = type {{ i16, [2 x %cell] }}
{globals}{code}
define internal i64 @take(ptr byval(%cell) align 8 %cell) {{
  %field = getelementptr %cell, ptr %cell, i32 0, i32 1
  %value = load i64, ptr %field, !tbaa !0
  store i64 0, ptr %field
  ret i64 %value
}}
define i64 @entry(i64 %x) {{
  %first = call i64 @f0(i64 %x, i32 3)
  %last = call i64 @f{last}(i64 %first, i32 3)
  ret i64 %last
}}
declare i64 @llvm.fshl.i64(i64, i64, i64)
!0 = !{{!1, !1, i64 0}}
!1 = !{{!"long", !2, i64 0}}
!2 = !{{!"root"}}
"#,
        globals = generator.globals,
        last = functions - 1,
    )
}

struct Generator {
    random: Rng,
    functions: usize,
    globals: String,
}

impl Generator {
    fn linkage(&mut self) -> &'static str {
        LINKAGES[self.random.usize(..LINKAGES.len())]
    }

    fn variables(&mut self, index: usize) {
        let [state, row, table] = [(); 3].map(|()| self.linkage());
        let [first, second, third] = [(); 3].map(|()| self.random.i64(..));
        let [one, other] = [(); 2].map(|()| self.random.usize(..self.functions));
        let text: String = (0..8).map(|_| self.random.alphanumeric()).collect();
        _ = write!(
            self.globals,
            r#"@state{index} = {state} addrspace(1) global i64 {first}
@row{index} = {row} constant %row {{ i16 1, [2 x %cell] [%cell {{ i8 2, i64 {second} }}, %cell {{ i8 3, i64 {third} }}] }}
@table{index} = {table} constant [2 x ptr] [ptr @f{one}, ptr @f{other}]
@text{index} = private unnamed_addr constant [8 x i8] c"{text}"
@cells{index} = internal alias [2 x %cell], getelementptr (%row, ptr @row{index}, i32 0, i32 1)
"#
        );
    }

    fn function(&mut self, index: usize, code: &mut String) {
        let (linkage, steps) = (self.linkage(), self.random.usize(2..7));
        _ = write!(
            code,
            "define {linkage} i64 @f{index}(i64 %v0, i32 %fuel) {{
  %is_spent = icmp eq i32 %fuel, 0
  %left = sub i32 %fuel, 1
  br i1 %is_spent, label %spent, label %b0
spent:
  ret i64 %v0
"
        );
        for step in 0..steps {
            // In a step, `$in` is its argument and `$out` its result, and `%.` starts a name of its own.
            let text = self.step(index, step).replace("$in", &format!("%v{step}")).replace("$out", "%.out");
            let text = format!(
                "b{step}:\n %.bit = and i64 %v{step}, 1\n{text}\n %v{next} = xor i64 %v{step}, %.out\n br label %b{next}\n",
                next = step + 1
            );
            code.push_str(&text.replace("%.", &format!("%s{step}.")));
        }
        _ = writeln!(code, "b{steps}:\n ret i64 %v{steps}\n}}");
    }

    fn step(&mut self, function: usize, step: usize) -> String {
        let (variable, callee) = (self.random.usize(..VARIABLES), self.random.usize(..self.functions));
        let number = self.random.i64(..) | 1;
        match self.random.u8(..8) {
            0 => format!(" %.product = mul i64 $in, {number}\n $out = call i64 @llvm.fshl.i64(i64 %.product, i64 $in, i64 9)"),
            1 => format!(
                " $out = load i64, ptr addrspace(1) @state{variable}, !tbaa !0\n %.new = add i64 $out, $in
 store i64 %.new, ptr addrspacecast (ptr addrspace(1) @state{variable} to ptr)"
            ),
            2 => format!(" %.x = add i64 $in, {number}\n $out = call i64 @f{callee}(i64 %.x, i32 %left)"),
            3 => format!(
                " %.slot = getelementptr ptr, ptr @table{variable}, i64 %.bit\n %.callee = load ptr, ptr %.slot
 %.x = add i64 $in, {number}\n $out = call i64 %.callee(i64 %.x, i32 %left)"
            ),
            4 => format!(
                " %.cell = getelementptr %cell, ptr @cells{variable}, i64 %.bit
 $out = call i64 @take(ptr byval(%cell) align 8 %.cell)"
            ),
            5 => format!(" $out = load i64, ptr @text{variable}, align 1"),
            6 => format!(
                " br label %.start\ns{step}.start:\n br label %.loop
s{step}.loop:\n %.sum = phi i64 [ $in, %.start ], [ $out, %.loop ]\n %.turn = phi i8 [ 0, %.start ], [ %.next, %.loop ]
 $out = mul i64 %.sum, {number}\n %.next = add i8 %.turn, 1\n %.more = icmp ult i8 %.next, 5
 br i1 %.more, label %.loop, label %.done\ns{step}.done:"
            ),
            _ => {
                let [even, odd] = ["even", "odd"].map(|block| format!("ptr blockaddress(@f{function}, %s{step}.{block})"));
                _ = writeln!(self.globals, "@labels{function}.{step} = internal constant [2 x ptr] [{even}, {odd}]");
                format!(
                    " %.slot = getelementptr ptr, ptr @labels{function}.{step}, i64 %.bit\n %.target = load ptr, ptr %.slot
 indirectbr ptr %.target, [label %.odd, label %.even]
s{step}.odd:\n br label %.join\ns{step}.even:\n br label %.join
s{step}.join:\n $out = phi i64 [ {number}, %.odd ], [ 77, %.even ]"
                )
            }
        }
    }
}
