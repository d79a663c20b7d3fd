"""Finds out, by trying it, whether a score may be taken over several networks' outputs at once."""

from typing import Any

import numpy as np

from tinyreg._nested import leaves, rebuild
from tinyreg.selection.scoring.scores import Score
from tinyreg.selection.splitting.rows import count, take

ROUNDING = 1e-5  # the relative error of a score in float32


def runs_to_score(
    score: Score, outputs: Any, targets: Any, runs: list[np.ndarray]
) -> list[np.ndarray]:
    """The runs that must be scored one by one, or none if all rows can be scored together.

    A run is left out if its targets allow no score, whatever the outputs.
    """
    if score.is_known_mean or len(runs) == 1:
        return []
    thirds = np.array_split(np.arange(count(outputs)), min(count(outputs), 3))
    by_output = [_probes(output, thirds) for output in leaves(outputs)]
    probes = [rebuild(outputs, probe) for probe in zip(*by_output, strict=True)]

    def scores(parts: list[np.ndarray]) -> np.ndarray:
        return np.array(
            [[score.or_nan(*take((probe, targets), p)) for p in parts] for probe in probes]
        )

    together = np.array([score.or_nan(probe, targets) for probe in probes])
    mean = np.average(scores(thirds), axis=1, weights=[len(third) for third in thirds])
    if _range(together) and np.allclose(mean, together, rtol=ROUNDING, atol=0, equal_nan=True):
        return []
    apart = scores(runs)
    defined = np.isfinite(apart).any(axis=0)
    if not defined.any():
        score(outputs, targets)  # a mistake in the user's function raises its own error here
    if not defined.any() or _range(apart) < ROUNDING * _range(together):
        raise ValueError(
            f"no fold can be given a {score.name} of its own, and that of several networks' "
            "outputs together would mislead: hold out more rows at a time, with every class among "
            "them (as cv=5 does), or use a score that is a mean over rows"
        )
    # A score that means something for a lone row, as a root of squared errors does, sets each
    # output against its own target. After leave-one-out it can only be taken over all rows.
    if all(len(run) == 1 for run in runs):
        return []
    return [run for run, kept in zip(runs, defined, strict=True) if kept]


def _probes(outputs: np.ndarray, parts: list[np.ndarray]) -> list[np.ndarray]:
    """Real outputs and made-up ones. In the last two, each part has an offset, as networks do."""
    random = np.random.default_rng(0)
    noise = random.normal(size=outputs.shape)
    for part in parts:
        noise[part] += random.normal(size=outputs.shape[1:])
    probes = outputs, random.permutation(outputs), noise, 1 / (1 + np.exp(noise))
    return [probe.astype(outputs.dtype) for probe in probes]


def _range(scores: np.ndarray) -> float:
    """The most that any score depends on the probe, which runs along the first axis."""
    finite = np.where(np.isfinite(scores), scores, np.nan)
    return float(np.nan_to_num(np.fmax.reduce(finite) - np.fmin.reduce(finite)).max())
