//! Fills a SQLite table, and prints a query's rows from a callback.

use std::error::Error;

use natptr::ffi::NULL;
use natptr::prelude::*;
use ports::sqlite::*;

fn print_row(count: i32, values: &PointerPointer, names: &PointerPointer) -> natptr::Result<()> {
    for column in 0..count {
        let value: BytePointer = values.get_as(column)?;
        let text = if value.is_null() { "NULL".into() } else { value.get_string()? };
        print!("{}={text};", names.get_as::<BytePointer>(column)?.get_string()?);
    }
    println!();
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let callback = sqlite3_exec_callback::new(1, |_, count, values, names| {
        // SAFETY: SQLite passes two arrays of `count` strings, which last until this returns.
        let print = || unsafe {
            print_row(count, &PointerPointer::from_c(values)?, &PointerPointer::from_c(names)?)
        };
        print().is_err().into()
    })?;

    // SAFETY: the calls follow SQLite's documentation, as they have to in Java.
    unsafe {
        let mut db = sqlite3::null();
        sqlite3_open(":memory:", &mut db)?;
        sqlite3_exec(&db, "CREATE TABLE moons (name, radius)", NULL, NULL, NULL)?;

        let insert = sqlite3_mprintf(
            "INSERT INTO moons VALUES (%Q, %d), (%Q, %.1f)",
            ("Io", 1822, "Mars' Phobos", 11.3),
        )?;
        sqlite3_exec(&db, &insert, NULL, NULL, NULL)?;
        sqlite3_free(&insert)?;

        let mut statement = sqlite3_stmt::null();
        sqlite3_prepare_v2(&db, "INSERT INTO moons VALUES (?, NULL)", -1, &mut statement, NULL)?;
        sqlite3_bind_text(&statement, 1, "Dactyl", -1, &SQLITE_TRANSIENT)?;
        sqlite3_step(&statement)?;
        sqlite3_finalize(&statement)?;

        let mut message = BytePointer::null();
        sqlite3_exec(&db, "SELECT * FROM moons ORDER BY name", &callback, NULL, &mut message)?;
        if sqlite3_exec(&db, "SELECT * FROM planets", &callback, NULL, &mut message)? != SQLITE_OK {
            println!("{}", message.get_string()?);
            sqlite3_free(&message)?;
        }
        sqlite3_close(&db)?;
    }
    Ok(())
}
