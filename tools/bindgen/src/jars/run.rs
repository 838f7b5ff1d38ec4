//! One run, from the options to the files.

use std::path::Path;

use super::bodies::Binder;
use super::classes::Classes;
use super::helpers::handwritten;
use super::libraries::Libraries;
use super::maven;
use super::modules::Output;
use super::natives::Types;
use super::selection::select;
use super::sources::{self, Source, unpack_all};
use crate::JarOptions;
use crate::error::{Error, Result};
use crate::output::Files;
use crate::report::Report;

impl JarOptions {
    pub(crate) fn gather(&self, folder: &Path, platform: Option<&str>) -> Result<()> {
        let platform = platform.map_or_else(pointer_natives::platform, String::from);
        if self.is_empty() {
            return Err(Error::new("name the jars to gather from, with --maven or --jar"));
        } else if !maven::is_plain(&platform) {
            return Err(Error::new(format!("{platform:?} is no platform; one is linux-arm64")));
        }
        let sources = sources::read(&self.artifacts, &self.files)?;
        let files = sources.iter().map(Source::parse).collect::<Result<Vec<_>>>()?;
        unpack_all(
            &sources,
            &Classes::of(&files),
            &folder.join(pointer_natives::BESIDE_THE_PROGRAM),
            &platform,
        )
        .map(drop)
    }

    pub(crate) fn generate(&self, output: &Path) -> Result<(Files, Report)> {
        let sources = sources::read(&self.artifacts, &self.files)?;
        let files = sources.iter().map(Source::parse).collect::<Result<Vec<_>>>()?;
        let classes = Classes::of(&files);
        let folders =
            unpack_all(&sources, &classes, &maven::cache()?, &pointer_natives::platform())?;
        let libraries = Libraries::find(&sources, &folders, &classes)?;
        let has_library = |number| {
            libraries.of_class.keys().filter_map(|it| classes.get(it)).any(|it| it.source == number)
        };
        if let Some((_, source)) =
            sources.iter().enumerate().find(|(number, it)| it.is_wanted && !has_library(*number))
        {
            let message = format!(
                "no native library of {} has the functions of its classes; are the jars from one build?",
                source.title()
            );
            return Err(Error::new(message));
        }
        let bound = select(&classes, &libraries, &sources, &self.packages)?;
        let binder =
            Binder::new(Types { classes: &classes, libraries: &libraries, bound }, handwritten);
        let written = Output::of(&binder);
        let tally = &written.tally;
        let report = Report {
            functions: written.functions,
            types: written.types,
            constants: written.constants,
            omitted: tally.omitted.clone(),
            warnings: binder.evaluator.failures(),
            // With the folders among these, Cargo runs a build script again if the cache is emptied.
            headers: sources
                .iter()
                .flat_map(|it| it.paths.clone())
                .chain(folders.into_iter().flatten())
                .collect(),
            native_methods: Some((
                tally.wanted.len(),
                tally.wanted.intersection(&tally.callable).count(),
            )),
            ..Report::default()
        };
        Ok((written.files(output), report))
    }
}
