//! Where a report comes from: a file, the governor's folder, or a running service.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TOKEN: &str = "NATPTR_TOKEN";
const TIMEOUT_SECONDS: u64 = 120;

/// The JSON at `source`.
pub(crate) fn read(source: &Path) -> Result<String> {
    let text = match source.to_str().filter(|text| is_address(text) && !source.exists()) {
        Some(address) => return send(address, minreq::get(url(address, "report.json")?)),
        None if source == Path::new("-") => io::read_to_string(io::stdin()),
        None if source.is_dir() => newest_in(source).and_then(std::fs::read_to_string),
        None => std::fs::read_to_string(source),
    };
    Ok(text.map_err(|cause| format!("cannot read {source:?}: {cause}"))?)
}

/// Makes one of the calls that act, and gives the service's answer.
pub(crate) fn act(address: &str, action: &str, parameters: &[(&str, String)]) -> Result<String> {
    let token = std::env::var(TOKEN).ok().filter(|token| !token.trim().is_empty());
    let token = token
        .ok_or_else(|| format!("set {TOKEN} to the token that the service was started with"))?;
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
    let request = minreq::post(format!("{}?{query}", url(address, action)?));
    send(address, request.with_header("Authorization", format!("Bearer {}", token.trim())))
}

fn is_address(text: &str) -> bool {
    let port = text.split('/').next().and_then(|host| host.rsplit_once(':'));
    text.contains("://") || port.is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

fn url(address: &str, path: &str) -> Result<String> {
    match address.split_once("://").unwrap_or(("http", address)) {
        ("http", rest) => Ok(format!(
            "http://{}/{path}",
            rest.trim_end_matches("/report.json").trim_end_matches('/')
        )),
        (scheme, _) => {
            Err(format!("this command speaks only http, not {scheme}; forward the service's port")
                .into())
        }
    }
}

fn send(address: &str, request: minreq::Request) -> Result<String> {
    // A redirect could lead the token to another host.
    let response = request.with_timeout(TIMEOUT_SECONDS).with_follow_redirects(false).send();
    let response = response.map_err(|cause| format!("cannot reach {address:?}: {cause}"))?;
    let text = String::from_utf8_lossy(response.as_bytes());
    match response.status_code {
        200 => Ok(text.into_owned()),
        404 | 405 if text.is_empty() => {
            Err(format!("{address:?} does not serve `natptr::operator_router()`").into())
        }
        status => Err(format!(
            "{address:?} answers {status}: {}",
            text.lines().next().unwrap_or_default()
        )
        .into()),
    }
}

/// After a restart, the newest report is not that of the process which was killed. So this names all.
fn newest_in(folder: &Path) -> io::Result<PathBuf> {
    let time_of = |path: &Path| {
        let name = path.file_name()?.to_str()?.strip_prefix("natptr-")?.strip_suffix(".json")?;
        name.split_once('-')?.0.parse::<u64>().ok()
    };
    let paths = folder.read_dir()?.flatten().map(|entry| entry.path());
    let mut reports: Vec<_> = paths.filter_map(|path| Some((time_of(&path)?, path))).collect();
    reports.sort_unstable();
    let (_, newest) =
        reports.pop().ok_or_else(|| io::Error::other("it has no file natptr-TIME-PID.json"))?;
    let older: String =
        reports.iter().rev().map(|(_, path)| format!("  older: {}\n", path.display())).collect();
    _ = write!(io::stderr(), "natptr: showing {}\n{older}", newest.display());
    Ok(newest)
}
