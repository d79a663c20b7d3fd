"""Finished trials on disk, each under a digest of everything that decided its result."""

import os
from pathlib import Path

from tinyreg.reach import digest
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.old_trials import OldTrials
from tinyreg.selection.running.trials import Problem, Trial
from tinyreg.selection.splitting.folds import Fold
from tinyreg.serialization import load, save
from tinyreg.training import History

FORMAT = 2  # change it when a release changes what a trial gives, or how it is stored


class Store:
    """A folder of trials. Any number of studies may share one."""

    def __init__(self, folder: str | os.PathLike[str], problem: Problem) -> None:
        self.folder, self.problem = Path(folder), problem
        self.folder.mkdir(parents=True, exist_ok=True)
        self._shared = digest([FORMAT, problem.x, problem.y, problem.loss, problem.curves])
        self._unlabeled = [] if problem.unlabeled is None else [digest(problem.unlabeled)]
        self._old = OldTrials(self.folder, problem)

    def path(self, candidate: Candidate, fold: Fold) -> Path | None:
        """Where this trial belongs, or None if it cannot even be set up."""
        try:
            made = self.problem.set_up(candidate, fold)
        except Exception:  # the trial will report it
            return None
        settings = candidate.regularizers, candidate.epochs, candidate.batch_size
        causes = [made, settings, fold, self._shared, *self._unlabeled * candidate.uses_unlabeled]
        path = self.folder / f"trial-{digest(causes)}.safetensors"
        return path if path.exists() else self._old.find(made, settings, fold) or path

    @staticmethod
    def read(path: Path) -> Trial | None:
        """The trial in a file, or None if that is missing or damaged."""
        try:
            saved = load(path)
        except (FileNotFoundError, RuntimeError):
            return None
        history = History(saved["history"])
        vars(history).update(saved["about"])
        return Trial(saved["outputs"], saved["state"], history, saved["seed"])

    @staticmethod
    def write(path: Path, trial: Trial) -> None:
        """Keep a trial, unless it failed: the cause may be gone next time."""
        if not trial.failure:
            save(trial._asdict() | {"about": vars(trial.history)}, path)
