"""Whether anything may be replayed now."""

import sys
import threading

from tinyreg._arguments import flag


class _State(threading.local):
    # False inside a call that may yet be replayed as a whole, whose parts need no recordings.
    outermost = True


state = _State()
_enabled = True
_monitoring = getattr(sys, "monitoring", None)  # what debuggers use since Python 3.12


def set_capture(enabled: bool) -> None:
    """Switch replays on or off, in all threads. They change nothing but the speed."""
    global _enabled
    _enabled = flag(enabled, "enabled")


def is_enabled() -> bool:
    """What `set_capture` was last given."""
    return _enabled


def obstacle() -> str | None:
    """Why everything runs eagerly at present, or None."""
    if not _enabled:
        return "set_capture(False) is in force"
    if sys.gettrace() or (_monitoring and (_monitoring.get_tool(0) or _monitoring.get_tool(1))):
        return "a debugger or a coverage tool is running"
    return None
