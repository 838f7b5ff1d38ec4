"""Builds unified.cubin from unified.ptx. It needs ptxas and nvlink 13.0 on the PATH, and no GPU.

Both come with the toolkit, and with `pip install nvidia-cuda-nvcc==13.0.88`.
"""

import struct
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
FUNCTION_BYTES = 128
DATA_BYTES = 4
# The two ids of each `.unified` attribute in the PTX, and its offset in its window.
FUNCTIONS = [(1, 2, 0), (3, 4, FUNCTION_BYTES)]
VARIABLES = [(5, 6, 0)]


def index_file() -> bytes:
    """The layout of the two windows, in the undocumented format that nvlink reads."""
    sizes = (FUNCTION_BYTES * len(FUNCTIONS), len(FUNCTIONS), DATA_BYTES, len(VARIABLES))
    header = b"\x7fUFTINDX" + struct.pack("<II4Q", 1, 0, *sizes)
    return header + b"".join(struct.pack("<3Q", *entry) for entry in FUNCTIONS + VARIABLES)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "index").write_bytes(index_file())
        steps: list[list[str | Path]] = [
            ["ptxas", "-arch=sm_90", "--compile-only", HERE / "unified.ptx", "-o", "unified.o"],
            ["nvlink", "-arch=sm_90", "--uidx-file", "index", "unified.o", "-o", "unified.cubin"],
        ]
        for step in steps:
            subprocess.run(step, cwd=scratch, check=True)
        (HERE / "unified.cubin").write_bytes(Path(scratch, "unified.cubin").read_bytes())


if __name__ == "__main__":
    main()
