"""Reads a pickle of any objects, for `weights_only=False`. PyTorch's names map to tinyreg's."""

import io
import pickle
from typing import Any

from tinyreg.serialization.container import Unreadable
from tinyreg.serialization.pytorch import modules
from tinyreg.serialization.pytorch.tensors import Tensors, refuse_lacking


class ObjectReader(pickle._Unpickler):
    """Built on the unpickler that is written in Python, whose instructions can be replaced."""

    dispatch = pickle._Unpickler.dispatch.copy()
    stack: list[Any]

    def __init__(self, stream: io.BytesIO, tensors: Tensors) -> None:
        super().__init__(stream, encoding="latin1")
        self._tensors = tensors

    def persistent_load(self, pid: Any) -> Any:
        # The older format refers to a module's class in this way, to keep its source beside it.
        return pid[1] if pid[0] == "module" else self._tensors.storage(pid)

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "torch":
            try:
                return super().find_class(module, name)
            except (ImportError, AttributeError) as error:
                raise Unreadable(f"it needs {module}.{name} to be defined ({error})") from None
        if (dotted := f"{module}.{name}") in self._tensors.names:
            return self._tensors.names[dotted]
        refuse_lacking(dotted)
        return modules.counterpart(module, name)

    def _build(self) -> None:
        if modules.is_module_state(state := self.stack[-1]):
            self.stack.pop()
            modules.restore(self.stack[-1], state)
        else:
            pickle._Unpickler.dispatch[pickle.BUILD[0]](self)  # type: ignore[arg-type]

    dispatch[pickle.BUILD[0]] = _build  # type: ignore[assignment]
