"""Ordinary loads that would kill a service, or make the wrong tenant pay.

Each case gets a new example service, with 64 MiB for each tenant in a cgroup of 256 MiB. Two
bystanders work meanwhile. A case returns whether its own outcome was right, and a remark.
"""

import http.client
import socket
import struct
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from loads import (
    MODEST,
    OFFENDER,
    chat,
    numbers_of,
    objects_of,
    open_stream,
    png_of,
    send,
    send_at_once,
    zstd_of,
)
from service import MIB, Service

Outcome = tuple[bool, str]
OFFENDERS_PATH = f"process/{OFFENDER}"
SCATTERED_SECONDS = 6
# What a few small allocations can keep of the file, which is divided into units of 2 MiB.
MOST_LEFT_IN_FILE = 16 * MIB


@dataclass
class Case:
    name: str
    run: Callable[[Service], Outcome]
    settings: dict[str, str] = field(default_factory=dict)
    # Whether timing decides the outcome, so that the case needs four times the rounds.
    is_a_race: bool = False
    # Whether it also runs on cgroup version 2.
    is_main: bool = False
    # Whether it has to overflow on a blocking thread, which leaves a report and delays nobody.
    overflows: bool = False


def soon(service: Service, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + 240 * service.slowness
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1 * service.slowness)
    return True


def stalled_database(service: Service) -> Outcome:
    def store(number: int) -> int:
        time.sleep(0.7 * number * service.slowness)
        millis = int((8 - 0.7 * number) * 1000 * service.slowness)
        return service.post(f"/store?millis={millis}", f"tenant-{number}", numbers_of(2_000_000))

    with ThreadPoolExecutor(9) as pool:
        statuses = list(pool.map(store, range(9)))
    # Those that were admitted finish, so each refusal is of a request that had not run.
    reasons = {it["reason"] for it in service.report().get("recent_refusals", [])}
    is_right = statuses[:4] == [200] * 4 and set(statuses) == {200, 503} and reasons == {"shed"}
    return is_right, f"{statuses}, refused as {reasons}"


def twenty_bodies(service: Service) -> Outcome:
    statuses = send_at_once(service, OFFENDER, [("/json", objects_of(2_000_000))] * 20)
    return set(statuses) <= {200, 503}, str(dict(statuses))


def blocking(path: str, body: Callable[[], bytes], answer: str, service: Service) -> Outcome:
    """In a budget the request may be refused. Outside any, its result has to be right."""
    status, text = service.call("POST", path, OFFENDER, body())
    is_right = (status, text.decode()) == (200, f"{answer}\n")
    is_right |= status == 503 and not path.startswith("/plain")

    def in_file() -> int:
        return int(service.report()["reconciliation"]["overflow_bytes"])

    has_ended = soon(service, lambda: service.used_bytes(OFFENDERS_PATH) < MIB)
    is_back = soon(service, lambda: in_file() <= MOST_LEFT_IN_FILE)
    remark = f"{status} {text.decode().strip()}; {in_file() // MIB} MiB left in the file"
    return is_right and has_ended and is_back, remark


def scattered(path: str, service: Service) -> Outcome:
    """Work that uses its memory at random takes minutes on a disk, so the client gives up on it."""
    connection = service.connect()
    connection.request("POST", path, b"", {"Tenant": OFFENDER})
    # On a busy machine, the work takes a while to fill the memory.
    soon(service, lambda: service.report()["reconciliation"]["overflow_bytes"] > 0)
    time.sleep(SCATTERED_SECONDS * service.slowness)
    overflow = service.report()["reconciliation"]["overflow_bytes"]
    connection.close()
    return overflow > 0, f"{overflow // MIB} MiB in the file"


def slow_client(service: Service) -> Outcome:
    def peak() -> int:
        budget = next(it for it in service.budgets() if it["path"] == OFFENDERS_PATH)
        return int(budget["usage"][0]["peak_bytes"])

    with open_stream(service, "/events", OFFENDER):
        is_stopped = soon(service, lambda: peak() > 64 * MIB)
        is_freed = soon(service, lambda: service.used_bytes(OFFENDERS_PATH) < 8 * MIB)
    return is_stopped and is_freed and peak() < 66 * MIB, f"stopped at {peak() // MIB} MiB"


def growing_vector(millis: int, service: Service) -> Outcome:
    status = service.post(f"/grow?bytes={1024 * MIB}&millis={millis}", OFFENDER)
    again = service.post(f"/grow?bytes={30 * MIB}&millis=0", OFFENDER)
    return (status, again) == (503, 200), f"{status}, and later {again}"


def slow_reclaimer(service: Service) -> Outcome:
    service.post("/reclaimers/slow", "")
    return growing_vector(1, service)


def websocket(path: str, answered: range, service: Service) -> Outcome:
    service.post(f"/leak/rust?bytes={50 * MIB}", "idle")
    with chat(service, path, OFFENDER, 175) as count:
        statuses = send(service, "idle", MODEST * 4)
        offenders = service.report().get("offenders", [])
    is_right = count in answered and set(statuses) == {200} and "process/idle" not in offenders
    return is_right, f"{count} messages; the idle tenant {dict(statuses)}; at fault {offenders}"


def idle_connections(service: Service) -> Outcome:
    upload = ("/hold?millis=0", b"x" * 1_000_000)
    with ExitStack() as stack:
        for _ in range(700):
            connection = service.connect()
            stack.callback(connection.close)
            connection.request("POST", *upload, {"Tenant": OFFENDER})
            connection.getresponse().read()
        statuses = send(service, "another", [upload] * 20)
    return statuses == {200: 20}, str(dict(statuses))


def shared_table(prefix: str, service: Service) -> Outcome:
    # Tenants that stay within their limits fill the table, to exactly its capacity.
    free = int(service.call("POST", "/shared/visit/458752", "filler")[1])
    statuses = send(service, "tiny", [(f"{prefix}/visit/1", b"")] * 3 + MODEST[:3] * 3)
    held = service.used_bytes("process/tiny") // MIB
    is_right = free == 0 and set(statuses) == {200} and (held == 0) == bool(prefix)
    return is_right, f"{dict(statuses)}, charged {held} MiB"


def shared_cache(prefix: str, service: Service) -> Outcome:
    statuses = send(service, "guest", [(f"{prefix}/rates", b"")] * 5 + MODEST[:3] * 3)
    statuses[service.call("GET", "/healthz", "guest")[0]] += 1
    held = service.used_bytes("process/guest") // MIB
    return set(statuses) == {200} and (held == 0) == bool(
        prefix
    ), f"{dict(statuses)}, charged {held} MiB"


def growing_cache(service: Service) -> Outcome:
    statuses = send(
        service, OFFENDER, [(f"/cache/{key}", objects_of(12 << 10)) for key in range(300)]
    )
    held = service.used_bytes(OFFENDERS_PATH) // MIB
    others = send(service, OFFENDER, MODEST[:3])
    others.update(service.call("DELETE", f"/cache/{key}", OFFENDER)[0] for key in range(20))
    others += send(service, OFFENDER, MODEST)
    is_right = set(statuses) == {200, 503} and 64 <= held < 68 and set(others) == {200}
    return is_right, f"{dict(statuses)}, held {held} MiB; its other requests {dict(others)}"


def siblings(service: Service) -> Outcome:
    with ThreadPoolExecutor() as pool:
        transfers = [(f"/transfer?millis={1500 * service.slowness}", b"")] * 10
        small = pool.submit(send_at_once, service, OFFENDER, transfers)
        soon(service, lambda: small.done() or service.call("GET", "/in-transit")[1] == b"10")
        # On its own thread, the large one keeps the tenant overdrawn while the small ones wake.
        large = [pool.submit(service.post, f"/hold?bytes={80 * MIB}&millis=3000", OFFENDER)]
        while not small.done():
            large.append(pool.submit(service.post, "/fill?rows=10000000", OFFENDER))
            large[-1].result()
    in_transit = service.call("GET", "/in-transit")[1]
    is_right = (small.result(), large[0].result(), in_transit) == ({200: 10}, 503, b"0")
    return is_right, f"the small ones {dict(small.result())}, the large one {large[0].result()}"


def grpc(service: Service) -> Outcome:
    def call(method: str, number: int) -> str:
        digits = [number >> shift & 127 for shift in range(0, number.bit_length(), 7)]
        message = bytes([8, *(digit | 128 for digit in digits[:-1]), digits[-1]])
        command = ["curl", "--silent", "--noproxy", "*", "--http2-prior-knowledge"]
        command += ["--header", "Content-Type: application/grpc", "--header", f"Tenant: {OFFENDER}"]
        command += ["--data-binary", "@-", "--dump-header", "-", "--output", "/dev/null"]
        url = f"http://127.0.0.1:{service.port}/example.Scratch/{method}"
        body = struct.pack(">BI", 0, len(message)) + message
        return subprocess.check_output([*command, url], input=body).decode()

    calls = [("Hold", 100 * MIB), ("Grow", 200), ("Hold", MIB), ("Grow", 5)]
    answers = [call(*it) for it in calls]
    statuses = [it.partition("grpc-status: ")[2][:1] for it in answers]
    is_clean = all(it.startswith("HTTP/2 200") and "process" not in it for it in answers)
    return statuses == ["8", "8", "0", "0"] and is_clean, f"statuses {statuses}"


def newcomers(service: Service) -> Outcome:
    for number in range(998):
        service.post(f"/leak/rust?bytes={(80 << 10) * (number < 500)}", f"old-{number}")
    statuses = Counter(service.call("GET", "/healthz", f"new-{it}")[0] for it in range(2000))
    return statuses == {200: 2000}, str(dict(statuses))


def many_reclaimers(service: Service) -> Outcome:
    few, many = (
        min(int(service.call("POST", f"/reclaimers/{it}")[1]) for _ in range(3))
        for it in (10, 10_000)
    )
    return many < 5 * few, f"an eviction takes {few} ns among 10, and {many} among 10,000"


def retry_after(service: Service) -> Outcome:
    """A client that sends all of its body before it reads still gets the refusal."""
    with socket.create_connection(("127.0.0.1", service.port)) as stream:
        head = f"POST /hold?millis=0 HTTP/1.1\r\nTenant: {OFFENDER}\r\nContent-Length: {70 * MIB}"
        stream.sendall(f"{head}\r\n\r\n".encode() + bytes(70 * MIB))
        answer = http.client.HTTPResponse(stream)
        answer.begin()
        outcome = (answer.status, answer.getheader("Retry-After"), answer.read())
    return outcome == (503, "1", b"not enough memory for this request\n"), str(outcome[:2])


def xml() -> bytes:
    return b"<a>" + b'<b c="d">e</b>' * 140_000 + b"</a>"


BLOCKING: list[tuple[str, str, Callable[[], bytes], str]] = [
    ("png", "/image", partial(png_of, 10_000), "10000x10000"),
    ("fill", "/fill?rows=50000000", bytes, str(50_000_000 * 49_999_999 // 2)),
    ("xml", "/xml?rows=8", xml, "1120000 elements"),
    ("zstd", "/unzip", partial(zstd_of, 512 * MIB), f"{512 * MIB} bytes"),
]
SCATTERED = [("strings", "/strings?rows=3000000"), ("sqlite", "/sort?rows=2000000")]
PLACES = [(" in a budget", ""), (" in no budget", "/plain")]
NO_LIMIT = {"TENANT_LIMIT": "none"}

CASES = [
    Case("stalled database", stalled_database, is_main=True),
    Case("twenty bodies", twenty_bodies, is_a_race=True, is_main=True),
    *(
        Case(
            f"{name}{title}",
            partial(blocking, prefix + path, body, answer),
            is_main=name == "fill",
            overflows=True,
        )
        for name, path, body, answer in BLOCKING
        for title, prefix in PLACES
    ),
    *(
        Case(
            f"{name}{title}",
            partial(scattered, prefix + path),
            is_main=(name, prefix) == ("sqlite", "/plain"),
            overflows=True,
        )
        for name, path in SCATTERED
        for title, prefix in PLACES
    ),
    Case("slow client", slow_client, is_main=True),
    Case("growing vector", partial(growing_vector, 0), NO_LIMIT, is_a_race=True, is_main=True),
    Case("slow reclaimer", slow_reclaimer, NO_LIMIT),
    Case(
        "websocket in no budget", partial(websocket, "/plain/chat", range(175, 176)), is_main=True
    ),
    Case("websocket in a budget", partial(websocket, "/chat", range(55, 130))),
    Case("idle connections", idle_connections),
    Case("table that grows", partial(shared_table, "")),
    Case("table marked shared", partial(shared_table, "/shared")),
    Case("cache that warms", partial(shared_cache, "")),
    Case("cache marked shared", partial(shared_cache, "/shared")),
    Case("cache that grows", growing_cache),
    Case("siblings", siblings, is_a_race=True),
    Case("grpc", grpc),
    Case("newcomers", newcomers, {"MAX_TENANTS": "1000"}),
    Case("many reclaimers", many_reclaimers),
    Case("retry after", retry_after),
]
