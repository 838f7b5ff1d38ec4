//! JavaCPP's `Loader`.

use std::path::PathBuf;

use pointer_core::{Error, ErrorKind, Result};
use pointer_natives as natives;

use crate::signature::ClassInfo;

/// JavaCPP's `Loader`. It takes a class as `Mat::CLASS` or `opencv_core::CLASS`.
#[derive(Debug)]
pub enum Loader {}

impl Loader {
    /// Loads the class's native library now, and not at the first call, and returns its path. For a
    /// class that stands for a program, such as `ffmpeg`, it returns the program's path.
    ///
    /// # Errors
    /// [`LibraryNotFound`](ErrorKind::LibraryNotFound), which says what is missing.
    pub fn load(class: &ClassInfo) -> Result<PathBuf> {
        match class.library.filter(|library| library.is_program) {
            Some(library) => natives::program(library.name, &library.folders()?).ok_or_else(|| {
                let message = format!("the jar has no program {}", library.name);
                Error::new(ErrorKind::LibraryNotFound, message)
            }),
            None => Ok(class.start()?.loaded.path.clone()),
        }
    }

    /// JavaCPP's name for this platform, such as `linux-x86_64`.
    #[doc(alias = "getPlatform")]
    pub fn get_platform() -> String {
        natives::platform()
    }

    /// The size of the class in C++.
    pub fn sizeof(class: &'static ClassInfo) -> Result<usize> {
        class.known_size()
    }

    /// The offset in bytes of the member with this Java name.
    pub fn offsetof(class: &ClassInfo, member: &str) -> Result<usize> {
        class.offset(member)?.ok_or_else(|| {
            let message = format!("the offset of {}.{member} is unknown", class.simple_name());
            Error::new(ErrorKind::InvalidArgument, message)
        })
    }
}
