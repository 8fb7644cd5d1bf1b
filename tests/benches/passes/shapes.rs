//! Functions of any size, named `@run`, in shapes that tempt a pass into quadratic work.

use std::fmt::Write;

/// An interpreter as clang writes one: a loop around a switch, in which every handler has its own local,
/// calls a helper, tests its result, and may leave through one shared exit.
pub fn interpreter(handlers: usize) -> String {
    let (mut locals, mut cases, mut blocks) = (String::new(), String::new(), String::new());
    for n in 0..handlers {
        writeln!(locals, "%local{n} = alloca i64").unwrap();
        writeln!(cases, "i64 {n}, label %handler{n}").unwrap();
        writeln!(
            blocks,
            "handler{n}:
              %old{n} = load i64, ptr %sum
              %new{n} = call i64 @helper(i64 %old{n}, ptr %code)
              store i64 %new{n}, ptr %local{n}
              %failed{n} = icmp eq i64 %new{n}, 0
              br i1 %failed{n}, label %exit, label %more{n}
            more{n}:
              %kept{n} = load i64, ptr %local{n}
              %mixed{n} = xor i64 %kept{n}, {n}
              store i64 %mixed{n}, ptr %sum
              br label %next"
        )
        .unwrap();
    }
    format!(
        "define i64 @helper(i64 %x, ptr %p) {{
          %small = icmp ult i64 %x, 9
          br i1 %small, label %no, label %yes
        no:
          ret i64 0
        yes:
          %word = load i64, ptr %p
          ret i64 %word
        }}
        define i64 @run(ptr %code) {{
          %sum = alloca i64
          {locals}
          store i64 1, ptr %sum
          br label %dispatch
        dispatch:
          %opcode = load volatile i64, ptr %code
          switch i64 %opcode, label %exit [ {cases} ]
        {blocks}
        next:
          br label %dispatch
        exit:
          %result = load i64, ptr %sum
          ret i64 %result
        }}"
    )
}

/// A chain of `else if`, whose joins nest as deeply as it is long.
pub fn ladder(rungs: usize) -> String {
    let mut text = String::from("define i64 @run(i64 %x, ptr %p) {\n%result = alloca i64\nbr label %test0\n");
    for n in 0..rungs {
        let next = n + 1;
        writeln!(
            text,
            "test{n}:
              %hit{n} = icmp eq i64 %x, {n}
              br i1 %hit{n}, label %then{n}, label %test{next}
            then{n}:
              %value{n} = load volatile i64, ptr %p
              store i64 %value{n}, ptr %result
              br label %join{n}
            join{next}:
              br label %join{n}"
        )
        .unwrap();
    }
    text + &format!("test{rungs}:\nbr label %join{rungs}\njoin0:\n%r = load i64, ptr %result\nret i64 %r\n}}")
}
