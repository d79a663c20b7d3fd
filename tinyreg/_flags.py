"""The checks of flags, which are in `_arguments.py`."""

from tinyreg._arguments import FLAG_ANNOTATIONS, checks_flags, flag

__all__ = ["FLAG_ANNOTATIONS", "checks_flags", "flag"]
