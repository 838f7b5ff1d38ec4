#!/usr/bin/env python3
"""Plants incidents in the example service, finds each as an operator would, and acts on it.

It needs Chromium, and the right to make a child of its own memory cgroup, which it removes again.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from loads import CONTAINER_LIMIT, OFFENDER, bystanders_at_work, objects_of, zstd_of
from playwright.sync_api import Page, sync_playwright
from service import FOLDER, MIB, Service, build, cargo_build, child_cgroup, print_verdicts, running

TOKEN = "correct horse"
MOST_SECONDS = 2

Verdicts = list[tuple[bool, str]]


@dataclass
class Incident:
    name: str
    plant: Callable[[Service], object]
    # What the top entry has to name.
    culprits: list[str]


def fill_cache(service: Service) -> None:
    for key in range(200):
        service.post(f"/cache/{key}", OFFENDER, objects_of(3 << 10))
        time.sleep(0.01)


def leak_in_background(service: Service) -> None:
    for _ in range(12):
        service.post(f"/leak/task?bytes={8 * MIB}", OFFENDER)
        time.sleep(0.2)


def expand_too_much(service: Service) -> None:
    for _ in range(3):
        service.post("/unzip", OFFENDER, zstd_of(100 * MIB))


INCIDENTS = [
    Incident("cache", fill_cache, [OFFENDER, "POST /cache/{key}", "serde_json"]),
    Incident("task", leak_in_background, ["(no tenant)", "thread exporter", "queue_for_export"]),
    Incident("route", expand_too_much, [OFFENDER, "POST /unzip", "blocking::unzip"]),
]


@dataclass
class Operator:
    program: Path
    command: Path
    page: Page

    @contextmanager
    def service(self, settings: dict[str, str]) -> Iterator[tuple[Service, str]]:
        with (
            TemporaryDirectory(dir=self.program.parent) as folder,
            child_cgroup(CONTAINER_LIMIT) as cgroup,
            running(self.program, [], settings | {"REPORT_FOLDER": folder}, cgroup) as service,
        ):
            yield service, folder

    def natptr(self, *words: str, token: str = TOKEN) -> tuple[int, str]:
        variables = os.environ | {"NATPTR_TOKEN": token}
        command = [str(self.command), *words]
        ended = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        return ended.returncode, ended.stderr if ended.returncode else ended.stdout

    def top_entry(self, url: str, picture: Path | None) -> str:
        self.page.goto(url)
        if picture:
            self.page.screenshot(path=picture, full_page=True)
        return " ".join(
            self.page.locator("section").first.locator("tr").nth(1).inner_text().split()
        )

    def find(self, incident: Incident, pictures: Path | None) -> Verdicts:
        def picture(source: str) -> Path | None:
            return pictures / f"{incident.name}-{source}.png" if pictures else None

        with self.service({}) as (service, folder):
            with bystanders_at_work(service):
                incident.plant(service)
                time.sleep(1.5)
                found = {
                    "page": self.top_entry(f"http://127.0.0.1:{service.port}/", picture("page"))
                }
                has_headline = self.page.locator(".danger", has_text="no tenant").count() > 0
                service.process.kill()
            self.natptr("show", folder, "--output", f"{folder}/saved.html")
            found["saved report"] = self.top_entry(f"file://{folder}/saved.html", picture("saved"))
        verdicts = [
            (all(it in top for it in incident.culprits), f"{incident.name}, on the {source}: {top}")
            for source, top in found.items()
        ]
        return [
            *verdicts,
            (has_headline == (incident.name == "task"), f"a headline on no tenant: {has_headline}"),
        ]

    def post_from_another_site(self, url: str) -> None:
        class Blank(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<body>")

        with HTTPServer(("127.0.0.1", 0), Blank) as site:
            Thread(target=site.handle_request).start()
            self.page.goto(f"http://localhost:{site.server_port}/")
        attempts = """([url, token]) => Promise.allSettled(["cors", "no-cors"].map(mode =>
            fetch(url, {method: "POST", mode, headers: {Authorization: "Bearer " + token}})))"""
        self.page.evaluate(attempts, [url, TOKEN])

    def act(self, file: Path) -> Verdicts:
        file.write_text('version = 1\ntenant_limit = "16Mi"\n')
        with self.service({"NATPTR_LIMITS_FILE": str(file), "NATPTR_TOKEN": TOKEN}) as (service, _):
            address = f"127.0.0.1:{service.port}"

            def hold(millis: int = 10) -> int:
                return service.post(f"/hold?bytes={30 * MIB}&millis={millis}", OFFENDER)

            def takes_effect(
                title: str, change: Callable[[], object], status: int
            ) -> tuple[bool, str]:
                before, start = hold(), time.monotonic()
                change()
                while hold() != status and time.monotonic() < start + 10:
                    time.sleep(0.05)
                seconds = time.monotonic() - start
                return (
                    before != status and seconds < MOST_SECONDS,
                    f"{title} takes effect in {seconds:.2f} s",
                )

            refused = self.natptr("limit", address, OFFENDER, "1Gi", token="guess")
            self.post_from_another_site(f"http://{address}/limit?size=1Gi")
            raised = f'version = 1\ntenant_limit = "16Mi"\n[tenants]\n{OFFENDER} = "48Mi"\n'
            verdicts = [
                (
                    refused[0] == 1 and hold() == 503,
                    f"a wrong token and another site change nothing: {refused[1].strip()}",
                ),
                takes_effect("a limit in the file", lambda: file.write_text(raised), 200),
                takes_effect(
                    "a limit by command",
                    lambda: self.natptr("limit", address, OFFENDER, "8Mi"),
                    503,
                ),
                takes_effect(
                    "its reset", lambda: self.natptr("limit", address, OFFENDER, "reset"), 200
                ),
            ]
            with ThreadPoolExecutor() as pool:
                waiting, row = pool.submit(hold, 60_000), None
                while not row and not waiting.done():
                    row = re.search(
                        rf"(\d+)  {OFFENDER} \| POST /hold\n", self.natptr("show", address)[1]
                    )
                told = self.natptr("stop", address, row[1] if row else "")[1].strip()
                verdicts.append((waiting.result() == 503, told))
            others = [self.natptr("reclaim", address), self.natptr("sample", address, "512Ki")]
            verdicts += [(status == 0, text.strip()) for status, text in others]
            events = service.report()["service"]["events"]
            return [*verdicts, (len(events) == 6, f"{len(events)} events")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshots", type=Path, help="a folder for pictures of the pages")
    pictures = parser.parse_args().screenshots
    chromium = shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    command = cargo_build(FOLDER.parents[1], "--no-default-features", "--features=cli")
    with sync_playwright() as playwright, TemporaryDirectory() as scratch:
        # Chromium does not start its sandbox for root.
        browser = playwright.chromium.launch(
            executable_path=chromium, chromium_sandbox=os.geteuid() != 0
        )
        operator = Operator(build("glibc"), command, browser.new_page())
        results = [print_verdicts(operator.find(it, pictures)) for it in INCIDENTS]
        results.append(print_verdicts(operator.act(Path(scratch, "limits.toml"))))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
