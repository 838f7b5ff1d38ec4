//! Where the folders of jars are looked for.

use std::env;
use std::path::PathBuf;

/// The root that `natptr-bindgen --gather` makes.
pub const BESIDE_THE_PROGRAM: &str = "natptr-jars";

/// JavaCPP's name for this system and processor.
pub fn platform() -> String {
    let system = if cfg!(target_os = "macos") { "macosx" } else { env::consts::OS };
    let processor = match env::consts::ARCH {
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    };
    format!("{system}-{processor}")
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The root that natptr-bindgen unpacks into.
pub fn cache() -> Option<PathBuf> {
    let of_user = || {
        let named = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
        named.or_else(|| Some(env::home_dir()?.join(".cache")))
    };
    variable("NATPTR_JARS").or_else(|| Some(of_user()?.join("natptr").join("jars")))
}

/// The folder of a jar for this platform. The error says where it was looked for.
pub fn find(jar: &str) -> Result<PathBuf, String> {
    let beside = env::current_exe().ok().map(|program| program.with_file_name(BESIDE_THE_PROGRAM));
    let roots: Vec<PathBuf> = beside.into_iter().chain(cache()).collect();
    let mut folders = roots.iter().map(|root| root.join(jar).join(platform()));
    folders.find(|folder| folder.is_dir()).ok_or_else(|| {
        let roots: Vec<String> = roots.iter().map(|root| root.display().to_string()).collect();
        format!(
            "the native files of {jar} for {} are not in {}. Run the natptr-bindgen command that \
             wrote the bindings on this machine, or ship the files with its option --gather",
            platform(),
            roots.join(" or ")
        )
    })
}
