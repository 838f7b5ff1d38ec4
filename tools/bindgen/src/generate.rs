//! One run, from the builder's options to the files.

use std::path::{Path, PathBuf};

use crate::emit::Emitter;
use crate::error::{Error, Result};
use crate::exports::{Exports, locate};
use crate::merge::{Release, Surface};
use crate::model::parse_version;
use crate::naming::Names;
use crate::output::Files;
use crate::parse::{Input, Parser};
use crate::preset::{Library, Preset};
use crate::report::Report;
use crate::{Builder, compiler};

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(Error::at(path))
}

impl Builder {
    /// The preset, with the builder's own options added.
    fn full_preset(&self) -> Result<Preset> {
        let mut preset =
            self.preset.as_deref().map_or_else(|| Ok(Preset::default()), Preset::read)?;
        for header in &mut preset.headers {
            let beside = preset.folder.join(&*header);
            *header =
                if beside.is_file() { beside.to_string_lossy().into() } else { header.clone() };
        }
        preset.headers.extend(self.headers.iter().cloned());
        preset.clang_args.extend(self.clang_args.iter().cloned());
        for pattern in &self.bind {
            preset.bind.add(pattern).map_err(|cause| {
                Error::new(format!("--bind takes a regular expression: {cause}")).with_source(cause)
            })?;
        }
        for file in &self.libraries {
            let files = vec![if Path::new(file).components().count() > 1 {
                absolute(file.as_ref())?.to_string_lossy().into()
            } else {
                file.clone()
            }];
            preset.libraries.push(Library { files, ..Library::default() });
        }
        let mut libraries: Vec<Library> = Vec::new();
        for mut library in std::mem::take(&mut preset.libraries) {
            if library.name.is_empty() {
                let file = library.files.first().ok_or_else(|| {
                    Error::new("a library of the preset needs `files` or a `name`")
                })?;
                library.name = Library::name_for(file);
            }
            // If two entries are the same library, the later one's files are tried first.
            match libraries.iter_mut().find(|known| known.name == library.name) {
                Some(known) => known.files = [library.files, known.files.clone()].concat(),
                None => libraries.push(library),
            }
        }
        match (preset.headers.is_empty(), libraries.is_empty()) {
            (true, _) => Err(Error::new("name at least one header, or a preset with --maven")),
            (_, true) => Err(Error::new(
                "name the library that has the functions, as in `--library libfoo.so.1`",
            )),
            _ => Ok(Preset { libraries, ..preset }),
        }
    }

    /// Each release's headers, from the oldest. A preset without releases gives one input, which
    /// has no folder.
    fn inputs(&self, preset: &Preset) -> Result<Vec<Input>> {
        let include = |folder: &Path| absolute(folder).map(|it| format!("-I{}", it.display()));
        let mut arguments: Vec<String> = preset
            .include_folders
            .iter()
            .map(|it| include(&preset.folder.join(it)))
            .collect::<Result<_>>()?;
        arguments.extend(preset.clang_args.iter().cloned());
        if preset.releases.folders.is_empty() {
            return Ok(vec![Input { version: Vec::new(), arguments, own_folder: None }]);
        }
        let root = absolute(self.releases.as_deref().unwrap_or(&preset.folder.join(".")))?;
        let mut inputs = Vec::new();
        for (version, folder) in &preset.releases.folders {
            let version = parse_version(version)
                .ok_or_else(|| Error::new(format!("{version:?} is no version, such as 1.2")))?;
            let folders = [folder]
                .into_iter()
                .chain(&preset.releases.shared)
                .map(|it| root.join(it).join("include"));
            let include_existing = |it: PathBuf| match it.is_dir() {
                true => include(&it),
                false => Err(Error::in_file(
                    &it,
                    "there is no such folder; `--releases` says where the releases are",
                )),
            };
            let includes: Vec<String> = folders.map(include_existing).collect::<Result<_>>()?;
            inputs.push(Input {
                version,
                arguments: [includes, arguments.clone()].concat(),
                own_folder: Some(root.join(folder)),
            });
        }
        inputs.sort_by(|a, b| a.version.cmp(&b.version));
        Ok(inputs)
    }

    pub(crate) fn run_on_headers(&self, output: &Path, is_check: bool) -> Result<Report> {
        let (preset, mut report) = (self.full_preset()?, Report::default());
        let base = preset.extends.as_ref().map(|base| preset.folder.join(base));
        report.presets = self.preset.iter().cloned().chain(base).collect();
        if let Some(file) = &preset.releases.names {
            report.warnings.push(format!(
                "the preset's `names` has no effect: each plain name has the newest release's form, and a form that {} tied to an older release now has that release's suffix. Review the bindings, use `[rename]` to keep a name, and delete the key and the file",
                file.display()
            ));
        }
        let releases: Vec<Release> = Parser::with(|parser| {
            let read = |input: &Input| {
                let model = parser.read(&preset, input)?;
                Ok(Release {
                    model,
                    exports: Exports::read(
                        &preset,
                        input.own_folder.as_deref(),
                        &mut report.warnings,
                    )?,
                })
            };
            self.inputs(&preset)?.iter().map(read).collect()
        })?;
        let surface = Surface::merge(&preset, &releases)?;
        surface.validate()?;

        let stem = output.file_stem().unwrap_or_default().to_string_lossy();
        let inline_source = output.with_file_name(format!("{stem}_inline.c"));
        let inline_name = format!(
            "{}{stem}_inline{}",
            std::env::consts::DLL_PREFIX,
            std::env::consts::DLL_SUFFIX
        );
        let inline_library = absolute(&output.with_file_name(&inline_name))?;
        let built = self.compiles_inline.then(|| inline_library.to_string_lossy().into());
        let emitter = Emitter {
            surface: &surface,
            names: Names::of(&surface),
            inline_files: built.into_iter().chain([inline_name]).collect(),
        };

        let mut files = Files::default();
        if output.extension().is_some_and(|it| it == "rs") {
            files.texts.insert(output.into(), emitter.single_file()?);
        } else {
            files.texts.extend(
                emitter.folder()?.into_iter().map(|(path, text)| (output.join(path), text)),
            );
            files.folder = Some(output.into());
        }
        files.texts.extend(emitter.inline_source().map(|text| (inline_source.clone(), text)));
        report.stale = files.write_or_check(is_check)?;
        if let Some(path) = &self.layout_test {
            let folder = path.parent().unwrap_or(path);
            std::fs::create_dir_all(folder).map_err(Error::at(folder))?;
            let test = emitter.layout_test(&absolute(
                &path.with_extension(format!("{}.probe", std::process::id())),
            )?)?;
            Files { texts: [(path.clone(), test)].into(), folder: None }.write()?;
        }
        if let Some(newest) =
            releases.last().filter(|_| files.texts.contains_key(&inline_source) && !is_check)
        {
            let mut command = compiler::command();
            command
                .args(["-shared", "-fPIC", "-O2", "-w"])
                .args(&newest.model.arguments)
                .arg(&inline_source);
            command
                .args(preset.libraries.iter().filter_map(locate))
                .args(["-lm", "-o"])
                .arg(&inline_library);
            if self.compiles_inline {
                compiler::output_of(&mut command)?;
            } else {
                report.warnings.push(format!("the inline functions work once their library is built and on the loader's path; pass --compile-inline, or run: {command:?}"));
            }
        }
        Ok(report.of(&surface))
    }
}

impl Report {
    fn of(mut self, surface: &Surface<'_>) -> Self {
        if surface.bindings.is_empty() {
            self.warnings.push(match surface.releases.iter().all(|it| it.model.functions.is_empty()) {
                true => "the named headers declare no function themselves; name those that they include too, or pass --bind".into(),
                false => "the library exports none of the headers' functions; is it the right one?".into(),
            });
        }
        let headers =
            surface.releases.iter().flat_map(|release| release.model.files.iter().cloned());
        let omitted =
            surface.model.omitted.iter().map(|(name, reason)| (name.clone(), reason.clone()));
        let (functions, types, constants) =
            (surface.bindings.len(), surface.model.types.len(), surface.values.len());
        Self {
            functions,
            types,
            constants,
            omitted: omitted.collect(),
            headers: headers.collect(),
            ..self
        }
    }
}
