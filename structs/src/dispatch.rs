//! The choice of symbol by the loaded library's version.

use pointer_core::{Error, ErrorKind, Result};

use crate::loader;
use crate::version::{Api, Binding, Version};

impl Api {
    /// Loads the library and asks it.
    pub(crate) fn version(self) -> Result<Version> {
        self.version_of(match self {
            #[cfg(feature = "cuda")]
            Self::Driver => &loader::LIBCUDA,
            #[cfg(feature = "cuda")]
            Self::Runtime => &loader::LIBCUDART,
            #[cfg(feature = "nvml")]
            Self::Nvml => &loader::LIBNVML,
            #[cfg(feature = "nvrtc")]
            Self::Nvrtc => &loader::LIBNVRTC,
            #[cfg(feature = "npp")]
            Self::Npp => &loader::LIBNPPC,
        })
    }

    /// The symbol for the loaded version. Each step holds from its version until the next one's.
    pub(crate) fn choose(
        self,
        function: &str,
        steps: &[(Version, Binding)],
    ) -> Result<&'static str> {
        let (name, loaded) = (self.parts().0, self.version()?);
        let advice = match steps.iter().rfind(|(from, _)| *from <= loaded) {
            Some((_, Binding::Symbol(symbol))) => return Ok(symbol),
            Some((_, Binding::Use(other))) => format!("; call {other} instead"),
            None => String::new(),
        };
        let first = steps.iter().find(|(_, binding)| matches!(binding, Binding::Symbol(_)));
        let declared = first.map_or(loaded, |(from, _)| *from);
        let message = format!(
            "{function} has the signature and layouts of {name} {declared}, \
             but {name} {loaded} is loaded{advice}"
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// The symbol `function`, unless the loaded version is older than its signature.
    #[cfg(feature = "npp")]
    #[allow(dead_code, reason = "only some of NPP's libraries need it")]
    pub(crate) fn since(self, function: &'static str, first: Version) -> Result<&'static str> {
        self.choose(function, &[(first, Binding::Symbol(function))])
    }
}
