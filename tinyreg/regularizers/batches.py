"""Regularizers that change the training batch."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

from tinyreg import tape
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.noise import choose_rows
from tinyreg.ops.streams import drawing_from
from tinyreg.regularizers.protocol import Batch, Regularizer, Strength
from tinyreg.regularizers.site import Site
from tinyreg.transforms.containers import on_batch


class Augment(Regularizer):
    """Transforms each training example with probability `p`, with a fresh draw each time.

    `shape` views flat rows as images (C, H, W) or signals (C, L).
    """

    transform: Callable[[Any], Any]
    shape: tuple[int, ...] | None = None
    p: Strength = 1.0
    strengths: ClassVar = {"p": math.nextafter(1, 2)}

    def batch(self, site: Site, batch: Batch) -> Batch:
        input, count = batch.input, len(batch.input)
        examples = input if self.shape is None else input.reshape(count, *self.shape)
        with drawing_from(site.generator):
            changed = on_batch(self.transform, examples).reshape(input.shape)
        if self.p != 1:
            out = tape.empty(input.shape, input._array.dtype)
            rows = (tape.reshape(a, (count, -1)) for a in (changed._array, input._array, out))
            tape.run(choose_rows, site.generator.state, site.levels["p"].array, *rows)
            changed = wrap(out)
        return batch._replace(input=changed)
