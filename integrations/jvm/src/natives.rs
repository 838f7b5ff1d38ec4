//! The native methods of natptr's jar. Every library that links this crate exports them.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::BTreeMap;

use jni::EnvUnowned;
use jni::objects::{JClass, JString};
use natptr::report::Report;
use natptr::{Budget, EnteredBudget, ErrorKind, MemoryKind, Reclaimer};

use crate::error::{Error, Result};
use crate::shares::{new_key, release};
use crate::{collector, run};

/// A budget that Java has open.
struct Opened {
    budget: Budget,
    _entered: EnteredBudget,
    _collector: Reclaimer,
}

thread_local! {
    /// The budgets that Java has open on this thread. A Java object holds only a key into this map,
    /// so no misuse of the object can reach freed memory.
    static OPENED: RefCell<BTreeMap<i64, Opened>> = const { RefCell::new(BTreeMap::new()) };
}

fn not_open() -> Error {
    Error::new(ErrorKind::Closed, "the budget is closed, or was opened by another thread")
}

fn long(value: u64) -> Result<i64> {
    Ok(value.try_into().unwrap_or(i64::MAX))
}

#[unsafe(no_mangle)]
extern "system" fn Java_natptr_Budget_enter<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    name: JString<'local>,
    limit: i64,
    is_shared: bool,
) -> i64 {
    run(env, |env| {
        let negative = |_| Error::invalid(format!("a budget's limit cannot be {limit} bytes"));
        let bytes = u64::try_from(limit).map_err(negative)?;
        let (name, parent) = (name.try_to_string(env)?, Budget::current());
        let budget = if is_shared { parent.get_or_create(name) } else { parent.child(name) };
        budget.set_limit((limit != i64::MAX).then_some(bytes));
        let key = new_key() as i64;
        let opened =
            Opened { _entered: budget.enter(), _collector: collector::enable_for(&budget), budget };
        OPENED.with_borrow_mut(|all| all.insert(key, opened));
        Ok(key)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_natptr_Budget_leave(env: EnvUnowned<'_>, _: JClass<'_>, key: i64) {
    run(env, |_| OPENED.with_borrow_mut(|all| all.remove(&key)).map(drop).ok_or_else(not_open));
}

#[unsafe(no_mangle)]
extern "system" fn Java_natptr_Budget_bytes(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    key: i64,
    at_peak: bool,
) -> i64 {
    run(env, |_| {
        let budget = OPENED.with_borrow(|all| all.get(&key).map(|opened| opened.budget.clone()));
        let usage = budget.ok_or_else(not_open)?.usage(MemoryKind::Host);
        long(if at_peak { usage.peak_bytes() } else { usage.used_bytes() })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_natptr_Budget_totalBytes(env: EnvUnowned<'_>, _: JClass<'_>) -> i64 {
    run(env, |_| long(natptr::total_bytes()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_natptr_Budget_totalCount(env: EnvUnowned<'_>, _: JClass<'_>) -> i64 {
    run(env, |_| long(natptr::total_count()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_natptr_Budget_report<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
) -> JString<'local> {
    run(env, |env| Ok(env.new_string(Report::take().to_string())?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_natptr_Budget_reportJson<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
) -> JString<'local> {
    run(env, |env| Ok(env.new_string(Report::take().to_json())?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_natptr_Buffers_release(env: EnvUnowned<'_>, _: JClass<'_>, key: i64) {
    run(env, |_| {
        release(key as usize);
        Ok(())
    });
}
