//! The part of WASI preview 1 that a module gets: three standard streams, a made-up clock and made-up random bytes.
//!
//! It is written here because the engine's own WASI library hands out the real clock and real randomness.

use wasmi::{Caller, Error, Extern, ExternType, Linker, Module, StoreLimits, StoreLimitsBuilder, TrapCode, Val};

use super::{MEMORY, OUTPUT};

const WASI: &str = "wasi_snapshot_preview1";

/// WASI's `errno`.
const SUCCESS: i32 = 0;
const BAD_FILE: i32 = 8;
const NOT_SUPPORTED: i32 = 52;

/// The fuel of a call into the host, and of each entry of a list that it is given. A byte costs one more.
const CALL_FUEL: u64 = 100;
/// The sizes of WASI's `subscription` and `event`.
const SUBSCRIPTION: usize = 48;
const EVENT: usize = 32;

pub(super) struct Host {
    stdin: Vec<u8>,
    read: usize,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Nanoseconds. Time passes only when the module looks at the clock, or sleeps.
    clock: u64,
    random: fastrand::Rng,
    pub limits: StoreLimits,
}

impl Host {
    pub fn new(stdin: Vec<u8>) -> Self {
        let limits = StoreLimitsBuilder::new().memory_size(MEMORY).memories(1).tables(1).table_elements(1 << 20);
        let (limits, random) = (limits.trap_on_grow_failure(true).build(), fastrand::Rng::with_seed(0));
        Self { stdin, read: 0, stdout: Vec::new(), stderr: Vec::new(), clock: 0, random, limits }
    }
}

/// Defines each function that a module imports. One that would reach files or the network only returns an error.
pub(super) fn linker(module: &Module) -> Result<Linker<Host>, String> {
    let mut linker = Linker::new(module.engine());
    linker.allow_shadowing(true);
    for import in module.imports() {
        let (from, name) = (import.module(), import.name().to_owned());
        let (WASI, ExternType::Func(signature)) = (from, import.ty()) else {
            return Err(format!("it imports {name} from {from}, and only the functions of {WASI} exist"));
        };
        let function = move |caller: Caller<Host>, args: &[Val], results: &mut [Val]| {
            let errno = dispatch(caller, &name, args)?;
            match results {
                [Val::I32(result)] => *result = errno,
                _ => return Err(Error::new(format!("it imports {name} with the wrong signature"))),
            }
            Ok(())
        };
        linker.func_new(WASI, import.name(), signature.clone(), function).map_err(|error| error.to_string())?;
    }
    Ok(linker)
}

fn dispatch(mut caller: Caller<Host>, name: &str, args: &[Val]) -> Result<i32, Error> {
    let memory = caller.get_export("memory").and_then(Extern::into_memory).ok_or(TrapCode::MemoryOutOfBounds)?;
    let fuel = caller.get_fuel()?;
    let (memory, host) = memory.data_and_store_mut(&mut caller);
    let mut call = Call { memory, host, fuel };
    // Pointers and lengths are unsigned.
    let args = [0, 1, 2, 3].map(|index| args.get(index).and_then(Val::i32).unwrap_or(0).cast_unsigned() as usize);
    let errno = call.charge(CALL_FUEL).and_then(|()| call.run(name, args));
    let left = call.fuel;
    caller.set_fuel(left)?;
    errno
}

struct Call<'a> {
    memory: &'a mut [u8],
    host: &'a mut Host,
    fuel: u64,
}

impl Call<'_> {
    fn run(&mut self, name: &str, [a, b, c, d]: [usize; 4]) -> Result<i32, Error> {
        match name {
            "proc_exit" => return Err(Error::i32_exit(a as i32)),
            "args_get" | "environ_get" | "sched_yield" => {}
            "args_sizes_get" | "environ_sizes_get" => [a, b].into_iter().try_for_each(|at| self.store(at, &[0; 4]))?,
            "clock_time_get" => {
                self.host.clock = self.host.clock.saturating_add(1000);
                self.store(c, &self.host.clock.to_le_bytes())?;
            }
            "random_get" => {
                self.bytes(a, b)?;
                self.host.random.fill(&mut self.memory[a..a + b]);
            }
            "poll_oneoff" => self.poll(a, b, c, d)?,
            "fd_read" if a == 0 => self.each_buffer(b, c, d, Self::read)?,
            "fd_write" if a == 1 || a == 2 => self.each_buffer(b, c, d, |call, at, size| call.write(a, at, size))?,
            "fd_fdstat_get" if a <= 2 => self.store(b, &[0; 24])?,
            "fd_close" | "fd_fdstat_set_flags" if a <= 2 => {}
            // A program looks for its directories with `fd_prestat_get`, until that gives this error.
            _ if name.starts_with("fd_") || name.starts_with("path_") => return Ok(BAD_FILE),
            _ => return Ok(NOT_SUPPORTED),
        }
        Ok(SUCCESS)
    }

    fn charge(&mut self, fuel: u64) -> Result<(), Error> {
        let left = self.fuel.checked_sub(fuel);
        self.fuel = left.unwrap_or(0);
        Ok(left.map(drop).ok_or(TrapCode::OutOfFuel)?)
    }

    fn bytes(&mut self, at: usize, size: usize) -> Result<&mut [u8], Error> {
        self.charge(size as u64)?;
        Ok(self.memory.get_mut(at..at.saturating_add(size)).ok_or(TrapCode::MemoryOutOfBounds)?)
    }

    fn load<const N: usize>(&mut self, at: usize) -> Result<[u8; N], Error> {
        let mut value = [0; N];
        value.copy_from_slice(self.bytes(at, N)?);
        Ok(value)
    }

    fn store(&mut self, at: usize, value: &[u8]) -> Result<(), Error> {
        self.bytes(at, value.len()).map(|place| place.copy_from_slice(value))
    }

    /// Goes through a list of `iovec`, and stores how many bytes `transfer` has moved.
    fn each_buffer(
        &mut self,
        list: usize,
        count: usize,
        result: usize,
        transfer: impl Fn(&mut Self, usize, usize) -> Result<usize, Error>,
    ) -> Result<(), Error> {
        let mut total = 0;
        for entry in (0..count).map(|index| list + 8 * index) {
            self.charge(CALL_FUEL)?;
            let (at, size) = (u32::from_le_bytes(self.load(entry)?), u32::from_le_bytes(self.load(entry + 4)?));
            total += transfer(self, at as usize, size as usize)?;
        }
        self.store(result, &(total as u32).to_le_bytes())
    }

    fn read(&mut self, at: usize, size: usize) -> Result<usize, Error> {
        let (start, size) = (self.host.read, size.min(self.host.stdin.len() - self.host.read));
        self.bytes(at, size)?;
        self.memory[at..at + size].copy_from_slice(&self.host.stdin[start..start + size]);
        self.host.read += size;
        Ok(size)
    }

    fn write(&mut self, file: usize, at: usize, size: usize) -> Result<usize, Error> {
        self.bytes(at, size)?;
        let (stream, name) =
            if file == 1 { (&mut self.host.stdout, "output") } else { (&mut self.host.stderr, "error") };
        if stream.len() + size > OUTPUT {
            return Err(Error::new(format!("it wrote more than {} MiB to standard {name}", OUTPUT >> 20)));
        }
        stream.extend_from_slice(&self.memory[at..at + size]);
        Ok(size)
    }

    /// Every wait ends at once: the streams are always ready, and a sleep moves the clock.
    fn poll(&mut self, subscriptions: usize, events: usize, count: usize, result: usize) -> Result<(), Error> {
        for index in 0..count {
            self.charge(CALL_FUEL)?;
            let (at, mut event) = (subscriptions + index * SUBSCRIPTION, [0; EVENT]);
            let [kind] = self.load(at + 8)?;
            if kind == 0 {
                self.host.clock = self.host.clock.saturating_add(u64::from_le_bytes(self.load(at + 24)?));
            }
            event[..8].copy_from_slice(&self.load::<8>(at)?);
            event[10] = kind;
            self.store(events + index * EVENT, &event)?;
        }
        self.store(result, &(count as u32).to_le_bytes())
    }
}
