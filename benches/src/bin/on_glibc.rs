//! The heap rows on glibc's allocator.

fn main() {
    natptr_benches::heap_worker::serve();
}
