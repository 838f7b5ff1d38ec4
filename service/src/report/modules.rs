//! The program and its shared libraries, and the names in their symbol tables.
//!
//! Debug information tells more than a symbol table, but loading it takes tens of megabytes. A
//! symbol table is read where it lies, in pages that the kernel can drop at any time.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSymbol, SymbolKind};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Module {
    /// What the loader added to the addresses in the file.
    bias: usize,
    file: PathBuf,
}

impl Module {
    /// The module that is loaded at `address`.
    pub(crate) fn at(address: usize) -> Option<Self> {
        type Search = (usize, Option<Module>);

        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a module, whose segments and name stay valid during this
            // call. `search` is the one below, which nothing else uses meanwhile.
            unsafe {
                let (info, (address, found)) = (&*info, &mut *search.cast::<Search>());
                let offset = address.wrapping_sub(info.dlpi_addr as usize) as u64;
                let mut segments = (0..info.dlpi_phnum.into()).map(|at| &*info.dlpi_phdr.add(at));
                if segments.any(|it| {
                    it.p_type == libc::PT_LOAD && offset.wrapping_sub(it.p_vaddr) < it.p_memsz
                }) {
                    let name = (!info.dlpi_name.is_null()).then(|| CStr::from_ptr(info.dlpi_name));
                    // The loader gives the program itself no name.
                    let name = name.filter(|name| !name.is_empty()).unwrap_or(c"/proc/self/exe");
                    let file = OsStr::from_bytes(name.to_bytes()).into();
                    *found = Some(Module { bias: info.dlpi_addr as usize, file });
                }
                found.is_some().into()
            }
        }
        let mut search: Search = (address, None);
        // SAFETY: `visit` has the signature that the loader expects, and `search` outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    pub(crate) fn is_glibc(&self) -> bool {
        self.file.ends_with("libc.so.6")
    }

    pub(crate) fn file_size(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    pub(crate) fn function_names(&self) -> FunctionNames {
        // SAFETY: the file's code is mapped already, so whoever changed it would break the process anyway.
        let file = File::open(&self.file).and_then(|file| unsafe { Mmap::map(&file) }).ok();
        let mut functions = file.as_deref().and_then(functions_in).unwrap_or_default();
        functions.sort_unstable_by_key(|function| function.code.start);
        FunctionNames { bias: self.bias, file, functions }
    }
}

/// 32 bits are enough for all but the largest files, and halve the memory of the list.
struct Function {
    code: Range<u32>,
    /// Where the name lies in the file.
    name: Range<u32>,
}

fn functions_in(file: &[u8]) -> Option<Vec<Function>> {
    let elf = ElfFile64::<NativeEndian>::parse(file).ok()?;
    let range = |start: u64, len: u64| {
        Some(start.try_into().ok()?..start.checked_add(len)?.try_into().ok()?)
    };
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let functions =
        symbols.filter(|it| it.kind() == SymbolKind::Text && it.size() > 0).filter_map(|symbol| {
            let name = symbol.name_bytes().ok()?;
            let offset = name.as_ptr().addr().checked_sub(file.as_ptr().addr())?;
            Some(Function {
                code: range(symbol.address(), symbol.size())?,
                name: range(offset as u64, name.len() as u64)?,
            })
        });
    Some(functions.collect())
}

/// The functions of one module.
pub(crate) struct FunctionNames {
    bias: usize,
    file: Option<Mmap>,
    functions: Vec<Function>,
}

impl FunctionNames {
    /// The function that made the call which returns to `address`.
    pub(crate) fn at(&self, address: usize) -> Option<String> {
        let call = u32::try_from(address.checked_sub(self.bias + 1)?).ok()?;
        let earlier = self.functions.partition_point(|function| function.code.start <= call);
        let Function { name, .. } =
            self.functions[..earlier].last().filter(|it| it.code.contains(&call))?;
        let name = self.file.as_ref()?.get(name.start as usize..name.end as usize)?;
        Some(format!("{:#}", backtrace::SymbolName::new(name)))
    }
}
