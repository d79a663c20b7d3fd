"""Export to ONNX, the format that other runtimes and languages can run."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from enum import IntEnum
from typing import Any

from tinyreg import _absent
from tinyreg.serialization import files
from tinyreg.utils._optional import optional

__all__ = ["Dim", "ExportError", "ONNXProgram", "TrainingMode", "export", "is_in_onnx_export"]

_exporting = ContextVar("exporting", default=False)


class ExportError(RuntimeError):
    """The model does something that its ONNX file would not repeat."""


class TrainingMode(IntEnum):
    """The values of PyTorch's `training` option. Only EVAL is supported."""

    EVAL, PRESERVE, TRAINING = range(3)


class Dim:
    """A free axis in `dynamic_shapes`. A file cannot state bounds, so they have no effect."""

    AUTO = DYNAMIC = ""
    STATIC = None

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        self.__name__ = name


class ONNXProgram:
    """An exported model, as `export` returns it."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    @property
    def model_proto(self) -> Any:
        """A copy of the model, as an `onnx.ModelProto`."""
        return optional("onnx").load_from_string(self._content)

    def optimize(self) -> None:
        """No effect: ONNX Runtime optimizes the graph when it loads the file."""

    def save(self, destination: Any) -> None:
        """Write the model to a path or a file."""
        files.write(destination, self._content)


def is_in_onnx_export() -> bool:
    """Whether `export` is running, so that a model can skip what ONNX lacks."""
    return _exporting.get()


def export(
    model: Any,
    args: Any = (),
    f: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamic_axes: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    **options: Any,
) -> ONNXProgram:
    """Export `model(*args, **kwargs)` in eval mode, and write it to the path or file `f` if given.

    The tensors among the arguments become the file's inputs. Their first axis is free, unless
    `dynamic_axes` or `dynamic_shapes` says which axes are. The file is written only after ONNX
    Runtime has given the model's results on other inputs.
    """
    # Imported on use, so that `import tinyreg` does not pay for the table of ops.
    from tinyreg.onnx import exporting, signature

    signature.check_options(options)
    call = signature.Call(model, args, kwargs, input_names or ())
    axes = call.free_axes(dynamic_axes, dynamic_shapes, output_names or ())
    token = _exporting.set(True)
    try:
        program = ONNXProgram(exporting.convert(call, axes, output_names or (), opset_version))
    finally:
        _exporting.reset(token)
    if f is not None:
        program.save(f)
    return program


_absent.explain(__name__)
