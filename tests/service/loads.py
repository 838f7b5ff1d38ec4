"""What the scripts send to the example service."""

import socket
import struct
import threading
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from service import MIB, Service

CONTAINER_LIMIT = 256 * MIB
OFFENDER = "initech"
BYSTANDERS = ("acme", "globex")

# A path and a body.
Request = tuple[str, bytes]


def objects_of(size: int) -> bytes:
    """JSON that grows ninetyfold as it is parsed."""
    return b"[" + b",".join([b'{"a":1}'] * (size // 8)) + b"]"


def numbers_of(size: int) -> bytes:
    """JSON that grows sixteenfold."""
    return b"[" + b"1," * (size // 2 - 2) + b"1]"


def zstd_of(size: int) -> bytes:
    """A frame whose blocks each repeat one byte 128 KiB times, as RFC 8878 lays them out."""
    block_size = 128 << 10
    blocks = size // block_size
    block_headers = (block_size << 3 | 1 << 1 | (n + 1 == blocks) for n in range(blocks))
    frame_header = struct.pack("<IBB", 0xFD2FB528, 0, (17 - 10) << 3)
    return frame_header + b"".join(header.to_bytes(3, "little") + b"x" for header in block_headers)


@cache
def png_of(side: int) -> bytes:
    """A square of one colour, with four bytes for each pixel."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    deflate, row = zlib.compressobj(), b"\0" + b"\x01" * (4 * side)
    pixels = b"".join(deflate.compress(row) for _ in range(side)) + deflate.flush()
    head = struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


MODEST: list[Request] = [
    ("/json", objects_of(20 << 10)),
    ("/unzip", zstd_of(MIB)),
    ("/sort?rows=2000", b""),
    ("/cache/settings", objects_of(1 << 10)),
    ("/hold?bytes=2000000&millis=2", b"x" * 100_000),
]


def send(service: Service, tenant: str, requests: list[Request]) -> Counter[int]:
    return Counter(service.post(path, tenant, body) for path, body in requests)


def send_at_once(service: Service, tenant: str, requests: list[Request]) -> Counter[int]:
    with ThreadPoolExecutor(len(requests)) as pool:
        return Counter(pool.map(lambda it: service.post(it[0], tenant, it[1]), requests))


@dataclass
class Bystanders:
    statuses: Counter[int] = field(default_factory=Counter)
    slowest: float = 0

    def __str__(self) -> str:
        return f"bystanders {dict(self.statuses)}, slowest {self.slowest * 1000:.0f} ms"

    def are_unharmed(self) -> bool:
        return set(self.statuses) == {200}


@contextmanager
def bystanders_at_work(service: Service) -> Iterator[Bystanders]:
    """Keeps two modest tenants busy. Their figures are complete once the `with` has ended."""
    stop, seen, lock = threading.Event(), Bystanders(), threading.Lock()

    def keep_busy(tenant: str) -> None:
        while True:
            for path, body in MODEST:
                start = time.monotonic()
                status = service.post(path, tenant, body)
                with lock:
                    seen.statuses[status] += 1
                    seen.slowest = max(seen.slowest, time.monotonic() - start)
            if stop.wait(0.02 * service.slowness):
                return

    with ThreadPoolExecutor() as pool:
        work = pool.map(keep_busy, BYSTANDERS)
        try:
            yield seen
        finally:
            stop.set()
        list(work)


def open_stream(service: Service, path: str, tenant: str, headers: str = "") -> socket.socket:
    """Sends a GET, and reads no more than the head of the answer."""
    stream = socket.create_connection(("127.0.0.1", service.port), timeout=60 * service.slowness)
    stream.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\nTenant: {tenant}\r\n{headers}\r\n".encode())
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := stream.recv(1)):
        head += byte
    return stream


@contextmanager
def chat(service: Service, path: str, tenant: str, mebibytes: int) -> Iterator[int]:
    """Sends messages of 1 MiB over a WebSocket that stays open, and gives the number answered."""
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    key = "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
    # A binary frame with a length of 8 bytes, and a mask of zeros.
    message = b"\x82\xff" + struct.pack(">Q", MIB) + bytes(4) + b"x" * MIB
    with open_stream(service, path, tenant, upgrade + key) as stream:

        def is_answered() -> bool:
            try:
                stream.sendall(message)
                return stream.recv(64).startswith(b"\x81")
            except ConnectionError:
                return False

        yield next((sent for sent in range(mebibytes) if not is_answered()), mebibytes)
