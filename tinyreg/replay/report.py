"""`explain`: what was replayed, and why the rest was not."""

from typing import Any

from tinyreg.replay import switches
from tinyreg.replay.replayer import MISSES, WARM_UP, Replayer, replayers
from tinyreg.replay.world import World


class Text(str):
    """Shows as it reads, at a prompt and in a notebook."""

    __repr__ = str.__str__


def explain(subject: Any) -> str:
    """Say what was replayed of a model, an optimizer or an attachment, and what stops the rest.

    A line about an obstacle names the attribute, or the line of code.
    """
    is_model, is_attachment = hasattr(subject, "named_modules"), hasattr(subject, "replayers")
    if not (is_model or is_attachment or hasattr(subject, "param_groups")):
        raise TypeError(f"explain takes a model or an optimizer, not {subject!r:.60}")
    name, own = type(subject).__name__, replayers.get(id(subject), Replayer())
    notes = subject.replayers if is_attachment else own.notes
    found = {name: own} | {f"{name} in {step}": note for step, note in notes.items()}
    for path, layer in subject.named_modules() if is_model else ():
        if path and id(layer) in replayers:
            found[f"{name}.{path}"] = replayers[id(layer)]
    lines = [f"{label}: {status}" for label, each in found.items() if (status := _status(each))]
    if reason := switches.obstacle():
        lines.insert(0, f"Everything runs eagerly now, because {reason}")
    elif not lines and (reason := World({"self": subject}).obstacle):
        lines = [f"{name}: eager, because {reason}"]
    waiting = f"{name}: eager so far, as recording begins after {WARM_UP + MISSES} calls"
    return Text("\n".join(lines) or waiting)


def _status(replayer: Replayer | str) -> str:
    if isinstance(replayer, str):
        return replayer
    done = f"replayed {replayer.replays} times" if replayer.replays else ""
    if not replayer.obstacle:
        cause = replayer.changing()
        return f"{done and done + ', and at times '}eager, because {cause}" if cause else done
    return f"{done and done + ', and then '}eager, because {replayer.obstacle}"
