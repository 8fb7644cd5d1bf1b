//! Takes one function through legalization, lowering and Cranelift.

use std::any::Any;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::{CompiledCode, Context, FinalizedMachExceptionHandler, FinalizedRelocTarget};
use jit_host_ir::digest::Material;
use jit_host_ir::{AttributeSet, Attributes, Body, Constant, Function, Inst, Module, SymbolId, Type, Types};

use crate::budget::{Cost, through_memory};
use crate::compiled::{Appended, Relocation};
use crate::ghc;
use crate::host::{self, CallSite, Cpu, Features, SavedRegisters};
use crate::legalize::{Generator, Legal, Refusal, Statements, legalize};
use crate::lower::{self, Lowered, Sliding};
use crate::outline;
use crate::portable::{self, Portable, Table};
use crate::{CodeMap, Compiled, Error, Heap, Linker, Listing, Result, Target, ThreadLocal, constant};

/// Cranelift needs this much stack, and a first call may come from a thread that has far less.
const STACK_NEEDED: usize = if cfg!(debug_assertions) { 2 << 20 } else { 512 << 10 };

/// A context that has compiled a larger function than this holds too much memory to keep.
const MOST_INSTS_KEPT: usize = 20_000;

/// What Cranelift and its register allocator reuse from one function to the next.
type Workspace = (Context, regalloc2::Ctx);

/// A verified function to compile.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// Its name, for errors.
    pub name: &'a str,
    /// The function whose [labels](Linker::label_base) its blocks carry.
    pub symbol: SymbolId,
    /// The context of its types.
    pub types: &'a Types,
    /// Its type, convention and attributes. The body in it is not read.
    pub function: &'a Function,
    /// Its body. A call has only its own attributes: those of its callee's declaration are not consulted.
    /// Block frequencies guide the layout, and a frequency of 0 marks a block as cold. Beyond what
    /// the verifier accepts, an `unordered` `atomicrmw add` of `i64` is a counter: a plain addition to memory.
    pub body: &'a Body,
}

impl Source<'_> {
    /// The same, unless it has been rewritten.
    fn or<'a>(&'a self, rewritten: &'a Option<(Function, Body)>) -> Source<'a> {
        rewritten.as_ref().map_or(*self, |(function, body)| Source { function, body, ..*self })
    }

    pub(crate) fn unsupported(&self, inst: Option<Inst>, construct: impl Into<String>) -> Error {
        Error::Unsupported { function: self.name.into(), inst, construct: construct.into() }
    }

    /// A function of this type that is compiled as part of this one.
    pub(crate) fn hidden_function(&self, ty: Type) -> Function {
        let attributes =
            Attributes::new(self.function.attributes.function().clone(), AttributeSet::default(), []);
        Function { attributes, ..Function::new(ty) }
    }
}

/// What compiling strives for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// To be done soon. Most functions then bypass Cranelift.
    Fast,
    /// Fast code, unless that would take time out of all proportion to the function's size.
    Best,
}

/// Compiles functions for this processor, on any number of threads at once.
pub struct Compiler {
    cpu: Cpu,
    features: Features,
    contexts: Mutex<Vec<Box<Workspace>>>,
}

impl Compiler {
    /// A compiler for this processor.
    pub fn new() -> Result<Self> {
        Self::for_cpu(Cpu::Native)
    }

    /// A compiler that keeps to one level of the instruction set, which this processor must have.
    pub fn for_cpu(cpu: Cpu) -> Result<Self> {
        cpu.isa()?;
        Ok(Self { cpu, features: cpu.features(), contexts: Mutex::default() })
    }

    /// Machine code for a function, to be installed in `heap`.
    pub fn compile(
        &self,
        source: &Source,
        linker: &dyn Linker,
        heap: &Heap,
        effort: Effort,
    ) -> Result<Compiled> {
        self.run(&Job { source, linker, heap, cpu: self.cpu, effort, listed: false })
    }

    /// The same as code that can be stored. It is a little slower, since it loads each address from a table.
    pub fn compile_portable(
        &self,
        source: &Source,
        linker: &dyn Linker,
        heap: &Heap,
        effort: Effort,
    ) -> Result<Portable> {
        let table = Table::new(linker, heap.range());
        let compiled = self.compile(source, &table, heap, effort)?;
        Ok(table.finish(compiled))
    }

    /// A hash of this build and of the instructions that it uses, unless the build has no id. Stored code is good only for the same.
    pub fn identity(&self) -> Option<u128> {
        let (_state, flags) = (host::ThreadState::set_aside(), self.cpu.isa().ok()?.isa_flags());
        let flags: Vec<_> = flags.iter().map(ToString::to_string).collect();
        Some(Material::default().add((host::own_identity()?, flags, format!("{:?}", self.features))).digest())
    }

    /// The same code as [`Self::compile`] gives, with its [listing](Compiled::listing).
    pub fn compile_listed(
        &self,
        source: &Source,
        linker: &dyn Linker,
        heap: &Heap,
        effort: Effort,
    ) -> Result<Compiled> {
        self.run(&Job { source, linker, heap, cpu: self.cpu, effort, listed: true })
    }

    /// Lists all that keeps a function from compiling.
    pub fn refusals(&self, source: &Source, linker: &dyn Linker, heap: &Heap) -> Vec<Error> {
        refusals(source, linker, heap.range(), self.features)
    }

    fn run(&self, job: &Job) -> Result<Compiled> {
        guarded(job.source, || {
            let inner =
                ghc::is_used(job.source).then(|| ghc::rewrite(job.source, job.linker, job.heap.range()));
            let job = &Job { source: &job.source.or(&inner), ..*job };
            let Source { types, body, .. } = *job.source;
            let emitted_if = |effort| (job.effort == effort).then(|| self.emit(job)).flatten();
            if let Some(compiled) = emitted_if(Effort::Fast) {
                return Ok(compiled);
            }
            let cost = Cost::of(types, body);
            if cost == Cost::Affordable {
                let divided = (job.effort == Effort::Best).then(|| self.with_emitter(job)).flatten();
                return divided.map_or_else(|| self.with_cranelift(job), Ok);
            }
            let compiled = match emitted_if(Effort::Best) {
                Some(compiled) => compiled,
                None if cost == Cost::Large => return self.with_cranelift(job),
                None => {
                    let source = &Source { body: &through_memory(types, body), ..*job.source };
                    self.with_cranelift(&Job { source, ..*job })?
                }
            };
            Ok(Compiled { is_over_budget: true, ..compiled })
        })
    }

    /// The optimized code for a function of which the emitter should compile all or some, and can.
    fn with_emitter(&self, job: &Job) -> Option<Compiled> {
        host::EMITTER?;
        let Source { types, body, .. } = *job.source;
        let gains =
            outline::Gains { types, linker: job.linker, has_wide_vectors: self.features.has_wide_vectors() };
        let mut division = outline::Division::of(gains, body)?;
        if let Some(compiled) = division.is_better_whole().then(|| self.emit(job)).flatten() {
            return Some(compiled);
        }
        let function = &job.source.hidden_function(outline::function_type(types));
        let emit =
            |body: &Body| self.emit(&Job { source: &Source { function, body, ..*job.source }, ..*job });
        let (rest, regions) = loop {
            let (rest, regions) =
                division.extract(|number| job.heap.range().start + Appended::Region(number).stand_in())?;
            let regions: Vec<Option<Compiled>> = regions.iter().map(emit).collect();
            if regions.iter().all(Option::is_some) {
                break (rest, regions.into_iter().flatten());
            }
            division.keep(regions.iter().map(Option::is_some));
        };
        let mut compiled =
            self.with_cranelift(&Job { source: &Source { body: &rest, ..*job.source }, ..*job }).ok()?;
        for (number, region) in regions.enumerate() {
            compiled.append(region, Appended::Region(number))?;
        }
        Some(compiled)
    }

    fn emit(&self, job: &Job) -> Option<Compiled> {
        let (emit, mut statements) = (host::EMITTER?, Statements::default());
        let legal =
            legalize(job.source, job.linker, Generator::Emitter(self.features), &mut statements).ok()?;
        emit(job.source, legal, &statements, job.linker, job.reach(), (self.features, job.effort))
    }

    /// Cranelift has no assembly, so its code calls a function for each statement.
    fn append_statements(&self, job: &Job, statements: &Statements, compiled: &mut Compiled) -> Option<()> {
        for number in 0..statements.count() {
            let code = host::assembly::as_function(
                job.source,
                (statements, number),
                job.linker,
                job.heap.range(),
                self.features,
            );
            compiled.append(code?, Appended::Statement(number))?;
        }
        Some(())
    }

    fn with_cranelift(&self, job: &Job) -> Result<Compiled> {
        let _span = tracing::info_span!("cranelift", function = job.source.name).entered();
        let mut statements = Statements::default();
        let legal = legalize(job.source, job.linker, Generator::Cranelift(self.features), &mut statements);
        let legal = legal.map_err(|mut refusal| refusal.errors.swap_remove(0))?;
        // Never waiting for the pool also keeps a forked child from waiting for a thread that is gone.
        let pooled = self.contexts.try_lock().ok().and_then(|mut contexts| contexts.pop());
        let mut workspace = pooled.unwrap_or_else(|| Box::new((Context::new(), regalloc2::Ctx::default())));
        let compiled = job.run(legal, &mut workspace);
        if workspace.0.func.dfg.num_insts() <= MOST_INSTS_KEPT {
            workspace.0.clear();
            if let Ok(mut contexts) = self.contexts.try_lock() {
                contexts.push(workspace);
            }
        }
        let mut compiled = compiled?;
        let unfit = || job.source.unsupported(None, "inline assembly whose operands cannot be reached");
        self.append_statements(job, &statements, &mut compiled).ok_or_else(unfit)?;
        Ok(compiled)
    }
}

/// Lists what keeps a function of `module` from compiling, without making any code or needing any
/// symbol to be defined.
pub fn check(source: &Source, module: &Module) -> Vec<Error> {
    refusals(source, &Unlinked(module), 0..0, Cpu::Native.features())
}

fn refusals(source: &Source, linker: &dyn Linker, heap: Range<usize>, features: Features) -> Vec<Error> {
    let inner = ghc::is_used(source).then(|| ghc::rewrite(source, linker, heap.clone()));
    let source = &source.or(&inner);
    let refused_in_lowering = |body: &Body| {
        let mut function = cranelift_codegen::ir::Function::new();
        lower::lower(source, body, linker, heap.clone(), (features, Effort::Fast), &mut function)
            .err()
            .unwrap_or_default()
    };
    let checked = guarded(source, || {
        Ok(match legalize(source, linker, Generator::Cranelift(features), &mut Statements::default()) {
            Ok(Legal { body, .. }) => refused_in_lowering(&body),
            Err(Refusal { mut errors, rest }) => {
                errors.extend(rest.iter().flat_map(|rest| refused_in_lowering(rest)));
                errors
            }
        })
    });
    checked.unwrap_or_else(|error| vec![error])
}

/// Fails if a constant of `module` could not be [written](crate::write_constant), wherever its symbols were.
pub fn check_constant(constant: &Constant, module: &Module) -> Result<()> {
    constant::resolve(module.types(), constant, &Unlinked(module)).map(drop)
}

/// Gives every symbol a made-up address.
struct Unlinked<'a>(&'a Module);

impl Linker for Unlinked<'_> {
    fn symbol(&self, id: SymbolId) -> Result<Target> {
        let (symbol, address) = (&self.0[id], 1 << 32);
        Ok(match symbol.thread_local {
            Some(_) => Target::ThreadLocal(ThreadLocal::new(0, 1)?),
            None if symbol.name.starts_with("llvm.") => Target::Intrinsic(symbol.name.clone()),
            None => Target::Function { address, slot: address, jump: address },
        })
    }

    fn label_base(&self, _function: SymbolId) -> Result<u64> {
        Ok(1)
    }

    fn deoptimizer(&self) -> Option<usize> {
        Some(1 << 32)
    }
}

/// Runs `work` with enough stack, and turns its panic into an error.
fn guarded<T>(source: &Source, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let message = |payload: Box<dyn Any + Send>| match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(payload) => payload.downcast_ref::<&str>().unwrap_or(&"a panic").to_string(),
    };
    crate::with_stack(STACK_NEEDED, || panic::catch_unwind(AssertUnwindSafe(work))).unwrap_or_else(
        |payload| Err(Error::Codegen { function: source.name.into(), cause: message(payload) }),
    )
}

#[derive(Clone, Copy)]
struct Job<'a> {
    source: &'a Source<'a>,
    linker: &'a dyn Linker,
    heap: &'a Heap,
    cpu: Cpu,
    effort: Effort,
    listed: bool,
}

impl Job<'_> {
    /// The addresses that code reaches by their distance.
    fn reach(&self) -> Range<usize> {
        self.linker.table().map_or(self.heap.range(), Table::reach)
    }

    fn run(
        &self,
        Legal { body, thread_locals, .. }: Legal,
        (context, allocator): &mut Workspace,
    ) -> Result<Compiled> {
        let Self { source, linker, heap, cpu, effort, listed } = *self;
        let lowered =
            lower::lower(source, &body, linker, self.reach(), (cpu.features(), effort), &mut context.func);
        let mut lowered = lowered.map_err(|mut errors| errors.swap_remove(0))?;
        let cranelift_ir = listed.then(|| context.func.display().to_string());
        let (isa, control) = (&**cpu.isa()?, &mut ControlPlane::default());
        let stencil = context.optimize(isa, control).and_then(|()| {
            lower::checks::confirm_overflow_checks(&mut context.func);
            lowered.places.note_loads(&mut context.func);
            isa.compile_function(&context.func, &context.domtree, allocator, listed, control)
        });
        let stencil = stencil.map_err(|error| match error {
            cranelift_codegen::CodegenError::Verifier(findings) => self.failure(findings.to_string()),
            cause => self.failure(cause.to_string()),
        })?;
        let code = &stencil.apply_params(&context.func.params);
        if let Some(sliding) = &lowered.sliding
            && let Some(thunk) = lowered.thunks.iter_mut().find(|thunk| **thunk == Sliding::THUNK)
        {
            *thunk = host::sliding::thunk(code, sliding.pinned_bytes);
        }
        let (bytes, relocations) = self.link(context, code, &lowered)?;
        let roots = lowered.roots(code);
        let Lowered { handlers, places, sliding, entry, has_framed_calls, has_framed_entry, .. } = lowered;

        let traps =
            code.buffer.traps().iter().filter_map(|trap| Some((trap.offset, lower::trap_of(trap.code)?)));
        let [places, loads] = places.in_code(code);
        let map =
            CodeMap { traps: traps.collect(), places, loads, thread_locals, roots, ..CodeMap::default() };
        let disassembly = code.vcode.clone().unwrap_or_default();
        let mut compiled = Compiled {
            bytes,
            align: host::CODE_GRANULE as u32,
            relocations,
            heap_start: heap.range().start,
            saved_registers: SavedRegisters::of(&code.buffer.unwind_info),
            handlers: handlers.map(|handlers| handlers.with_sites(call_sites(code))),
            map: Arc::new(map),
            listing: cranelift_ir.map(|cranelift_ir| Listing { cranelift_ir, disassembly }),
            is_over_budget: false,
        };
        if has_framed_calls {
            let thunks = code.code_buffer().len() + host::CODE_GRANULE..compiled.size();
            compiled.mark_as_thunks(thunks, host::thunks::saved_by_frame_out());
        }
        host::mend(&mut compiled, code);
        sliding.inspect(|sliding| host::sliding::pin(&mut compiled, code, sliding.pinned_bytes));
        let entry_bytes = entry.len();
        compiled.prepend(entry);
        if has_framed_entry {
            compiled.mark_as_thunks(0..entry_bytes, SavedRegisters::default());
        }
        Ok(compiled)
    }

    /// Appends the thunks to the code, and fills in every address that does not depend on where it goes.
    fn link(
        &self,
        context: &Context,
        code: &CompiledCode,
        lowered: &Lowered,
    ) -> Result<(Vec<u8>, Vec<Relocation>)> {
        let mut bytes = code.code_buffer().to_vec();
        let mut thunk_offsets = Vec::new();
        // The unwinder knows one kind of frame for each granule.
        bytes.extend(
            lowered.has_framed_calls.then_some([host::TRAP_BYTE; host::CODE_GRANULE]).into_iter().flatten(),
        );
        for thunk in &lowered.thunks {
            thunk_offsets.push(bytes.len() as i64);
            bytes.extend(thunk);
        }
        let mut relocations = Vec::with_capacity(code.buffer.relocs().len());
        for relocation in code.buffer.relocs() {
            let (offset, kind, addend) = (relocation.offset, relocation.kind, relocation.addend);
            let field = &mut bytes[offset as usize..];
            match relocation.target {
                FinalizedRelocTarget::ExternalName(ExternalName::User(name)) => {
                    let name = &context.func.params.user_named_funcs()[name];
                    if name.namespace == lower::THUNKS {
                        host::aim_call(
                            field,
                            thunk_offsets[name.index as usize] + addend - i64::from(offset),
                        );
                    } else {
                        relocations.push(Relocation { offset, kind, target: i64::from(name.index) + addend });
                    }
                }
                // Cranelift calls the C library to copy large arguments, and for what an old processor lacks.
                FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call)) => {
                    let name = cranelift_module::default_libcall_names()(call);
                    let address = host::system_function(&name)
                        .ok_or_else(|| self.failure(format!("there is no {name}")))?;
                    portable::spoil(self.linker);
                    field[..size_of::<usize>()].copy_from_slice(&address.to_le_bytes());
                }
                ref other => return Err(self.failure(format!("an unexpected reference to {other:?}"))),
            }
        }
        Ok((bytes, relocations))
    }

    fn failure(&self, cause: String) -> Error {
        Error::Codegen { function: self.source.name.into(), cause }
    }
}

fn call_sites(code: &CompiledCode) -> Vec<CallSite> {
    let sites = code.buffer.call_sites().filter_map(|site| match *site.exception_handlers {
        [FinalizedMachExceptionHandler::Tag(pad, landing)] => {
            Some(CallSite { return_address: site.ret_addr, landing, pad: pad.as_u32() })
        }
        _ => None,
    });
    sites.collect()
}
