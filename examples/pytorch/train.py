#!/usr/bin/env python3
"""Trains GPT-2 from random weights with PyTorch's allocator and with natptr's, and compares them.

Usage: train.py PATH/libpytorch_allocator.so. It needs torch, transformers and a C++ compiler.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found]
from transformers import GPT2Config, GPT2LMHeadModel  # type: ignore[import-not-found]

BATCH = 8
LENGTHS = [512, 64, 384, 128, 448, 256, 192, 320]
EPOCHS = 5
RUNS = 3
MOST_TIME = 1.03


class Tenant:
    """Installs natptr's allocator, and gives a new stream a budget of its own."""

    def __init__(self, shim: str) -> None:
        self.library = ctypes.CDLL(shim)
        self.library.natptr_used_bytes.restype = ctypes.c_uint64
        self.library.natptr_set_tenant.restype = ctypes.c_bool
        allocator = torch.cuda.memory.CUDAPluggableAllocator(shim, "shim_allocate", "shim_free")
        record = ctypes.cast(self.library.shim_record_stream, ctypes.c_void_p).value
        allocator.allocator().set_record_stream_fn(record)
        torch.cuda.memory.change_current_allocator(allocator)
        self.stream = torch.cuda.Stream()
        self.handle = ctypes.c_void_p(self.stream.cuda_stream)
        self.set_limit(1 << 40)

    def set_limit(self, limit: int) -> None:
        if not self.library.natptr_set_tenant(0, self.handle, b"trainer", ctypes.c_uint64(limit)):
            raise RuntimeError("natptr could not open the device")

    def used_bytes(self) -> int:
        return int(self.library.natptr_used_bytes(0, self.handle))


class Trainer:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.model = GPT2LMHeadModel(GPT2Config()).cuda()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4)

    def backward(self, batch: int, length: int) -> Any:
        tokens = torch.randint(self.model.config.vocab_size, (batch, length), device="cuda")
        loss = self.model(tokens, labels=tokens).loss
        loss.backward()
        return loss.detach()

    def step(self, batch: int, length: int) -> float:
        self.optimizer.zero_grad()
        loss = self.backward(batch, length)
        self.optimizer.step()
        return float(loss)


def check_budget(trainer: Trainer, tenant: Tenant) -> dict[str, bool]:
    trainer.optimizer.zero_grad()
    before = tenant.used_bytes()
    trainer.backward(1, 16)
    # Only autograd's thread allocates gradients.
    gradients = sum(weights.grad.nbytes for weights in trainer.model.parameters())
    are_charged = tenant.used_bytes() - before >= gradients

    tenant.set_limit(tenant.used_bytes() + (2 << 30))
    try:
        trainer.step(4 * BATCH, 512)
        message = ""
    except torch.OutOfMemoryError as error:
        message = str(error)
    print(message, file=sys.stderr)
    return {
        "the gradients are charged to the tenant": are_charged,
        "the limit raises OutOfMemoryError": "process/trainer" in message,
        "the next small step runs": trainer.step(1, 64) > 0,
    }


def train(shim: str) -> dict[str, Any]:
    """One run. Without a shim it uses PyTorch's own allocator."""
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    tenant = Tenant(shim) if shim else None
    torch.cuda.set_stream(tenant.stream if tenant else torch.cuda.Stream())
    free_at_start = least_free = torch.cuda.mem_get_info()[0]
    trainer, losses, seconds = Trainer(), [], []
    for length in LENGTHS * EPOCHS:
        start = time.perf_counter()
        losses.append(trainer.step(BATCH, length))
        seconds.append(time.perf_counter() - start)
        least_free = min(least_free, torch.cuda.mem_get_info()[0])
    each_length = (seconds[len(LENGTHS) + at :: len(LENGTHS)] for at in range(len(LENGTHS)))
    return {
        "losses": losses,
        "step": statistics.mean(map(statistics.median, each_length)),
        "peak": free_at_start - least_free,
        "checks": check_budget(trainer, tenant) if tenant else {},
    }


def build_shim(library: Path, folder: str) -> str:
    root, shim = Path(torch.__file__).parent, f"{folder}/shim.so"
    source = Path(__file__).with_name("shim.cpp")
    options = ["-O2", "-std=c++17", "-shared", "-fPIC", f"-I{root}/include", f"-L{root}/lib"]
    subprocess.run(["c++", *options, source, library.resolve(), "-lc10", "-o", shim], check=True)
    return shim


def run_apart(shim: str) -> Any:
    """An allocator can be chosen only before the first allocation, so each run is a process."""
    environment = os.environ | {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
    command = [sys.executable, __file__, "--run", shim]
    return json.loads(subprocess.check_output(command, env=environment))


def compare(library: Path) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        shim = build_shim(library, folder)
        pairs = [(run_apart(""), run_apart(shim)) for _ in range(RUNS)]
    native, ours = (min(runs, key=lambda run: run["step"]) for runs in zip(*pairs))
    for name, run in (("PyTorch", native), ("natptr", ours)):
        step, peak, loss = run["step"] * 1000, run["peak"] >> 20, run["losses"][-1]
        print(f"{name}: {step:.2f} ms a step, a peak of {peak} MiB, a last loss of {loss:.6f}")
    checks = {
        "the losses are the same": all(one["losses"] == other["losses"] for one, other in pairs),
        "the peak is no higher": ours["peak"] <= native["peak"],
    } | ours["checks"]
    for check, holds in checks.items():
        print(f"{'ok    ' if holds else 'FAILED'} {check}")
    ratio = ours["step"] / native["step"]
    verdict = "met" if ratio <= MOST_TIME else "missed"
    print(f"Step time: {ratio:.3f}x, for ≤ {MOST_TIME}x: {verdict}")
    return all(checks.values())


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--run", chosen]:
            print(json.dumps(train(chosen)))
        case [path] if Path(path).is_file():
            sys.exit(not compare(Path(path)))
        case _:
            sys.exit(__doc__)
