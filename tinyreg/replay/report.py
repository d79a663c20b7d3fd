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
    if hasattr(subject, "named_modules"):
        parts = [(name, replayers.get(id(m))) for name, m in subject.named_modules() if name]
    elif hasattr(subject, "param_groups") or hasattr(subject, "replayers"):
        parts = list(getattr(subject, "replayers", {}).items())
    else:
        raise TypeError(
            f"explain takes a model, an optimizer or an attachment, not {subject!r:.60}"
        )
    name, own = type(subject).__name__, replayers.get(id(subject))
    lines = [f"Everything runs eagerly now: {reason}."] if (reason := switches.obstacle()) else []
    lines += (f"{name} {note}" for note in (own.notes.values() if own else ()))
    if own and (own.replays or own.obstacle):
        lines.append(f"{name}: {_status(own)}")
    elif not (hasattr(subject, "replayers") or (own and own.notes)):
        found = World({"self": subject}).obstacle
        waiting = f"eager so far, as recording begins after {WARM_UP + MISSES} calls of one shape"
        lines.append(f"{name}: {f'eager, because {found}' if found else waiting}")
    prefix = "  " if lines else f"{name}, "
    lines += (
        f"{prefix}{part}: {_status(r)}" for part, r in parts if r and (r.replays or r.obstacle)
    )
    return Text("\n".join(lines) or f"{name}: eager so far")


def _status(replayer: Replayer) -> str:
    done = f"replayed {replayer.replays} times" if replayer.replays else ""
    if not replayer.obstacle:
        return done
    return f"{done and done + ', and then '}eager, because {replayer.obstacle}"
