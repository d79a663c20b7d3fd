"""The base of layers that only hold the settings of a function."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.nn.module import Module
from tinyreg.reach import is_ours


@dataclass_transform(eq_default=False)
class Thin(Module):
    """`class Softmax(Thin, function=F.softmax)` with the field `dim: int` is a complete layer.

    The fields are the constructor's arguments, and `forward` passes them on by name, with
    `training` if the function takes it. The most used layers define their own `forward`, which is
    faster.
    """

    _function: ClassVar[Callable[..., Tensor]]
    _settings: ClassVar[list[str]]

    def __init_subclass__(cls, function: Callable[..., Tensor] | None = None) -> None:
        if is_ours(cls):  # a user's annotations are not fields
            dataclasses.dataclass(cls, eq=False, repr=False, match_args=False)
            cls.__init__ = checks_flags(cls.__init__)  # type: ignore[method-assign]
            cls._settings = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
        if function:
            cls._function = staticmethod(function)
            if "training" in inspect.unwrap(function).__code__.co_varnames:
                cls._settings.append("training")

    def __post_init__(self) -> None:
        """Check the settings."""

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        settings = {name: getattr(self, name) for name in self._settings}
        return type(self)._function(*args, **kwargs, **settings)
