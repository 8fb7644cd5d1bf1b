; A resumption stores a constant struct that holds wide vectors.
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
@object0 = internal global [128 x i8] c"\DB\10\96\83\EB\28\6D\D2\D6\B5\94\F3\31\A0\E9\78\6A\C7\80\30\11\0B\1B\25\2E\9E\31\6B\87\6B\93\35\57\57\51\04\B5\11\0E\9C\4F\4D\52\CE\7A\C7\08\61\F4\D8\6B\D1\DF\CE\44\B6\0F\47\E5\2B\F9\C1\A1\49\5A\29\EE\41\DC\E3\12\52\BF\D1\E3\CD\30\09\85\7F\23\BB\38\A9\EE\A6\34\78\35\F2\C3\2D\0A\67\27\AF\8D\32\7D\CF\FA\C4\06\9F\8C\0E\1F\70\03\48\FF\6B\46\84\56\DE\A8\6D\8D\42\E1\D9\65\61\7F\21\16\6F", align 64
@object1 = internal global [128 x i8] c"\E9\F4\5C\13\94\79\9F\C3\3A\3E\35\82\73\50\FE\E4\63\99\F8\11\9B\25\7C\B8\34\E1\92\15\7F\2E\B3\42\43\49\2D\B3\AB\37\0E\CB\37\F1\40\D1\1B\85\D7\02\8A\7C\AA\01\DE\7C\69\F3\E8\D1\B3\63\94\D6\71\CB\61\E0\07\C5\93\7E\AE\28\C3\D3\CD\09\C1\85\C8\CD\1D\73\59\A9\AA\32\60\A6\B3\58\C8\D6\58\99\CB\36\49\F7\79\CB\D1\41\D6\CD\1B\2A\6C\AF\1A\E4\1A\7C\9D\05\65\DC\87\EB\BB\33\DB\5E\21\D2\20\C0\14\D5", align 64
@object2 = global [128 x i8] c"\0F\20\B5\A3\1E\57\E9\D5\51\B3\A0\C7\4A\D7\A4\1D\B5\05\D3\3B\E3\2C\8B\23\F1\08\0B\7B\13\15\A4\F3\72\3D\FB\46\22\EE\37\1A\64\40\93\61\7C\E2\4A\07\57\37\BD\EE\54\E0\BB\50\F2\CA\04\1B\01\9C\2A\39\F4\CC\4E\23\07\2E\01\05\4F\2B\06\47\77\DB\DF\FB\2E\07\83\6A\F2\B7\ED\A2\67\BB\0B\B3\9A\7B\13\A5\2A\04\73\E4\B7\A6\EC\5E\DB\F1\7F\A0\D7\1A\72\D6\92\E7\88\B3\85\B1\0B\69\8F\26\22\51\17\AF\5C\23", align 64
@variable0 = internal global i64 524287
@variable1 = internal global float 0x4003E00000000000
@variable2 = internal global <4 x float> <float 0xC078B00000000000, float 0xBFF0000000000000, float 0xC07B800000000000, float 0xC07EB00000000000>
@variable3 = internal global <4 x double> splat (double 0x4075500000000000)
@variable4 = internal global double 0xC057400000000000
@variable5 = internal global i31 65535
@variable6 = internal global float 0x4052200000000000
@variable7 = internal global i16 204
@variable8 = internal global <16 x i16> splat (i16 3)
@variable9 = internal global <16 x double> splat (double 0xC00AC80000000000)

define internal i31 @f0(i64  %v1, double  %v2, float  %v3, float  %v4, float noundef %v5, double  %v6, <16 x i16>  %v7, float  %v8, ptr byval([64 x i8]) align 8 %v9, <4 x double>  %v10) mustprogress alwaysinline personality ptr @__gxx_personality_v0 {
b0:
  %v58 = alloca { float, [2 x <16 x double>] }, align 64
  %v21 = alloca [24 x i8], align 8
  %v20 = alloca <4 x double>, align 32
  %v19 = alloca float, align 4
  %v18 = alloca ptr, align 8
  %v14 = alloca i1, align 1
  %v13 = alloca [128 x i8], align 16
  %v11 = alloca [128 x i8], align 64
  %v12 = call i8 @llvm.fptoui.sat(float %v5)
  call void @llvm.memset(ptr %v11, i8 %v12, i64 128, i1 false)
  call void @llvm.memcpy(ptr %v13, ptr @object0, i64 128, i1 false)
  %v15 = sext i8 %v12 to i31
  %v16 = and i31 %v15, 4
  %v17 = icmp ne i31 %v16, 0
  store i1 %v17, ptr %v14, align 1
  store ptr %v9, ptr %v18, align 1
  store float %v5, ptr %v19, align 1
  store <4 x double> <double 0xFFF0000000000000, double 0xBFBD000000000000, double 0xC080180000000000, double 0x3FF0000000000000>, ptr %v20, align 1
  call void @llvm.memset(ptr %v21, i8 %v12, i64 24, i1 false)
  %v22 = sext i31 %v15 to i32
  %v23 = load i32, ptr getelementptr inbounds (i8, ptr @object1, i64 8)
  %v24 = cmpxchg ptr getelementptr inbounds (i8, ptr @object1, i64 8), i32 %v23, i32 %v22 monotonic monotonic
  %v25 = extractvalue { i32, i1 } %v24, 0
  %v26 = uitofp <16 x i16> %v7 to <16 x double>
  %v27 = shl nuw nsw i32 1, 1
  %v36 = fptrunc <4 x double> %v10 to <4 x float>
  br label %b1
b1:
  %v28 = phi i32 [ 0, %b0 ], [ %v63, %b2 ]
  %v29 = phi ptr [ getelementptr inbounds (i8, ptr @object2, i64 8), %b0 ], [ %v31, %b2 ]
  %v30 = phi <4 x float> [ %v36, %b0 ], [ %v32, %b2 ]
  %v37 = icmp ult i32 %v28, %v27
  br i1 %v37, label %b4, label %b3
b2:
  %v31 = phi ptr [ @object2, %b5 ]
  %v32 = phi <4 x float> [ <float 0xC07ED00000000000, float 0x8000000000000000, float 0xBFF0000000000000, float 0xC08E300000000000>, %b5 ]
  %v63 = add nsw i32 %v28, 2
  br label %b1
b3:
  %v33 = phi ptr [ %v13, %b1 ]
  %v34 = phi float [ %v8, %b1 ]
  %v35 = phi i64 [ %v1, %b1 ]
  %v64 = trunc i32 %v25 to i16
  %v65 = atomicrmw umax ptr %v13, i16 %v64 seq_cst
  %v66 = fcmp oge float %v34, 0x3FF0000000000000
  br i1 %v66, label %b9, label %b8
b4:
  br i1 %v17, label %b6, label %b7
b5:
  br label %b2
b6:
  %v38 = call float @llvm.vector.reduce.fadd(float %v8, <4 x float> %v36)
  %v39 = fdiv float %v8, %v38
  %v40 = fadd float %v8, %v38
  %v41 = call float @llvm.trunc(float %v3)
  %v42 = fsub float %v41, %v41
  %v43 = fmul float %v4, 0x3FE0000000000000
  %v44 = getelementptr i8, ptr %v21, i64 0
  %v45 = load i64, ptr %v44, align 4
  call void @observe0(float %v38)
  call void @observe1(i64 %v45)
  br label %b5
b7:
  %v46 = fneg float %v8
  %v47 = fadd float %v46, %v4
  %v48 = call i1 @llvm.is.fpclass(float %v4, i32 460)
  %v49 = select i1 %v48, float %v4, float %v47
  %v50 = call <16 x double> @llvm.floor(<16 x double> %v26)
  %v51 = call <16 x double> @llvm.rint(<16 x double> %v26)
  %v52 = fmul <16 x double> %v51, <double 0x8000000000000000, double 0x3FE0000000000000, double 0x0000000000000000, double 0x4070A00000000000, double 0x3FE0000000000000, double 0xFFF0000000000000, double 0x3FE2000000000000, double 0x7FF0000000000000, double 0x40EFFC0000000000, double 0x4003980000000000, double 0xBFF7B00000000000, double 0x3FF0000000000000, double 0x400D280000000000, double 0xC086880000000000, double 0xBFD5000000000000, double 0xC07B780000000000>
  %v53 = insertvalue { float, [2 x <16 x double>] } zeroinitializer, <16 x double> splat (double 0x4062E00000000000), 1, 0
  %v54 = insertvalue { float, [2 x <16 x double>] } %v53, <16 x double> splat (double 0x4077800000000000), 1, 1
  %v55 = insertvalue { float, [2 x <16 x double>] } %v54, <16 x double> <double 0x400CA80000000000, double 0x3FE0000000000000, double 0x4081300000000000, double 0x3FC4000000000000, double 0x0000000000000000, double 0xBFF0000000000000, double 0xFFF0000000000000, double 0x407E880000000000, double 0xBFF9500000000000, double 0x4069300000000000, double 0x8000000000000000, double 0x4077D00000000000, double 0x3FF0000000000000, double 0x4078800000000000, double 0x400A280000000000, double 0xC089A00000000000>, 1, 1
  %v56 = icmp sle i64 %v1, %v1
  %v57 = select i1 %v56, { float, [2 x <16 x double>] } %v55, { float, [2 x <16 x double>] } %v54
  store { float, [2 x <16 x double>] } %v57, ptr %v58, align 1
  %v59 = getelementptr { float, [2 x <16 x double>] }, ptr %v58, i32 0, i32 1, i32 1
  store <16 x double> %v51, ptr %v59, align 1
  %v60 = load { float, [2 x <16 x double>] }, ptr %v58, align 1
  %v61 = extractvalue { float, [2 x <16 x double>] } %v60, 1, 0
  %v62 = load <4 x double>, ptr %v20, align 1
  call void @observe0(float %v46)
  call void @observe0(float %v47)
  call void @observe0(float %v49)
  call void @observe2(<16 x double> %v51)
  br label %b5
b8:
  %v67 = phi i16 [ %v65, %b3 ], [ %v65, %b9 ]
  call void @observe4(i16 %v65)
  %v84 = fcmp ult float %v5, %v8
  br i1 %v84, label %b11, label %b12
b9:
  %v68 = urem i31 %v15, 31
  %v69 = lshr i31 %v15, %v68
  %v70 = call { i31, i1 } @llvm.ssub.with.overflow(i31 %v15, i31 %v69)
  %v71 = extractvalue { i31, i1 } %v70, 1
  %v72 = xor i1 %v71, -1
  %v73 = sub nsw i31 %v15, %v69
  %v74 = sub i31 %v15, %v69
  %v75 = select i1 %v72, i31 %v73, i31 %v74
  %v76 = icmp ne i31 67108864, 0
  %v77 = select i1 %v76, i31 67108864, i31 1
  %v78 = urem i31 %v15, %v77
  %v79 = fcmp oge float %v4, 0x407B400000000000
  %v80 = select i1 %v79, i31 %v75, i31 %v78
  %v81 = extractelement <4 x float> %v36, i64 2
  %v82 = call float @llvm.vector.reduce.fmul(float %v3, <4 x float> %v36)
  %v83 = bitcast i32 %v25 to float
  call void @observe3(i31 %v80)
  call void @observe0(float %v82)
  br label %b8
b10:
  %v85 = phi ptr [ @object1, %b11 ], [ %v33, %b12 ]
  %v88 = and <16 x i16> %v7, %v7
  %v89 = call { <16 x i16>, <16 x i1> } @llvm.smul.with.overflow(<16 x i16> %v7, <16 x i16> %v88)
  %v90 = extractvalue { <16 x i16>, <16 x i1> } %v89, 1
  %v91 = xor <16 x i1> %v90, splat (i1 -1)
  %v92 = mul nsw <16 x i16> %v7, %v88
  %v93 = mul <16 x i16> %v7, %v88
  %v94 = select <16 x i1> %v91, <16 x i16> %v92, <16 x i16> %v93
  %v95 = insertelement <16 x i16> %v7, i16 %v67, i32 4
  %v96 = fcmp uno <4 x double> %v10, %v10
  %v97 = select <4 x i1> %v96, <4 x double> splat (double 0x405EC00000000000), <4 x double> %v10
  %v98 = bitcast <4 x double> %v97 to <16 x i16>
  %v99 = getelementptr inbounds nuw i8, ptr %v21, i64 16
  store i32 %v22, ptr %v99, align 8
  %v100 = getelementptr inbounds i8, ptr %v21, i64 16
  %v101 = load float, ptr %v100, align 8
  ret i31 %v15
b11:
  %v86 = call double @llvm.vector.reduce.fminimum(<16 x double> %v26)
  %v87 = sext i1 %v66 to i16
  br label %b10
b12:
  call void @llvm.memcpy(ptr %v9, ptr %v33, i64 4, i1 false)
  br label %b10
}

define i31 @f1(i64  %v1, i31  %v2, <4 x float>  %v3) mustprogress noinline personality ptr @__gxx_personality_v0 {
b0:
  %v25 = alloca [64 x i8], align 8
  %v5 = alloca [24 x i8], align 8
  %v4 = alloca i31, align 4
  store i31 %v2, ptr %v4, align 1
  call void @llvm.memcpy(ptr %v5, ptr @object2, i64 24, i1 false)
  %v6 = lshr i64 0, 25
  %v7 = shl i64 %v6, 25
  %v8 = icmp eq i64 %v7, 0
  %v9 = lshr exact i64 0, 25
  %v10 = lshr i64 0, 25
  %v11 = select i1 %v8, i64 %v9, i64 %v10
  %v12 = bitcast i64 %v11 to double
  %v13 = uitofp i64 %v11 to float
  %v14 = fcmp ogt double %v12, 0xBFF0000000000000
  %v15 = fcmp olt double %v12, 0x40F0000000000000
  %v16 = and i1 %v14, %v15
  %v17 = fptoui double %v12 to i16
  %v18 = select i1 %v16, i16 %v17, i16 -2
  %v19 = insertelement <16 x i16> poison, i16 %v18, i64 0
  %v20 = shufflevector <16 x i16> %v19, <16 x i16> poison, <16 x i32> zeroinitializer
  %v21 = insertelement <16 x i16> %v20, i16 %v18, i32 13
  %v22 = insertelement <16 x i16> %v21, i16 %v18, i32 13
  %v23 = insertelement <16 x i16> %v22, i16 -32767, i32 4
  %v24 = xor <16 x i16> %v23, <i16 -1, i16 3, i16 -17726, i16 22633, i16 512, i16 0, i16 3, i16 2, i16 -279, i16 147, i16 -2, i16 -8, i16 -28846, i16 3, i16 32767, i16 32>
  %v26 = trunc i64 %v1 to i8
  call void @llvm.memset(ptr %v25, i8 %v26, i64 64, i1 false)
  %v27 = fpext <4 x float> %v3 to <4 x double>
  %v28 = call i31 @f0(i64  %v1, double  %v12, float  %v13, float  %v13, float noundef %v13, double  %v12, <16 x i16>  %v24, float  %v13, ptr byval([64 x i8]) align 8 %v25, <4 x double>  %v27)
  call void @observe3(i31 %v28)
  %v29 = load <4 x float>, ptr @variable2, align 1
  call void @observe0(float %v13)
  call void @observe5(<4 x double> %v27)
  call void @observe6(<4 x float> %v29)
  ret i31 %v28
}

define <16 x double> @f2(i64 noundef %v1, float  %v2)   personality ptr @__gxx_personality_v0 {
b0:
  %v30 = alloca [64 x i8], align 8
  %v5 = alloca [24 x i8], align 8
  %v4 = alloca float, align 4
  %v3 = alloca [128 x i8], align 8
  call void @llvm.memcpy(ptr %v3, ptr @object2, i64 128, i1 false)
  store float 0x8000000000000000, ptr %v4, align 1
  call void @llvm.memcpy(ptr %v5, ptr @object2, i64 24, i1 false)
  %v6 = trunc i64 %v1 to i16
  %v7 = and i16 %v6, %v6
  %v8 = lshr i16 %v6, 5
  %v9 = and i16 %v7, %v7
  %v10 = load float, ptr %v4, align 1
  %v11 = getelementptr inbounds i8, ptr %v5, i64 19
  %v12 = load float, ptr %v11, align 1
  %v13 = getelementptr i8, ptr %v5, i64 0
  %v14 = load i64, ptr %v13, align 8
  %v15 = getelementptr inbounds i8, ptr %v5, i64 14
  %v16 = load double, ptr %v15, align 1
  call void @observe0(float %v12)
  %v17 = fcmp uno float 0xBFF0000000000000, 0xBFF0000000000000
  %v18 = select i1 %v17, float 0x405EC00000000000, float 0xBFF0000000000000
  store float %v18, ptr %v4, align 1
  %v19 = fadd float %v12, 0x3FE0000000000000
  %v20 = call i1 @llvm.is.fpclass(float %v12, i32 920)
  %v21 = select i1 %v20, float 0x0000000000000000, float 0x3FF0000000000000
  call void @observe4(i16 %v7)
  call void @observe7(i1 %v20)
  call void @observe0(float %v21)
  %v22 = sext i1 %v20 to i31
  %v23 = insertelement <4 x float> poison, float %v12, i64 0
  %v24 = shufflevector <4 x float> %v23, <4 x float> poison, <4 x i32> zeroinitializer
  %v25 = fadd <4 x float> %v24, splat (float 0x3FF0B00000000000)
  %v26 = call i31 @f1(i64  %v14, i31  %v22, <4 x float>  %v25)
  call void @observe3(i31 %v26)
  %v27 = insertelement <16 x i16> poison, i16 %v8, i64 0
  %v28 = shufflevector <16 x i16> %v27, <16 x i16> poison, <16 x i32> zeroinitializer
  %v29 = insertelement <16 x i16> %v28, i16 32767, i32 14
  %v31 = call i8 @llvm.fptoui.sat(float %v21)
  call void @llvm.memset(ptr %v30, i8 %v31, i64 64, i1 false)
  %v32 = fpext <4 x float> %v25 to <4 x double>
  %v33 = call i31 @f0(i64  %v14, double  %v16, float  0x4000000000000000, float  0x8000000000000000, float noundef %v19, double  0x4051200000000000, <16 x i16>  %v29, float  %v2, ptr byval([64 x i8]) align 8 %v30, <4 x double>  %v32)
  call void @observe3(i31 %v33)
  call void @observe6(<4 x float> %v25)
  call void @observe8(<16 x i16> %v29)
  %v34 = insertelement <4 x float> poison, float %v19, i64 0
  %v35 = shufflevector <4 x float> %v34, <4 x float> poison, <4 x i32> zeroinitializer
  %v36 = insertelement <4 x float> %v35, float 0xC05A600000000000, i32 3
  %v37 = fptrunc <4 x double> %v32 to <4 x float>
  %v38 = icmp ult i64 %v1, %v14
  %v39 = fcmp ult float %v21, %v10
  %v40 = and i1 %v38, %v39
  br i1 %v40, label %b2, label %b1
b1:
  %v42 = sitofp <16 x i16> %v29 to <16 x double>
  ret <16 x double> %v42
b2:
  %v41 = sitofp <16 x i16> %v29 to <16 x double>
  ret <16 x double> %v41
}

define internal <16 x double> @f3(i64  %v1, i64  %v2, i31  %v3, float  %v4, double  %v5, i1  %v6, i16 noundef %v7, <4 x float>  %v8) memory(none) nounwind willreturn  personality ptr @__gxx_personality_v0 {
b0:
  %v13 = alloca [24 x i8], align 8
  %v12 = alloca <4 x double>, align 32
  %v11 = alloca i31, align 4
  %v9 = alloca [128 x i8], align 8
  %v10 = trunc i31 %v3 to i8
  call void @llvm.memset(ptr %v9, i8 %v10, i64 128, i1 false)
  store i31 %v3, ptr %v11, align 1
  store <4 x double> <double 0xC068C00000000000, double 0x4058200000000000, double 0x4000000000000000, double 0x4072100000000000>, ptr %v12, align 1
  call void @llvm.memset(ptr %v13, i8 %v10, i64 24, i1 false)
  %v14 = icmp ugt i16 %v7, -2
  %v15 = select i1 %v14, i64 %v1, i64 %v2
  %v16 = select i1 %v6, i64 %v2, i64 549755813888
  %v17 = load i31, ptr %v11, align 1
  %v18 = fcmp one float %v4, %v4
  br i1 %v18, label %b2, label %b1
b1:
  %v19 = phi i1 [ %v14, %b0 ], [ %v6, %b2 ]
  %v20 = phi ptr [ getelementptr inbounds (i8, ptr @object1, i64 8), %b0 ], [ @object1, %b2 ]
  %v21 = phi i16 [ -1, %b0 ], [ %v42, %b2 ]
  store i31 %v17, ptr %v11, align 1
  %v44 = sext i31 %v17 to i32
  %v45 = and i32 %v44, 3
  %v55 = insertelement <16 x double> poison, double %v5, i64 0
  %v56 = shufflevector <16 x double> %v55, <16 x double> poison, <16 x i32> zeroinitializer
  %v57 = insertelement <16 x double> %v56, double %v5, i32 15
  %v58 = fadd <16 x double> %v57, splat (double 0xC006000000000000)
  br label %b3
b2:
  %v22 = trunc i64 %v15 to i31
  %v23 = lshr i31 %v3, 28
  %v24 = call { i31, i1 } @llvm.ssub.with.overflow(i31 -151, i31 %v17)
  %v25 = extractvalue { i31, i1 } %v24, 1
  %v26 = xor i1 %v25, -1
  %v27 = sub nsw i31 -151, %v17
  %v28 = sub i31 -151, %v17
  %v29 = select i1 %v26, i31 %v27, i31 %v28
  %v30 = and i16 %v7, 32767
  %v31 = icmp eq i16 %v30, 0
  %v32 = or disjoint i16 %v7, 32767
  %v33 = or i16 %v7, 32767
  %v34 = select i1 %v31, i16 %v32, i16 %v33
  %v35 = and i16 %v7, 15
  %v36 = ashr i16 %v34, %v35
  %v37 = shl i16 %v36, %v35
  %v38 = icmp eq i16 %v37, %v34
  %v39 = ashr exact i16 %v34, %v35
  %v40 = ashr i16 %v34, %v35
  %v41 = select i1 %v38, i16 %v39, i16 %v40
  %v42 = shl i16 %v41, 11
  %v43 = call double @llvm.fabs(double %v5)
  br label %b1
b3:
  %v46 = phi i32 [ 0, %b1 ], [ %v60, %b4 ]
  %v47 = phi i1 [ %v14, %b1 ], [ %v50, %b4 ]
  %v48 = phi <16 x double> [ %v58, %b1 ], [ %v51, %b4 ]
  %v49 = phi i1 [ %v18, %b1 ], [ %v52, %b4 ]
  %v59 = add i16 %v21, %v7
  br label %b4
b4:
  %v50 = phi i1 [ %v19, %b3 ]
  %v51 = phi <16 x double> [ %v58, %b3 ]
  %v52 = phi i1 [ %v19, %b3 ]
  %v60 = add i32 %v46, 1
  %v61 = icmp slt i32 %v46, %v45
  br i1 %v61, label %b3, label %b5
b5:
  %v53 = phi float [ %v4, %b4 ]
  %v54 = phi <4 x double> [ splat (double 0x3FF0000000000000), %b4 ]
  ret <16 x double> %v58
}

define i64 @entry(i64 %input) personality ptr @__gxx_personality_v0 {
b0:
  %v11 = alloca [64 x i8], align 8
  %v1 = mul i64 %input, 429187160020324551
  %v2 = sitofp i64 %input to float
  %v3 = fpext float %v2 to double
  %v4 = call i16 @llvm.fptosi.sat(float %v2)
  %v5 = insertelement <16 x i16> poison, i16 %v4, i64 0
  %v6 = shufflevector <16 x i16> %v5, <16 x i16> poison, <16 x i32> zeroinitializer
  %v7 = insertelement <16 x i16> %v6, i16 3, i32 8
  %v8 = insertelement <16 x i16> %v7, i16 %v4, i32 12
  %v9 = insertelement <16 x i16> %v8, i16 %v4, i32 4
  %v10 = xor <16 x i16> %v9, <i16 -32767, i16 0, i16 -87, i16 -1, i16 30856, i16 -256, i16 0, i16 2, i16 -32, i16 512, i16 3, i16 -129, i16 -7425, i16 -28759, i16 -8192, i16 -1>
  %v12 = trunc i16 %v4 to i8
  call void @llvm.memset(ptr %v11, i8 %v12, i64 64, i1 false)
  %v13 = invoke i31 @f0(i64  %v1, double  0x8000000000000000, float  %v2, float  %v2, float noundef %v2, double  %v3, <16 x i16>  %v10, float  0x406E700000000000, ptr byval([64 x i8]) align 8 %v11, <4 x double>  splat (double 0xFFF0000000000000)) to label %b3 unwind label %b1
b1:
  %v14 = landingpad { ptr, i32 } catch ptr null
  %v15 = extractvalue { ptr, i32 } %v14, 0
  %v16 = call ptr @__cxa_begin_catch(ptr %v15)
  %v17 = load i64, ptr %v16
  call void @__cxa_end_catch()
  call void @observe1(i64 %v17)
  br label %b2
b2:
  %v18 = trunc i64 %v1 to i31
  %v19 = uitofp i31 %v18 to float
  %v20 = insertelement <4 x float> poison, float %v19, i64 0
  %v21 = shufflevector <4 x float> %v20, <4 x float> poison, <4 x i32> zeroinitializer
  %v22 = insertelement <4 x float> %v21, float %v19, i32 1
  %v23 = insertelement <4 x float> %v22, float %v19, i32 3
  %v24 = insertelement <4 x float> %v23, float 0x0000000000000000, i32 0
  %v25 = fadd <4 x float> %v24, splat (float 0x407EB80000000000)
  %v26 = invoke i31 @f1(i64  %input, i31  %v18, <4 x float>  %v25) to label %b6 unwind label %b4
b3:
  call void @observe3(i31 %v13)
  br label %b2
b4:
  %v27 = landingpad { ptr, i32 } catch ptr null
  %v28 = extractvalue { ptr, i32 } %v27, 0
  %v29 = call ptr @__cxa_begin_catch(ptr %v28)
  %v30 = load i64, ptr %v29
  call void @__cxa_end_catch()
  call void @observe1(i64 %v30)
  br label %b5
b5:
  %v31 = uitofp i64 %input to float
  %v32 = invoke <16 x double> @f2(i64 noundef %input, float  %v31) to label %b9 unwind label %b7
b6:
  call void @observe3(i31 %v26)
  br label %b5
b7:
  %v33 = landingpad { ptr, i32 } catch ptr null
  %v34 = extractvalue { ptr, i32 } %v33, 0
  %v35 = call ptr @__cxa_begin_catch(ptr %v34)
  %v36 = load i64, ptr %v35
  call void @__cxa_end_catch()
  call void @observe1(i64 %v36)
  br label %b8
b8:
  %v37 = trunc i64 %input to i31
  %v38 = uitofp i64 %v1 to float
  %v39 = bitcast i64 %input to double
  %v40 = icmp sgt i31 %v37, 140
  %v41 = call i16 @llvm.fptosi.sat(double %v39)
  %v42 = insertelement <4 x float> poison, float %v38, i64 0
  %v43 = shufflevector <4 x float> %v42, <4 x float> poison, <4 x i32> zeroinitializer
  %v44 = insertelement <4 x float> %v43, float %v38, i32 1
  %v45 = fadd <4 x float> %v44, splat (float 0x0000000000000000)
  %v46 = invoke <16 x double> @f3(i64  %input, i64  %v1, i31  %v37, float  %v38, double  %v39, i1  %v40, i16 noundef %v41, <4 x float>  %v45) to label %b12 unwind label %b10
b9:
  call void @observe2(<16 x double> %v32)
  br label %b8
b10:
  %v47 = landingpad { ptr, i32 } catch ptr null
  %v48 = extractvalue { ptr, i32 } %v47, 0
  %v49 = call ptr @__cxa_begin_catch(ptr %v48)
  %v50 = load i64, ptr %v49
  call void @__cxa_end_catch()
  call void @observe1(i64 %v50)
  br label %b11
b11:
  %v51 = load i64, ptr @variable0
  call void @observe1(i64 %v51)
  %v52 = load float, ptr @variable1
  call void @observe0(float %v52)
  %v53 = load <4 x float>, ptr @variable2
  call void @observe6(<4 x float> %v53)
  %v54 = load <4 x double>, ptr @variable3
  call void @observe5(<4 x double> %v54)
  %v55 = load double, ptr @variable4
  call void @observe9(double %v55)
  %v56 = load i31, ptr @variable5
  call void @observe3(i31 %v56)
  %v57 = load float, ptr @variable6
  call void @observe0(float %v57)
  %v58 = load i16, ptr @variable7
  call void @observe4(i16 %v58)
  %v59 = load <16 x i16>, ptr @variable8
  call void @observe8(<16 x i16> %v59)
  %v60 = load <16 x double>, ptr @variable9
  call void @observe2(<16 x double> %v60)
  br label %b13
b12:
  call void @observe2(<16 x double> %v46)
  br label %b11
b13:
  %v61 = phi i64 [ 0, %b11 ], [ %v68, %b13 ]
  %v62 = getelementptr inbounds i64, ptr @object0, i64 %v61
  %v63 = load i64, ptr %v62
  call void @observe1(i64 %v63)
  %v64 = getelementptr i64, ptr @object1, i64 %v61
  %v65 = load i64, ptr %v64
  call void @observe1(i64 %v65)
  %v66 = getelementptr inbounds i64, ptr @object2, i64 %v61
  %v67 = load i64, ptr %v66
  call void @observe1(i64 %v67)
  %v68 = add i64 %v61, 1
  %v69 = icmp ult i64 %v68, 16
  br i1 %v69, label %b13, label %b14
b14:
  %v70 = load i64, ptr @sum
  ret i64 %v70
}

define internal void @observe0(float %value) nounwind {
b0:
  %v1 = fcmp uno float %value, %value
  %v2 = select i1 %v1, float 0x405EC00000000000, float %value
  %v3 = bitcast float %v2 to i32
  %v4 = lshr i32 %v3, 0
  %v5 = zext i32 %v4 to i64
  %v6 = mul i64 0, 1000003
  %v7 = add i64 %v6, %v5
  call void @mix(i64 %v7)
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

define internal void @observe2(<16 x double> %value) nounwind noinline {
b0:
  %v1 = fcmp uno <16 x double> %value, %value
  %v2 = select <16 x i1> %v1, <16 x double> splat (double 0x405EC00000000000), <16 x double> %value
  %v3 = bitcast <16 x double> %v2 to <16 x i64>
  %v4 = extractelement <16 x i64> %v3, i64 0
  %v5 = lshr i64 %v4, 0
  %v6 = mul i64 0, 1000003
  %v7 = add i64 %v6, %v5
  %v8 = extractelement <16 x i64> %v3, i64 1
  %v9 = lshr i64 %v8, 0
  %v10 = mul i64 %v7, 1000003
  %v11 = add i64 %v10, %v9
  %v12 = extractelement <16 x i64> %v3, i64 2
  %v13 = lshr i64 %v12, 0
  %v14 = mul i64 %v11, 1000003
  %v15 = add i64 %v14, %v13
  %v16 = extractelement <16 x i64> %v3, i64 3
  %v17 = lshr i64 %v16, 0
  %v18 = mul i64 %v15, 1000003
  %v19 = add i64 %v18, %v17
  %v20 = extractelement <16 x i64> %v3, i64 4
  %v21 = lshr i64 %v20, 0
  %v22 = mul i64 %v19, 1000003
  %v23 = add i64 %v22, %v21
  %v24 = extractelement <16 x i64> %v3, i64 5
  %v25 = lshr i64 %v24, 0
  %v26 = mul i64 %v23, 1000003
  %v27 = add i64 %v26, %v25
  %v28 = extractelement <16 x i64> %v3, i64 6
  %v29 = lshr i64 %v28, 0
  %v30 = mul i64 %v27, 1000003
  %v31 = add i64 %v30, %v29
  %v32 = extractelement <16 x i64> %v3, i64 7
  %v33 = lshr i64 %v32, 0
  %v34 = mul i64 %v31, 1000003
  %v35 = add i64 %v34, %v33
  %v36 = extractelement <16 x i64> %v3, i64 8
  %v37 = lshr i64 %v36, 0
  %v38 = mul i64 %v35, 1000003
  %v39 = add i64 %v38, %v37
  %v40 = extractelement <16 x i64> %v3, i64 9
  %v41 = lshr i64 %v40, 0
  %v42 = mul i64 %v39, 1000003
  %v43 = add i64 %v42, %v41
  %v44 = extractelement <16 x i64> %v3, i64 10
  %v45 = lshr i64 %v44, 0
  %v46 = mul i64 %v43, 1000003
  %v47 = add i64 %v46, %v45
  %v48 = extractelement <16 x i64> %v3, i64 11
  %v49 = lshr i64 %v48, 0
  %v50 = mul i64 %v47, 1000003
  %v51 = add i64 %v50, %v49
  %v52 = extractelement <16 x i64> %v3, i64 12
  %v53 = lshr i64 %v52, 0
  %v54 = mul i64 %v51, 1000003
  %v55 = add i64 %v54, %v53
  %v56 = extractelement <16 x i64> %v3, i64 13
  %v57 = lshr i64 %v56, 0
  %v58 = mul i64 %v55, 1000003
  %v59 = add i64 %v58, %v57
  %v60 = extractelement <16 x i64> %v3, i64 14
  %v61 = lshr i64 %v60, 0
  %v62 = mul i64 %v59, 1000003
  %v63 = add i64 %v62, %v61
  %v64 = extractelement <16 x i64> %v3, i64 15
  %v65 = lshr i64 %v64, 0
  %v66 = mul i64 %v63, 1000003
  %v67 = add i64 %v66, %v65
  call void @mix(i64 %v67)
  ret void
}

define internal void @observe3(i31 %value) nounwind {
b0:
  %v1 = lshr i31 %value, 0
  %v2 = zext i31 %v1 to i64
  %v3 = mul i64 0, 1000003
  %v4 = add i64 %v3, %v2
  call void @mix(i64 %v4)
  ret void
}

define internal void @observe4(i16 %value) nounwind {
b0:
  %v1 = lshr i16 %value, 0
  %v2 = zext i16 %v1 to i64
  %v3 = mul i64 0, 1000003
  %v4 = add i64 %v3, %v2
  call void @mix(i64 %v4)
  ret void
}

define internal void @observe5(<4 x double> %value) nounwind {
b0:
  %v1 = fcmp uno <4 x double> %value, %value
  %v2 = select <4 x i1> %v1, <4 x double> splat (double 0x405EC00000000000), <4 x double> %value
  %v3 = bitcast <4 x double> %v2 to <4 x i64>
  %v4 = extractelement <4 x i64> %v3, i64 0
  %v5 = lshr i64 %v4, 0
  %v6 = mul i64 0, 1000003
  %v7 = add i64 %v6, %v5
  %v8 = extractelement <4 x i64> %v3, i64 1
  %v9 = lshr i64 %v8, 0
  %v10 = mul i64 %v7, 1000003
  %v11 = add i64 %v10, %v9
  %v12 = extractelement <4 x i64> %v3, i64 2
  %v13 = lshr i64 %v12, 0
  %v14 = mul i64 %v11, 1000003
  %v15 = add i64 %v14, %v13
  %v16 = extractelement <4 x i64> %v3, i64 3
  %v17 = lshr i64 %v16, 0
  %v18 = mul i64 %v15, 1000003
  %v19 = add i64 %v18, %v17
  call void @mix(i64 %v19)
  ret void
}

define internal void @observe6(<4 x float> %value) nounwind noinline {
b0:
  %v1 = fcmp uno <4 x float> %value, %value
  %v2 = select <4 x i1> %v1, <4 x float> splat (float 0x405EC00000000000), <4 x float> %value
  %v3 = bitcast <4 x float> %v2 to <4 x i32>
  %v4 = extractelement <4 x i32> %v3, i64 0
  %v5 = lshr i32 %v4, 0
  %v6 = zext i32 %v5 to i64
  %v7 = mul i64 0, 1000003
  %v8 = add i64 %v7, %v6
  %v9 = extractelement <4 x i32> %v3, i64 1
  %v10 = lshr i32 %v9, 0
  %v11 = zext i32 %v10 to i64
  %v12 = mul i64 %v8, 1000003
  %v13 = add i64 %v12, %v11
  %v14 = extractelement <4 x i32> %v3, i64 2
  %v15 = lshr i32 %v14, 0
  %v16 = zext i32 %v15 to i64
  %v17 = mul i64 %v13, 1000003
  %v18 = add i64 %v17, %v16
  %v19 = extractelement <4 x i32> %v3, i64 3
  %v20 = lshr i32 %v19, 0
  %v21 = zext i32 %v20 to i64
  %v22 = mul i64 %v18, 1000003
  %v23 = add i64 %v22, %v21
  call void @mix(i64 %v23)
  ret void
}

define internal void @observe7(i1 %value) nounwind {
b0:
  %v1 = lshr i1 %value, 0
  %v2 = zext i1 %v1 to i64
  %v3 = mul i64 0, 1000003
  %v4 = add i64 %v3, %v2
  call void @mix(i64 %v4)
  ret void
}

define internal void @observe8(<16 x i16> %value) nounwind noinline {
b0:
  %v1 = extractelement <16 x i16> %value, i64 0
  %v2 = lshr i16 %v1, 0
  %v3 = zext i16 %v2 to i64
  %v4 = mul i64 0, 1000003
  %v5 = add i64 %v4, %v3
  %v6 = extractelement <16 x i16> %value, i64 1
  %v7 = lshr i16 %v6, 0
  %v8 = zext i16 %v7 to i64
  %v9 = mul i64 %v5, 1000003
  %v10 = add i64 %v9, %v8
  %v11 = extractelement <16 x i16> %value, i64 2
  %v12 = lshr i16 %v11, 0
  %v13 = zext i16 %v12 to i64
  %v14 = mul i64 %v10, 1000003
  %v15 = add i64 %v14, %v13
  %v16 = extractelement <16 x i16> %value, i64 3
  %v17 = lshr i16 %v16, 0
  %v18 = zext i16 %v17 to i64
  %v19 = mul i64 %v15, 1000003
  %v20 = add i64 %v19, %v18
  %v21 = extractelement <16 x i16> %value, i64 4
  %v22 = lshr i16 %v21, 0
  %v23 = zext i16 %v22 to i64
  %v24 = mul i64 %v20, 1000003
  %v25 = add i64 %v24, %v23
  %v26 = extractelement <16 x i16> %value, i64 5
  %v27 = lshr i16 %v26, 0
  %v28 = zext i16 %v27 to i64
  %v29 = mul i64 %v25, 1000003
  %v30 = add i64 %v29, %v28
  %v31 = extractelement <16 x i16> %value, i64 6
  %v32 = lshr i16 %v31, 0
  %v33 = zext i16 %v32 to i64
  %v34 = mul i64 %v30, 1000003
  %v35 = add i64 %v34, %v33
  %v36 = extractelement <16 x i16> %value, i64 7
  %v37 = lshr i16 %v36, 0
  %v38 = zext i16 %v37 to i64
  %v39 = mul i64 %v35, 1000003
  %v40 = add i64 %v39, %v38
  %v41 = extractelement <16 x i16> %value, i64 8
  %v42 = lshr i16 %v41, 0
  %v43 = zext i16 %v42 to i64
  %v44 = mul i64 %v40, 1000003
  %v45 = add i64 %v44, %v43
  %v46 = extractelement <16 x i16> %value, i64 9
  %v47 = lshr i16 %v46, 0
  %v48 = zext i16 %v47 to i64
  %v49 = mul i64 %v45, 1000003
  %v50 = add i64 %v49, %v48
  %v51 = extractelement <16 x i16> %value, i64 10
  %v52 = lshr i16 %v51, 0
  %v53 = zext i16 %v52 to i64
  %v54 = mul i64 %v50, 1000003
  %v55 = add i64 %v54, %v53
  %v56 = extractelement <16 x i16> %value, i64 11
  %v57 = lshr i16 %v56, 0
  %v58 = zext i16 %v57 to i64
  %v59 = mul i64 %v55, 1000003
  %v60 = add i64 %v59, %v58
  %v61 = extractelement <16 x i16> %value, i64 12
  %v62 = lshr i16 %v61, 0
  %v63 = zext i16 %v62 to i64
  %v64 = mul i64 %v60, 1000003
  %v65 = add i64 %v64, %v63
  %v66 = extractelement <16 x i16> %value, i64 13
  %v67 = lshr i16 %v66, 0
  %v68 = zext i16 %v67 to i64
  %v69 = mul i64 %v65, 1000003
  %v70 = add i64 %v69, %v68
  %v71 = extractelement <16 x i16> %value, i64 14
  %v72 = lshr i16 %v71, 0
  %v73 = zext i16 %v72 to i64
  %v74 = mul i64 %v70, 1000003
  %v75 = add i64 %v74, %v73
  %v76 = extractelement <16 x i16> %value, i64 15
  %v77 = lshr i16 %v76, 0
  %v78 = zext i16 %v77 to i64
  %v79 = mul i64 %v75, 1000003
  %v80 = add i64 %v79, %v78
  call void @mix(i64 %v80)
  ret void
}

define internal void @observe9(double %value) nounwind {
b0:
  %v1 = fcmp uno double %value, %value
  %v2 = select i1 %v1, double 0x405EC00000000000, double %value
  %v3 = bitcast double %v2 to i64
  %v4 = lshr i64 %v3, 0
  %v5 = mul i64 0, 1000003
  %v6 = add i64 %v5, %v4
  call void @mix(i64 %v6)
  ret void
}

