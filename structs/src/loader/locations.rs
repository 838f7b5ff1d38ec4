//! The folders in which installers put NVIDIA's libraries.

use std::path::PathBuf;
#[cfg(feature = "cuda")]
use std::{env, fs, path::Path};

/// Where a driver's libraries are when the system's loader has not been told: WSL, containers, NixOS.
pub(crate) fn driver() -> Vec<PathBuf> {
    ["/usr/lib/wsl/lib", "/usr/local/nvidia/lib64", "/run/opengl-driver/lib"]
        .into_iter()
        .map(PathBuf::from)
        .filter(|folder| folder.is_dir())
        .collect()
}

/// Where the environment says that the toolkit is. These come before the system's loader, whose
/// cache may have another version.
///
/// `wheel` is the folder that the library's CUDA 12 wheel has below `nvidia`.
#[cfg(feature = "cuda")]
pub(crate) fn chosen_toolkit(wheel: &str) -> Vec<PathBuf> {
    let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let prefixes =
        ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable);
    let chosen: Vec<PathBuf> =
        prefixes.flat_map(|prefix| in_prefix(&prefix, wheel)).filter(|it| it.is_dir()).collect();
    // `LD_LIBRARY_PATH` is more deliberate still. Without a choice, the loader reads it itself.
    let first = env::split_paths(&listed).filter(|it| !chosen.is_empty() && it.is_absolute());
    first.chain(chosen.iter().cloned()).collect()
}

/// Where installers put the toolkit, from the most deliberate choice to the least.
#[cfg(feature = "cuda")]
pub(crate) fn toolkit(wheel: &str) -> Vec<PathBuf> {
    let toolkits = [PathBuf::from("/usr/local/cuda"), PathBuf::from("/opt/cuda")];
    let pythons = [variable("HOME").map(|home| home.join(".local")), Some("/usr/local".into())];

    (toolkits.into_iter())
        .chain(newest_first(Path::new("/usr/local"), "cuda-"))
        .flat_map(|prefix| in_prefix(&prefix, wheel))
        .chain(pythons.iter().flatten().flat_map(|prefix| in_pip(prefix, wheel)))
        .filter(|folder| folder.is_dir())
        .collect()
}

#[cfg(feature = "cuda")]
fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

#[cfg(feature = "cuda")]
fn in_prefix(prefix: &Path, wheel: &str) -> Vec<PathBuf> {
    let target = prefix.join(format!("targets/{}-linux/lib", env::consts::ARCH));
    [prefix.join("lib64"), prefix.join("lib"), target, prefix.join("extras/CUPTI/lib64")]
        .into_iter()
        .chain(in_pip(prefix, wheel))
        .collect()
}

#[cfg(feature = "cuda")]
fn in_pip(prefix: &Path, wheel: &str) -> Vec<PathBuf> {
    let pythons = newest_first(&prefix.join("lib"), "python3");
    let sites = pythons.iter().flat_map(|python| {
        ["site-packages/nvidia", "dist-packages/nvidia"].map(|site| python.join(site))
    });
    sites.flat_map(|site| ["cu13", wheel].map(|name| site.join(name).join("lib"))).collect()
}

/// The entries of `folder` whose names start with `prefix`, by falling version number.
#[cfg(feature = "cuda")]
fn newest_first(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<(Vec<u32>, PathBuf)> = entries
        .filter_map(|entry| {
            let name = entry.file_name();
            let numbers = name.to_str()?.strip_prefix(prefix)?.split('.');
            Some((numbers.filter_map(|number| number.parse().ok()).collect(), entry.path()))
        })
        .collect();
    found.sort_by(|a, b| b.cmp(a));
    found.into_iter().map(|(_, path)| path).collect()
}
