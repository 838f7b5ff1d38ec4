#!/usr/bin/env python3
"""Shows that the check can fail: plants breaks, and then harmless changes, in `fixture/`."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
MANIFEST, FACADE = "Cargo.toml", "src/lib.rs"
RUNTIME, GENERATED = "runtime/src/lib.rs", "bindings/src/generated/mod.rs"

# For each file: a text, what replaces it, and what the check must then report.
BREAKS = {
    RUNTIME: [
        ("pub fn removed() {}", "", "lost: facade::removed:"),
        ("fn close", "fn shut", "lost: facade::Budget::close:"),
        ("macro_rules! c_struct", "macro_rules! other", "lost: facade::c_struct is a macro"),
        ("Limit, Null", "Limit", "lost: facade::Cause::Null"),
        ("pub peak", "peak", "lost: facade::Usage.peak"),
        ("pub used: u64", "pub used: u32", "now: facade::Usage.used: u32"),
        ("limit(&self) -> u64", "limit(&self) -> u32", "lost: facade::Budget::limit:"),
        ("Result<T, Kind>", "Result<T, Cause>", "lost: facade::Budget::child:"),
        ("fill<T: Copy>", "fill<T: Copy + Send>", "lost: facade::fill:"),
        ("impl<T: Copy> Pointer", "impl<T: Ord> Pointer", "lost: facade::Pointer<T0>::get:"),
        ("pub fn free", "pub unsafe fn free", "now: facade::free: unsafe fn"),
        ("const fn null", "fn null", "lost: facade::null: const fn"),
        ("4 * 4", "4 * 2", "lost: facade::Budget::DEPTH = 16"),
        ("Clone, Debug", "Debug", "lost: facade::Usage implements std::clone::Clone"),
        ("Sent(u8)", "Sent(*mut u8)", "lost: facade::Sent: std::marker::Send"),
        ("", "", "lost: facade::Sent: std::marker::Sync"),
        ("Pinned(u8)", "Pinned(std::marker::PhantomPinned)", "Pinned: std::marker::Unpin"),
        ("Unwinding(u8)", "Unwinding(Box<dyn Send>)", "Unwinding: std::panic::UnwindSafe"),
        ("", "", "Unwinding: std::panic::RefUnwindSafe"),
        ("(PhantomData<T>)", "(std::sync::Arc<T>)", "lost: facade::Pointer<T0>: std::marker::Send"),
        (
            "Traced(u8)",
            'Traced(#[cfg(feature = "tracing")] *mut u8)',
            "lost with features (all): facade::Traced: std::marker::Send",
        ),
        ("Host, Device", "Host, Device, Pinned", "lost: facade::Kind has no variants but"),
        ("fn free(&self);", "fn free(&self); fn more(&self);", "impl of facade::Deallocator"),
        ("fn reclaim(&self) {}", "fn reclaim(&self);", "impl of facade::Reclaimer"),
        ("trait Open", "trait Open: sealed::Sealed", "impl of facade::Open"),
        ("impl Lend for &str {}", "", "lost: &str implements (sealed)facade::Argument"),
        ("pub fn call(&self) {}", "", "lost: facade::FunctionPointer<fn(u8)>::call:"),
        ("pub fn trim", '#[cfg(feature = "json")] pub fn trim', "features (none): facade::trim:"),
        ('"json")]\nmod', '"tracing")]\nmod', "features json: facade::Budget::to_json:"),
        ('["NATPTR_MAX_BYTES"', '["NATPTR_LIMIT"', 'has the name "NATPTR_MAX_BYTES"'),
        ("natptr_used_bytes", "natptr_bytes", 'has the name "natptr_used_bytes"'),
    ],
    GENERATED: [
        ("_: u32", "_: u64", "now: facade::gpu::launch: fn(&facade::Budget, u64)"),
        ("Attribute(1)", "Attribute(0)", "lost: facade::gpu::ATTRIBUTE_CORE_COUNT = 1"),
        ("%08X", "%04X", "lost: facade::gpu::FORMAT ="),
        ("mut(1)", "mut(2)", "lost: facade::gpu::LEGACY = 1"),
        ("1.5", "2.5", "lost: facade::gpu::SCALE ="),
        ("pub const CUDA_VERSION: u32 = 13050;", "", "lost: facade::gpu::CUDA_VERSION:"),
        ("[u8; 16]", "[u8; 32]", "lost: facade::gpu::Metrics_raw.name"),
        ("width: i32", "width: i32, pub height: i32", "Size_raw has no fields but"),
        ('all(feature = "gpu"', 'all(feature = "images"', "gpu+monitor: facade::gpu::report:"),
        ('"images")]\npub use', '"monitor")]\n#[cfg(feature = "images")]\npub use', "gpu::blur:"),
    ],
    FACADE: [
        ("pub use runtime::Pointer;", "", "lost: facade::prelude::Pointer"),
        ("pub use runtime::Extension as _;", "", "lost: facade::prelude::_"),
    ],
    MANIFEST: [
        ("spare = []", "", "lost: feature spare"),
        ('["gpu", "monitor"]', '["gpu"]', "lost: feature default enables facade/monitor"),
        (
            'tracing = ["runtime/tracing"]',
            'tracing = []\nlog = ["runtime/tracing"]',
            "tracing enables",
        ),
    ],
}

HARMLESS = {
    RUNTIME: [
        ("mod ledger {", "mod tree {"),
        ("ledger::Budget;", "tree::Budget; pub use tree::Budget as B; pub fn added() {}"),
        ("pub struct OldName(u8);", "pub struct New(u16); pub type OldName = New;"),
        ("name: &str) -> Result<Self>", "path: &str) -> std::result::Result<Budget, Kind>"),
        (
            "<'a, T: Copy + Send>(items: &'a [T]) -> &'a T",
            "<'b, U>(items: &'b [U]) -> &'b U where U: Send + Copy",
        ),
        ("4 * 4", "16"),
        ("(PhantomData<T>)", "(PhantomData<fn() -> T>)"),
        ("private: u8", "pub more: u8, other: u16"),
        ("Limit, Null", "Limit, Timeout, Null"),
        ("fn free(&self);", "fn free(&self); fn more(&self) {}"),
        ("fn check(&self);", "fn check(&self) {}"),
        ("sealed::Sealed { fn old(&self);", "sealed::Closed { fn old(&self); fn new(&self);"),
        ("trait Sealed", "trait Closed"),
        ("pub fn ledger(&self) {}", "pub fn other(&self) {}"),
        ("pub fn hook() {}", ""),
        ('#[cfg(feature = "json")]\n', ""),
    ],
    GENERATED: [
        ("13050", "13060"),
        ("Attribute(3);", "Attribute(4); pub const ATTRIBUTE_NEW: Attribute = Attribute(3);"),
        ("[u32; 3]", "[u32; 4]"),
        ("pub reserved: [u8; 8]", "pub flags: u64"),
    ],
    MANIFEST: [("spare = []", 'spare = ["json"]\nadded = []')],
}


class CheckTest(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(HERE / "fixture", self.root, dirs_exist_ok=True)
        subprocess.run(["cargo", "generate-lockfile", "-q", "--offline"], cwd=self.root, check=True)
        self.listing = self.root / "released.txt.xz"
        self.check(0, "--record")

    def check(self, status: int, *options: str) -> str:
        places = [f"--root={self.root}", f"--listing={self.listing}"]
        result = subprocess.run(
            [sys.executable, str(HERE / "check.py"), *places, *options],
            env=os.environ
            | {"CARGO_TARGET_DIR": str(self.root / "target"), "RUSTFLAGS": "-Awarnings"},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual((result.returncode, result.stderr), (status, ""), result.stdout)
        return result.stdout

    def edit(self, file: str, old: str, new: str) -> None:
        text = (self.root / file).read_text()
        self.assertEqual(text.count(old), 1, old)
        (self.root / file).write_text(text.replace(old, new))

    def test_each_break_is_reported_and_none_is_recorded(self) -> None:
        for file, edits in BREAKS.items():
            for old, new, _ in edits:
                # An empty edit checks one more effect of the edit above it.
                if old:
                    self.edit(file, old, new)
        released = self.listing.read_bytes()
        report = self.check(1)
        missed = [text for edits in BREAKS.values() for *_, text in edits if text not in report]
        self.assertEqual(missed, [], report)
        self.check(1, "--record")
        self.assertEqual(self.listing.read_bytes(), released)

    def test_harmless_changes_pass(self) -> None:
        for file, edits in HARMLESS.items():
            for old, new in edits:
                self.edit(file, old, new)
        self.check(0)


if __name__ == "__main__":
    unittest.main()
