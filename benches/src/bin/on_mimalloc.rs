//! The heap rows on mimalloc.

#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    natptr_benches::heap_worker::serve();
}
