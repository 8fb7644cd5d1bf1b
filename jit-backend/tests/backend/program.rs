//! The least runtime: every function compiled up front, and every global written.

use std::collections::HashMap;

use jit_host_backend::{
    Code, Compiled, Compiler, Cpu, Data, Effort, Error, Heap, Libraries, Linker, Result, Source, Target,
    ThreadLocal, write_constant,
};
use jit_host_ir::{Module, SymbolId, Types};

pub struct Program {
    pub module: Module,
    pub heap: Heap,
    targets: HashMap<SymbolId, Target>,
    code: HashMap<SymbolId, Code>,
    _memory: (Vec<Data>, Vec<Code>),
}

/// Runs `test` on the program as compiled with each effort.
pub fn each_effort(text: &str, natives: &[(&str, *const ())], test: impl Fn(&Program)) {
    for effort in [Effort::Fast, Effort::Best] {
        test(&Program::new(text, natives).compiled(effort));
    }
}

/// Checks what `i64 @test(i64)` gives for each argument.
pub fn expect(text: &str, cases: &[(i64, i64)]) {
    each_effort(text, &[], |program| {
        for &(argument, result) in cases {
            assert_eq!(program.call(argument), result, "test({argument})");
        }
    });
}

impl Program {
    /// A program whose data is in place, and whose functions have no code yet.
    pub fn new(text: &str, natives: &[(&str, *const ())]) -> Self {
        let module = Module::parse(&Types::new(), text).unwrap_or_else(|error| panic!("{error}"));
        let (heap, libraries) = (Heap::new(None).unwrap(), Libraries::new());
        let (mut targets, mut data, mut stubs) = (HashMap::new(), Vec::new(), Vec::new());
        for (id, symbol) in module.symbols() {
            let size = module.types().layout(symbol.value_type()).map_or(8, |layout| layout.size as usize);
            let target = match (symbol.is_defined(), symbol.thread_local) {
                (false, _) if symbol.name.starts_with("llvm.") => {
                    Some(Target::Intrinsic(symbol.name.clone()))
                }
                (false, Some(_)) => libraries.find_thread_local(&symbol.name).map(Target::ThreadLocal),
                (false, None) => {
                    let given =
                        natives.iter().find(|native| symbol.name == native.0).map(|native| native.1 as usize);
                    given.or_else(|| libraries.find(&symbol.name)).map(Target::Address)
                }
                (true, Some(_)) => Some(Target::ThreadLocal(ThreadLocal::new(size, 64).unwrap())),
                (true, None) => {
                    let place = data.push_mut(heap.data(size, 64).unwrap()).address();
                    Some(symbol.as_function().map_or(Target::Address(place), |_| {
                        let jump =
                            stubs.push_mut(raw_code(&heap, &crate::processor::jump_through(place))).address();
                        Target::Function { address: jump, slot: place, jump }
                    }))
                }
            };
            targets.extend(target.map(|target| (id, target)));
        }
        let program = Self { module, heap, targets, code: HashMap::new(), _memory: (data, stubs) };
        program.initialize();
        program
    }

    fn initialize(&self) {
        let types = self.module.types();
        for (id, symbol) in self.module.symbols() {
            let Some(value) = symbol.as_global().and_then(|global| global.initializer.as_ref()) else {
                continue;
            };
            let mut bytes = vec![0; types.layout(value.ty).unwrap().size as usize];
            write_constant(types, value, &mut bytes, self).unwrap();
            match &self.targets[&id] {
                Target::ThreadLocal(variable) => variable.set_image(bytes),
                // SAFETY: that much was allocated there.
                &Target::Address(address) => unsafe {
                    (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len())
                },
                other => unreachable!("a global is {other:?}"),
            }
        }
    }

    pub fn compiled(self, effort: Effort) -> Self {
        self.compiled_for(Cpu::Native, effort)
    }

    pub fn compiled_for(mut self, cpu: Cpu, effort: Effort) -> Self {
        let compiler = Compiler::for_cpu(cpu).unwrap();
        for id in self.module.defined_functions().collect::<Vec<_>>() {
            let compiled = compiler.compile(&self.source(id), &self, &self.heap, effort);
            self.install(
                id,
                &compiled.unwrap_or_else(|error| panic!("{error}\n{}", self.module.display_symbol(id))),
            );
        }
        self
    }

    /// Makes some code a function's, and drops what it had.
    pub fn install(&mut self, id: SymbolId, compiled: &Compiled) {
        let (code, Target::Function { slot, .. }) =
            (self.heap.install(compiled).unwrap(), &self.targets[&id])
        else {
            unreachable!()
        };
        // SAFETY: the slot is a word of the heap.
        unsafe { (*slot as *mut usize).write(code.address()) };
        self.code.insert(id, code);
    }

    pub fn id(&self, name: &str) -> SymbolId {
        self.module.find(name).unwrap()
    }

    pub fn source(&self, symbol: SymbolId) -> Source<'_> {
        let (module, function) = (&self.module, self.module[symbol].as_function().unwrap());
        Source {
            name: &module[symbol].name,
            symbol,
            types: module.types(),
            function,
            body: module.body(symbol).unwrap(),
        }
    }

    pub fn compile(&self, name: &str) -> Result<Compiled> {
        Compiler::new()?.compile_listed(&self.source(self.id(name)), self, &self.heap, Effort::Best)
    }

    /// A function as a pointer of the type `F`, which the test keeps true to the IR.
    pub fn function<F: Copy>(&self, name: &str) -> F {
        assert_eq!(size_of::<F>(), size_of::<usize>());
        // SAFETY: as said.
        unsafe { std::mem::transmute_copy(&self.code[&self.id(name)].address()) }
    }

    /// Calls `i64 @test(i64)`.
    pub fn call(&self, argument: i64) -> i64 {
        self.function::<extern "C-unwind" fn(i64) -> i64>("test")(argument)
    }
}

impl Linker for Program {
    fn symbol(&self, symbol: SymbolId) -> Result<Target> {
        self.targets
            .get(&symbol)
            .cloned()
            .ok_or_else(|| Error::UndefinedSymbol(self.module[symbol].name.clone()))
    }

    fn label_base(&self, function: SymbolId) -> Result<u64> {
        Ok(u64::from(function.as_u32() + 1) << 16)
    }
}

pub fn raw_code(heap: &Heap, code: &[u8]) -> Code {
    heap.raw_code(code.len(), |_, bytes| bytes.copy_from_slice(code)).unwrap()
}

/// Runs `work` in a forked child, and gives its exit status, or minus the signal that ended it.
pub fn in_child(work: impl FnOnce() -> i32) -> i32 {
    let mut status = 0;
    // SAFETY: the child runs only `work`, and leaves without returning to the test harness.
    unsafe {
        match libc::fork() {
            0 => {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                libc::_exit(work())
            }
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    if libc::WIFSIGNALED(status) { -libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) }
}
