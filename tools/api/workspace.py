"""What Cargo and rustdoc say about the workspace whose root package is the facade."""

import itertools
import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = Any
JSON_OUTPUT = ["-Zunstable-options", "--output-format=json", "--cap-lints=allow"]


class Workspace:
    def __init__(self, root: Path, target: Path) -> None:
        self.root, self.target = root.resolve(), target.resolve()
        metadata = json.loads(self.run("cargo", "metadata", "--no-deps", "--format-version=1"))
        # The procedural macros are reached only through hidden items.
        self.packages: dict[str, Json] = {
            package["name"]: package
            for package in metadata["packages"]
            if any(target["kind"] == ["lib"] for target in package["targets"])
        }
        self.facade = next(name for name in self.packages if self.folder(name) == self.root)
        self.features: list[str] = sorted(self.packages[self.facade]["features"])
        # What a user might ask for. Pairs are there for items that need two features at once.
        self.selections = [
            chosen for size in (0, 1, 2) for chosen in itertools.combinations(self.features, size)
        ]
        self.enabled = [self.enabled_by(chosen) for chosen in self.selections]

    def folder(self, package: str) -> Path:
        return Path(self.packages[package]["manifest_path"]).parent

    def run(self, *command: str, source: str | None = None) -> str:
        flags = [*JSON_OUTPUT, "--document-private-items", "--document-hidden-items"]
        environment = os.environ | {
            # This lets a stable rustdoc write JSON. Build scripts see it too, so the build has a
            # folder of its own.
            "RUSTC_BOOTSTRAP": "1",
            "CARGO_TARGET_DIR": str(self.target),
            "CARGO_TERM_QUIET": "true",
            "RUSTDOCFLAGS": " ".join(flags),
        }
        return subprocess.check_output(
            command, cwd=self.root, env=environment, input=source, text=True
        )

    def enabled_by(self, chosen: tuple[str, ...]) -> set[tuple[str, str]]:
        """The packages and features that `chosen` turns on. Feature "" is the package itself."""
        enabled: set[tuple[str, str]] = set()
        wanted = {(self.facade, feature) for feature in ("", *chosen)}
        while not wanted <= enabled:
            enabled |= wanted
            wanted = {more for one in enabled for more in self._implied(*one, enabled)}
        return enabled

    def _implied(
        self, package: str, feature: str, enabled: set[tuple[str, str]]
    ) -> Iterator[tuple[str, str]]:
        manifest = self.packages[package]
        entries = manifest["features"].get(feature, [])
        yield from ((package, entry) for entry in entries if entry in manifest["features"])
        for dependency in manifest["dependencies"]:
            name = dependency["name"]
            if name not in self.packages or dependency["kind"] is not None:
                continue
            passed = [
                entry.partition("/")[2]
                for entry in entries
                if entry.startswith(f"{name}/")
                or (entry.startswith(f"{name}?/") and (name, "") in enabled)
            ]
            if passed or f"dep:{name}" in entries or not dependency["optional"]:
                default = ["default"] if dependency["uses_default_features"] else []
                yield from ((name, one) for one in ("", *passed, *default, *dependency["features"]))

    def document(self, all_features: bool) -> dict[str, Json]:
        """Each package's rustdoc JSON, with every feature or with none."""
        names = [name for name in self.packages if all_features or (name, "") in self.enabled[0]]
        files = {name: self.target / "doc" / f"{crate_name(name)}.json" for name in names}
        # Both builds write the same files, and Cargo must not take one's for the other's.
        for file in files.values():
            file.unlink(missing_ok=True)
        features = "--all-features" if all_features else "--no-default-features"
        self.run("cargo", "doc", "--locked", "--no-deps", "--lib", features, *_select(names))
        return {name: json.loads(file.read_bytes()) for name, file in files.items()}

    def evaluate(self, expressions: list[str]) -> list[str]:
        """The values of constant `i128` expressions, written as a user of the facade would.

        rustdoc gives no value for most constants, such as `Status(3)`, but it does for integers.
        So it is run on a crate of integers, which takes far less time than building a program.
        """
        check = ["cargo", "check", "--locked", "--all-features", "--message-format=json"]
        messages = map(json.loads, self.run(*check, *_select(list(self.packages))).splitlines())
        facade = crate_name(self.facade)
        library = next(
            Path(message["filenames"][0])
            for message in messages
            if message["reason"] == "compiler-artifact" and message["target"]["name"] == facade
        )
        source = (Path(__file__).parent / "values.rs").read_text() + "".join(
            f"pub const V{number}: i128 = {expression};\n"
            for number, expression in enumerate(expressions)
        )
        link = [f"--extern={facade}={library}", f"-Ldependency={library.parent}"]
        output = self.run(
            "rustdoc", "-", "--edition=2024", "-o-", *JSON_OUTPUT, *link, source=source
        )
        values = {
            item["name"]: item["inner"]["constant"]["const"]["value"]
            for item in json.loads(output)["index"].values()
            if "constant" in item["inner"]
        }
        return [re.sub("_|i128", "", values[f"V{number}"]) for number in range(len(expressions))]

    def sources(self) -> Iterator[str]:
        """The libraries' source without comments and unit tests, where an old name may linger."""
        for package in self.packages:
            for file in (self.folder(package) / "src").rglob("*.rs"):
                tests = r"(?ms)^#\[cfg\((all\()?test\b[^\n]*\nmod \w+ \{$.*?^\}"
                text = re.sub(tests, "", file.read_text())
                string_or_comment = r"""(?s)('\\?"'|"(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/"""
                yield re.sub(string_or_comment, r"\1", text)


def crate_name(package: str) -> str:
    return package.replace("-", "_")


def _select(packages: list[str]) -> list[str]:
    return [f"--package={name}" for name in packages]
