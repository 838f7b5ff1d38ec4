#!/usr/bin/env python3
"""Soaks the example service with two modest tenants and a greedy one, and checks its memory."""

import argparse
import http.client
import random
import statistics
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plot import write_plot
from service import MIB, Service, build, print_verdicts, running

MODEST = ("acme", "globex")
GREEDY = "initech"
TENANT_LIMIT = 64 * MIB
MAX_BYTES = 192 * MIB
# A heap cannot refuse, so each of the two workers can take a tenant past its limit by one request.
MOST_OVERDRAFT = 2 * 15 * MIB
# What libraries keep for good, charged to the tenant that first needed it.
MOST_LEFT_OVER = 64 << 10
MAX_PHYSICAL_BYTES = 384 * MIB
LARGEST_BODY = memoryview(b"\x01" * MIB)


@dataclass
class Client:
    """One connection's worth of requests, and what became of them."""

    tenant: str
    service: Service
    rng: random.Random
    outcomes: Counter[str] = field(default_factory=Counter)
    # Times at which the service certainly held, or may have stopped holding, some bytes.
    held: list[tuple[float, int]] = field(default_factory=list)

    def run(self, stop: threading.Event) -> None:
        connection = self.service.connect()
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
        connection.putrequest("POST", f"/hold?bytes={scratch}&millis={hold_ms}")
        connection.putheader("Tenant", self.tenant)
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
        if response.status == 503:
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


def read(service: Service, seconds: float) -> Reading:
    for path in ("/metrics", "/heap"):
        service.call("GET", path)
    budgets = service.budgets()
    usage = {each["name"]: each["usage"][0] for each in budgets if each["name"] != "request"}
    return Reading(seconds, service.status_bytes("VmRSS"), len(budgets), usage)


def soak(service: Service, seconds: int) -> tuple[list[Client], list[Reading]]:
    tenants = [*MODEST * 4, *[GREEDY] * 14]
    clients = [Client(tenant, service, random.Random(seed)) for seed, tenant in enumerate(tenants)]
    readings = []
    stop = threading.Event()
    start = time.monotonic()
    with ThreadPoolExecutor(len(clients)) as pool:
        busy = [pool.submit(client.run, stop) for client in clients]
        try:
            while (elapsed := time.monotonic() - start) < seconds:
                readings.append(read(service, elapsed))
                time.sleep(0.5)
        finally:
            stop.set()
        for client in busy:
            client.result()
    time.sleep(2)
    readings.append(read(service, time.monotonic() - start))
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
        verdicts.append((seen <= peak <= TENANT_LIMIT + MOST_OVERDRAFT, f"{tenant}: {figures}"))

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

    heaps = root["rust_heap_bytes"] + root["c_heap_bytes"]
    left = (root["used_bytes"] - heaps, root["count"], last.budgets - len(last.usage))
    figures = "at the end: {} bytes in {} pointers, {} request budgets".format(*left)
    verdicts.append((left == (0, 0, 0), figures))
    kept = max(last.usage[tenant]["used_bytes"] for tenant in (*MODEST, GREEDY))
    verdicts.append((kept <= MOST_LEFT_OVER, f"at the end: no tenant has more than {kept} bytes"))
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="at least 30 (default 600)")
    parser.add_argument("--plot", type=Path, help="the SVG file to write")
    options = parser.parse_args()
    if options.seconds < 30:
        parser.error("--seconds must be at least 30")

    limits = {"NATPTR_MAX_BYTES": MAX_BYTES, "NATPTR_MAX_PHYSICAL_BYTES": MAX_PHYSICAL_BYTES}
    settings = {name: str(value) for name, value in limits.items()}
    with running(build("glibc"), [*MODEST, GREEDY], settings) as service:
        clients, readings = soak(service, options.seconds)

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

    return 0 if print_verdicts(judge(clients, readings, options.seconds)) else 1


if __name__ == "__main__":
    sys.exit(main())
