//! The part of WASI preview 1 that a policy gets: arguments, the three standard streams, clocks and randomness.
//!
//! This is written by hand because wasmtime-wasi would bring files and sockets that must stay shut, and lets a
//! module sleep past its deadline.

use std::io::Read;
use std::time::{Duration, Instant, SystemTime};

use wasmtime::{Linker, Module, Result, format_err};

use crate::guest_memory::GuestMemory;
use crate::sandbox::{Guest, Sandbox, log};

const IMPORT_MODULE: &str = "wasi_snapshot_preview1";

const SUCCESS: u32 = 0;
const BAD_DESCRIPTOR: u32 = 8;
const NOT_IMPLEMENTED: i32 = 52;

const STDIN: u32 = 0;
const STDOUT: u32 = 1;
const STDERR: u32 = 2;

// The sizes of WASI's structures.
const IOVEC_BYTES: usize = 8;
const FDSTAT_BYTES: usize = 24;
const EVENT_BYTES: usize = 32;
const SUBSCRIPTION_BYTES: usize = 48;

/// The most buffers or subscriptions that one call reads.
const MAX_ITEMS: u32 = 1024;

/// `proc_exit` stops the module with this error, even for the status 0.
#[derive(Debug, thiserror::Error)]
#[error("it exited with status {0}")]
struct ProcExit(u32);

pub(crate) fn ignore_clean_exit(error: wasmtime::Error) -> Result<()> {
    if matches!(error.downcast_ref(), Some(ProcExit(0))) { Ok(()) } else { Err(error) }
}

pub(crate) fn linker(module: &Module) -> Result<Linker<Sandbox>> {
    let mut linker = Linker::new(module.engine());
    // Every import starts as a stub that answers "not implemented". The supported ones then replace theirs.
    linker.allow_shadowing(true);
    for import in module.imports().filter(|import| import.module() == IMPORT_MODULE) {
        let Some(signature) = import.ty().func().cloned() else { continue };
        linker.func_new(IMPORT_MODULE, import.name(), signature, |_, _, results| {
            results.fill(NOT_IMPLEMENTED.into());
            Ok(())
        })?;
    }
    linker
        .func_wrap(IMPORT_MODULE, "args_sizes_get", args_sizes_get)?
        .func_wrap(IMPORT_MODULE, "args_get", args_get)?
        .func_wrap(IMPORT_MODULE, "environ_sizes_get", environ_sizes_get)?
        .func_wrap(IMPORT_MODULE, "environ_get", |_: u32, _: u32| SUCCESS)?
        .func_wrap(IMPORT_MODULE, "fd_read", fd_read)?
        .func_wrap(IMPORT_MODULE, "fd_write", fd_write)?
        .func_wrap(IMPORT_MODULE, "fd_fdstat_get", fd_fdstat_get)?
        .func_wrap(IMPORT_MODULE, "fd_close", |_: u32| SUCCESS)?
        .func_wrap(IMPORT_MODULE, "fd_prestat_get", |_: u32, _: u32| BAD_DESCRIPTOR)?
        .func_wrap(IMPORT_MODULE, "clock_time_get", clock_time_get)?
        .func_wrap(IMPORT_MODULE, "random_get", random_get)?
        .func_wrap(IMPORT_MODULE, "poll_oneoff", poll_oneoff)?
        .func_wrap(IMPORT_MODULE, "sched_yield", || SUCCESS)?
        .func_wrap(IMPORT_MODULE, "proc_exit", |status: u32| -> Result<()> { Err(ProcExit(status).into()) })?;
    Ok(linker)
}

// In the functions below, a parameter that ends in `_out` is the address to write a result to.

fn args_sizes_get(mut guest: Guest, count_out: u32, size_out: u32) -> Result<u32> {
    let arguments = guest.data().arguments;
    write_sizes(&mut guest, arguments, count_out, size_out)
}

fn environ_sizes_get(mut guest: Guest, count_out: u32, size_out: u32) -> Result<u32> {
    write_sizes(&mut guest, &[], count_out, size_out)
}

/// Writes how many strings there are, and how many bytes they take with a NUL after each.
fn write_sizes(guest: &mut Guest, strings: &[&str], count_out: u32, size_out: u32) -> Result<u32> {
    let size: u32 = strings.iter().map(|text| text.len() as u32 + 1).sum();
    let mut memory = GuestMemory::of(guest)?;
    memory.write(count_out, &(strings.len() as u32).to_le_bytes())?;
    memory.write(size_out, &size.to_le_bytes())?;
    Ok(SUCCESS)
}

fn args_get(mut guest: Guest, mut pointers_out: u32, mut text_out: u32) -> Result<u32> {
    let (mut memory, sandbox) = GuestMemory::with_sandbox(&mut guest)?;
    for argument in sandbox.arguments {
        memory.write(pointers_out, &text_out.to_le_bytes())?;
        memory.write(text_out, &[argument.as_bytes(), b"\0"].concat())?;
        pointers_out += 4;
        text_out += argument.len() as u32 + 1;
    }
    Ok(SUCCESS)
}

/// One of the buffers that a read fills or a write sends.
struct IoVec {
    address: u32,
    length: u32,
}

fn read_iovecs(memory: &GuestMemory, address: u32, count: u32) -> Result<Vec<IoVec>> {
    let (words, _) = memory.slice(address, count.min(MAX_ITEMS) * IOVEC_BYTES as u32)?.as_chunks::<4>();
    let iovec = |pair: &[[u8; 4]]| IoVec { address: u32::from_le_bytes(pair[0]), length: u32::from_le_bytes(pair[1]) };
    Ok(words.chunks_exact(2).map(iovec).collect())
}

fn fd_read(mut guest: Guest, descriptor: u32, iovecs: u32, count: u32, total_out: u32) -> Result<u32> {
    let (mut memory, sandbox) = GuestMemory::with_sandbox(&mut guest)?;
    if descriptor != STDIN {
        return Ok(BAD_DESCRIPTOR);
    }
    let mut total = 0;
    for IoVec { address, length } in read_iovecs(&memory, iovecs, count)? {
        total += sandbox.stdin.read(memory.slice_mut(address, length as usize)?)? as u32;
    }
    memory.write(total_out, &total.to_le_bytes())?;
    Ok(SUCCESS)
}

fn fd_write(mut guest: Guest, descriptor: u32, iovecs: u32, count: u32, total_out: u32) -> Result<u32> {
    let (mut memory, sandbox) = GuestMemory::with_sandbox(&mut guest)?;
    let mut total = 0_u32;
    for IoVec { address, length } in read_iovecs(&memory, iovecs, count)? {
        match descriptor {
            STDOUT => memory.append_to(&mut sandbox.stdout, address, length)?,
            STDERR => log(memory.slice(address, length)?),
            _ => return Ok(BAD_DESCRIPTOR),
        }
        total = total.saturating_add(length);
    }
    memory.write(total_out, &total.to_le_bytes())?;
    Ok(SUCCESS)
}

fn fd_fdstat_get(mut guest: Guest, descriptor: u32, stat_out: u32) -> Result<u32> {
    if !matches!(descriptor, STDIN | STDOUT | STDERR) {
        return Ok(BAD_DESCRIPTOR);
    }
    GuestMemory::of(&mut guest)?.write(stat_out, &[0; FDSTAT_BYTES])?;
    Ok(SUCCESS)
}

/// Every clock is the wall clock.
fn clock_time_get(mut guest: Guest, _clock: u32, _precision: u64, time_out: u32) -> Result<u32> {
    GuestMemory::of(&mut guest)?.write(time_out, &now_in_nanoseconds().to_le_bytes())?;
    Ok(SUCCESS)
}

fn now_in_nanoseconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

fn random_get(mut guest: Guest, bytes_out: u32, length: u32) -> Result<u32> {
    let mut memory = GuestMemory::of(&mut guest)?;
    let bytes = memory.slice_mut(bytes_out, length as usize)?;
    aws_lc_rs::rand::fill(bytes).map_err(|_| format_err!("there is no randomness"))?;
    Ok(SUCCESS)
}

/// Something that a module waits for: a stream or a clock.
struct Subscription([u8; SUBSCRIPTION_BYTES]);

impl Subscription {
    const CLOCK: u8 = 0;

    fn event_type(&self) -> u8 {
        self.0[8]
    }

    /// How long it is until the subscription is due. A stream is always ready.
    fn delay(&self) -> Duration {
        if self.event_type() != Self::CLOCK {
            return Duration::ZERO;
        }
        let (words, _) = self.0.as_chunks::<8>();
        let timeout = u64::from_le_bytes(words[3]);
        let is_absolute = self.0[40] & 1 == 1;
        Duration::from_nanos(if is_absolute { timeout.saturating_sub(now_in_nanoseconds()) } else { timeout })
    }

    /// The event that reports it, with the same user data and type.
    fn event(&self) -> [u8; EVENT_BYTES] {
        let mut event = [0; EVENT_BYTES];
        event[..8].copy_from_slice(&self.0[..8]);
        event[10] = self.event_type();
        event
    }
}

/// Waits for the subscription that is due first, but not beyond the member's deadline, and reports only that one.
fn poll_oneoff(mut guest: Guest, subscriptions: u32, events_out: u32, count: u32, count_out: u32) -> Result<u32> {
    let (mut memory, sandbox) = GuestMemory::with_sandbox(&mut guest)?;
    let bytes = memory.slice(subscriptions, count.min(MAX_ITEMS) * SUBSCRIPTION_BYTES as u32)?;
    let (subscriptions, _) = bytes.as_chunks::<SUBSCRIPTION_BYTES>();
    let Some(first) = subscriptions.iter().copied().map(Subscription).min_by_key(Subscription::delay) else {
        return Err(format_err!("it waits for nothing"));
    };
    let time_left = sandbox.limits.deadline.saturating_duration_since(Instant::now());
    std::thread::sleep(first.delay().min(time_left));
    sandbox.limits.check_time()?;
    memory.write(events_out, &first.event())?;
    memory.write(count_out, &1_u32.to_le_bytes())?;
    Ok(SUCCESS)
}
