"""The command line behind `regenerate` and `check`."""

import argparse
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

from . import emit, layout, merge, parse, releases

GENERATED = releases.GENERATOR.parent / "src" / "generated"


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
    shutil.rmtree(GENERATED, ignore_errors=True)
    for name, text in files.items():
        (GENERATED / name).parent.mkdir(parents=True, exist_ok=True)
        (GENERATED / name).write_text(text)


def stale(files: dict[str, str]) -> list[str]:
    """The files that regenerating would add, change or remove."""
    paths = (path for path in GENERATED.rglob("*") if path.is_file())
    present = {str(path.relative_to(GENERATED)): path.read_text() for path in paths}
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
    problems = [f"regenerating would change src/generated/{name}" for name in stale(files)]
    if not problems:
        print(f"regenerating changes none of {len(files)} files")
        problems = layout.disagreements(surfaces)
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
