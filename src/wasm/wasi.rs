//! The part of WASI preview 1 that a policy gets: arguments, the three standard streams, clocks and randomness.
//!
//! wasmtime-wasi would bring files and sockets that must stay shut, and lets a module sleep past its deadline.

use std::fmt;
use std::io::Read;
use std::time::{Duration, Instant, SystemTime};

use wasmtime::{Linker, Module, Result, format_err};

use super::sandbox::{Guest, Memory, Sandbox, log};

const IMPORTS: &str = "wasi_snapshot_preview1";
const SUCCESS: u32 = 0;
const BAD_DESCRIPTOR: u32 = 8;
const NOT_IMPLEMENTED: i32 = 52;
const MAX_ITEMS: u32 = 1024;

#[derive(Debug)]
struct Exit(u32);

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "it exited with status {}", self.0)
    }
}

impl std::error::Error for Exit {}

pub fn forgive_clean_exit(error: wasmtime::Error) -> Result<()> {
    if matches!(error.downcast_ref(), Some(Exit(0))) { Ok(()) } else { Err(error) }
}

pub fn linker(module: &Module) -> Result<Linker<Sandbox>> {
    let mut linker = Linker::new(module.engine());
    linker.allow_shadowing(true);
    for import in module.imports().filter(|import| import.module() == IMPORTS) {
        let Some(signature) = import.ty().func().cloned() else { continue };
        linker.func_new(IMPORTS, import.name(), signature, |_, _, results| {
            results.fill(NOT_IMPLEMENTED.into());
            Ok(())
        })?;
    }
    linker
        .func_wrap(IMPORTS, "args_sizes_get", |mut guest: Guest, count: u32, size: u32| {
            let arguments = guest.data().arguments;
            put_sizes(&mut guest, arguments, count, size)
        })?
        .func_wrap(IMPORTS, "args_get", arguments)?
        .func_wrap(IMPORTS, "environ_sizes_get", |mut guest: Guest, count: u32, size: u32| {
            put_sizes(&mut guest, &[], count, size)
        })?
        .func_wrap(IMPORTS, "environ_get", |_: u32, _: u32| SUCCESS)?
        .func_wrap(IMPORTS, "fd_read", read)?
        .func_wrap(IMPORTS, "fd_write", write)?
        .func_wrap(IMPORTS, "fd_fdstat_get", |mut guest: Guest, descriptor: u32, address: u32| match descriptor {
            0..=2 => put(&mut guest, address, &[0; 24]),
            _ => Ok(BAD_DESCRIPTOR),
        })?
        .func_wrap(IMPORTS, "fd_close", |_: u32| SUCCESS)?
        .func_wrap(IMPORTS, "fd_prestat_get", |_: u32, _: u32| BAD_DESCRIPTOR)?
        .func_wrap(IMPORTS, "clock_time_get", |mut guest: Guest, _: u32, _: u64, address: u32| {
            put(&mut guest, address, &nanoseconds().to_le_bytes())
        })?
        .func_wrap(IMPORTS, "random_get", |mut guest: Guest, address: u32, length: u32| {
            let filled = aws_lc_rs::rand::fill(Memory::of(&mut guest)?.0.at_mut(address, length as usize)?);
            filled.map(|()| SUCCESS).map_err(|_| format_err!("there is no randomness"))
        })?
        .func_wrap(IMPORTS, "poll_oneoff", poll)?
        .func_wrap(IMPORTS, "sched_yield", || SUCCESS)?
        .func_wrap(IMPORTS, "proc_exit", |status: u32| -> Result<()> { Err(Exit(status).into()) })?;
    Ok(linker)
}

fn nanoseconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

fn put(guest: &mut Guest, address: u32, bytes: &[u8]) -> Result<u32> {
    Memory::of(guest)?.0.write(address, bytes).map(|()| SUCCESS)
}

fn put_sizes(guest: &mut Guest, strings: &[&str], count: u32, size: u32) -> Result<u32> {
    put(guest, count, &(strings.len() as u32).to_le_bytes())?;
    put(guest, size, &strings.iter().map(|text| text.len() as u32 + 1).sum::<u32>().to_le_bytes())
}

fn arguments(mut guest: Guest, mut pointers: u32, mut buffer: u32) -> Result<u32> {
    for argument in guest.data().arguments {
        put(&mut guest, pointers, &buffer.to_le_bytes())?;
        put(&mut guest, buffer, &[argument.as_bytes(), b"\0"].concat())?;
        (pointers, buffer) = (pointers + 4, buffer + argument.len() as u32 + 1);
    }
    Ok(SUCCESS)
}

/// The address and the length of each buffer in a list.
fn buffers(memory: &Memory, list: u32, count: u32) -> Result<Vec<(u32, u32)>> {
    let (words, _) = memory.at(list, count.min(MAX_ITEMS) * 8)?.as_chunks::<4>();
    Ok(words.chunks_exact(2).map(|pair| (u32::from_le_bytes(pair[0]), u32::from_le_bytes(pair[1]))).collect())
}

fn read(mut guest: Guest, descriptor: u32, list: u32, count: u32, result: u32) -> Result<u32> {
    let ((mut memory, sandbox), mut total) = (Memory::of(&mut guest)?, 0);
    if descriptor != 0 {
        return Ok(BAD_DESCRIPTOR);
    }
    for (address, length) in buffers(&memory, list, count)? {
        total += sandbox.stdin.read(memory.at_mut(address, length as usize)?)? as u32;
    }
    memory.write(result, &total.to_le_bytes()).map(|()| SUCCESS)
}

fn write(mut guest: Guest, descriptor: u32, list: u32, count: u32, result: u32) -> Result<u32> {
    let ((mut memory, sandbox), mut total) = (Memory::of(&mut guest)?, 0_u32);
    for (address, length) in buffers(&memory, list, count)? {
        match descriptor {
            1 => memory.append_to(&mut sandbox.stdout, address, length)?,
            2 => log(memory.at(address, length)?),
            _ => return Ok(BAD_DESCRIPTOR),
        }
        total = total.saturating_add(length);
    }
    memory.write(result, &total.to_le_bytes()).map(|()| SUCCESS)
}

/// Reports the first subscription that is due. A stream always is; a clock is waited for, up to the deadline.
fn poll(mut guest: Guest, subscriptions: u32, events: u32, count: u32, result: u32) -> Result<u32> {
    let (mut memory, sandbox) = Memory::of(&mut guest)?;
    let delay = |subscription: &&[u8; 48]| {
        let (kind, is_absolute) = (subscription[8], subscription[40] & 1 == 1);
        let time = u64::from_le_bytes(subscription.as_chunks::<8>().0[3]);
        Duration::from_nanos(if kind != 0 {
            0
        } else {
            time.saturating_sub(if is_absolute { nanoseconds() } else { 0 })
        })
    };
    let first = memory.at(subscriptions, count.min(MAX_ITEMS) * 48)?.as_chunks::<48>().0.iter().min_by_key(delay);
    let first = *first.ok_or_else(|| format_err!("it waits for nothing"))?;
    std::thread::sleep(delay(&&first).min(sandbox.caller.deadline.saturating_duration_since(Instant::now())));
    sandbox.check_time()?;
    let mut event = [0; 32];
    event[..8].copy_from_slice(&first[..8]);
    event[10] = first[8];
    memory.write(events, &event).and(memory.write(result, &1_u32.to_le_bytes())).map(|()| SUCCESS)
}
