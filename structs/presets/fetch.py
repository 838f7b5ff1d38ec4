#!/usr/bin/env python3
"""Downloads the releases that some presets name, which are NVIDIA's wheels, with pip.

A wheel can have hundreds of megabytes, so each is deleted at once. What stays is its headers, and
the lists of its libraries' functions if a preset wants them. Listing needs binutils.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zipfile import ZipFile

# Every host gets the same wheels. pip takes the last tag to include the older named ones.
PLATFORMS = [*(f"manylinux_2_{glibc}_x86_64" for glibc in range(17, 40)), "manylinux2014_x86_64"]
PARALLEL_DOWNLOADS = 4


def download(release: str, folder: Path) -> Path:
    package, _, version = release.rpartition("-")
    # pip's cache would keep every wheel whole.
    options = ["--quiet", "--no-deps", "--no-cache-dir", "--only-binary=:all:", f"--dest={folder}"]
    options += [f"--platform={platform}" for platform in PLATFORMS]
    command = [sys.executable, "-m", "pip", "download", *options, f"{package}=={version}"]
    if subprocess.run(command, check=False).returncode != 0:
        raise SystemExit(f"pip could not download {package} {version} for x86-64 Linux")
    wheel = next(folder.glob("*.whl"))
    print(f"downloaded {release}: {wheel.stat().st_size / 1e6:.1f} MB", flush=True)
    return wheel


def copy_headers(wheel: ZipFile, kept: Path) -> None:
    headers = [name for name in wheel.namelist() if "/include/" in name]
    wheel.extractall(kept.parent, headers)
    (kept.parent / headers[0].partition("/include/")[0] / "include").rename(kept)


def list_functions(wheel: ZipFile, kept: Path) -> None:
    """Writes a file such as `nppc.exports` for each library."""
    kept.mkdir()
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
    missing = [part for part in steps if not (folder / release / part).exists()]
    if not missing:
        return
    (folder / release).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        ZipFile(download(release, Path(scratch))) as wheel,
    ):
        for part in missing:
            steps[part](wheel, Path(scratch, part))
            # The part gets its name last, so an interrupted run leaves nothing that looks complete.
            Path(scratch, part).rename(folder / release / part)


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
    with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
        list(pool.map(lambda item: fetch(arguments.folder, *item), wants_exports.items()))


if __name__ == "__main__":
    main()
