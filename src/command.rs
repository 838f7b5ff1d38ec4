//! The `natptr` command, which shows saved snapshots.

#![forbid(unsafe_code)]

use std::error::Error;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use lexopt::prelude::*;
use natptr::report::{Difference, Report, Snapshot};

const USAGE: &str = "\
Shows a snapshot or a report that was saved as JSON, or the difference of two.

usage: natptr show FILE [OPTIONS]
       natptr diff EARLIER LATER [OPTIONS]

  -f, --format FORMAT   table, html or pprof; by default the output's name decides, else table
  -o, --output FILE     where to write, in place of the standard output

The file - is the standard input.
";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Table,
    Html,
    Pprof,
}

enum Task {
    Print(&'static str),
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
        _ => return Err("expected `show` with one file, or `diff` with two".into()),
    };
    Ok(Task::Show { earlier, file, format, output })
}

fn run(task: Task) -> Result<()> {
    let (earlier, file, format, output) = match task {
        Task::Print(text) => return print(text.as_bytes()),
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
    let source: io::Result<Box<dyn Read>> = match path == Path::new("-") {
        true => Ok(Box::new(io::stdin())),
        false => std::fs::File::open(path).map(|file| Box::new(file) as _),
    };
    let text = source
        .and_then(io::read_to_string)
        .map_err(|cause| format!("cannot read {path:?}: {cause}"))?;
    Ok(parse(&text).map_err(|cause| format!("{path:?}: {cause}"))?)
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
