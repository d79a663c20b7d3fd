"""Generated models, loops and changes in the middle of a run: no program can tell a replay."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.replay import loops
from tests.replay.observing import assert_unnoticed
from tinyreg.reach.snapshot import Snapshot
from tinyreg.replay import backward, forward, updates, values

EXAMPLES = 20 * settings.default.max_examples


def plan_from(random):
    def pick(table):
        return random.choice(list(table))

    return loops.Plan(
        entry=pick(loops.ENTRIES),
        blocks=tuple(pick(loops.BLOCKS) for _ in range(random.randrange(4))),
        head=pick(loops.HEADS),
        batch=pick(loops.BATCHES),
        use=random.choice(["plain", pick(loops.USES)]),
        late=pick(loops.USES),
        optimizer=pick(loops.OPTIMIZERS),
        change=pick(loops.CHANGES),
        when=random.randrange(1, 8),
    )


def search():
    """For each kind of replay, the share of the examples in which one happened."""
    counts = Counter()

    # Hypothesis's own choices favour the first entries of each table, and these are uniform.
    @settings(max_examples=EXAMPLES)
    @given(st.randoms(use_true_random=True).map(plan_from))
    def check(plan):
        counts.update(["examples", *assert_unnoticed(plan)])

    check()
    return {kind: count / counts["examples"] for kind, count in counts.items()}


def test_no_generated_program_can_tell_a_replay_from_eager_mode():
    shares = search()
    assert min(shares["forward"], shares["backward"], shares["update"]) > 0.5, shares


def after(kind, name, spoil):
    def patch(monkeypatch):
        method = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda self, *args: (method(self, *args), spoil(self))[0])

    return patch


def always_the_same_arrays(self):
    self._last = self._last or tuple(map(np.empty, self._shapes, self._dtypes))
    return list(self._last)


FAULTS = {
    "changes go unseen": lambda patch: patch.setattr(Snapshot, "holds", lambda self: True),
    "inputs count as distinct": lambda patch: patch.setattr(values, "sharing", lambda x: (x, None)),
    "gradients share memory": lambda patch: patch.setattr(
        backward.Backward, "fresh_results", always_the_same_arrays
    ),
    "errors undo nothing": after(forward.Recording, "__init__", lambda r: r._backups.clear()),
    "edits of weights go unseen": after(updates.Update, "__init__", lambda u: u._edited.clear()),
    "gradients go astray": after(backward.Backward, "record", lambda b: b.reached.reverse()),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_search_finds_a_spoiled_replay(fault, monkeypatch):
    FAULTS[fault](monkeypatch)
    with pytest.raises(AssertionError, match="differs"):
        search()
