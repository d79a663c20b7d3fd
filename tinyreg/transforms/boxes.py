"""Random boxes of a given area and shape, and erasing them."""

from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.images import crops as kernels
from tinyreg.ops import public as ops
from tinyreg.ops.random.streams import state_of
from tinyreg.transforms.base import MayEdit, Transform, settings, shaped_like
from tinyreg.transforms.images import in_floats, per_channel
from tinyreg.transforms.windows import Size

__all__ = ["RandomErasing"]


class Boxed(Transform):
    scale: Any
    ratio: Any

    def _check_boxes(self) -> None:
        self._interval("scale", 2, low=0)
        self._interval("ratio", 2)
        self._require(self.ratio[0] > 0, "ratio", "above 0")

    def _draw_boxes(self, count: int, size: Size, ratio: Any, slack: int, fallback: Size) -> Any:
        boxes, bounds = tape.empty((count, 4), np.int64), np.array([*self.scale, *np.log(ratio)])
        tape.run(
            kernels.draw_boxes, state_of(None), bounds, *size, slack, np.array(fallback), boxes
        )
        return boxes


@settings
class RandomErasing(MayEdit, Boxed):
    """With probability `p`, set a box to `value` (Zhong et al., 2020).

    `scale` is its share of the area, and `ratio` its height / width. `value` is a number, one for
    each channel, or "random" for standard normal noise. A signal loses a stretch.
    """

    p: float = 0.5
    scale: Any = (0.02, 0.33)
    ratio: Any = (0.3, 3.3)
    value: Any = 0
    inplace: bool = False

    def __post_init__(self) -> None:
        self._probability()
        self._check_boxes()
        self._require(self.scale[1] <= 1, "scale", "at most 1")
        if isinstance(self.value, str):
            self._require(self.value == "random", "value", 'numbers or "random"')
        else:
            self._numbers("value")

    @staticmethod
    def get_params(img: Tensor, scale: Any, ratio: Any, value: Any = None) -> tuple[Any, ...]:
        """Draw (i, j, h, w, v) for `functional.erase`. With no `value`, v is normal noise."""
        box = RandomErasing(1, scale, ratio)._boxes(1, img.shape[-2:])[0].tolist()
        if value is None:
            return *box, ops.randn(img.shape[-3], *box[2:])
        return *box, ops.as_tensor(value).reshape(-1, 1, 1)

    def _boxes(self, count: int, size: Size) -> np.ndarray:
        return self._draw_boxes(
            count, size, (1 / self.ratio[1], 1 / self.ratio[0]), 1, (0, 0, 0, 0)
        )

    def batch(self, examples: Tensor) -> Tensor:
        return shaped_like(examples, in_floats(self._erase, self._planes(examples)))

    def _erase(self, planes: Tensor) -> Tensor:
        count, channels, *size = planes.shape
        if self.value == "random":
            value = ops.randn(planes.shape, dtype=planes.dtype)
        else:
            value = wrap(
                per_channel("value", self.value, channels, planes._array.dtype)[:, None, None]
            )
        boxes = self._boxes(count, tuple(size))
        masks = tape.empty((count, 1, *size), np.bool_)
        tape.run(kernels.mark_boxes, state_of(None), self.p, boxes, masks)
        return ops.where(wrap(masks), value, planes)
