"""What one cell stands for, however it is spelled."""

import math
import numbers
import re
import unicodedata
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

_TRUTHS = {"true": 1, "false": 0}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
_MARK = re.compile(
    r"[^\w+]*|_+|#\D\S*[!?]"  # punctuation alone, or a spreadsheet's error such as #DIV/0!
    r"|\W*(n\W?[adkr]|na[nt]|none|null|nil|unk|unknown|missing|blank|no data|not [a-z]+)\W*",
    re.IGNORECASE,
)


def is_missing(cell: Any) -> bool:
    """Whether a cell is None, NaN, or pandas' NA or NaT."""
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")  # pandas is optional


def is_gap(value: Any) -> bool:
    """Whether a parsed cell is missing, or is a mark that people type for that, such as "?"."""
    return value is None or (isinstance(value, str) and bool(_MARK.fullmatch(value)))


def parse(cell: Any) -> Any:
    """A cell as None, a number, a naive datetime in UTC, a timedelta, or normalized text."""
    if isinstance(cell, str):
        return _parse_text(cell)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return cell.astype(f"{cell.dtype.kind}8[us]").item()
    if is_missing(cell):
        return None
    if isinstance(cell, numbers.Integral | np.bool_):
        return int(cell)
    if isinstance(cell, numbers.Real | Decimal):
        number = float(cell)
        return None if math.isnan(number) else int(number) if number.is_integer() else number
    if isinstance(cell, datetime):
        return cell.astimezone(UTC).replace(tzinfo=None) if cell.tzinfo else cell
    if isinstance(cell, date):
        return datetime(cell.year, cell.month, cell.day)
    if isinstance(cell, timedelta):
        return cell
    if hasattr(cell, "start_time"):  # a pandas Period
        return cell.start_time
    return _parse_text(cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell))


def _parse_text(text: str) -> Any:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
        text = text.strip("\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}")
    text = " ".join(text.split())
    if _NUMBER.fullmatch(text):
        # A long identifier would lose digits as a float.
        return int(text) if text.isdecimal() and len(text) < 100 else parse(float(text))
    if text[4:5] == "-":
        try:
            return parse(datetime.fromisoformat(text + "-01" if len(text) == 7 else text))
        except (ValueError, OverflowError):
            return text
    return _TRUTHS.get(text.lower(), text or None)


def kind_of(value: Any) -> str:
    """Whether a parsed cell belongs in a column of text, dates, durations or numbers."""
    if isinstance(value, str):
        return "text"
    if isinstance(value, datetime):
        return "dates"
    return "durations" if isinstance(value, timedelta) else "numbers"


def as_float(value: Any) -> float:
    """A parsed number, date or duration as a float. Times count in seconds, and dates from 1970."""
    if isinstance(value, datetime):
        value -= datetime(1970, 1, 1)
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1) / 1e6
    return float(value)
