"""Operations on tensors, a family to a file, each forward rule beside its derivative.

A name with a leading underscore is an op (see `autograd.op`), which rules may call on bare arrays.
The public function beside it checks and converts the arguments.
"""

from collections.abc import Callable
from typing import Any

Op = Callable[..., Any]  # mypy needs this on an op that a rule names before it is defined
