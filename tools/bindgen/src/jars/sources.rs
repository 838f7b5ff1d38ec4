//! The jars of a run. A *source* is one artifact, or all the jars that were given as files.

use std::path::{Path, PathBuf};

use super::archive::{Jar, damaged, unpack};
use super::classes::{Class, Classes};
use super::maven::{self, Artifact};
use crate::error::{Error, Result};

pub(super) struct Source {
    /// The name of its folder of native files.
    pub(super) name: String,
    /// Whether the user named it. Otherwise only what others use of it is bound.
    pub(super) is_wanted: bool,
    /// The numbers of the sources that it depends on.
    dependencies: Vec<usize>,
    artifact: Option<Artifact>,
    pub(super) paths: Vec<PathBuf>,
    class_files: Vec<(usize, String, Vec<u8>)>,
}

impl Source {
    fn read(
        artifact: Option<Artifact>,
        paths: Vec<PathBuf>,
        is_wanted: bool,
        dependencies: Vec<usize>,
    ) -> Result<Self> {
        let (mut class_files, mut hash) = (Vec::new(), 0xcbf2_9ce4_8422_2325);
        for (number, path) in paths.iter().enumerate() {
            let mut jar = Jar::open(path)?;
            class_files
                .extend(jar.classes()?.into_iter().map(|(name, bytes)| (number, name, bytes)));
            hash = jar.fingerprint(hash);
        }
        let name = match &artifact {
            Some(artifact) if artifact.can_change() => {
                format!("{}-{hash:016x}", artifact.folder_name())
            }
            Some(artifact) => artifact.folder_name(),
            None => format!("own-{hash:016x}"),
        };
        Ok(Self { name, is_wanted, dependencies, artifact, paths, class_files })
    }

    /// What an error calls it.
    pub(super) fn title(&self) -> String {
        let files = || {
            self.paths.iter().map(|it| it.display().to_string()).collect::<Vec<_>>().join(" and ")
        };
        self.artifact.as_ref().map_or_else(files, Artifact::to_string)
    }

    pub(super) fn parse(&self) -> Result<Vec<cafebabe::ClassFile<'_>>> {
        self.class_files
            .iter()
            .map(|(jar, name, bytes)| {
                cafebabe::parse_class(bytes)
                    .map_err(|cause| damaged(&self.paths[*jar], format!("{name}: {cause}")))
            })
            .collect()
    }

    /// Unpacks the native files under `root`, and returns their folder.
    fn unpack(&self, root: &Path, platform: &str, preloads: &[&str]) -> Result<PathBuf> {
        let folder = root.join(&self.name).join(platform);
        if folder.is_dir() {
            return Ok(folder);
        }
        let mut jars = self.paths.iter().map(|path| Jar::open(path)).collect::<Result<Vec<_>>>()?;
        let has_natives = |jars: &[Jar]| jars.iter().any(|jar| !jar.natives(platform).is_empty());
        if let Some(artifact) = self.artifact.as_ref().filter(|_| !has_natives(&jars)) {
            let classifier = format!("{platform}{}", artifact.extension);
            jars.push(Jar::open(&artifact.file("jar", Some(&classifier))?)?);
        }
        if !has_natives(&jars) {
            return Err(Error::new(format!(
                "there are no native libraries for {platform} in {}. Add the jar that has them, whose name usually ends in -{platform}.jar",
                self.title()
            )));
        }
        unpack(&mut jars, platform, preloads, &folder).map(|()| folder)
    }
}

pub(super) fn read(artifacts: &[String], files: &[PathBuf]) -> Result<Vec<Source>> {
    let wanted = artifacts.iter().map(|it| Artifact::parse(it)).collect::<Result<Vec<_>>>()?;
    let mut sources = Vec::new();
    for (artifact, dependencies) in maven::resolve(wanted.clone())? {
        let (path, is_wanted) = (artifact.file("jar", None)?, wanted.contains(&artifact));
        sources.push(Source::read(Some(artifact), vec![path], is_wanted, dependencies)?);
    }
    if !files.is_empty() {
        sources.push(Source::read(None, files.to_vec(), true, (0..sources.len()).collect())?);
    }
    Ok(sources)
}

/// The numbers of `first` and of all that it depends on.
pub(super) fn with_dependencies(sources: &[Source], first: usize) -> Vec<usize> {
    let (mut found, mut at) = (vec![first], 0);
    while let Some(&next) = found.get(at) {
        let new: Vec<usize> =
            sources[next].dependencies.iter().copied().filter(|it| !found.contains(it)).collect();
        found.extend(new);
        at += 1;
    }
    found
}

/// Unpacks every source that JavaCPP built. Returns each one's folder.
pub(super) fn unpack_all(
    sources: &[Source],
    classes: &Classes<'_>,
    root: &Path,
    platform: &str,
) -> Result<Vec<Option<PathBuf>>> {
    let of_source = |(number, source): (usize, &Source)| {
        let own: Vec<&Class<'_>> = classes.all().filter(|class| class.source == number).collect();
        let is_built = own.iter().any(|class| {
            classes.is_of_javacpp(class) && class.methods.iter().any(|it| it.is_native)
        });
        if !is_built && source.is_wanted {
            return Err(Error::new(format!(
                "{} has no native methods that JavaCPP built. Name a preset, such as org.bytedeco:opencv, \
                 or pass the jar with the classes too",
                source.title()
            )));
        }
        let preloads: Vec<&str> = own.iter().flat_map(|class| class.own_preloads()).collect();
        is_built.then(|| source.unpack(root, platform, &preloads)).transpose()
    };
    sources.iter().enumerate().map(of_source).collect()
}
