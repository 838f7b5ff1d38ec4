#!/usr/bin/env python3
"""Runs queries on a Ballista scheduler and two executors, each under its own budget."""

import http.client
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

FOLDER = Path(__file__).resolve().parent
sys.path.append(str(FOLDER.parents[2] / "tests/service"))

from service import MIB, cargo_build, print_verdicts

HOST = "127.0.0.1"
LIMITS = (128 * MIB, 160 * MIB)
ROWS, TEXT_BYTES, FILES, GROUPS = 2_000_000, 248, 8, 3
MOST_LEFT = MIB
SERIES = '{budget="process/executor",kind="host"}'
SETTINGS = {
    # With Ballista's 16 partitions, each would fit in memory.
    "datafusion.execution.target_partitions": FILES,
    # Ballista bounds its fetches by their compressed size, and holds each block uncompressed.
    "ballista.shuffle.max_concurrent_read_requests": 1,
    # A hash join cannot spill.
    "ballista.optimizer.hash_join_max_build_partition_bytes": MIB,
}

JOIN = f"""
    SELECT l.key % {GROUPS} AS part, count(*), sum(l.key), sum(CAST(rtrim(r.text) AS BIGINT))
    FROM items l JOIN items r ON l.key = {ROWS - 1} - r.key
    WHERE CAST(rtrim(l.text) AS BIGINT) + r.key = {ROWS - 1} GROUP BY part ORDER BY part"""
# A window over all rows keeps them in memory, and DataFusion declares none of that.
GREEDY = "SELECT max(share) FROM (SELECT concat(text, count(*) OVER ()) AS share FROM items)"
COUNT = "SELECT count(DISTINCT key % 1000) FROM items"


@cache
def program() -> str:
    return str(cargo_build(FOLDER))


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def get(port: int, path: str) -> str:
    """The answer, which is empty unless the status is 200."""
    connection = http.client.HTTPConnection(HOST, port, timeout=30)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else ""
    except OSError:
        return ""
    finally:
        connection.close()


def soon(condition: Callable[[], object]) -> bool:
    for _ in range(300):
        if condition():
            return True
        time.sleep(0.1)
    return False


@contextmanager
def running(role: str, **options: object) -> Iterator[None]:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    with subprocess.Popen([program(), role, *flags]) as process:
        try:
            yield
        finally:
            process.kill()


def sql(*arguments: str) -> str:
    """The answer as CSV, or the error."""
    command = [program(), "sql", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    return (process.stderr if process.returncode else process.stdout).strip()


def write_items(folder: Path) -> None:
    for file in range(FILES):
        keys = f"SELECT value * 1000003 % {ROWS} AS key FROM range({file}, {ROWS}, {FILES})"
        rows = f"SELECT key, rpad(CAST(key AS VARCHAR), {TEXT_BYTES}) AS text FROM ({keys})"
        answer = sql(f"COPY ({rows}) TO '{folder}/{file}.parquet'")
        if answer != str(ROWS // FILES):
            sys.exit(answer)


def joined() -> str:
    parts = [range(part, ROWS, GROUPS) for part in range(GROUPS)]
    return "\n".join(
        f"{keys[0]},{len(keys)},{sum(keys)},{sum(ROWS - 1 - key for key in keys)}" for keys in parts
    )


@dataclass
class Executor:
    name: str
    limit: int
    metrics_port: int

    def metrics(self) -> dict[str, float]:
        lines = get(self.metrics_port, "/metrics").splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def is_idle(self) -> bool:
        metrics = self.metrics()
        used, count = (metrics[f"natptr_{name}{SERIES}"] for name in ("used_bytes", "allocations"))
        return used < MOST_LEFT and count == 0

    def show_join(self) -> bool:
        is_idle, metrics = soon(self.is_idle), self.metrics()
        print(f"{self.name}:")
        for name, value in sorted(metrics.items()):
            if "process/executor" in name or name.startswith(("executor_", "natptr_physical_b")):
                print(f"  {name} {value:.0f}")
        peak, limit = (metrics[f"natptr_{name}_bytes{SERIES}"] for name in ("peak", "limit"))
        spilled = metrics.get("executor_spilled_bytes_total", 0)
        return print_verdicts(
            [
                (limit == self.limit and limit / 4 < peak <= limit, "it worked within its limit"),
                (spilled > limit, "it spilled more than its limit"),
                (is_idle, "its budget is free again"),
            ]
        )


def show(scheduler_port: int, executors: list[Executor], items: Path) -> bool:
    def ask(query: str) -> str:
        table = f"CREATE EXTERNAL TABLE items STORED AS PARQUET LOCATION '{items}/'"
        settings = (f"SET {name} = {value}" for name, value in SETTINGS.items())
        return sql(f"--scheduler-port={scheduler_port}", *settings, table, query)

    answer = ask(JOIN)
    size = ROWS * (8 + TEXT_BYTES) // MIB
    results = [print_verdicts([(answer == joined(), f"a join of twice {size} MiB:\n{answer}")])]
    results += [executor.show_join() for executor in executors]

    error, count = ask(GREEDY), ask(COUNT)
    verdicts = [
        ("overdrawn" in error and "process/executor" in error, f"a greedy query fails: {error}"),
        (count == "1000", f"the next query works: {count}"),
        (all(soon(executor.is_idle) for executor in executors), "both budgets are free again"),
    ]
    return print_verdicts(verdicts) and all(results)


def main() -> int:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        write_items(scratch / "items")
        ports = iter(free_ports(1 + 3 * len(LIMITS)))
        scheduler_port = next(ports)
        stack.enter_context(running("scheduler", port=scheduler_port, executors=len(LIMITS)))
        if not soon(lambda: get(scheduler_port, "/healthz")):
            sys.exit("the scheduler did not start")

        executors = [Executor(f"executor-{n}", it, next(ports)) for n, it in enumerate(LIMITS, 1)]
        for executor in executors:
            (scratch / executor.name).mkdir()
            process = running(
                "executor",
                limit=executor.limit,
                work_dir=scratch / executor.name,
                scheduler_port=scheduler_port,
                flight_port=next(ports),
                grpc_port=next(ports),
                metrics_port=executor.metrics_port,
            )
            stack.enter_context(process)
        if not soon(lambda: get(scheduler_port, "/readyz")):
            sys.exit("the executors did not register")
        return 0 if show(scheduler_port, executors, scratch / "items") else 1


if __name__ == "__main__":
    sys.exit(main())
