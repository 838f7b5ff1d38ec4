//! A user's program, which `.ci/run package` builds outside the checkout. It needs natptr alone.

#![deny(warnings)]

use natptr::prelude::*;

natptr::c_struct! {
    struct div_t { quot: i32, rem: i32 }
}

natptr::c_library! {
    static LIBC = ["libc.so.6"];

    unsafe extern LIBC {
        safe fn div(numerator: i32, denominator: i32) -> struct div_t;
    }
}

fn main() -> natptr::Result<()> {
    let scope = PointerScope::open();
    let mut window = natptr::cuda::cudaAccessPolicyWindow::new(1)?;
    window.set_num_bytes(div(17, 5)?.quot()? as usize)?;
    assert_eq!((window.num_bytes()?, natptr::total_bytes()), (3, 40));
    drop(scope);
    assert!(window.num_bytes().is_err());
    println!("{}: ok", env!("CARGO_PKG_NAME"));
    Ok(())
}
