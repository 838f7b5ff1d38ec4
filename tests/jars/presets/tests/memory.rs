//! OpenCV under budgets, with both heaps charged.

use natptr::heap::BudgetAllocator;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};
use presets::org::bytedeco::opencv::global::{opencv_core::*, opencv_imgcodecs::*};
use presets::org::bytedeco::opencv::opencv_core::*;

#[global_allocator]
static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
natptr::charge_malloc!();

/// One test, because each part measures the whole process.
#[test]
fn opencv_stays_within_its_budget() -> Result<()> {
    unsafe {
        a_huge_image_is_refused_and_the_next_call_works()?;
        ten_million_mats_leave_memory_flat()?;
        the_report_names_the_line_of_a_leak()
    }
}

unsafe fn a_huge_image_is_refused_and_the_next_call_works() -> Result<()> {
    let png = |side: i32| unsafe {
        let mut encoded = BytePointer::null();
        imencode((".png", &Mat::new((side, side, CV_8UC1, &Scalar::new(9.0)?))?, &mut encoded))?;
        Mat::new(&encoded)
    };
    let (huge, small) = (png(20_000)?, png(2_000)?);
    let tenant = Budget::root().child("decoder");
    tenant.set_limit(Some(64 << 20));
    let _entered = tenant.enter();
    let refused = unsafe { imdecode((&huge, IMREAD_GRAYSCALE)) }.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::LimitExceeded, "{refused}");
    let image = unsafe { imdecode((&small, IMREAD_GRAYSCALE))? };
    assert_eq!(unsafe { (image.rows()?, image.data()?.get(3_999_999)?) }, (2_000, 9));
    assert!((4_000_000..4_200_000).contains(&tenant.used_bytes()), "{}", tenant.used_bytes());
    assert!(tenant.usage(MemoryKind::Host).peak_bytes() < 64 << 20);
    Ok(())
}

unsafe fn ten_million_mats_leave_memory_flat() -> Result<()> {
    let make = |count| (0..count).try_for_each(|_| unsafe { Mat::new((8, 8, CV_8UC1)).map(drop) });
    make(10_000)?;
    let before = (natptr::physical_bytes()?, natptr::total_count(), Budget::root().used_bytes());
    make(10_000_000)?;
    assert!(natptr::physical_bytes()? < before.0 + (1 << 20));
    assert!(natptr::total_count() == before.1 && Budget::root().used_bytes() < before.2 + 4096);
    Ok(())
}

unsafe fn the_report_names_the_line_of_a_leak() -> Result<()> {
    natptr::set_track_call_sites(true);
    let (leaked, line) = (unsafe { Mat::new((8, 8, CV_8UC1))? }, line!());
    let (from_a_body, next_line) = (unsafe { Mat::new(&[1, 2, 3])? }, line!());
    std::mem::forget((leaked, from_a_body));
    let report = natptr::report::Report::take().to_string();
    assert!(
        [line, next_line].iter().all(|line| report.contains(&format!("memory.rs:{line}"))),
        "{report}"
    );
    Ok(())
}
