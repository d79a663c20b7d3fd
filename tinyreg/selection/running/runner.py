"""Runs trials in parallel. Their results never depend on the number or the kind of workers."""

import contextlib
import copy
import dataclasses
import operator
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

from tinyreg._arguments import checks_flags
from tinyreg.nn import Module
from tinyreg.ops.random import streams
from tinyreg.regularizers import Regularizer, Site
from tinyreg.regularizers.protocol import flatten
from tinyreg.regularizers.runtime.recipes import require_use_of_unlabeled
from tinyreg.replay import set_capture, switches
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.running.cores import ONE_THREAD_EACH, CorePinning, workers
from tinyreg.selection.running.probe import ingredients, suits_threads
from tinyreg.selection.running.trials import Problem, Trial, build, isolated, own_copy
from tinyreg.selection.splitting.folds import Fold, Splits, split
from tinyreg.selection.storage import Store
from tinyreg.training.arrays import Converter
from tinyreg.training.progress import Progress
from tinyreg.training.scoring import Scorer
from tinyreg.training.unlabeled import as_tables

Job = tuple[Candidate, Fold]

STEPS_WORTH_PROCESSES = 50_000  # fewer uncaptured steps are over before new processes pay off


class Runner:
    """Trains candidates on the folds of one data set. The arguments are those of `select`."""

    _probed: tuple[Any, ...] = ()  # the ingredients that were found to suit threads

    @checks_flags
    def __init__(
        self,
        make_model: Callable[[], Module],
        data: Any,
        *,
        loss: Any,
        validation: Any = None,
        unlabeled: Any = None,
        cv: Any = None,
        groups: Any = None,
        repeats: int = 1,
        seed: int | None = None,
        n_jobs: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        capture: bool | None = None,
        progress: bool | None = None,
        curves: bool = False,
    ) -> None:
        if checkpoint is not None and seed is None:
            raise ValueError("a study can only continue the same trials: pass seed= as well")
        Scorer(own_copy(loss), {})  # refuses what is no loss
        self.seed = streams.current.generator.draw_seed() if seed is None else operator.index(seed)
        make_model = isolated(make_model, self.seed)
        self.specimen = build(make_model, self.seed)
        self.converter = Converter(self.specimen, loss)
        self.splits = split(self.converter, data, self.seed, validation, cv, groups, repeats)
        self.problem = Problem(make_model, self.splits.x, self.splits.y, loss, capture, curves)
        if unlabeled is not None:
            self.problem.unlabeled = as_tables(unlabeled, self.converter, self.splits.x)
        self.store = None if checkpoint is None else Store(checkpoint, self.problem)
        self.n_jobs, self.progress = n_jobs, progress
        self._bar: Progress | None = None
        self._done = self._steps = 0

    def require_use_of_unlabeled(self, recipes: Any) -> None:
        """Raise if there are unlabelled rows, and nothing in these recipes would use them."""
        if self.problem.unlabeled is not None:
            require_use_of_unlabeled(flatten(recipes))

    def on(self, splits: Splits) -> Self:
        """A runner with the same settings, for other rows."""
        other = copy.copy(self)
        other.splits = splits
        other.problem = dataclasses.replace(self.problem, x=splits.x, y=splits.y)
        other.store = self.store and Store(self.store.folder, other.problem)
        return other

    def run(self, candidates: Sequence[Candidate], folds: Sequence[Fold] = ()) -> list[list[Trial]]:
        """For each candidate, its trial on each fold."""
        folds = folds or self.splits.folds
        trials = self.run_jobs([(candidate, fold) for candidate in candidates for fold in folds])
        return [trials[start : start + len(folds)] for start in range(0, len(trials), len(folds))]

    def run_jobs(self, jobs: Sequence[Job]) -> list[Trial]:
        """The trial of each pair of a candidate and a fold."""
        paths = [self.store and self.store.path(*job) for job in jobs]
        trials = {
            i: self.problem.restored(jobs[i][0], kept)
            for i, path in enumerate(paths)
            if path and (kept := Store.read(path))
        }
        pending = {i: job for i, job in enumerate(jobs) if i not in trials}
        with self.expecting(len(jobs)), contextlib.closing(self._dispatch(pending)) as finished:
            if self._bar is not None:  # a search learns only at its end how many trials remain
                self._bar.total = max(self._bar.total, self._done + len(jobs))
            self._advance(len(trials))
            for index, trial in finished:
                trials[index] = trial
                if path := paths[index]:
                    Store.write(path, trial)
                self._advance(1)
        return [trials[index] for index in range(len(jobs))]

    @contextlib.contextmanager
    def expecting(self, total: int) -> Iterator[None]:
        """Show one progress bar for `total` trials, however many calls run them."""
        if self._bar is not None:
            yield
            return
        try:
            with Progress(total, "trial", self.progress) as self._bar:
                yield
        finally:
            self._bar, self._done = None, 0

    def _advance(self, count: int) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(self._done, {})

    def _dispatch(self, jobs: dict[int, Job]) -> Generator[tuple[int, Trial], None, None]:
        self._steps += sum(
            c.epochs * len(f.train) // (c.batch_size or 32) for c, f in jobs.values()
        )
        # Replayed steps release the interpreter's lock. Others need processes, or one worker.
        brief = self._steps < STEPS_WORTH_PROCESSES or len(jobs) < 2
        halt = _Halt()
        problem = dataclasses.replace(self.problem, extras=[halt])
        with ONE_THREAD_EACH:
            threads = len(jobs) > 1 and self._suit_threads(jobs.values())
            pool, pinning = workers(self.n_jobs, threads=threads, alone=brief and not threads)
            work = partial(_work, problem, pinning, _CaptureSwitch())
            try:
                yield from pool(partial(work, *item) for item in jobs.items())
            finally:
                halt.due = True

    def _suit_threads(self, jobs: Iterable[Job]) -> bool:
        """Probe each candidate that brings something new, however many workers there are."""
        if self.problem.capture is not None:
            return self.problem.capture
        if switches.obstacle():
            return False
        for candidate, fold in {id(job[0]): job for job in jobs}.values():
            known = set(map(id, self._probed))
            if new := [part for part in ingredients(candidate) if id(part) not in known]:
                if not suits_threads(self.problem, candidate, fold):
                    return False
                self._probed += tuple(new)
        return True


class _CaptureSwitch:
    """Carries the setting of `set_capture` into any process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return set_capture, (switches.is_enabled(),)


class _Halt(Regularizer):
    """Ends the trials of an interrupted study. Threads cannot be killed, and would train on."""

    due: bool = False

    def end_epoch(self, site: Site, validation_loss: float | None) -> bool:
        return self.due


def _work(
    problem: Problem, pinning: CorePinning | None, _switch: object, index: int, job: Job
) -> tuple[int, Trial]:
    if pinning:
        pinning.pin_this_thread()
    with ONE_THREAD_EACH:  # this may be another process
        return index, problem.attempt(*job)
