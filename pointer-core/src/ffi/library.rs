//! Shared libraries that load on first use.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire, Ordering::Release};

use once_cell::sync::OnceCell;

use crate::base::error::{Error, ErrorKind, Result};
use crate::os::loader;

/// A shared library that is loaded by the first call into it, and never unloaded.
///
/// A path from [`load_from`](Self::load_from) or from the [variable](Self::path_variable) is the
/// only one tried. Otherwise each file name is given to the system's loader, and then looked for in
/// the [folders](Self::search_in). After a failure, the next call tries again.
pub struct Library {
    name: &'static str,
    file_names: &'static [&'static str],
    first_folders: fn() -> Vec<PathBuf>,
    folders: fn() -> Vec<PathBuf>,
    variable: Option<&'static str>,
    prerequisite: Option<&'static Library>,
    accept: fn(&Library) -> Result<()>,
    /// Why no file may be tried on this platform.
    unavailable: Option<&'static str>,
    loaded: OnceCell<Loaded>,
}

struct Loaded {
    path: PathBuf,
    library: std::mem::ManuallyDrop<libloading::Library>,
}

impl Library {
    /// A library called `name` in messages, with these file names, best first.
    ///
    /// # Safety
    /// Loading whatever is found under these names, or through the folders and the variable added
    /// later, must be sound: its initialisers run.
    pub const unsafe fn new(name: &'static str, file_names: &'static [&'static str]) -> Self {
        Self {
            name,
            file_names,
            first_folders: Vec::new,
            folders: Vec::new,
            variable: None,
            prerequisite: None,
            accept: |_| Ok(()),
            unavailable: None,
            loaded: OnceCell::new(),
        }
    }

    /// Adds folders to look in when the system's loader finds nothing.
    #[must_use]
    pub const fn search_in(mut self, folders: fn() -> Vec<PathBuf>) -> Self {
        self.folders = folders;
        self
    }

    /// Adds folders to look in before the system's loader is asked.
    #[doc(hidden)]
    #[must_use]
    pub const fn search_first_in(mut self, folders: fn() -> Vec<PathBuf>) -> Self {
        self.first_folders = folders;
        self
    }

    /// Names an environment variable that may hold the path of the file or of its folder.
    #[must_use]
    pub const fn path_variable(mut self, variable: &'static str) -> Self {
        self.variable = Some(variable);
        self
    }

    /// Names a library that this one links to. It is loaded first, and this one is looked for
    /// beside it before anywhere else.
    #[must_use]
    pub const fn after(mut self, prerequisite: &'static Library) -> Self {
        self.prerequisite = Some(prerequisite);
        self
    }

    /// Adds a test for each file that loads, such as of its version. An error moves the search on.
    ///
    /// `accept` must ask the library that it is given: a call into this one would wait for itself.
    #[must_use]
    pub const fn accept_if(mut self, accept: fn(&Library) -> Result<()>) -> Self {
        self.accept = accept;
        self
    }

    /// Makes every load fail with `reason`. For natptr's own crates.
    #[doc(hidden)]
    #[must_use]
    pub const fn unavailable(mut self, reason: &'static str) -> Self {
        self.unavailable = Some(reason);
        self
    }

    /// Loads the library unless that has happened, and returns the name or path that worked.
    ///
    /// # Errors
    /// [`ErrorKind::LibraryNotFound`], listing what was tried and why each failed.
    pub fn load(&self) -> Result<&Path> {
        Ok(&self.loaded()?.path)
    }

    /// Like [`load`](Self::load), and makes the symbols visible to the libraries that are loaded
    /// later, as CPython's extension modules need.
    #[doc(alias = "loadGlobal")]
    pub fn load_global(&self) -> Result<&Path> {
        let path = self.load()?;
        // SAFETY: the file is loaded already, so no initialiser runs.
        let again = unsafe { loader::open(path, true) };
        again.map(std::mem::forget).map_err(not_loaded)?;
        Ok(path)
    }

    /// Loads the library from this file or folder.
    ///
    /// # Safety
    /// The file must be the library that its functions were declared for.
    ///
    /// # Errors
    /// If it does not load, or the library is already loaded from elsewhere.
    pub unsafe fn load_from(&self, path: impl AsRef<Path>) -> Result<()> {
        let files = self.files_at(path.as_ref());
        match &self.loaded.get_or_try_init(|| self.open_first(files.iter().cloned()))?.path {
            loaded if files.contains(loaded) => Ok(()),
            loaded => {
                Err(Error::invalid(format!("{} is already loaded from {loaded:?}", self.name)))
            }
        }
    }

    /// The address of a function or a variable. Where the process replaces one of glibc's, as it may
    /// `free`, this gives the replacement.
    ///
    /// # Errors
    /// [`ErrorKind::SymbolNotFound`], or the error of [`load`](Self::load).
    #[doc(alias = "addressof")]
    pub fn symbol(&self, name: &str) -> Result<NonNull<c_void>> {
        let Loaded { path, library } = self.loaded()?;
        // SAFETY: the symbol is taken only as an address.
        let symbol = unsafe { library.get::<*mut c_void>(name.as_bytes()) };
        let address = symbol.ok().map(|symbol| *symbol);
        #[cfg(charges_malloc)]
        let address = address.map(|address| crate::os::as_linked(name, address));
        address.and_then(NonNull::new).ok_or_else(|| {
            Error::new(
                ErrorKind::SymbolNotFound,
                format!("{} has no symbol {name}", path.display()),
            )
        })
    }

    fn loaded(&self) -> Result<&Loaded> {
        self.loaded.get_or_try_init(|| {
            let given = self.variable.and_then(|name| Some((name, std::env::var_os(name)?)));
            if let Some((variable, path)) = given.filter(|(_, path)| !path.is_empty()) {
                let files = self.files_at(path.as_ref());
                return self.open_first(files.into_iter()).map_err(|error| error.context(variable));
            }
            let found_in =
                |folder: PathBuf| self.files_at(&folder).into_iter().filter(|file| file.is_file());
            let neighbour = self.prerequisite.map(Library::load).transpose()?;
            let beside = neighbour.and_then(Path::parent).map(PathBuf::from).into_iter();
            let beside = beside.chain(std::iter::once_with(self.first_folders).flatten());
            let by_name = self.file_names.iter().map(PathBuf::from);
            let elsewhere = std::iter::once_with(self.folders).flatten();
            self.open_first(
                beside.flat_map(found_in).chain(by_name).chain(elsewhere.flat_map(found_in)),
            )
        })
    }

    fn files_at(&self, path: &Path) -> Vec<PathBuf> {
        match path.is_dir() {
            true => self.file_names.iter().map(|name| path.join(name)).collect(),
            false => vec![path.to_owned()],
        }
    }

    fn open_first(&self, paths: impl Iterator<Item = PathBuf>) -> Result<Loaded> {
        if let Some(reason) = self.unavailable {
            let message = format!("cannot load {}: {reason}", self.name);
            return Err(Error::new(ErrorKind::LibraryNotFound, message));
        }
        self.prerequisite.map(Library::load).transpose()?;
        let (mut failures, mut first_cause) = (Vec::new(), None);
        for path in paths.filter(|path| !path.as_os_str().is_empty()) {
            match self.open(&path) {
                Ok(loaded) => return Ok(loaded),
                Err(cause) => {
                    let (path, text) = (path.display().to_string(), cause.to_string());
                    let text = text.strip_prefix(&format!("{path}: ")).unwrap_or(&text);
                    failures.push(format!("{path} ({text})"));
                    first_cause.get_or_insert(cause);
                }
            }
        }
        let hint =
            self.variable.map_or_else(String::new, |name| format!("; {name} can give its path"));
        let message = format!("cannot load {}: tried {}{hint}", self.name, failures.join(", "));
        let error = Error::new(ErrorKind::LibraryNotFound, message);
        Err(first_cause.into_iter().fold(error, Error::with_source))
    }

    fn open(&self, path: &Path) -> Result<Loaded> {
        // SAFETY: promised to `new` or to `load_from`.
        let library = unsafe { loader::open(path, false) };
        let library = std::mem::ManuallyDrop::new(library.map_err(not_loaded)?);
        let loaded = OnceCell::with_value(Loaded { path: path.to_owned(), library });
        let candidate = Self { loaded, ..*self };
        (self.accept)(&candidate)?;
        candidate.loaded.into_inner().ok_or_else(|| Error::invalid("the library was not loaded"))
    }
}

fn not_loaded(cause: libloading::Error) -> Error {
    // On Windows the loader's own message only names the call, and the reason is in its source.
    let reason =
        std::error::Error::source(&cause).map_or_else(|| cause.to_string(), ToString::to_string);
    Error::new(ErrorKind::LibraryNotFound, reason).with_source(cause)
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.loaded.get().map(|loaded| &loaded.path);
        f.debug_struct("Library")
            .field("name", &self.name)
            .field("loaded", &path)
            .finish_non_exhaustive()
    }
}

/// The address of one function, looked up by its first call.
#[derive(Debug)]
pub struct Symbol(AtomicPtr<c_void>);

impl Symbol {
    /// Not yet looked up.
    #[allow(clippy::declare_interior_mutable_const, reason = "only ever initialises a static")]
    pub const UNRESOLVED: Self = Self(AtomicPtr::new(std::ptr::null_mut()));

    /// The address of the symbol `name`.
    #[inline]
    pub fn named(&self, library: &Library, name: &'static str) -> Result<NonNull<c_void>> {
        self.chosen(library, || Ok(name))
    }

    /// The address of the symbol that `choose` names.
    #[inline]
    pub fn chosen(
        &self,
        library: &Library,
        choose: impl FnOnce() -> Result<&'static str>,
    ) -> Result<NonNull<c_void>> {
        // Acquire pairs with the Release below, so the library's initialisers come before the call.
        match NonNull::new(self.0.load(Acquire)) {
            Some(address) => Ok(address),
            None => self.resolve(library, choose()?),
        }
    }

    #[cold]
    fn resolve(&self, library: &Library, name: &str) -> Result<NonNull<c_void>> {
        library.symbol(name).inspect(|address| self.0.store(address.as_ptr(), Release))
    }
}
