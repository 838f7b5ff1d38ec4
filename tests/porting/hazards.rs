//! Faults that JavaCPP's users have reported. Those of async tasks are in `tasks`.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use natptr::prelude::*;
use natptr::{ErrorKind, Result, c_library, c_struct};

use crate::{failure, own_budget};

c_struct! {
    pub struct Holder { data: *mut f32, rows: *mut *mut i32 }
    pub struct Widget;
}

c_library! {
    static LIBC = ["libc.so.6", "libc.dylib", "msvcrt.dll"];

    unsafe extern LIBC {
        unsafe fn memset(target: *mut c_void, byte: i32, size: usize) -> *mut c_void;
        unsafe fn free(memory: *mut c_void);
        #[link_name = "malloc"]
        safe fn new_widget(size: usize) -> *mut struct Widget;
    }
}

#[test]
fn c_sees_the_position_in_elements() -> Result<()> {
    let mut samples = FloatPointer::new(8)?;
    let expected = samples.set_position(4).address() + 16;
    assert_eq!(unsafe { memset(&samples, 0, 0)? }.address(), expected);

    let mut holder = Holder::try_default()?;
    assert_eq!(holder.set_data(&samples)?.get(0)?.data.0, expected);
    let bytes = BytePointer::new(9)?;
    assert_eq!(bytes.put_pointer_value(1, &samples)?.get_long(1)? as usize, expected);
    Ok(())
}

#[test]
fn closing_the_owner_stops_views_fields_and_indexers() -> Result<()> {
    let owner = FloatPointer::new(4)?;
    let mut holder = Holder::try_default()?;
    let target = holder.set_data(&owner)?.data()?;
    let (view, indexer) = (owner.get_pointer(1)?, FloatIndexer::create(&owner)?);
    owner.close();
    for read in [view.get(0), target.get(0), holder.data()?.get(0), indexer.get(0)] {
        assert_eq!(failure(read), ErrorKind::Released);
    }
    assert_eq!(failure(indexer.read::<1>()), ErrorKind::Released);
    assert_eq!(failure(FloatIndexer::create(&owner)), ErrorKind::Released);
    Ok(())
}

#[test]
fn a_struct_keeps_a_pointer_array_and_its_elements() -> Result<()> {
    let (budget, _entered) = own_budget();
    let mut holder = Holder::try_default()?;
    {
        let (first, second) = (IntPointer::from_slice(&[7])?, IntPointer::from_slice(&[8])?);
        holder.set_rows(&PointerPointer::from_pointers([&first, &second])?)?;
    }
    assert_eq!(budget.used_bytes(), 16 + 16 + 4 + 4);
    // As C would read it.
    let rows = unsafe { holder.as_ptr()?.cast::<*const *const i32>().add(1).read() };
    assert_eq!(unsafe { (**rows, **rows.add(1)) }, (7, 8));
    drop(holder);
    budget.check_leaks()
}

#[test]
fn an_adopted_handle_is_destroyed_exactly_once() -> Result<()> {
    static DESTROYED: AtomicUsize = AtomicUsize::new(0);
    unsafe extern "C" fn destroy(widget: *mut c_void) {
        DESTROYED.fetch_add(1, Relaxed);
        unsafe { free(widget) }.unwrap();
    }
    let adopt = || unsafe { new_widget(24)?.with_destructor(destroy) };

    let scope = PointerScope::open();
    let mut widget = adopt()?;
    let alias = widget.clone();
    assert_eq!(
        failure(unsafe { alias.clone().with_destructor(destroy) }),
        ErrorKind::InvalidArgument
    );
    assert_eq!(DESTROYED.load(Relaxed), 0);
    alias.close();
    widget.deallocate();
    drop((scope, widget, alias));
    assert_eq!(DESTROYED.load(Relaxed), 1);

    drop(adopt()?);
    assert_eq!(DESTROYED.load(Relaxed), 2);
    Ok(())
}

#[test]
fn structs_are_zero_after_dirty_memory_was_freed() -> Result<()> {
    for count in [1, 16, 17, 4096, 1 << 16] {
        BytePointer::new(count * Holder::sizeof())?.fill(0xff)?.close();
        let bytes: BytePointer = Holder::new(count)?.get_pointer_as(0)?;
        assert_eq!(bytes.to_vec()?, vec![0; count * Holder::sizeof()]);
    }
    Ok(())
}

#[test]
fn detaching_a_stranger_releases_nothing() -> Result<()> {
    let outer = PointerScope::open();
    let stranger = IntPointer::new(1)?;
    PointerScope::open().detach(&stranger);
    assert_eq!((stranger.reference_count(), stranger.get(0)?), (1, 0));
    drop(outer);
    assert!(stranger.is_null());
    Ok(())
}

#[test]
fn a_size_that_overflows_is_not_zero() {
    assert_eq!(failure(natptr::parse_bytes("16777216T", 0)), ErrorKind::NumberFormat);
    assert_eq!(failure(natptr::parse_size("16777216T", 0)), ErrorKind::NumberFormat);
}
