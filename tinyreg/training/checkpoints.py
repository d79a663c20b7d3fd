"""Saves a run as it goes, and continues it only if it is the same run."""

import os
import time
from pathlib import Path
from typing import Any

from tinyreg.ops.random.streams import Generator
from tinyreg.serialization import load, save
from tinyreg.training.identity import Identity, Record
from tinyreg.training.migrations import from_version_1

VERSION = 2
PAUSE_SECONDS = 0.5  # between saves; longer if saving would take over a twentieth of the time
SHOWN = 5  # differences that a refusal lists


class Checkpoint:
    """`parts` are what changes in a run, and its `identity` is what must not."""

    def __init__(
        self, path: str | os.PathLike[str], parts: dict[str, Any], identity: Identity
    ) -> None:
        self.path, self.identity, self._due = Path(path), identity, 0.0
        self.parts = {name: part for name, part in parts.items() if part is not None}
        self._saved: dict[str, Any] | None = None  # the parts in the file, until they are put back
        self._written = False
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"the folder for the checkpoint {self.path} does not exist")

    def open(self, epochs: int, anyway: bool) -> None:
        """Read the file, if there is one, and raise if it is not this run's."""
        self.first = now = self.identity.record()
        if not self.path.exists():
            return
        saved = load(self.path)
        if not isinstance(saved, dict) or "checkpoint_version" not in saved:
            raise ValueError(f"{self.path} is not a checkpoint of fit: choose another path")
        if saved["checkpoint_version"] > VERSION:
            raise ValueError(f"{self.path} comes from a newer tinyreg: upgrade to continue it")
        if saved["checkpoint_version"] == 1:
            saved = from_version_1(saved, now)
        changes = list(dict.fromkeys(self.identity.changes(now, saved["first"], saved["last"])))
        if changes and not anyway:
            more = f"; and {len(changes) - SHOWN} more" if len(changes) > SHOWN else ""
            raise ValueError(
                f"{self.path} belongs to another run, where {'; '.join(changes[:SHOWN])}{more}. "
                "To start afresh, choose another path or delete the file. To go on from its "
                "weights, optimizer and scheduler with this code and data, pass resume_anyway=True"
            )
        if (held := saved["parts"]["regularizer state"]["epoch"]) > epochs:
            raise ValueError(
                f"{self.path} holds {held} epochs, which cannot be taken back to epochs={epochs}: "
                f"ask for at least {held} to go on from it, or choose another path to start afresh"
            )
        self._saved = saved["parts"]
        if not (changes or saved["checkpoint_version"] == 1):
            self.first = _carried_over(saved["first"], now)

    def resume(self) -> None:
        """Put the saved state back, if there is any."""
        saved, self._saved = self._saved or {}, None
        for name, part in self.parts.items():
            if name in saved and isinstance(part, Generator):
                part.state[:] = saved[name]
            elif name in saved:
                part.load_state_dict(saved[name])
        self._written = bool(saved)

    def save(self, last: bool) -> None:
        """Call this between epochs. It writes if this is the last one, or if a save is due."""
        start = time.monotonic()
        if last or start >= self._due:
            parts = {
                name: part.state if isinstance(part, Generator) else part.state_dict()
                for name, part in self.parts.items()
            }
            now = self.identity.record(with_data=False)
            self._write(parts, now | {"facts": self.first["facts"] | now["facts"]})
            self._due = start + max(PAUSE_SECONDS, 20 * (time.monotonic() - start))

    def close(self) -> None:
        """Note how the run left its objects, so that a later call may bring the very same ones."""
        if self._written:
            self._write(load(self.path)["parts"], self.identity.record())

    def _write(self, parts: dict[str, Any], last: Record) -> None:
        records = {"first": self.first, "last": last}
        save({"checkpoint_version": VERSION, **records, "parts": parts}, self.path)
        self._written = True


def _carried_over(first: Record, now: Record) -> Record:
    """The record of a run's start, with the facts that only this Python or tinyreg can give."""
    new = {name: fact for name, fact in now["facts"].items() if "compiles it" in name}
    return first | {"facts": new | first["facts"]}
