"""The manual's tables of covered and absent names agree with the package."""

import functools
import re
from pathlib import Path

import pytest
import torch
import torch.nn.utils.prune

import tinyreg
from tinyreg._absent import Placeholder

MANUAL = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text(encoding="utf-8")
# Where a name that the manual gives without its module may live.
HOMES = """torch torch.Tensor torch.nn torch.nn.functional torch.nn.utils torch.optim
torch.linalg torch.func torch.autograd torch.autograd.functional torch.distributions torch.random
torch.testing torch.utils.data""".split()  # noqa: SIM905


def listed(heading):
    """The names in a section's table. One after "in", "in the" or "of" only says where to look."""
    section = MANUAL.partition(f"# {heading}\n")[2].partition("\n#")[0]
    cells = " ".join(re.findall(r"^\|[^|]*\|(.*)", section, re.M))
    names = re.findall(r"(?<! in )(?<! of )`([\w.]+)`", cells)
    assert len(names) > 10
    return names


def find(library, path):
    return functools.reduce(lambda x, part: getattr(x, part, None), path.split(".")[1:], library)


def ours(name):
    """What tinyreg has at each path where PyTorch has this name."""
    paths = [name] if name.startswith("torch.") else [f"{home}.{name}" for home in HOMES]
    return [find(tinyreg, path) for path in paths if find(torch, path) is not None]


def is_real(found):
    return found is not None and not isinstance(found, Placeholder)


def test_covered_names_are_there():
    in_pytorch = {name: found for name in listed("Covered") if (found := ours(name))}
    assert len(in_pytorch) > 70
    assert not [name for name, found in in_pytorch.items() if not any(map(is_real, found))]


def test_absent_names_are_pytorchs_and_absent():
    wrong = [name for name in listed("Absent") if not ours(name) or any(map(is_real, ours(name)))]
    assert not wrong


def test_placeholders_are_placeholders():
    for name in listed("Placeholders"):
        found = ours(name) or [find(tinyreg, f"torch.{name}")]  # PyTorch imports some on demand
        assert all(isinstance(x, Placeholder) for x in found), name


@pytest.mark.parametrize("home", ["optim", "optim.lr_scheduler"])
def test_every_missing_optimizer_or_scheduler_is_listed(home):
    theirs, own = (find(library, f"torch.{home}") for library in (torch, tinyreg))
    classes = [name for name in theirs.__all__ if isinstance(getattr(theirs, name), type)]
    assert {name for name in classes if not hasattr(own, name)} <= set(listed("Absent"))
