//! The `natptr` command, which shows reports and acts on a running service.

#![forbid(unsafe_code)]

mod sources;

use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use lexopt::prelude::*;
use natptr::report::{Difference, Report, Snapshot};

const USAGE: &str = "\
Shows who holds a process's memory, and acts on a running service.

usage: natptr show SOURCE [OPTIONS]
       natptr diff EARLIER LATER [OPTIONS]
       natptr limit ADDRESS [TENANT] SIZE   a tenant's limit, or the default; also none, or reset
       natptr stop ADDRESS REQUEST          by the id that `show` lists
       natptr reclaim ADDRESS [TENANT]      runs the reclaimers
       natptr sample ADDRESS INTERVAL       the bytes between sampled stacks, or off

  -f, --format FORMAT   table, html or pprof; by default the output's name decides, else table
  -o, --output FILE     where to write, in place of the standard output

A source is a file of JSON, - for the standard input, the governor's folder, or an address.
An address is where the service has its operator's router, such as localhost:9000/memory.
To act takes the service's token in NATPTR_TOKEN.
";

const WRONG_WORDS: &str = "expected one of these forms";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Table,
    Html,
    Pprof,
}

enum Task {
    Print(&'static str),
    Act {
        address: String,
        action: String,
        parameters: Vec<(&'static str, String)>,
    },
    /// With an earlier file, the difference is shown.
    Show {
        earlier: Option<PathBuf>,
        file: PathBuf,
        format: Format,
        output: Option<PathBuf>,
    },
}

enum Subject {
    Report(Box<Report>),
    Snapshot(Snapshot),
    Difference(Difference),
}

fn main() -> ExitCode {
    let outcome = match parse_arguments() {
        Ok(task) => run(task).map_err(|error| (format!("{error}\n"), 1)),
        Err(error) => Err((format!("{error}\n\n{USAGE}"), 2)),
    };
    let Err((message, status)) = outcome else { return ExitCode::SUCCESS };
    _ = write!(io::stderr(), "natptr: {message}");
    ExitCode::from(status)
}

fn parse_arguments() -> Result<Task> {
    let (mut words, mut format, mut output) = (Vec::<PathBuf>::new(), None, None::<PathBuf>);
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Task::Print(USAGE)),
            Short('V') | Long("version") => {
                return Ok(Task::Print(concat!("natptr ", env!("CARGO_PKG_VERSION"), "\n")));
            }
            Short('o') | Long("output") => output = Some(parser.value()?.into()),
            Short('f') | Long("format") => {
                format = Some(match parser.value()?.string()?.as_str() {
                    "table" => Format::Table,
                    "html" => Format::Html,
                    "pprof" => Format::Pprof,
                    other => {
                        return Err(
                            format!("the format {other:?} is not table, html or pprof").into()
                        );
                    }
                });
            }
            Value(word) => words.push(word.into()),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let format = format.unwrap_or(match output.as_ref().and_then(|it| it.extension()?.to_str()) {
        Some("html" | "htm") => Format::Html,
        Some("pprof" | "pb" | "gz") => Format::Pprof,
        _ => Format::Table,
    });
    let (earlier, file) = match (words.first().and_then(|word| word.to_str()), &words[..]) {
        (Some("show"), [_, file]) => (None, file.clone()),
        (Some("diff"), [_, earlier, later]) => (Some(earlier.clone()), later.clone()),
        (Some(action), [_, address, values @ ..]) if output.is_none() => {
            let names = parameters_of(action, values.len()).ok_or(WRONG_WORDS)?;
            let text = |word: &PathBuf| word.to_string_lossy().into_owned();
            let parameters = names.iter().copied().zip(values.iter().map(text)).collect();
            return Ok(Task::Act { address: text(address), action: action.into(), parameters });
        }
        _ => return Err(WRONG_WORDS.into()),
    };
    Ok(Task::Show { earlier, file, format, output })
}

fn parameters_of(action: &str, count: usize) -> Option<&'static [&'static str]> {
    Some(match (action, count) {
        ("limit", 1) => &["size"],
        ("limit", 2) => &["tenant", "size"],
        ("stop", 1) => &["request"],
        ("reclaim", 0 | 1) => &["tenant"],
        ("sample", 1) => &["interval"],
        _ => return None,
    })
}

fn run(task: Task) -> Result<()> {
    let (earlier, file, format, output) = match task {
        Task::Print(text) => return print(text.as_bytes()),
        Task::Act { address, action, parameters } => {
            return print(sources::act(&address, &action, &parameters)?.as_bytes());
        }
        Task::Show { earlier, file, format, output } => (earlier, file, format, output),
    };
    let subject = match earlier {
        Some(earlier) => {
            let earlier = read(&earlier, Snapshot::from_json)?;
            Subject::Difference(read(&file, Snapshot::from_json)?.since(&earlier))
        }
        None => read(&file, |text| {
            let report = Report::from_json(text).map(|report| Subject::Report(report.into()));
            report.or_else(|_| Snapshot::from_json(text).map(Subject::Snapshot))
        })?,
    };
    let rendered = subject.render(format);
    match output.filter(|path| path != Path::new("-")) {
        Some(path) => std::fs::write(&path, rendered)
            .map_err(|cause| format!("cannot write {path:?}: {cause}").into()),
        None if format == Format::Pprof && io::stdout().is_terminal() => {
            Err("a profile is not text; name a file with --output".into())
        }
        None => print(&rendered),
    }
}

fn read<T>(path: &Path, parse: impl Fn(&str) -> natptr::Result<T>) -> Result<T> {
    Ok(parse(&sources::read(path)?).map_err(|cause| format!("{path:?}: {cause}"))?)
}

fn print(bytes: &[u8]) -> Result<()> {
    match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
        // A reader such as `head` has seen all that it wants.
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write: {cause}").into())
        }
        _ => Ok(()),
    }
}

impl Subject {
    fn render(&self, format: Format) -> Vec<u8> {
        match (self, format) {
            (Self::Report(report), Format::Table) => report.to_string().into(),
            (Self::Report(report), Format::Html) => report.to_html().into(),
            (Self::Report(report), Format::Pprof) => report.snapshot().to_pprof(),
            (Self::Snapshot(snapshot), Format::Table) => snapshot.to_string().into(),
            (Self::Snapshot(snapshot), Format::Html) => snapshot.to_html().into(),
            (Self::Snapshot(snapshot), Format::Pprof) => snapshot.to_pprof(),
            (Self::Difference(difference), Format::Table) => difference.to_string().into(),
            (Self::Difference(difference), Format::Html) => difference.to_html().into(),
            (Self::Difference(difference), Format::Pprof) => difference.to_pprof(),
        }
    }
}
