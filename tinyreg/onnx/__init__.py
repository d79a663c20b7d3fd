"""Export to ONNX, the format that other runtimes and languages can run."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

from tinyreg import _absent

__all__ = ["Dim", "ExportError", "TrainingMode", "export", "is_in_onnx_export"]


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
) -> None:
    """Write `model(*args, **kwargs)`, in eval mode, to the path or file `f`.

    The tensors among the arguments become the file's inputs. Their first axis is free, unless
    `dynamic_axes` or `dynamic_shapes` says which axes are. The file is written only after ONNX
    Runtime has given the model's results on other inputs.
    """
    # Imported on use, so that `import tinyreg` does not pay for the table of ops.
    from tinyreg.onnx import exporting, signature
    from tinyreg.serialization import files

    if f is None:
        raise TypeError("export needs a path or a file to write to: export(model, args, f)")
    signature.check_options(options)
    call = signature.Call(model, args, kwargs, input_names or ())
    axes = call.free_axes(dynamic_axes, dynamic_shapes, output_names or ())
    files.write(f, exporting.convert(call, axes, output_names or (), opset_version))


def is_in_onnx_export() -> bool:
    """Always False: an export follows the model's ordinary path."""
    return False


_absent.explain(__name__)
