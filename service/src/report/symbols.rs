//! Turns return addresses into named frames, and drops the innermost frames, which only lead into
//! an allocator.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::Arc;

use pointer_core::extend::service::Global;

#[cfg(feature = "stacks")]
use super::modules::{FunctionNames, Module};
use super::stacks::Frame;

const OWN_CRATES: &[&str] = &["backtrace", "pointer_core", "pointer_service", "pointer_structs"];
const STANDARD_CRATES: &[&str] = &["alloc", "core", "hashbrown", "std"];

/// The calls at each address that a snapshot has met. Keeping these is far cheaper than keeping
/// the symbol tables, and a program has only so many places that allocate.
static NAMED: Global<BTreeMap<usize, Arc<[Frame]>>> = Global::new(BTreeMap::new(), |_| {});

/// Keeps a fork from copying the symbol tables while they are locked.
#[cfg(feature = "stacks")]
static SYMBOL_TABLES: Global<()> = Global::new((), |()| {});

/// Names the stacks of one snapshot, and then frees the symbol tables if it had to load them.
#[derive(Default)]
pub(super) struct Symbols {
    has_loaded_tables: bool,
    /// The executable and the libraries that the stacks have met. The value is `None` if there is
    /// room for a module's debug information, and otherwise has just its functions' names.
    #[cfg(feature = "stacks")]
    modules: BTreeMap<Module, Option<FunctionNames>>,
}

impl Symbols {
    /// Names the frames of a pointer's stack, from `site` outwards. natptr's own frames are left
    /// out.
    pub(super) fn frames_from(&mut self, site: &Location<'_>, addresses: &[usize]) -> Vec<Frame> {
        let mut frames = self.frames(addresses);
        let is_site = |frame: &Frame| {
            frame.line == Some(site.line())
                && frame.file().is_some_and(|file| file.ends_with(site.file()))
        };
        let first = frames.iter().position(is_site).or_else(|| first_caller(&frames));
        frames.drain(..first.unwrap_or(0));
        // Without debug information the frame has no file or line, and inlining may have hidden its
        // function too. Fill in the site's file and line, so that the stack still shows them.
        if let Some(innermost) = frames.first_mut().filter(|frame| frame.file.is_none()) {
            (innermost.file, innermost.line) = (Some(site.file().into()), Some(site.line()));
        }
        frames
    }

    /// Names a heap allocation's stack, from the function that wanted the memory outwards.
    pub(super) fn frames_above_allocator(&mut self, addresses: &[usize]) -> Vec<Frame> {
        let mut frames = self.frames(addresses);
        frames.drain(..first_caller(&frames).unwrap_or(0));
        frames
    }

    fn frames(&mut self, addresses: &[usize]) -> Vec<Frame> {
        let mut frames = Vec::new();
        for &address in addresses {
            let known = NAMED.lock().get(&address).cloned();
            #[cfg(feature = "stacks")]
            if known.is_none()
                && let Some(frame) = self.plain_frame_if_short(address)
            {
                frames.push(frame);
                continue;
            }
            frames.extend_from_slice(&known.unwrap_or_else(|| {
                self.has_loaded_tables = true;
                let named = frames_at(address);
                NAMED.lock().insert(address, Arc::clone(&named));
                named
            }));
        }
        frames
    }

    /// Names only the function at `address`, if loading files, lines and inlined calls could take
    /// the process past its limit. A later snapshot with more room names the address again.
    #[cfg(feature = "stacks")]
    fn plain_frame_if_short(&mut self, address: usize) -> Option<Frame> {
        /// The room that loading a module's debug information may need beyond the size of its file.
        /// That information can be in a separate, compressed file.
        const ROOM_BEYOND_THE_FILE: u64 = 96 << 20;
        let names = self.modules.entry(Module::at(address)?).or_insert_with_key(|module| {
            let needed = i128::from(module.file_size() + ROOM_BEYOND_THE_FILE);
            let gauge = pointer_core::extend::service::gauge_now();
            // glibc's takes 50 MiB, and tells a program's author nothing.
            (module.is_glibc() || gauge.is_some_and(|gauge| gauge.room() < needed))
                .then(|| module.function_names())
        });
        Some(Frame::named(&names.as_ref()?.at(address).unwrap_or_else(|| format!("{address:#x}"))))
    }
}

#[cfg(feature = "stacks")]
impl Drop for Symbols {
    fn drop(&mut self) {
        if self.has_loaded_tables {
            let _tables = SYMBOL_TABLES.lock();
            backtrace::clear_symbol_cache();
        }
    }
}

/// The calls at a return address, innermost first. Inlining makes several.
fn frames_at(address: usize) -> Arc<[Frame]> {
    let mut frames = Vec::new();
    #[cfg(feature = "stacks")]
    {
        let _tables = SYMBOL_TABLES.lock();
        backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
            let Some(name) = symbol.name() else { return };
            let file = symbol.filename().map(|file| file.to_string_lossy().into());
            frames.push(Frame {
                function: format!("{name:#}").into(),
                file,
                line: symbol.lineno(),
            });
        });
    }
    if frames.is_empty() {
        frames.push(Frame::named(&format!("{address:#x}")));
    }
    frames.into()
}

/// The index of the first call above natptr's own that is no part of an allocator or a collection.
fn first_caller(frames: &[Frame]) -> Option<usize> {
    let is_caller = |frame: &Frame| !is_own(frame) && !is_standard(frame) && !is_allocator(frame);
    let own = frames.iter().position(is_own)?;
    Some(own + frames[own..].iter().position(is_caller)?)
}

// With only line tables, an inlined function has a bare name. Its file then shows its crate.
fn is_own(frame: &Frame) -> bool {
    const PUBLISHED: &str = concat!("/pointer-core-", env!("CARGO_PKG_VERSION"), "/src/");
    is_in_crate(frame, OWN_CRATES)
        || is_in_folder(frame, &["pointer-core/src/", PUBLISHED, "/backtrace-0."])
}

fn is_standard(frame: &Frame) -> bool {
    // Only the standard library can give methods to a primitive type, as in `<[_]>::to_vec`.
    let first_path = frame.function().split("::").next().unwrap_or_default();
    let is_of_primitive = first_path.starts_with('<') && first_path.ends_with('>');
    is_of_primitive
        || is_in_crate(frame, STANDARD_CRATES)
        || is_in_folder(frame, &["/rustc/", "/rust/deps/", "/rustlib/src/rust/library/"])
}

/// Whether a frame is surely not the program's own. Without debug information only its name can tell, so
/// this knows the crates that are on the stacks of most services.
pub(super) fn is_library(frame: &Frame) -> bool {
    const FAMILIES: &str = "axum bytes crossbeam futures h2 http hyper indexmap mio prost rayon serde smallvec \
                            tokio tonic tower tracing";
    const STARTS: [&str; 6] = ["(", "0x", "_", "clone", "start_thread", "main"];
    let is_of_family =
        |name: &str| FAMILIES.split(' ').any(|family| name.split('_').next() == Some(family));
    is_own(frame)
        || is_standard(frame)
        || crate_of(frame)
            .map_or_else(|| STARTS.iter().any(|it| frame.function().starts_with(it)), is_of_family)
        || is_in_folder(frame, &["/registry/src/"])
}

fn is_allocator(frame: &Frame) -> bool {
    const C_FUNCTIONS: &str = "malloc calloc realloc reallocarray aligned_alloc memalign \
                               posix_memalign valloc pvalloc";
    // Rust's entry points, and C++'s `new` and `new[]`.
    const BEGINNINGS: [&str; 5] = ["__rust_", "__rustc", "_Znw", "_Zna", "operator new"];
    C_FUNCTIONS.split(' ').any(|name| name == frame.function())
        || BEGINNINGS.iter().any(|beginning| frame.function().starts_with(beginning))
}

/// In `<u8 as alloc::Trait>::method` and its like, the crate is the word before the first `::`.
pub(super) fn crate_of(frame: &Frame) -> Option<&str> {
    frame.function().split_once("::")?.0.rsplit(['<', '&', '[', '(', ' ']).next()
}

fn is_in_crate(frame: &Frame, crates: &[&str]) -> bool {
    crate_of(frame).is_some_and(|name| crates.contains(&name))
}

fn is_in_folder(frame: &Frame, folders: &[&str]) -> bool {
    let file = frame.file().unwrap_or_default().replace(std::path::MAIN_SEPARATOR, "/");
    folders.iter().any(|folder| file.contains(folder))
}
