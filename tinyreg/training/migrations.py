"""Reads the checkpoints of tinyreg 0.1 and 0.2, which describe their run in less detail."""

import re
from typing import Any

from tinyreg.training.identity import DATA, Record, summary

_NUMBER = re.compile(r"(?<![\w.])-?\d[\d.]*(?:e[-+]?\d+)?")


def from_version_1(saved: dict[str, Any], now: Record) -> dict[str, Any]:
    """Convert a checkpoint to today's format. Facts that it lacks are assumed to match `now`."""
    weights = {
        f"model.{name}": summary(tensor)
        for name, tensor in saved["parts"]["model"].items()
        if now["facts"].get(f"model.{name}") == "<Parameter>"
        and not saved["first_facts"].get(f"model.{name}", "trainable").startswith("trainable")
    }
    first, last = (
        {"facts": _facts(old, now["facts"]), "weights": weights, "loaded": []}
        for old in (saved["first_facts"], saved["first_facts"] | saved["last_facts"])
    )
    return saved | {"first": first, "last": last}


def _facts(old: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    """Today's facts, except where an old one contradicts them."""
    facts = dict(now)
    for name, fact in old.items():
        if now.get(name) == "<SparseRows>":  # its digest was that of the dense matrix
            continue
        if name.startswith(DATA) and ", digest " in fact and f"<{fact}>" not in now.values():
            facts[name] = f"<{fact}>"  # a loader's tensors had other names
        elif name in now and not _agrees(fact, name, now):
            facts[name] = fact
    return facts


def _agrees(old: str, name: str, now: dict[str, str]) -> bool:
    new = now[name]
    if old == "a mapping" or new.startswith(("the same as", "computed", "a generator", "a time")):
        return True
    if " of shape " in old:
        trainable = now.get(f"{name}.requires_grad") == "True"
        shape = now.get(f"{name}.values", new).lstrip("<").removeprefix("the same as")
        agrees = shape.startswith(old.removeprefix("trainable ")) or " of shape " not in shape
        return trainable == old.startswith("trainable") and (agrees or "digest" not in shape)
    if ", using " in old:
        # Python 3.14 keeps small integers elsewhere, so a file that it wrote lacks them.
        before = set(_NUMBER.findall(old.partition(", using ")[2]))
        after = set(_NUMBER.findall(new.partition(", digest")[0].partition(", using ")[2]))
        return not (before - after and after - before)
    if not re.fullmatch(r"None|True|False|[-\d.e+]+|'.*'|\d+ items", old):
        kind = old.removeprefix("a ").partition(" with ")[0]
        return name.endswith(".sampler") or not new.startswith("<") or _is_named(new, kind)
    return new.partition(", digest")[0].rstrip("…") in (old, old[:40])


def _is_named(fact: str, name: str) -> bool:
    return fact.strip("<>").partition(",")[0] == name
