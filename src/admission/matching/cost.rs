//! Bounds the memory that a CEL expression can take.
//!
//! The `cel` crate counts only a comprehension's iterations, and a few iterations can double a string many times. So
//! each part of an expression that builds or copies a value is wrapped in a call that charges the value's size.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelOptional, CelString, CelUInt, DYN_TYPE, Kind};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

/// For all the values that one evaluation builds. The API server's cost limit allows about as much.
const MAX_BYTES: usize = 16 << 20;
/// What a value takes beside its text.
const BYTES_PER_VALUE: usize = 32;
/// `split` makes values out of characters. This is less than the worst case, so that a ConfigMap's lines fit.
const SPLIT_FACTOR: usize = 8;

// No expression can spell these names.
const CHARGE: &str = "@charge";
const CHARGE_IF_NEW: &str = "@chargeIfNew";
const NOTE_PATTERN: &str = "@notePattern";
const NOTE_INSERTION: &str = "@noteInsertion";
const CHARGE_INSERTIONS: &str = "@chargeInsertions";
const CHARGE_SPLIT: &str = "@chargeSplit";

thread_local! {
    static SPENT_BYTES: Cell<usize> = const { Cell::new(0) };
    /// By the ID of the call. The interpreter evaluates a method's arguments before its target.
    static INSERTIONS: RefCell<HashMap<u64, Insertion>> = RefCell::default();
}

/// What a call of `replace` or `join` is about to insert.
#[derive(Default)]
struct Insertion {
    /// The text that `replace` looks for.
    pattern: String,
    bytes: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("it passes the cost limit, because it builds more than {} MiB of values", MAX_BYTES >> 20)]
pub struct CostLimitExceeded;

/// Runs an evaluation with a fresh budget. `||` and `&&` cannot hide that the budget has run out.
pub fn within_budget<T>(evaluate: impl FnOnce() -> T) -> Result<T, CostLimitExceeded> {
    SPENT_BYTES.set(0);
    INSERTIONS.take();
    let result = evaluate();
    if is_exhausted() { Err(CostLimitExceeded) } else { Ok(result) }
}

pub fn is_exhausted() -> bool {
    SPENT_BYTES.get() > MAX_BYTES
}

/// Declares the functions that `add_charges` calls. Each takes a value and the ID of an expression, and returns the value.
pub fn library(environment: &mut Env) -> Result<(), DeclarationError> {
    let mut declare = |name: &'static str, price: fn(&CowVal, u64) -> usize| {
        environment.add_overload_with(name, name, vec![DYN_TYPE, DYN_TYPE], move |mut arguments| {
            let id = arguments[1].downcast_ref::<CelUInt>().map_or(0, |id| *id.inner());
            let value = arguments.swap_remove(0);
            SPENT_BYTES.set(SPENT_BYTES.get().saturating_add(price(&value, id)));
            if is_exhausted() { Err(ExecutionError::function_error(name, CostLimitExceeded)) } else { Ok(value) }
        })
    };
    declare(CHARGE, |value, _| BYTES_PER_VALUE + size_of(value.as_ref()))?;
    declare(CHARGE_IF_NEW, |value, _| if value.is_owned() { size_of(value.as_ref()) } else { 0 })?;
    declare(CHARGE_SPLIT, |text, _| length_of(text.as_ref()) * SPLIT_FACTOR)?;
    declare(NOTE_PATTERN, |text, call| {
        let pattern = text.downcast_ref::<CelString>().map_or("", |text| text.inner());
        INSERTIONS.with_borrow_mut(|calls| calls.entry(call).or_default().pattern = pattern.into());
        pattern.len()
    })?;
    declare(NOTE_INSERTION, |text, call| {
        INSERTIONS.with_borrow_mut(|calls| calls.entry(call).or_default().bytes = length_of(text.as_ref()));
        0
    })?;
    declare(CHARGE_INSERTIONS, |target, call| {
        let insertion = INSERTIONS.with_borrow_mut(|calls| calls.remove(&call)).unwrap_or_default();
        let places = match target.downcast_ref::<CelString>() {
            Some(text) => text.inner().matches(&insertion.pattern).count(),
            None => length_of(target.as_ref()),
        };
        places.saturating_mul(insertion.bytes)
    })
}

/// A text's bytes, or a list's items.
fn length_of(value: &dyn Val) -> usize {
    if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len()
    } else {
        value.as_sizer().map_or(0, |sized| *sized.size().inner() as usize)
    }
}

fn size_of(value: &dyn Val) -> usize {
    if let Some(optional) = value.downcast_ref::<CelOptional>() {
        return optional.inner().map_or(0, size_of);
    }
    let Some(collection) = value.as_iterable() else {
        return length_of(value);
    };
    let map = value.as_indexer().filter(|_| value.get_type().kind() == Kind::Map);
    let mut bytes = 0;
    let mut items = collection.iter();
    while let Some(item) = items.next() {
        bytes += BYTES_PER_VALUE + size_of(item);
        if let Some(Ok(entry)) = map.map(|map| map.get(item)) {
            bytes += BYTES_PER_VALUE + size_of(entry.as_ref());
        }
    }
    bytes
}

pub fn add_charges(expression: &mut IdedExpr) {
    let id = expression.id;
    match &mut expression.expr {
        Expr::Call(call) => {
            if add_charges_to_call(call, id) {
                wrap(expression, CHARGE_IF_NEW, id);
            }
        }
        Expr::List(list) => {
            for item in &mut list.elements {
                add_charges(item);
                wrap(item, CHARGE, id);
            }
        }
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    charge_copy(&mut entry.key);
                    charge_copy(&mut entry.value);
                }
            }
        }
        Expr::Comprehension(parts) => {
            add_charges(&mut parts.iter_range);
            add_charges(&mut parts.accu_init);
            add_charges(&mut parts.loop_step);
            add_charges(&mut parts.result);
        }
        Expr::Select(select) => add_charges(&mut select.operand),
        // No struct type is declared, so a struct fails before its fields are evaluated.
        Expr::Struct(_) | Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => {}
    }
}

/// Returns whether the call's result must be charged too.
fn add_charges_to_call(call: &mut CallExpr, id: u64) -> bool {
    let is_operator = !call.func_name.starts_with(char::is_alphabetic);
    // `.?` and `[?]` copy what they select.
    let builds_value = !is_operator
        || [operators::ADD, operators::OPT_SELECT, operators::OPT_INDEX].contains(&call.func_name.as_str());
    let is_accumulator = |argument: &IdedExpr| matches!(&argument.expr, Expr::Ident(name) if name.starts_with('@'));
    if builds_value && call.args.first().is_some_and(is_accumulator) {
        // A comprehension's result grows in place, so only what is added to it counts.
        call.args[1..].iter_mut().for_each(charge_copy);
        return false;
    }
    call.args.iter_mut().chain(call.target.as_deref_mut()).for_each(add_charges);
    // These results can be far larger than the arguments, so they are charged before they are built.
    match (call.func_name.as_str(), call.target.as_deref_mut(), call.args.as_mut_slice()) {
        ("replace", Some(target), [pattern, insertion, ..]) => {
            wrap(pattern, NOTE_PATTERN, id);
            wrap(insertion, NOTE_INSERTION, id);
            wrap(target, CHARGE_INSERTIONS, id);
        }
        ("join", Some(target), [insertion]) => {
            wrap(insertion, NOTE_INSERTION, id);
            wrap(target, CHARGE_INSERTIONS, id);
        }
        ("split", Some(target), _) => wrap(target, CHARGE_SPLIT, id),
        _ => {}
    }
    builds_value
}

fn charge_copy(expression: &mut IdedExpr) {
    add_charges(expression);
    // A list's items are charged already. The interpreter also looks for these two shapes to run `map` in linear time.
    if !matches!(expression.expr, Expr::List(_) | Expr::Literal(LiteralValue::Int(_))) {
        wrap(expression, CHARGE, expression.id);
    }
}

fn wrap(expression: &mut IdedExpr, function: &str, id: u64) {
    let id_as_argument = IdedExpr { id, expr: Expr::Literal(LiteralValue::UInt(id.into())) };
    let args = vec![std::mem::take(expression), id_as_argument];
    *expression = IdedExpr { id, expr: Expr::Call(CallExpr { func_name: function.into(), target: None, args }) };
}
