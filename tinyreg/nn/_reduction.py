"""The helper with which hand-written losses read `size_average` and `reduce`."""

from tinyreg import _absent
from tinyreg.nn.functional.reduction import Flag, chosen


def legacy_get_string(size_average: Flag, reduce: Flag, emit_warning: bool = True) -> str:
    """The reduction that the two flags name. It never warns."""
    return chosen("mean", size_average, reduce)


_absent.explain(__name__)
