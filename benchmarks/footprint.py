"""Time to the first step of a new process, with and without compiling, and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from networks import SMALL, WIDE

WORKLOADS = [*SMALL[:3], WIDE[0]]


def peak_megabytes():
    """On Linux. Unlike `ru_maxrss`, this owes nothing to the parent process."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def train(name, workload, epochs):
    T = __import__(name)
    model, optimizer = workload.build(T)
    x, y = map(T.from_numpy, workload.data())
    loss = T.nn.CrossEntropyLoss()
    if name == "tinyreg":
        options = {"epochs": epochs, "batch_size": workload.batch, "progress": False}
        T.fit(model, (x, y), loss=loss, optimizer=optimizer, **options)
        return
    for _ in range(epochs):
        for rows in T.randperm(len(x)).split(workload.batch):
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows]).backward()
            optimizer.step()


def child(name, index, epochs, batches):
    train(name, WORKLOADS[int(index)]._replace(batches=int(batches)), int(epochs))
    print(json.dumps([time.time(), peak_megabytes()]))


def measure(*arguments, **environment):
    """Seconds from starting a process until it has trained, and its peak memory."""
    start = time.time()
    command = [sys.executable, __file__, *map(str, arguments)]
    output = subprocess.check_output(command, env=os.environ | environment)
    end, megabytes = json.loads(output)
    return end - start, megabytes


def main():
    print("| Workload | cold, s | warm, s | PyTorch's | peak memory, MB | PyTorch's |")
    print("|---" * 6 + "|")
    for index, workload in enumerate(WORKLOADS):
        with tempfile.TemporaryDirectory() as empty:
            cold = measure("tinyreg", index, 1, 1, NUMBA_CACHE_DIR=empty)[0]
        measure("tinyreg", index, 1, 10)  # fills the kernel cache
        seconds = [measure(name, index, 1, 1)[0] for name in ("tinyreg", "torch")]
        memory = [measure(name, index, 5, 10)[1] for name in ("tinyreg", "torch")]
        print(
            f"| {workload} | {cold:.1f} | {seconds[0]:.2f} | {seconds[1]:.2f} "
            f"| {memory[0]:.0f} | {memory[1]:.0f} |"
        )
    print(f"\n{WORKLOADS[0]}, in epochs of 100 batches:")
    before = measure("tinyreg", 0, 1, 100)[0]
    for epochs in (1_000, 10_000):
        seconds, megabytes = measure("tinyreg", 0, epochs, 100)
        each = (seconds - before) / epochs * 1e4
        print(f"{epochs * 100:>9,} steps: {each:.1f} µs each, {megabytes:.0f} MB")


if __name__ == "__main__":
    child(*sys.argv[1:]) if sys.argv[1:] else main()
