//! A hot block's single calls, against what has to cool the block first.

use pointer_core::__internal::modelled::{HEATS_AT_ONCE, OMITS_BARRIER};

use pointer_core::__internal::{Prepared, prepare_const};

use super::*;

const FREED: i64 = -1;
const HALF_DONE: i64 = -2;

/// Races `single_calls` on a block that the first of them heats, against `other`.
fn race_on_hot(single_calls: fn(&LongPointer), other: fn(LongPointer)) {
    HEATS_AT_ONCE.set(true);
    let word = Arc::new(std::sync::atomic::AtomicI64::new(0));
    let (mut bare, freed) = (LongPointer::from_ptr(word.as_ptr()), Arc::clone(&word));
    bare.set_capacity(1);
    // SAFETY: the word outlives the pointer, and loom runs its threads one at a time.
    let pointer = unsafe {
        bare.with_deallocator(CustomDeallocator::new(move || freed.store(FREED, Relaxed)))
    }
    .unwrap();
    // With this handle left over, only a release can free the word.
    let (alias, mut kept) = (pointer.clone(), pointer.clone());
    race(move || (0..2).for_each(|_| single_calls(&alias)), || other(pointer));
    if !kept.is_null() {
        kept.deallocate();
    }
    assert_eq!(word.load(Relaxed), FREED, "the free is missing, or a store came after it");
}

fn get(pointer: &LongPointer) {
    assert!(!matches!(pointer.get(0), Ok(FREED | HALF_DONE)), "a load saw what it must not");
}

fn put(pointer: &LongPointer) {
    _ = pointer.get(0).and_then(|value| pointer.put(0, value + 1));
}

fn deallocate(mut pointer: LongPointer) {
    pointer.deallocate();
}

#[test]
fn a_release_waits_for_loads_and_stores() {
    model(3, || race_on_hot(get, deallocate));
    model(2, || race_on_hot(put, deallocate));
}

#[test]
fn a_write_guard_hides_its_work_from_loads() {
    model(3, || {
        race_on_hot(get, |pointer| {
            let mut guard = pointer.write().unwrap();
            guard[0] = HALF_DONE;
            thread::yield_now();
            guard[0] = 1;
        });
    });
}

#[test]
fn no_store_changes_what_a_read_guard_shows() {
    model(2, || {
        race_on_hot(put, |pointer| {
            let guard = pointer.read().unwrap();
            // SAFETY: the guard has the element. A plain read could be merged with the next.
            let read = || unsafe { guard.as_ptr().read_volatile() };
            let first = read();
            thread::yield_now();
            assert_eq!(read(), first);
        });
    });
}

/// Stands for a C function that is given the pointer, and reads through it.
fn call(pointer: &LongPointer) {
    if let Ok(mut prepared) = prepare_const::<i64>(pointer, 8, "call") {
        thread::yield_now();
        // SAFETY: the prepared argument keeps the word.
        assert_ne!(
            unsafe { prepared.address().cast::<i64>().read_volatile() },
            FREED,
            "a call lost its memory"
        );
    }
}

#[test]
fn a_release_frees_once_the_last_call_has_ended() {
    model(3, || race_on_hot(call, deallocate));
    model(2, || {
        race_on_hot(call, |pointer| {
            call(&pointer);
            let _prepared = prepare_const::<i64>(&pointer, 8, "call");
            deallocate(pointer.clone());
        });
    });
}

#[test]
#[should_panic(expected = "the free is missing")]
fn a_release_without_its_barrier_is_caught() {
    OMITS_BARRIER.set(true);
    model(3, || race_on_hot(call, deallocate));
}

#[test]
#[should_panic(expected = "a load saw what it must not")]
fn a_cooling_without_its_barrier_is_caught() {
    OMITS_BARRIER.set(true);
    model(3, || race_on_hot(get, deallocate));
}
