#!/usr/bin/env python3
"""Downloads the releases that some presets name, which are NVIDIA's wheels on PyPI.

A wheel can have hundreds of megabytes, so only the parts that are needed are read: the headers,
and the libraries whose functions a preset wants listed. Listing needs binutils.
"""

import argparse
import io
import os
import re
import shutil
import ssl
import subprocess
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urljoin
from urllib.request import HTTPSHandler, Request, build_opener

INDEX = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/")
TIMEOUT_SECONDS = 600
# Reading the certificates again for each request would take longer than the request.
WEB = build_opener(HTTPSHandler(context=ssl.create_default_context()))
HEADER_BUFFER, LIBRARY_BUFFER = 1 << 19, 1 << 24


class RemoteFile(io.RawIOBase):
    """A file on a web server, read by ranges."""

    def __init__(self, url: str) -> None:
        self.url, self.position = url, 0
        with self.request(0, 1) as answer:
            self.size = int(answer.headers["Content-Range"].rpartition("/")[2])

    def request(self, start: int, end: int) -> Any:
        ranged = Request(self.url, headers={"Range": f"bytes={start}-{end - 1}"})
        return WEB.open(ranged, timeout=TIMEOUT_SECONDS)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        end = min(self.position + len(buffer), self.size)
        if end <= self.position:
            return 0
        with self.request(self.position, end) as answer:
            count: int = answer.readinto(buffer)
        self.position += count
        return count


def open_wheel(release: str, buffer_size: int) -> zipfile.ZipFile:
    package, _, version = release.rpartition("-")
    page = f"{INDEX}/{package}/"
    with WEB.open(page, timeout=TIMEOUT_SECONDS) as answer:
        links = answer.read().decode()
    link = re.search(rf'href="([^"#]*-{re.escape(version)}-[^"#]*linux[^"#]*x86_64\.whl)', links)
    if link is None:
        raise SystemExit(f"{page} has no wheel of {release} for x86-64 Linux")
    return zipfile.ZipFile(io.BufferedReader(RemoteFile(urljoin(page, link[1])), buffer_size))


def copy_headers(release: str, kept: Path) -> None:
    with open_wheel(release, HEADER_BUFFER) as wheel:
        headers = [name for name in wheel.namelist() if "/include/" in name]
        wheel.extractall(kept.parent, headers)
    (kept.parent / headers[0].partition("/include/")[0] / "include").rename(kept)


def list_functions(release: str, kept: Path) -> None:
    """Writes a file such as `nppc.exports` for each library."""
    kept.mkdir()
    with open_wheel(release, LIBRARY_BUFFER) as wheel:
        for name in wheel.namelist():
            if library := re.search(r"/lib(\w+)\.so[.\d]*$", name):
                file = wheel.extract(name, kept.parent)
                options = ["--dynamic", "--defined-only", "--without-symbol-versions"]
                table = subprocess.check_output(["nm", *options, file], text=True)
                functions = re.findall(r" [TW] (\S+)", table)
                (kept / f"{library[1]}.exports").write_text("\n".join(functions))
                os.remove(file)


def fetch(folder: Path, release: str, wants_exports: bool) -> None:
    steps = {"include": copy_headers} | ({"exports": list_functions} if wants_exports else {})
    for part, step in steps.items():
        if not (folder / release / part).exists():
            (folder / release).mkdir(parents=True, exist_ok=True)
            # The part gets its name last, so an interrupted run leaves nothing that looks complete.
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                step(release, Path(scratch, part))
                shutil.move(Path(scratch, part), folder / release / part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("presets", type=Path, nargs="+")
    parser.add_argument("--exports", action="store_true", help="list every library's functions")
    arguments = parser.parse_args()
    wants_exports: dict[str, bool] = {}
    for text in map(Path.read_text, arguments.presets):
        has_lists = arguments.exports or "\nexports = " in text
        for key, release in re.findall(r'(" = )?"(nvidia-[a-z0-9-]+-[0-9.]+)"', text):
            # A shared release, which has no version as its key, gives only headers.
            wants_exports[release] = wants_exports.get(release, False) or bool(key and has_lists)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda item: fetch(arguments.folder, *item), wants_exports.items()))


if __name__ == "__main__":
    main()
