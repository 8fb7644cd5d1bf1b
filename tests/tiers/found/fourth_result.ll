; A fourth result comes back in r8, which the caller also uses for a value that outlives the call.
@cell = global i64 3

define swiftcc {i64, i64, i64, i64} @four(i64 %x) noinline {
  %all = insertvalue {i64, i64, i64, i64} {i64 1, i64 2, i64 3, i64 4}, i64 %x, 0
  ret {i64, i64, i64, i64} %all
}

define i64 @entry(i64 %x) {
  %kept0 = load volatile i64, ptr @cell
  %kept1 = load volatile i64, ptr @cell
  %kept2 = load volatile i64, ptr @cell
  %kept3 = load volatile i64, ptr @cell
  %kept4 = load volatile i64, ptr @cell
  %kept5 = load volatile i64, ptr @cell
  %kept6 = load volatile i64, ptr @cell
  %kept7 = load volatile i64, ptr @cell
  %kept8 = load volatile i64, ptr @cell
  %kept9 = load volatile i64, ptr @cell
  %kept10 = load volatile i64, ptr @cell
  %kept11 = load volatile i64, ptr @cell
  %all = call swiftcc {i64, i64, i64, i64} @four(i64 %x)
  %sum0 = extractvalue {i64, i64, i64, i64} %all, 3
  %sum1 = add i64 %sum0, %kept0
  %sum2 = add i64 %sum1, %kept1
  %sum3 = add i64 %sum2, %kept2
  %sum4 = add i64 %sum3, %kept3
  %sum5 = add i64 %sum4, %kept4
  %sum6 = add i64 %sum5, %kept5
  %sum7 = add i64 %sum6, %kept6
  %sum8 = add i64 %sum7, %kept7
  %sum9 = add i64 %sum8, %kept8
  %sum10 = add i64 %sum9, %kept9
  %sum11 = add i64 %sum10, %kept10
  %sum12 = add i64 %sum11, %kept11
  ret i64 %sum12
}
