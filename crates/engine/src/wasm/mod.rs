//! Running a ComponentType's WASI module as a pure function from standard input to standard output.

mod host;
pub mod parts;
#[cfg(test)]
mod tests;

use std::fmt;
use std::hash::RandomState;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use clru::{CLruCache, WeightScale};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmi::{CompilationMode, Config, Engine, Linker, Store, TrapCode};

use self::host::Host;

/// The size of a module.
pub const MODULE_SIZE: usize = 8 << 20;
/// The fuel of one call. One unit is about one instruction.
pub const CALL_FUEL: u64 = 1_000_000_000;
/// The memory of one call.
pub const MEMORY: usize = 64 << 20;
/// What one call may write to standard output, and to standard error.
pub const OUTPUT: usize = 1 << 20;
/// What one call may be given.
pub const INPUT: usize = 4 << 20;
/// The memory of the answers that are kept for one module.
const ANSWERS: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();
/// How much of standard error a message quotes.
const QUOTED: usize = 400;

static CALLS: AtomicU64 = AtomicU64::new(0);

/// How many times this process has run a module.
pub fn calls() -> u64 {
    CALLS.load(Ordering::Relaxed)
}

/// A module's name: its SHA-256, in hex.
pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// A compiled module, with its latest answers.
pub struct Module {
    module: wasmi::Module,
    linker: Linker<Host>,
    answers: Mutex<CLruCache<[u8; 32], Arc<Answer>, RandomState, BySize>>,
}

/// What came of one call.
#[derive(Debug)]
pub struct Answer {
    /// Its standard output, or why it failed.
    pub output: Result<Vec<u8>, String>,
    /// The start of its standard error.
    pub errors: String,
    /// The fuel that it used.
    pub fuel: u64,
}

struct BySize;

impl WeightScale<[u8; 32], Arc<Answer>> for BySize {
    fn weight(&self, _: &[u8; 32], answer: &Arc<Answer>) -> usize {
        256 + answer.errors.len() + answer.output.as_ref().map_or(0, Vec::capacity)
    }
}

impl Module {
    /// Compiles a module, or says why it cannot be run.
    pub fn compile(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > MODULE_SIZE {
            return Err(format!("it is larger than {} MiB; build it with -ldflags='-s -w'", MODULE_SIZE >> 20));
        }
        let mut config = Config::default();
        // Lazy compilation takes its fuel from whichever call comes first, so equal calls could end differently.
        config.consume_fuel(true).compilation_mode(CompilationMode::Eager).ignore_custom_sections(true);
        let module = wasmi::Module::new(&Engine::new(&config), bytes).map_err(|error| {
            let first_line = error.to_string().lines().next().unwrap_or_default().to_owned();
            format!("it is not a WebAssembly module ({first_line}); {BUILD}")
        })?;
        for export in ["_start", "memory"] {
            module.get_export(export).ok_or_else(|| format!("it does not export {export}; {BUILD}"))?;
        }
        let linker = host::linker(&module)?;
        Ok(Self { module, linker, answers: CLruCache::with_scale(ANSWERS, BySize).into() })
    }

    /// The answer to an input. The module runs only if it has not answered that lately.
    pub fn call(&self, input: Vec<u8>) -> Arc<Answer> {
        let key = Sha256::digest(&input).into();
        if let Some(answer) = self.answers.lock().get(&key) {
            return answer.clone();
        }
        let answer = Arc::new(self.run(input));
        _ = self.answers.lock().put_with_weight(key, answer.clone());
        answer
    }

    fn run(&self, input: Vec<u8>) -> Answer {
        CALLS.fetch_add(1, Ordering::Relaxed);
        let mut store = Store::new(self.module.engine(), Host::new(input));
        store.limiter(|host| &mut host.limits);
        let ended = store.set_fuel(CALL_FUEL).and_then(|()| {
            let instance = self.linker.instantiate_and_start(&mut store, &self.module)?;
            instance.get_typed_func::<(), ()>(&store, "_start")?.call(&mut store, ())
        });
        let failure = ended.err().and_then(|error| match (error.i32_exit_status(), error.as_trap_code()) {
            (Some(0), _) => None,
            (Some(status), _) => Some(format!("exited with status {status}")),
            (_, Some(TrapCode::OutOfFuel)) => Some("ran out of fuel, as in an endless loop".into()),
            (_, Some(TrapCode::GrowthOperationLimited)) => Some(format!("needs more than {} MiB", MEMORY >> 20)),
            _ => Some(format!("was stopped: {error}")),
        });
        let fuel = CALL_FUEL - store.get_fuel().unwrap_or(0);
        let Host { mut stdout, stderr, .. } = store.into_data();
        stdout.shrink_to_fit();
        let errors = String::from_utf8_lossy(&stderr[..stderr.len().min(QUOTED)]).trim().to_owned();
        Answer { output: failure.map_or(Ok(stdout), Err), errors, fuel }
    }
}

const BUILD: &str = "build a WASI command, as with GOOS=wasip1 GOARCH=wasm";

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Module")
    }
}
