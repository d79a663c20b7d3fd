"""PyTorch's `SummaryWriter`, on the `tensorboard` package's event files."""

import io
import math
import os
import socket
import sys
import time
import warnings
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import numpy as np

from tinyreg import _absent
from tinyreg._tensor import Tensor
from tinyreg.utils._optional import optional

__all__ = ["SummaryWriter"]

# Bins that grow by a tenth on both sides of 0, so that one set suits values of any scale.
_POSITIVE_EDGES = 1e-12 * 1.1 ** np.arange(774)
_EDGES = np.concatenate([-_POSITIVE_EDGES[::-1], [0], _POSITIVE_EDGES])


def _proto(name: str) -> Any:
    return optional(f"tensorboard.compat.proto.{name}_pb2")


def _array(value: Any) -> np.ndarray:
    if isinstance(value, list | tuple):
        return np.array([_array(item) for item in value])
    return value.detach().numpy() if isinstance(value, Tensor) else np.asarray(value)


def _pixels(images: Any, axes: str, columns: int = 8) -> np.ndarray:
    """Images as one RGB or RGBA grid of bytes. Values of other dtypes run from 0 to 1."""
    array, axes = _array(images), axes.upper()
    if array.ndim != len(axes):
        raise ValueError(f"an image of shape {array.shape} does not fit dataformats={axes!r}")
    absent = "".join(axis for axis in "NHWC" if axis not in axes)
    array = np.einsum(f"{absent}{axes}->NHWC", array[(None,) * len(absent)])
    if array.dtype != np.uint8:
        array = (array.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    count, height, width, channels = array.shape
    columns = min(columns, count)
    array = np.pad(array, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    grid = array.reshape(-1, columns, height, width, channels).swapaxes(1, 2)
    return grid.reshape(-1, columns * width, channels).repeat(3 if channels == 1 else 1, 2)


def _png(pixels: np.ndarray) -> bytes:
    optional("PIL.Image").fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _close(files: dict[str, Any]) -> None:
    while files:
        files.popitem()[1].close()


class SummaryWriter:
    """Writes events for TensorBoard into `log_dir`, by default a new folder under `runs`."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        name = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = os.fspath(log_dir or os.path.join("runs", name))
        self._options = max_queue, flush_secs, filename_suffix
        self._files: dict[str, Any] = {}  # by the name of their folder under `log_dir`
        weakref.finalize(self, _close, self._files)  # many scripts never call `close`
        self._file("")
        if purge_step is not None:  # TensorBoard drops earlier runs' events from this step on
            log = _proto("event").SessionLog
            self._event(purge_step, None, session_log=log(status=log.START))

    def _file(self, run: str) -> Any:
        if run not in self._files:
            kind = optional("tensorboard.summary.writer.event_file_writer").EventFileWriter
            self._files[run] = kind(os.path.join(self.log_dir, run), *self._options)
        return self._files[run]

    def _event(self, step: Any, walltime: float | None, run: str = "", **content: Any) -> None:
        walltime = time.time() if walltime is None else walltime
        event = _proto("event").Event(wall_time=walltime, step=int(step or 0), **content)
        self._file(run).add_event(event)

    def _add(self, tag: str, step: Any, walltime: Any, run: str = "", **value: Any) -> None:
        self._event(step, walltime, run, summary={"value": [{"tag": tag, **value}]})

    def _add_number(self, tag: str, value: Any, step: Any, walltime: Any, run: str = "") -> None:
        if (array := _array(value)).size != 1:
            raise ValueError(f"{tag!r} must be one number, not of shape {array.shape}")
        self._add(tag, step, walltime, run, simple_value=float(array.item()))

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
    ) -> None:
        """Add a point to a curve. TensorBoard shows the same curve with or without `new_style`."""
        self._add_number(tag, scalar_value, global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Add a point to each of several curves in one chart. Each curve gets its own folder."""
        for name, value in tag_scalar_dict.items():
            run = f"{main_tag.replace('/', '_')}_{name}"
            self._add_number(main_tag, value, global_step, walltime, run)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
    ) -> None:
        """Add the distribution of some values. Other `bins` are those of `numpy.histogram`."""
        array = _array(values).astype(float).ravel()
        counts, edges = np.histogram(array, _EDGES if str(bins) == "tensorflow" else bins)
        if not (used := np.flatnonzero(counts)).size:
            raise ValueError(f"the histogram {tag!r} is empty")
        first, end = used[0], used[-1] + 1
        # TensorBoard stores right edges only, so an empty bin supplies the leftmost edge.
        histogram = {"bucket": [0, *counts[first:end]], "bucket_limit": edges[first : end + 1]}
        histogram |= {"min": array.min(), "max": array.max(), "num": array.size}
        histogram |= {"sum": array.sum(), "sum_squares": array @ array}
        self._add(tag, global_step, walltime, histo=histogram)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Add an image of bytes, or of values from 0 to 1. `dataformats` names its axes."""
        pixels = _pixels(img_tensor, dataformats)
        image: dict[str, Any] = {"encoded_image_string": _png(pixels)}
        image.update(zip(("height", "width", "colorspace"), pixels.shape, strict=True))
        self._add(tag, global_step, walltime, image=image)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Add a batch of images as a grid."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Any = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Add a Matplotlib figure, or a list of them, as an image."""
        images = []
        for each in figure if isinstance(figure, list) else [figure]:
            canvas = optional("matplotlib.backends.backend_agg").FigureCanvasAgg(each)
            canvas.draw()
            images.append(np.array(canvas.buffer_rgba())[..., :3])
            if close:
                optional("matplotlib.pyplot").close(each)
        self.add_image(tag, images, global_step, walltime, "NHWC")

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Add text, which TensorBoard shows as Markdown."""
        tensor = optional("tensorboard.util.tensor_util").make_tensor_proto([text_string])
        metadata = {"plugin_data": {"plugin_name": "text"}}
        self._add(f"{tag}/text_summary", global_step, walltime, tensor=tensor, metadata=metadata)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Add precision against recall, for binary labels and predicted probabilities."""
        truth, scale = _array(labels).astype(float), 1 if weights is None else _array(weights)
        bins = np.floor(_array(predictions).clip(0, 1) * (num_thresholds - 1)).astype(int).ravel()
        sums = (np.bincount(bins, np.ravel(y * scale), num_thresholds) for y in (truth, 1 - truth))
        hits, alarms = (counts[::-1].cumsum()[::-1] for counts in sums)
        rates = (hits / np.maximum(total, 1e-7) for total in (hits + alarms, hits[0]))
        table = np.array([hits, alarms, alarms[0] - alarms, hits[0] - hits, *rates], np.float32)
        tensor = optional("tensorboard.util.tensor_util").make_tensor_proto(table)
        describe = optional("tensorboard.plugins.pr_curve.metadata").create_summary_metadata
        metadata = describe(tag, "", num_thresholds)
        self._add(tag, global_step, walltime, tensor=tensor, metadata=metadata)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        *,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """Add settings and their results to TensorBoard's table, in a folder of their own."""
        run, given = run_name or str(time.time()), hparam_dict.items()
        settings = {k: v.item() if isinstance(v, Tensor) else v for k, v in given if v is not None}
        summary = optional("tensorboard.plugins.hparams.summary_v2").hparams_pb(settings, run)
        self._event(global_step, None, run, summary=summary)
        for name, value in metric_dict.items():
            self._add_number(name, value, global_step, None, run)
        self._files.pop(run).close()

    def add_embedding(
        self,
        mat: Any,
        metadata: Sequence[Any] | None = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Add the rows of a matrix to the projector, optionally with a label and an image each."""
        points, step = _array(mat), f"{int(global_step or 0):05}"
        counts = {len(x) for x in (points, metadata, label_img) if x is not None}
        if points.ndim != 2 or len(counts) > 1:
            raise ValueError("an embedding needs a matrix, and one label or image for each row")
        root, folder = Path(self.log_dir), f"{step}/{quote(tag, safe='')}"
        (root / folder).mkdir(parents=True, exist_ok=True)
        config = optional("tensorboard.plugins.projector.projector_config_pb2").ProjectorConfig()
        entry = config.embeddings.add(tensor_name=f"{tag}:{step}")
        entry.tensor_path = f"{folder}/tensors.tsv"
        np.savetxt(root / entry.tensor_path, points, "%.9g", "\t")
        if metadata is not None:
            labels = metadata.tolist() if isinstance(metadata, Tensor) else metadata
            rows = [metadata_header, *labels] if metadata_header else [[x] for x in labels]
            entry.metadata_path = f"{folder}/metadata.tsv"
            text = "".join("\t".join(map(str, row)) + "\n" for row in rows)
            (root / entry.metadata_path).write_text(text, encoding="utf-8")
        if label_img is not None:
            side, (height, width) = math.ceil(len(points) ** 0.5), label_img.shape[2:]
            sprite = _pixels(label_img, "NCHW", side)
            sprite = np.pad(sprite, [(0, side * height - len(sprite)), (0, 0), (0, 0)])
            entry.sprite.image_path = f"{folder}/sprite.png"
            entry.sprite.single_image_dim.extend([width, height])
            (root / entry.sprite.image_path).write_bytes(_png(sprite))
        with (root / "projector_config.pbtxt").open("a", encoding="utf-8") as file:
            file.write(str(config))

    def add_graph(self, model: Any, input_to_model: Any = None, *args: Any, **kwargs: Any) -> None:
        """Warn that no graph is written."""
        warnings.warn("tinyreg draws no graphs: add_graph writes nothing", stacklevel=2)

    def get_logdir(self) -> str:
        """The folder of the event files."""
        return self.log_dir

    def flush(self) -> None:
        """Write all pending events."""
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        """Write all pending events and close the files. A later event opens a new one."""
        _close(self._files)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()


writer = sys.modules[__name__]  # PyTorch defines the class in a file of this name
_absent.explain(__name__)
