"""The pinned releases of NVIDIA's headers, and their installer."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

GENERATOR = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("NATPTR_HEADER_CACHE", GENERATOR / "target")) / "headers"

Version = tuple[int, ...]


@dataclass(frozen=True)
class Wheel:
    """One of NVIDIA's packages on PyPI."""

    project: str
    version: str

    @property
    def directory(self) -> Path:
        return CACHE / f"{self.project}-{self.version}"

    @property
    def include(self) -> Path:
        return self.directory / "include"

    def exports(self) -> dict[str, str]:
        """Maps each function that the wheel's libraries export to its library, such as `nppif`."""
        return {
            symbol: listing.stem
            for listing in sorted(self.directory.glob("*.exports"))
            for symbol in listing.read_text().split()
        }


@dataclass(frozen=True)
class Release:
    """The headers of one API at one version, as its library reports it."""

    version: Version
    wheel: Wheel
    needs: tuple[Wheel, ...]

    @property
    def label(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def flags(self) -> list[str]:
        """What a C compiler needs to read these headers."""
        folders = [w.include for w in (self.wheel, *self.needs)] + [GENERATOR / "include"]
        return ["-std=gnu11", "-w", *(f"-I{folder}" for folder in folders)]


@dataclass(frozen=True)
class Api:
    """A public module of the crate and the releases, oldest first, that it is the union of."""

    name: str
    headers: tuple[str, ...]
    releases: tuple[Release, ...]
    # A macro under which the headers also declare superseded `_v2` and `_v3` functions.
    superseded: str = ""

    @property
    def prologue(self) -> str:
        return "".join(f"#include <{header}>\n" for header in self.headers)


def _releases(project: str, versions: str, *needs: Wheel, parts: int = 2) -> tuple[Release, ...]:
    return tuple(
        Release(
            tuple(map(int, version.split(".")[:parts])),
            Wheel(project + ("-cu12" if version.startswith("12.") else ""), version),
            needs,
        )
        for version in versions.split()
    )


# These two hold only attribute macros and the profiler's three calls, so one copy serves all.
_CRT = Wheel("nvidia-cuda-crt", "13.0.88")
_PROFILER = Wheel("nvidia-cuda-profiler-api", "13.0.85")

CUDA = Api(
    "cuda",
    (
        "cuda.h",
        "cudaProfiler.h",
        "cudaGL.h",
        "cudaEGL.h",
        "vdpau/vdpau.h",
        "cudaVDPAU.h",
        "cuda_runtime_api.h",
        "library_types.h",
        "cuda_fp16.h",
        "cuda_bf16.h",
        "cuda_profiler_api.h",
        "cuda_gl_interop.h",
        "cuda_egl_interop.h",
        "cuda_vdpau_interop.h",
    ),
    _releases(
        "nvidia-cuda-runtime",
        "12.0.146 12.1.105 12.2.140 12.3.101 12.4.127 12.5.82 12.6.77 12.8.90 12.9.79 "
        "13.0.96 13.1.80 13.2.86 13.3.29 13.4.92 13.5.76",
        _CRT,
        _PROFILER,
    ),
)
NVML = Api(
    "nvml",
    ("nvml.h",),
    _releases(
        "nvidia-nvml-dev",
        # The first 12.2 had a longer process record than its updates, under the same symbols.
        "12.0.140 12.1.105 12.2.81 12.3.101 12.4.127 12.5.82 12.6.77 12.8.90 12.9.79 "
        "13.0.87 13.1.115 13.2.86 13.3.29 13.4.92 13.5.79",
    ),
    superseded="NVML_NO_UNVERSIONED_FUNC_DEFS",
)
NVRTC = Api(
    "nvrtc",
    ("nvrtc.h",),
    _releases("nvidia-cuda-nvrtc", "12.0.140 12.9.86 13.0.88 13.5.79"),
)
NPP = Api(
    "npp",
    ("npp.h",),
    _releases(
        "nvidia-npp",
        "12.0.0.30 12.2.3.2 12.2.5.2 12.4.1.87 13.0.1.2 13.2.0.93",
        CUDA.releases[-1].wheel,
        _CRT,
        parts=3,
    ),
)
APIS = (CUDA, NVML, NVRTC, NPP)


def _exported_functions(library: Path) -> str:
    command = ["nm", "--dynamic", "--defined-only", "--without-symbol-versions", str(library)]
    rows = (row.split() for row in subprocess.check_output(command, text=True).splitlines())
    return "".join(f"{name}\n" for _, kind, name in rows if kind == "T")


def _install(wheel: Wheel) -> None:
    """Keeps a wheel's headers and the names that its libraries export; the rest is large."""
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-cache-dir"]
        pin = f"{wheel.project}=={wheel.version}"
        subprocess.run([*pip, "--only-binary=:all:", "--dest", scratch, pin], check=True)
        kept = Path(scratch, "kept")
        kept.mkdir()
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as archive:
            for member in archive.namelist():
                path = PurePosixPath(member)
                if "include" in path.parts and path.suffix in (".h", ".hpp"):
                    header = kept.joinpath(*path.parts[path.parts.index("include") :])
                    header.parent.mkdir(parents=True, exist_ok=True)
                    header.write_bytes(archive.read(member))
                elif (name := path.name.partition(".so.")[0]) != path.name and name.isalpha():
                    library = Path(archive.extract(member, scratch))
                    listing = kept / f"{name.removeprefix('lib')}.exports"
                    listing.write_text(_exported_functions(library))
                    library.unlink()
        # The last step, so that an interrupted run leaves nothing that looks installed.
        shutil.move(kept, wheel.directory)


def install() -> None:
    """Downloads whichever pinned wheels are not in the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    wheels = {w for api in APIS for r in api.releases for w in (r.wheel, *r.needs)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(_install, (wheel for wheel in wheels if not wheel.directory.exists())))
