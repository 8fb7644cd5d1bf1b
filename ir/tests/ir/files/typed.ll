; What LLVM 15 could still write: typed pointers, and intrinsics in their older forms.
; After a change: llvm-as-15 -opaque-pointers=0 typed.ll
source_filename = "typed.c"
%node = type { %node*, void (%node)*, [2 x %node]* }

@head = global %node zeroinitializer
@bytes = global i8* bitcast (%node* @head to i8*)

define <2 x i32> @load(<2 x i32>* %from, <2 x i1> %mask) {
  %slot = alloca i32, align 4
  %raw = bitcast i32* %slot to i8*
  call void @llvm.lifetime.start.p0i8(i64 4, i8* %raw)
  %lanes = call <2 x i32> @llvm.masked.load.v2i32.p0v2i32(<2 x i32>* %from, i32 8, <2 x i1> %mask, <2 x i32> undef)
  ret <2 x i32> %lanes
}

declare void @llvm.lifetime.start.p0i8(i64, i8*)
declare <2 x i32> @llvm.masked.load.v2i32.p0v2i32(<2 x i32>*, i32, <2 x i1>, <2 x i32>)
