"""Scripts from start to exit with an empty kernel cache, over PyTorch's time.

Without arguments, this times the README's first example. PyTorch has no `fit`, so it only loads the
same data and trains the same network for one epoch, without the recipe.
"""

import argparse
import re
import tempfile
from pathlib import Path

from scripts import seconds

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n(.*?)```", README, re.DOTALL)[1]
EXAMPLE_IN_PYTORCH = """
import torch
from sklearn.datasets import load_digits
from torch import nn, optim

x, y = load_digits(return_X_y=True)
x, y = torch.tensor(x / 16, dtype=torch.float32), torch.tensor(y)
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = optim.Adam(model.parameters())
for rows in torch.randperm(200).split(20):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
    optimizer.step()
"""


def compare(name, ours, theirs, runs):
    """Print the fastest times of two commands, each a script and Python's switches."""
    times = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (seconds(*ours, NUMBA_CACHE_DIR=cache)[0] for _ in range(2))
        times.append((cold, warm, seconds(*theirs)[0]))
    cold, warm, peer = map(min, zip(*times, strict=True))
    print(f"| {name} | {cold:.1f} | {warm:.1f} | {peer:.1f} | {cold / peer:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", type=Path, help="PyTorch scripts to time instead")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each contestant")
    options = parser.parse_args()
    print("| Script | cold, s | warm, s | PyTorch, s | cold over PyTorch |\n|---|---|---|---|---|")
    if not options.scripts:
        compare("README", [EXAMPLE, "-c"], [EXAMPLE_IN_PYTORCH, "-c"], options.runs)
    for script in options.scripts:
        compare(script.name, [script, "-m", "tinyreg"], [script], options.runs)


if __name__ == "__main__":
    main()
