"""The modules that pickles name. Like every documented name, they never move."""

import sys

from tinyreg import _pickled
from tinyreg.serialization import homes, old_pickles

# A name that several of these export belongs to the first.
PUBLIC = [
    f"tinyreg.{name}".rstrip(".")
    for name in (
        *("nn", "nn.functional", "", "optim", "optim.lr_scheduler", "optim.swa_utils"),
        *("regularizers", "transforms", "distributions", "selection", "utils.data"),
        *("autograd", "autograd.functional", "func", "linalg", "random", "special", "testing"),
        *("nn.init", "nn.utils", "nn.utils.parametrizations", "nn.utils.parametrize"),
        *("nn.utils.prune", "nn.utils.rnn", "utils.checkpoint", "amp", "cuda", "cuda.amp"),
        "sparse",
    )
]


def install() -> None:
    """Call this once, when all of tinyreg is imported. `tinyreg.sklearn` does the same itself."""
    homes.publish(*(sys.modules[name] for name in PUBLIC), _pickled)
    old_pickles.answer_for_old_paths()
