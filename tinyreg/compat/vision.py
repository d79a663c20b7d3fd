"""`torchvision`: its transforms are tinyreg's, and the rest imports but refuses to be used.

Scripts often import `datasets` or `models` on a path that they do not take.
"""

from types import ModuleType
from typing import Any, NoReturn

from tinyreg import transforms


class _Absent(ModuleType):
    """Stands for any module, class or function of torchvision."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _Absent(f"{self.__name__}.{name}"))

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"tinyreg has no {self.__name__}: of torchvision it offers only the transform classes. "
            "Load data as arrays into a TensorDataset, and build models from torch.nn"
        )

    __mro_entries__ = __call__  # a subclass is a use too


torchvision = _Absent("torchvision")
vars(torchvision)["transforms"] = transforms
TRANSFORMS_SUBMODULES = {
    "v2": transforms,
    "functional": _Absent("torchvision.transforms.functional"),
}
