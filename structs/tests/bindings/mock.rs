//! Builds stand-ins for NVIDIA's libraries. A library loads once, so each test gets a process.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

const ROOT: &str = "NATPTR_TEST_MOCK_ROOT";

/// The files and the environment of a test's process.
pub struct Setup {
    root: PathBuf,
    process: Command,
}

impl Setup {
    /// Compiles `source` into `file`, linked to the files in `needs`. Paths are below the root.
    pub fn linked_library(&mut self, file: &str, source: &str, needs: &[&str]) -> &mut Self {
        let path = self.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut compiler = Command::new("cc")
            .args(["-shared", "-fPIC", "-Wl,--no-as-needed", "-o"])
            .arg(&path)
            .arg(format!("-Wl,-soname,{}", path.file_name().unwrap().display()))
            .args(needs.iter().map(|file| self.root.join(file)))
            .args(["-x", "c", "-"])
            .stdin(Stdio::piped())
            .spawn()
            .expect("these tests need a C compiler called cc");
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success(), "{file} does not compile");
        self
    }

    pub fn library(&mut self, file: &str, source: &str) -> &mut Self {
        self.linked_library(file, source, &[])
    }

    /// Sets `variable` to a path below the root.
    pub fn point(&mut self, variable: &str, path: &str) -> &mut Self {
        self.process.env(variable, self.root.join(path));
        self
    }

    /// Builds `file` and names it in `NATPTR_<name>_LIBRARY`, so that no real library interferes.
    pub fn only(&mut self, name: &str, file: &str, source: &str) -> &mut Self {
        self.library(file, source).point(&format!("NATPTR_{name}_LIBRARY"), file)
    }
}

/// Runs `body`, which is given the root, in a new process that `prepare` has set up.
pub fn isolated(prepare: impl FnOnce(&mut Setup) -> &mut Setup, body: impl FnOnce(&Path)) {
    if let Some(root) = env::var_os(ROOT) {
        return body(root.as_ref());
    }
    let test = thread::current().name().unwrap().to_owned();
    let folder = format!("{}-{}", test.replace("::", "-"), std::process::id());
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    fs::create_dir_all(&root).unwrap();

    let mut process = Command::new(env::current_exe().unwrap());
    process.args(["--exact", &test]).env_clear().env(ROOT, OsStr::new(&root));
    let mut setup = Setup { root, process };
    let output = prepare(&mut setup).process.output().unwrap();
    fs::remove_dir_all(&setup.root).unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{}\n{report}", output.status);
}

/// A runtime of this version, such as 12030, with these further functions.
pub fn cudart(version: i32, functions: &str) -> String {
    format!("int cudaRuntimeGetVersion(int *v) {{ *v = {version}; return 0; }} {functions}")
}

/// NPP's core library of this version, such as "13, 0, 1".
pub fn nppc(version: &str) -> String {
    format!("const int *nppGetLibVersion(void) {{ static int v[] = {{{version}}}; return v; }}")
}

#[track_caller]
pub fn assert_mentions(error: &pointer_core::Error, parts: &[&str]) {
    let message = error.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}
