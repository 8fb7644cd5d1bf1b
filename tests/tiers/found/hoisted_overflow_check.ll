; Cranelift hoists the checked multiplication in @f0 out of its loop, which then starts with the test of its flag.
@sum = internal global i64 0
; It stays 0, but no optimizer can know.
@zero = global i64 0

define internal void @mix(i64 %value) {
  %old = load i64, ptr @sum
  %mixed = xor i64 %old, %value
  %spread = mul i64 %mixed, -7046029254386353131
  %new = call i64 @llvm.fshl(i64 %spread, i64 %spread, i64 29)
  store i64 %new, ptr @sum
  ret void
}

@_ZTIi = external constant ptr
@_ZTIl = external constant ptr
@_ZTIc = external constant ptr
declare i32 @__gxx_personality_v0(...)
declare ptr @__cxa_allocate_exception(i64) nounwind
declare void @__cxa_throw(ptr, ptr, ptr) noreturn
declare ptr @__cxa_begin_catch(ptr) nounwind
declare void @__cxa_end_catch() nounwind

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
@object0 = global [128 x i8] c"\01\CE\22\2C\34\1F\69\8D\36\51\14\28\9B\FB\B4\0C\F8\07\7D\D7\27\0A\8A\01\15\C7\CF\50\C7\2F\B0\27\26\10\56\C5\16\35\43\CE\8C\86\D8\D2\41\DD\A6\A0\1E\14\4D\04\68\7F\E6\22\0C\B7\1C\38\C7\98\0D\DA\53\C7\2F\00\DA\F7\4C\06\60\4C\02\D7\19\44\87\6C\B1\BE\E4\E7\76\C0\4F\EA\C1\17\9E\9B\18\F2\C0\ED\41\34\4F\C7\16\50\63\36\C0\D8\A1\FE\4F\D4\AE\80\7A\B6\2E\BB\F2\EF\47\99\B4\37\E7\0B\3C\B4\6D\3A", align 64
@object1 = global [128 x i8] c"\F8\E7\FA\F1\5D\B8\28\84\93\3B\27\33\52\4B\67\55\7E\38\E1\88\1A\32\FA\E2\42\0E\39\8F\1D\11\C8\7D\D1\EB\75\2B\D9\0D\51\EA\90\C0\39\5E\84\21\D0\7A\2C\69\13\57\CA\28\3F\88\F1\B3\59\20\EF\B4\9C\BF\8F\4A\B4\A9\93\28\DD\47\99\F5\2F\F8\56\0B\B5\7D\E1\97\EC\F8\5D\BD\3F\A3\C0\F3\F8\B9\27\6A\01\2A\CB\30\72\EA\98\F0\E8\EE\E0\14\C8\B1\FE\4E\F3\BF\27\CF\BD\F8\7D\4E\FE\0E\EC\B8\2C\31\B0\18\9B\CA", align 64
@object2 = internal global [128 x i8] c"\C3\19\BF\C0\6E\EC\DB\85\55\F1\32\93\E4\09\C5\7B\CF\CA\CE\B4\11\37\1A\8F\4E\2B\CC\B8\45\6C\ED\89\60\70\E8\89\14\7C\D0\7E\D6\4D\42\8E\C0\AF\0E\E3\85\38\E6\73\BD\DD\33\07\46\85\6B\14\C8\9E\04\DF\55\6A\B3\6C\85\10\A0\9F\9A\2A\15\0B\DF\4D\56\E6\4F\9E\78\B6\52\29\49\8D\AB\11\52\B7\2A\67\F3\59\EE\A8\F6\26\17\63\0B\9E\31\A0\9F\AA\57\11\47\81\52\CF\F2\0C\22\7B\E2\DE\65\CE\FB\35\CB\96\A1\00", align 64
@variable0 = internal global i32 -1537703893
@variable1 = internal global i64 -9223372036854775808
@variable2 = internal global i64 -1
@variable3 = internal global i64 9223372036854775807
@variable4 = internal global i32 255
@variable5 = internal global i8 3

define fastcc i64 @f0(i64 noundef %v1, i1  %v2, i8  %v3, i32 signext %v4, ptr nonnull dereferenceable(64) %v5, i32  %v6, i64  %v7, i1  %v8, i64  %v9) mustprogress noinline personality ptr @__gxx_personality_v0 {
b0:
  %v54 = alloca ptr, align 8
  %v15 = alloca [24 x i8], align 8
  %v14 = alloca i64, align 8
  %v13 = alloca i32, align 4
  %v12 = alloca i64, align 8
  %v11 = alloca i32, align 4
  %v10 = alloca [128 x i8], align 16
  call void @llvm.memcpy(ptr %v10, ptr @object0, i64 128, i1 false)
  store i32 %v6, ptr %v11, align 1
  store i64 4398046511103, ptr %v12, align 1
  store i32 -2, ptr %v13, align 1
  store i64 %v7, ptr %v14, align 1
  call void @llvm.memcpy(ptr %v15, ptr @object1, i64 24, i1 false)
  %v16 = and i64 %v7, 3
  %v17 = getelementptr inbounds [1 x i8], ptr %v10, i64 %v16
  %v18 = getelementptr inbounds nuw [1 x i8], ptr %v10, i64 3
  %v19 = icmp ult i64 %v7, %v9
  %v20 = select i1 %v19, ptr %v17, ptr %v10
  %v21 = sub i64 %v7, %v9
  %v22 = icmp uge i64 %v1, %v21
  %v23 = select i1 %v22, i64 2, i64 3
  call void @observe0(i1 %v19)
  call void @observe1(i64 %v21)
  %v24 = urem i32 %v4, 300
  %v25 = call ptr @llvm.stacksave()
  %v26 = add i32 %v24, 64
  %v27 = alloca i8, i32 %v26, align 64
  call void @llvm.memcpy(ptr %v27, ptr @object0, i64 64, i1 false)
  store i32 %v4, ptr %v27
  %v28 = getelementptr inbounds nuw [1 x i8], ptr getelementptr inbounds (i8, ptr @object1, i64 64), i64 2
  %v29 = load i64, ptr %v28, align 2, !tbaa !{!2, !2, i64 0}, !noalias !{!6, !8}
  %v30 = urem i64 %v9, 20
  br label %b1
b1:
  %v31 = phi i64 [ %v30, %b0 ], [ %v49, %b2 ]
  %v32 = phi ptr [ getelementptr inbounds (i8, ptr @object1, i64 8), %b0 ], [ %v34, %b2 ]
  %v33 = phi i32 [ %v6, %b0 ], [ %v35, %b2 ]
  %v37 = icmp ugt i64 %v31, 0
  br i1 %v37, label %b4, label %b3
b2:
  %v34 = phi ptr [ %v32, %b6 ]
  %v35 = phi i32 [ -32769, %b6 ]
  %v49 = add i64 %v31, -1
  br label %b1
b3:
  %v36 = phi ptr [ %v10, %b1 ]
  %v50 = load i64, ptr %v28, align 2, !tbaa !{!2, !2, i64 0}, !noalias !{!6, !8}
  %v51 = and i64 %v21, 7
  %v52 = getelementptr inbounds i32, ptr @small, i64 %v51
  %v53 = load i32, ptr %v52, !range !{i32 3, i32 10}, !noundef !{}, !invariant.load !{}
  store ptr %v5, ptr %v54
  %v55 = load ptr, ptr %v54, !nonnull !{}, !align !{i64 8}, !dereferenceable !{i64 64}, !noundef !{}
  %v56 = load i64, ptr %v27, align 16
  call void @llvm.stackrestore(ptr %v25)
  ret i64 %v56
b4:
  %v38 = getelementptr inbounds i8, ptr %v15, i64 0
  %v39 = load i64, ptr %v38, align 8
  %v40 = getelementptr inbounds i8, ptr %v15, i64 16
  %v41 = load i8, ptr %v40, align 8
  %v42 = getelementptr inbounds nuw i8, ptr %v15, i64 8
  store i64 0, ptr %v42, align 1
  %v43 = call { i64, i1 } @llvm.umul.with.overflow(i64 %v39, i64 63)
  %v44 = extractvalue { i64, i1 } %v43, 1
  %v45 = xor i1 %v44, -1
  br i1 %v45, label %b5, label %b6
b5:
  call void @llvm.assume(i1 %v45)
  %v47 = mul nuw i64 %v39, 63
  br label %b6
b6:
  %v46 = phi i64 [ %v23, %b4 ], [ %v47, %b5 ]
  %v48 = mul i64 %v39, 63
  call void @observe1(i64 %v39)
  call void @observe1(i64 %v46)
  br label %b2
}

define i64 @f1(i64  %v1, ptr  %v2, i64  %v3) mustprogress  personality ptr @__gxx_personality_v0 {
b0:
  %v20 = alloca ptr, align 8
  %v8 = alloca [24 x i8], align 8
  %v5 = alloca i1, align 1
  %v4 = alloca [128 x i8], align 8
  call void @llvm.memcpy(ptr %v4, ptr @object1, i64 128, i1 false)
  %v6 = trunc i64 %v1 to i32
  %v7 = icmp uge i32 %v6, -2
  store i1 %v7, ptr %v5, align 1
  call void @llvm.memcpy(ptr %v8, ptr @object2, i64 24, i1 false)
  %v9 = trunc i64 %v1 to i8
  %v10 = call fastcc i64 @f0(i64 noundef 70368744177664, i1  %v7, i8  %v9, i32 signext %v6, ptr nonnull dereferenceable(64) getelementptr inbounds (i8, ptr @object2, i64 64), i32  2147483647, i64  %v3, i1  %v7, i64  %v1)
  call void @observe1(i64 %v10)
  call void @observe2(i8 %v9)
  %v11 = and i32 %v6, 31
  %v12 = lshr i32 %v6, %v11
  %v13 = shl i32 %v12, %v11
  %v14 = icmp eq i32 %v13, %v6
  br i1 %v14, label %b1, label %b2
b1:
  %v16 = lshr exact i32 %v6, %v11
  %v17 = and i64 %v3, 7
  %v18 = getelementptr inbounds i32, ptr @small, i64 %v17
  %v19 = load i32, ptr %v18, !range !{i32 3, i32 10}, !noundef !{}, !invariant.load !{}
  store ptr %v2, ptr %v20
  %v21 = trunc i64 %v10 to i19
  %v22 = and i19 %v21, 3
  br label %b3
b2:
  %v15 = phi i32 [ %v6, %b0 ], [ %v16, %b5 ]
  %v46 = lshr i32 %v6, %v11
  call void @observe3(i32 %v46)
  ret i64 %v3
b3:
  %v23 = phi i19 [ %v22, %b1 ], [ %v43, %b4 ]
  %v24 = phi i64 [ %v10, %b1 ], [ %v26, %b4 ]
  %v25 = phi i64 [ %v10, %b1 ], [ %v27, %b4 ]
  br label %b6
b4:
  %v26 = phi i64 [ 1, %b8 ]
  %v27 = phi i64 [ %v25, %b8 ]
  %v43 = add i19 %v23, -1
  %v44 = icmp ne i19 %v23, 0
  br i1 %v44, label %b3, label %b5
b5:
  %v28 = phi i64 [ %v25, %b4 ]
  call void @observe4(i19 %v21)
  %v45 = load ptr, ptr %v20, !nonnull !{}, !align !{i64 1}, !dereferenceable !{i64 64}, !noundef !{}
  call void @observe1(i64 %v28)
  br label %b2
b6:
  %v29 = phi i32 [ 0, %b3 ], [ %v42, %b7 ]
  %v30 = phi ptr [ getelementptr inbounds (i8, ptr @object2, i64 8), %b3 ], [ %v32, %b7 ]
  %v31 = phi i64 [ %v10, %b3 ], [ %v33, %b7 ]
  %v35 = icmp ne i32 %v29, 17
  br i1 %v35, label %b9, label %b8
b7:
  %v32 = phi ptr [ getelementptr inbounds (i8, ptr @object2, i64 8), %b9 ]
  %v33 = phi i64 [ %v25, %b9 ]
  %v42 = add i32 %v29, 1
  br label %b6
b8:
  %v34 = phi i64 [ %v25, %b6 ]
  br label %b4
b9:
  %v36 = zext i8 %v9 to i32
  %v37 = zext i1 %v7 to i32
  %v38 = call i8 @llvm.ctpop(i8 %v9)
  %v39 = getelementptr [4 x i8], ptr getelementptr inbounds (i8, ptr @object0, i64 8), i64 0
  %v40 = load i32, ptr %v39, align 1, !tbaa !{!1, !1, i64 0}, !alias.scope !{!6}
  %v41 = load i32, ptr %v39, align 1, !tbaa !{!1, !1, i64 0}, !alias.scope !{!6}
  call void @observe3(i32 %v41)
  br label %b7
}

define fastcc i8 @f2(i64  %v1, i64  %v2, i32 zeroext %v3, i1  %v4) mustprogress  personality ptr @__gxx_personality_v0 {
b0:
  %v6 = alloca [24 x i8], align 8
  %v5 = alloca i1, align 1
  store i1 0, ptr %v5, align 1
  call void @llvm.memset(ptr %v6, i8 -127, i64 24, i1 false)
  %v7 = call i1 @llvm.uadd.sat(i1 %v4, i1 %v4)
  %v8 = add i1 -1, %v7
  %v9 = sub i1 %v8, %v7
  %v10 = and i1 %v8, 0
  %v11 = shl i1 %v9, %v10
  %v12 = urem i64 %v2, 15
  %v13 = getelementptr [4 x i8], ptr @object1, i64 %v12
  %v14 = load i64, ptr %v13, align 4, !tbaa !{!2, !2, i64 0}, !noalias !{!6, !8}
  %v15 = trunc i64 %v2 to i16
  %v16 = atomicrmw max ptr @object1, i16 %v15 monotonic
  %v17 = call i32 @llvm.bitreverse(i32 %v3)
  %v18 = call i32 @llvm.usub.sat(i32 %v17, i32 %v3)
  call void @observe5(i16 %v16)
  call void @observe3(i32 %v17)
  call void @observe3(i32 %v18)
  %v19 = load i64, ptr %v13, align 4, !tbaa !{!2, !2, i64 0}, !noalias !{!6, !8}
  %v20 = getelementptr [4 x i8], ptr getelementptr inbounds (i8, ptr @object0, i64 64), i64 1
  store i32 2783195, ptr %v20, align 1, !alias.scope !{!6}, !noalias !{!7, !8}
  %v21 = and i32 %v3, 7
  %v22 = getelementptr [8 x i8], ptr getelementptr inbounds (i8, ptr @object2, i64 64), i32 %v21
  store volatile i64 %v19, ptr %v22, align 8, !tbaa !{!3, !3, i64 0}, !alias.scope !{!8}
  %v23 = getelementptr inbounds nuw [4 x i8], ptr getelementptr inbounds (i8, ptr @object2, i64 8), i64 7
  %v24 = load i64, ptr %v23, align 4, !tbaa !{!3, !3, i64 0}
  %v25 = load volatile i64, ptr %v22, align 8, !tbaa !{!3, !3, i64 0}, !alias.scope !{!8}
  call void @observe0(i1 %v9)
  call void @observe1(i64 %v19)
  %v26 = and i1 %v4, 0
  %v27 = shl i1 %v8, %v26
  %v28 = lshr i1 %v27, %v26
  %v29 = icmp eq i1 %v28, %v8
  %v30 = shl nuw i1 %v8, %v26
  %v31 = shl i1 %v8, %v26
  %v32 = select i1 %v29, i1 %v30, i1 %v31
  %v33 = trunc i64 %v25 to i8
  ret i8 %v33
}

define i64 @entry(i64 %input) personality ptr @__gxx_personality_v0 {
b0:
  %v1 = mul i64 %input, -2031203482822163108
  %v2 = trunc i64 %v1 to i32
  %v3 = icmp ult i64 %input, -1
  %v4 = invoke fastcc i64 @f0(i64 noundef %v1, i1  0, i8  -127, i32 signext %v2, ptr nonnull dereferenceable(64) getelementptr inbounds (i8, ptr @object2, i64 8), i32  %v2, i64  %input, i1  %v3, i64  %input) to label %b3 unwind label %b1
b1:
  %v5 = landingpad { ptr, i32 } catch ptr null
  %v6 = extractvalue { ptr, i32 } %v5, 0
  %v7 = call ptr @__cxa_begin_catch(ptr %v6)
  %v8 = load i64, ptr %v7
  call void @__cxa_end_catch()
  call void @observe1(i64 %v8)
  br label %b2
b2:
  %v9 = invoke i64 @f1(i64  %v1, ptr  getelementptr inbounds (i8, ptr @object0, i64 8), i64  %input) to label %b6 unwind label %b4
b3:
  call void @observe1(i64 %v4)
  br label %b2
b4:
  %v10 = landingpad { ptr, i32 } catch ptr null
  %v11 = extractvalue { ptr, i32 } %v10, 0
  %v12 = call ptr @__cxa_begin_catch(ptr %v11)
  %v13 = load i64, ptr %v12
  call void @__cxa_end_catch()
  call void @observe1(i64 %v13)
  br label %b5
b5:
  %v14 = trunc i64 %v1 to i32
  %v15 = icmp ult i64 %input, 18014398509481983
  %v16 = invoke fastcc i8 @f2(i64  %v1, i64  %v1, i32 zeroext %v14, i1  %v15) to label %b9 unwind label %b7
b6:
  call void @observe1(i64 %v9)
  br label %b5
b7:
  %v17 = landingpad { ptr, i32 } catch ptr null
  %v18 = extractvalue { ptr, i32 } %v17, 0
  %v19 = call ptr @__cxa_begin_catch(ptr %v18)
  %v20 = load i64, ptr %v19
  call void @__cxa_end_catch()
  call void @observe1(i64 %v20)
  br label %b8
b8:
  %v21 = load i32, ptr @variable0
  call void @observe3(i32 %v21)
  %v22 = load i64, ptr @variable1
  call void @observe1(i64 %v22)
  %v23 = load i64, ptr @variable2
  call void @observe1(i64 %v23)
  %v24 = load i64, ptr @variable3
  call void @observe1(i64 %v24)
  %v25 = load i32, ptr @variable4
  call void @observe3(i32 %v25)
  %v26 = load i8, ptr @variable5
  call void @observe2(i8 %v26)
  br label %b10
b9:
  call void @observe2(i8 %v16)
  br label %b8
b10:
  %v27 = phi i64 [ 0, %b8 ], [ %v34, %b10 ]
  %v28 = getelementptr i64, ptr @object0, i64 %v27
  %v29 = load i64, ptr %v28
  call void @observe1(i64 %v29)
  %v30 = getelementptr i64, ptr @object1, i64 %v27
  %v31 = load i64, ptr %v30
  call void @observe1(i64 %v31)
  %v32 = getelementptr i64, ptr @object2, i64 %v27
  %v33 = load i64, ptr %v32
  call void @observe1(i64 %v33)
  %v34 = add i64 %v27, 1
  %v35 = icmp ult i64 %v34, 16
  br i1 %v35, label %b10, label %b11
b11:
  %v36 = load i64, ptr @sum
  ret i64 %v36
}

define internal void @observe0(i1 %value) nounwind noinline {
b0:
  %v1 = lshr i1 %value, 0
  %v2 = zext i1 %v1 to i64
  %v3 = mul i64 0, 1000003
  %v4 = add i64 %v3, %v2
  call void @mix(i64 %v4)
  ret void
}

define internal void @observe1(i64 %value) nounwind {
b0:
  %v1 = lshr i64 %value, 0
  %v2 = mul i64 0, 1000003
  %v3 = add i64 %v2, %v1
  call void @mix(i64 %v3)
  ret void
}

define internal void @observe2(i8 %value) nounwind noinline {
b0:
  %v1 = lshr i8 %value, 0
  %v2 = zext i8 %v1 to i64
  %v3 = mul i64 0, 1000003
  %v4 = add i64 %v3, %v2
  call void @mix(i64 %v4)
  ret void
}

define internal void @observe3(i32 %value) nounwind {
b0:
  %v1 = lshr i32 %value, 0
  %v2 = zext i32 %v1 to i64
  %v3 = mul i64 0, 1000003
  %v4 = add i64 %v3, %v2
  call void @mix(i64 %v4)
  ret void
}

define internal void @observe4(i19 %value) nounwind noinline {
b0:
  %v1 = lshr i19 %value, 0
  %v2 = zext i19 %v1 to i64
  %v3 = mul i64 0, 1000003
  %v4 = add i64 %v3, %v2
  call void @mix(i64 %v4)
  ret void
}

define internal void @observe5(i16 %value) nounwind {
b0:
  %v1 = lshr i16 %value, 0
  %v2 = zext i16 %v1 to i64
  %v3 = mul i64 0, 1000003
  %v4 = add i64 %v3, %v2
  call void @mix(i64 %v4)
  ret void
}

