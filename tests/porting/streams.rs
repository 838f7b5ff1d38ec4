//! Rust's own types over a pointer: streams, `Vec` and `Bytes`.

use std::io::{self, Read, Seek, SeekFrom, Write};

use natptr::prelude::*;
use natptr::{ErrorKind, Result};

use crate::{failure, own_budget};

#[test]
fn a_cursor_stays_inside_the_window() -> io::Result<()> {
    let mut bytes = BytePointer::from_slice(b"0123456789")?;
    let mut cursor = bytes.set_position(2).set_limit(7).cursor()?;
    assert_eq!(io::read_to_string(&mut cursor)?, "23456");
    assert_eq!(cursor.seek(SeekFrom::End(-2))?, 3);
    assert_eq!(cursor.before().get_string()?, "234");
    assert_eq!(cursor.write_all(b"abc").unwrap_err().kind(), io::ErrorKind::WriteZero);
    assert_eq!(bytes.position(), 2);
    assert_eq!(bytes.set_position(0).set_limit(10).get_string()?, "01234ab789");

    assert_eq!(cursor.seek(SeekFrom::Start(u64::MAX))?, u64::MAX);
    assert_eq!((cursor.read(&mut [0])?, cursor.write(b"x")?), (0, 0));
    assert!(cursor.seek(SeekFrom::Current(1)).is_err());
    assert_eq!(cursor.seek(SeekFrom::End(-6)).unwrap_err().kind(), io::ErrorKind::InvalidInput);
    assert_eq!(failure(bytes.set_limit(11).cursor()), ErrorKind::OutOfBounds);
    Ok(())
}

#[test]
fn a_cursor_reports_guards_and_releases() -> io::Result<()> {
    let bytes = BytePointer::new(4)?;
    let mut cursor = bytes.cursor()?;
    let guard = bytes.read()?;
    assert_eq!(cursor.write(b"x").unwrap_err().kind(), io::ErrorKind::ResourceBusy);
    assert_eq!(cursor.stream_position()?, 0);
    drop(guard);
    bytes.close();
    assert_eq!(cursor.read(&mut [0]).unwrap_err().to_string(), "the memory was released");
    Ok(())
}

#[test]
fn a_vec_or_a_boxed_slice_is_adopted_in_place() -> Result<()> {
    let (budget, _entered) = own_budget();
    let mut values = Vec::with_capacity(8);
    values.extend([1, 2]);
    let address = values.as_ptr() as usize;
    let adopted = IntPointer::from_vec(values)?;
    assert_eq!(
        (adopted.address(), adopted.to_vec()?, budget.used_bytes()),
        (address, vec![1, 2], 32)
    );
    assert_eq!(failure(adopted.get(2)), ErrorKind::OutOfBounds);
    adopted.close();
    assert_eq!(IntPointer::from_vec(Box::<[i32]>::default())?.read()?.len(), 0);
    budget.check_leaks()
}

#[cfg(feature = "bytes")]
#[test]
fn bytes_share_the_memory_and_hold_it() -> Result<()> {
    let (budget, _entered) = own_budget();
    let mut pointer = BytePointer::from_slice(b"head:body")?;
    let body = pointer.set_position(4).to_bytes()?.slice(1..);
    assert_eq!(body.as_ptr() as usize, pointer.address() + 5);
    assert_eq!(failure(pointer.put(0, 0)), ErrorKind::Borrowed);
    pointer.deallocate();
    assert_eq!((&body[..], budget.used_bytes()), (&b"body"[..], 9));
    drop(body);
    budget.check_leaks()
}
