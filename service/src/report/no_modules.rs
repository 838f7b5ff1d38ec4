//! Takes the place of `modules.rs` where programs are not ELF files. No module is ever found,
//! so stacks are always named from the debug information.

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Module {}

impl Module {
    pub(crate) fn at(_address: usize) -> Option<Self> {
        None
    }

    pub(crate) fn is_glibc(&self) -> bool {
        match *self {}
    }

    pub(crate) fn file_size(&self) -> u64 {
        match *self {}
    }

    pub(crate) fn function_names(&self) -> FunctionNames {
        match *self {}
    }
}

pub(crate) enum FunctionNames {}

impl FunctionNames {
    pub(crate) fn at(&self, _address: usize) -> Option<String> {
        match *self {}
    }
}
