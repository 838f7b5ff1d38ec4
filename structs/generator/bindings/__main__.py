"""The command line behind `regenerate` and `check`."""

import argparse
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

from . import emit, layout, merge, parse, releases

SOURCE = releases.GENERATOR.parent / "src"


def read_surfaces() -> dict[str, merge.Surface]:
    releases.install()
    with ProcessPoolExecutor() as pool:
        pending = {
            api.name: [pool.submit(parse.read, api, release) for release in api.releases]
            for api in releases.APIS
        }
        return {
            name: merge.merge([model.result() for model in models])
            for name, models in pending.items()
        }


def write(files: dict[str, str]) -> None:
    for folder in SOURCE.glob("*/sys"):
        shutil.rmtree(folder)
    for name, text in files.items():
        (SOURCE / name).parent.mkdir(parents=True, exist_ok=True)
        (SOURCE / name).write_text(text)


def stale(files: dict[str, str]) -> list[str]:
    """The files that regenerating would add, change or remove."""
    paths = (path for path in SOURCE.glob("*/sys/**/*") if path.is_file())
    present = {str(path.relative_to(SOURCE)): path.read_text() for path in paths}
    return [name for name in sorted({*files, *present}) if files.get(name) != present.get(name)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=("regenerate", "check"))
    command = parser.parse_args().command
    surfaces = read_surfaces()
    files = emit.files(surfaces)
    if command == "regenerate":
        write(files)
        print(f"wrote {len(files)} files")
        return 0
    problems = [f"regenerating would change src/{name}" for name in stale(files)]
    if not problems:
        print(f"regenerating changes none of {len(files)} files")
        problems = layout.disagreements(surfaces)
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
