//! Budgets bound the live bytes, but an allocator keeps freed pages for seconds or for good. A few
//! large requests in a row would fill a container with those.

use std::time::Duration;

use natptr::Budget;

const INTERVAL: Duration = Duration::from_millis(10);
const MOST_KEPT: i64 = 32 << 20;

/// Has the allocators give pages back whenever they have kept too many since the last time.
pub fn run() -> natptr::Result<()> {
    let unused =
        || natptr::physical_bytes().map(|bytes| bytes as i64 - Budget::root().used_bytes() as i64);
    let mut least = unused()?;
    loop {
        std::thread::sleep(INTERVAL);
        let now = unused()?;
        least = least.min(now);
        if now > least + MOST_KEPT {
            natptr::trim_memory();
            least = unused()?;
        }
    }
}
