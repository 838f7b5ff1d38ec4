#!/usr/bin/env python3
"""Soaks the example service with two modest tenants and a greedy one, and checks its memory."""

import argparse
import http.client
import json
import os
import random
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plot import write_plot

ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20
MODEST = ("acme", "globex")
GREEDY = "initech"
TENANT_LIMIT = 64 * MIB
MAX_BYTES = 192 * MIB
MAX_PHYSICAL_BYTES = 384 * MIB
LARGEST_BODY = memoryview(b"\x01" * MIB)


@dataclass
class Client:
    """One connection's worth of requests, and what became of them."""

    tenant: str
    port: int
    rng: random.Random
    outcomes: Counter[str] = field(default_factory=Counter)
    # Times at which the service certainly held, or may have stopped holding, some bytes.
    held: list[tuple[float, int]] = field(default_factory=list)

    def run(self, stop: threading.Event) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        while not stop.wait(self.rng.uniform(0.02, 0.15)):
            self.outcomes[self.request(connection)] += 1
        connection.close()

    def request(self, connection: http.client.HTTPConnection) -> str:
        if self.tenant == GREEDY:
            length, scratch = 0, self.rng.randint(MIB, 15 * MIB)
            hold_ms = self.rng.randint(400, 1200)
        else:
            length, scratch = (int(2 ** self.rng.uniform(4, top)) for top in (20, 22))
            hold_ms = self.rng.randint(0, 60)
        started = time.monotonic()
        connection.putrequest("POST", f"/work/{self.tenant}?scratch={scratch}&hold_ms={hold_ms}")
        connection.putheader("Content-Length", str(length))
        connection.endheaders()

        # One connection in ten is dropped: half of those within the body, half after it.
        fate = self.rng.random()
        connection.send(LARGEST_BODY[: length // 2 if fate < 0.05 else length])
        if fate < 0.1:
            time.sleep(hold_ms / 2000)
            connection.close()
            return "dropped"

        response = connection.getresponse()
        text = response.read().decode()
        if response.status == 503 and f'budget "process/{self.tenant}" uses' in text:
            return "refused"
        if (response.status, text) != (200, f"received {length} bytes with the sum {length}\n"):
            return f"wrong ({response.status})"
        # The hold began before the first of these times and ended after the second.
        since, until = time.monotonic() - hold_ms / 1000, started + hold_ms / 1000
        if since < until:
            self.held += [(since, length + scratch), (until, -length - scratch)]
        return "served"


@dataclass
class Reading:
    seconds: float
    resident: int
    budgets: int
    # The host figures of the root and of each tenant, by name.
    usage: dict[str, dict[str, Any]]


def read(port: int, pid: int, seconds: float) -> Reading:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    for path in ("/metrics", "/heap", "/report.json"):
        connection.request("GET", path)
        answer = connection.getresponse().read()
    connection.close()
    budgets = json.loads(answer)["budgets"]
    usage = {each["name"]: each["usage"][0] for each in budgets if each["name"] != "request"}
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return Reading(seconds, pages * os.sysconf("SC_PAGESIZE"), len(budgets), usage)


def soak(port: int, pid: int, seconds: int) -> tuple[list[Client], list[Reading]]:
    tenants = [*MODEST * 4, *[GREEDY] * 14]
    clients = [Client(tenant, port, random.Random(seed)) for seed, tenant in enumerate(tenants)]
    readings = []
    stop = threading.Event()
    start = time.monotonic()
    with ThreadPoolExecutor(len(clients)) as pool:
        running = [pool.submit(client.run, stop) for client in clients]
        try:
            while (elapsed := time.monotonic() - start) < seconds:
                readings.append(read(port, pid, elapsed))
                time.sleep(0.5)
        finally:
            stop.set()
        for client in running:
            client.result()
    time.sleep(2)
    readings.append(read(port, pid, time.monotonic() - start))
    return clients, readings


def most_held_at_once(clients: list[Client], tenant: str) -> int:
    """A lower bound on a tenant's peak that does not trust the service's own figures."""
    held = most = 0
    for _, change in sorted(step for c in clients if c.tenant == tenant for step in c.held):
        held += change
        most = max(most, held)
    return most


def judge(clients: list[Client], readings: list[Reading], seconds: int) -> list[tuple[bool, str]]:
    last = readings[-1]
    verdicts = []
    for tenant in (*MODEST, GREEDY):
        outcomes = sum((c.outcomes for c in clients if c.tenant == tenant), Counter[str]())
        expected = {"served", "dropped"} | ({"refused"} if tenant == GREEDY else set())
        was_refused = last.usage[tenant]["refusals"] > 0
        is_right = set(outcomes) == expected and was_refused == (tenant == GREEDY)
        verdicts.append((is_right, f"{tenant}: {dict(outcomes)}"))
        peak, seen = last.usage[tenant]["peak_bytes"], most_held_at_once(clients, tenant)
        figures = f"clients saw {seen} bytes at once, peak {peak}, limit {TENANT_LIMIT}"
        verdicts.append((seen <= peak <= TENANT_LIMIT, f"{tenant}: {figures}"))

    root = last.usage["process"]
    peak, resident = root["peak_bytes"], max(reading.resident for reading in readings)
    verdicts.append((peak <= MAX_BYTES, f"process: peak {peak}, limit {MAX_BYTES}"))
    figures = f"resident: at most {resident}, limit {MAX_PHYSICAL_BYTES}"
    verdicts.append((resident <= MAX_PHYSICAL_BYTES, figures))

    third, final = (
        statistics.mean(
            r.resident for r in readings if tenth <= 10 * r.seconds / seconds < tenth + 1
        )
        for tenth in (2, 9)
    )
    drift = final / third - 1
    figures = f"{third / MIB:.1f} MiB in the third tenth, {final / MIB:.1f} MiB in the last"
    verdicts.append((abs(drift) <= 0.05, f"resident: {figures} ({drift:+.1%})"))

    left = (root["used_bytes"], root["count"], last.budgets - len(last.usage))
    figures = "at the end: {} bytes, {} allocations, {} request budgets".format(*left)
    verdicts.append((left == (0, 0, 0), figures))
    return verdicts


def build_service() -> Path:
    command = "cargo build --release --example service --no-default-features --features"
    subprocess.run([*command.split(), "json,metrics,pprof,tracing"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/examples/service"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="at least 30 (default 600)")
    parser.add_argument("--plot", type=Path, help="the SVG file to write")
    options = parser.parse_args()
    if options.seconds < 30:
        parser.error("--seconds must be at least 30")

    limits = {"NATPTR_MAX_BYTES": MAX_BYTES, "NATPTR_MAX_PHYSICAL_BYTES": MAX_PHYSICAL_BYTES}
    with subprocess.Popen(
        [build_service(), "0", *MODEST, GREEDY],
        env=os.environ | {name: str(value) for name, value in limits.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as service:
        try:
            url = service.stdout.readline() if service.stdout else ""
            if not url:
                sys.exit("the service did not start")
            clients, readings = soak(int(url.rsplit(":", 1)[1]), service.pid, options.seconds)
        finally:
            service.terminate()

    if options.plot:

        def used(*names: str) -> list[float]:
            return [sum(r.usage[name]["used_bytes"] for name in names) / MIB for r in readings]

        lines = {
            "resident": [reading.resident / MIB for reading in readings],
            "greedy tenant": used(GREEDY),
            "other tenants": used(*MODEST),
        }
        minutes = [reading.seconds / 60 for reading in readings]
        write_plot(options.plot, minutes, lines, ("tenant limit", TENANT_LIMIT / MIB))

    verdicts = judge(clients, readings, options.seconds)
    for passed, text in verdicts:
        print("ok    " if passed else "FAILED", text)
    return 0 if all(passed for passed, _ in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
