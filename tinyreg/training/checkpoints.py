"""Saves a run's state during training, and resumes from it only if the run is the same."""

import os
import time
from pathlib import Path
from typing import Any

from tinyreg.ops.random.streams import Generator
from tinyreg.serialization import files, load, native
from tinyreg.training.identity import Identity, Record
from tinyreg.training.migrations import from_version_1

VERSION = 2
PAUSE_SECONDS = 0.5  # between saves; longer if saving would take over a twentieth of the time
SHOWN = 5  # the most differences that the error message lists


class Checkpoint:
    """The checkpoint file of one call of `fit`.

    `parts` are the objects whose state is saved and restored, such as the model and the optimizer.
    `identity` describes the code, data and settings, which must match those in the file.
    """

    def __init__(
        self, path: str | os.PathLike[str], parts: dict[str, Any], identity: Identity
    ) -> None:
        self.path, self.identity, self._due = Path(path), identity, 0.0
        self.parts = {name: part for name, part in parts.items() if part is not None}
        self._saved: dict[str, Any] | None = None  # read by `open`, restored by `resume`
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
        """Add the final description of the run's objects to the file.

        A later call of `fit` is then recognized as the same run if it passes these trained objects
        instead of new ones.
        """
        if self._written:
            self._write(load(self.path)["parts"], self.identity.record())

    def _write(self, parts: dict[str, Any], last: Record) -> None:
        records = {"first": self.first, "last": last}
        state = {"checkpoint_version": VERSION, **records, "parts": parts}
        files.write(self.path, native.pack(state))
        self._written = True


def _carried_over(first: Record, now: Record) -> Record:
    """The saved record of the run's start, plus any facts about compiled code that it lacks.

    Bytecode differs between versions of Python, so a file that another version wrote has no such
    facts for this one.
    """
    new = {name: fact for name, fact in now["facts"].items() if "compiles it" in name}
    return first | {"facts": new | first["facts"]}
