//! Finding an artifact's files, and the presets that it depends on. Fetching is left to `mvn`,
//! which knows the team's mirrors and credentials.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt, fs};

use roxmltree::Node;

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Artifact {
    group: String,
    name: String,
    version: String,
    /// What follows the platform in the classifier of the native jar, such as `-gpl`.
    pub(super) extension: String,
}

impl fmt::Display for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.group, self.name, self.version)
    }
}

/// Whether `text` can be one part of a path, and of a command's argument.
pub(super) fn is_plain(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "._-+".contains(it))
}

pub(super) fn cache() -> Result<PathBuf> {
    pointer_natives::cache().ok_or_else(|| {
        Error::new(
            "there is no home folder; set NATPTR_JARS to a folder for the jars' native files",
        )
    })
}

impl Artifact {
    /// A `-platform` artifact stands for the preset with all its native jars.
    pub(super) fn parse(coordinates: &str) -> Result<Self> {
        match coordinates.trim().split(':').collect::<Vec<_>>()[..] {
            [group, name, version] if [group, name, version].into_iter().all(is_plain) => {
                let (name, extension) = name.split_once("-platform").unwrap_or((name, ""));
                Ok(Self {
                    group: group.into(),
                    name: name.into(),
                    version: version.into(),
                    extension: extension.into(),
                })
            }
            _ => Err(Error::new(format!(
                "{coordinates:?} is not group:artifact:version, as in org.bytedeco:opencv:4.13.0-1.5.13"
            ))),
        }
    }

    pub(super) fn folder_name(&self) -> String {
        format!("{}.{}{}-{}", self.group, self.name, self.extension, self.version)
    }

    pub(super) fn can_change(&self) -> bool {
        self.version.ends_with("SNAPSHOT")
    }

    /// The file of this type and classifier, from a cache or else from `mvn`.
    pub(super) fn file(&self, kind: &str, classifier: Option<&str>) -> Result<PathBuf> {
        let suffix =
            |separator| classifier.map_or_else(String::new, |it| format!("{separator}{it}"));
        let file = format!("{}-{}{}.{kind}", self.name, self.version, suffix('-'));
        if let Some(cached) = self.in_caches(&file) {
            return Ok(cached);
        }
        // Maven's repository can be anywhere, so it is asked for a copy.
        let folder = cache()?.join("maven").join(&self.group);
        let copy = folder.join(&file);
        if !copy.is_file() {
            let fresh = folder.join(format!(".{}", std::process::id()));
            let fetched = fetch(&format!("{self}:{kind}{}", suffix(':')), &fresh).and_then(|()| {
                match self.in_caches(&file) {
                    Some(_) => Ok(()),
                    None => fs::rename(fresh.join(&file), &copy).map_err(Error::at(&copy)),
                }
            });
            _ = fs::remove_dir_all(&fresh);
            fetched?;
        }
        Ok(self.in_caches(&file).unwrap_or(copy))
    }

    fn in_caches(&self, file: &str) -> Option<PathBuf> {
        let home = env::home_dir().unwrap_or_default();
        let maven = home.join(".m2/repository").join(self.group.replace('.', "/"));
        let gradle =
            env::var_os("GRADLE_USER_HOME").map_or_else(|| home.join(".gradle"), PathBuf::from);
        let gradle = gradle.join("caches/modules-2/files-2.1").join(&self.group);
        let [maven, gradle] =
            [maven, gradle].map(|group| group.join(&self.name).join(&self.version));
        let by_hash =
            fs::read_dir(gradle).into_iter().flatten().flatten().map(|entry| entry.path());
        [maven]
            .into_iter()
            .chain(by_hash)
            .map(|folder| folder.join(file))
            .find(|path| path.is_file())
    }

    /// The dependencies that can be presets: those of Bytedeco's group and of this artifact's.
    fn dependencies(&self) -> Result<Vec<Self>> {
        let path = self.file("pom", None)?;
        let text = fs::read(&path).map_err(Error::at(&path))?;
        let text = String::from_utf8_lossy(&text);
        let document = roxmltree::Document::parse(&text).map_err(Error::at(&path))?;
        let project = document.root_element();
        let of_parent = |name| {
            child(project, "parent").and_then(|parent| text_of(parent, name)).unwrap_or_default()
        };
        let mut properties = vec![
            ("project.parent.version", of_parent("version")),
            ("project.version", &self.version),
            ("project.groupId", &self.group),
        ];
        let listed = child(project, "properties").into_iter().flat_map(|it| it.children());
        properties.extend(listed.filter_map(|it| Some((it.tag_name().name(), it.text()?.trim()))));
        // Later properties may use earlier ones.
        let expand = |text: &str| {
            properties.iter().rev().fold(text.to_owned(), |text, (name, value)| {
                text.replace(&format!("${{{name}}}"), value)
            })
        };
        let dependency = |node: Node<'_, '_>| {
            let [group, name] =
                ["groupId", "artifactId"].map(|it| expand(text_of(node, it).unwrap_or_default()));
            let is_needed = text_of(node, "optional") != Some("true")
                && text_of(node, "scope")
                    .is_none_or(|scope| ["compile", "runtime"].contains(&scope));
            (is_needed && (group == self.group || group == "org.bytedeco")).then_some(())?;
            // The presets' parent gives JavaCPP its own version. Any other version that only a
            // parent has is left to the user, who is told which classes are missing.
            let inherited =
                (of_parent("artifactId") == "javacpp-presets").then(|| of_parent("version"));
            Self::parse(&format!(
                "{group}:{name}:{}",
                expand(text_of(node, "version").or(inherited)?)
            ))
            .ok()
        };
        Ok(child(project, "dependencies")
            .into_iter()
            .flat_map(|it| it.children())
            .filter_map(dependency)
            .collect())
    }
}

fn child<'a, 'b>(node: Node<'a, 'b>, name: &str) -> Option<Node<'a, 'b>> {
    node.children().find(|child| child.tag_name().name() == name)
}

fn text_of<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    child(node, name)?.text().map(str::trim)
}

fn fetch(coordinates: &str, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(Error::at(folder))?;
    let output = Command::new(if cfg!(windows) { "mvn.cmd" } else { "mvn" })
        .args(["-q", "-B", "dependency:copy", "-DoutputDirectory=."])
        .arg(format!("-Dartifact={coordinates}"))
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| {
            let message = format!(
                "{coordinates} is not in the caches of Maven or Gradle, and mvn could not be run to \
                 fetch it: {cause}. Install Maven, or pass the jars with --jar"
            );
            Error::new(message).with_source(cause)
        })?;
    if output.status.success() {
        return Ok(());
    }
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let reason = log.split("[ERROR] ").nth(1).unwrap_or(&log).trim();
    Err(Error::new(format!(
        "mvn could not fetch {coordinates}. Check the name and the version, that it exists for this \
         platform, and that Maven reaches its repositories. It says: {reason}"
    )))
}

/// `wanted`, and then what they depend on. As in Maven, the nearest version of an artifact wins.
/// Each comes with the numbers of its direct dependencies.
pub(super) fn resolve(wanted: Vec<Artifact>) -> Result<Vec<(Artifact, Vec<usize>)>> {
    let mut all: Vec<(Artifact, Vec<usize>)> = Vec::new();
    let mut waiting: VecDeque<(Artifact, Option<usize>)> =
        wanted.into_iter().map(|it| (it, None)).collect();
    while let Some((artifact, user)) = waiting.pop_front() {
        let known = all
            .iter()
            .position(|(it, _)| (&it.group, &it.name) == (&artifact.group, &artifact.name));
        let number = known.unwrap_or(all.len());
        match (known, user) {
            (Some(known), None) if all[known].0 != artifact => {
                return Err(Error::new(format!(
                    "{} and {artifact} have the same classes; name one of them",
                    all[known].0
                )));
            }
            (Some(_), _) => {}
            (None, _) => {
                waiting.extend(artifact.dependencies()?.into_iter().map(|it| (it, Some(number))));
                all.push((artifact, Vec::new()));
            }
        }
        user.into_iter().for_each(|user| all[user].1.push(number));
    }
    Ok(all)
}
