"""The names that `tinyreg` itself takes from the op families."""

# ruff: noqa: F405

from math import e, inf, nan, pi

from tinyreg.ops.access import detach
from tinyreg.ops.arithmetic import *
from tinyreg.ops.arithmetic import scale_first as _scale_first
from tinyreg.ops.arranging import *
from tinyreg.ops.choices import *
from tinyreg.ops.comparisons import *
from tinyreg.ops.contractions import *
from tinyreg.ops.conversion import *
from tinyreg.ops.creation import *
from tinyreg.ops.diagonals import *
from tinyreg.ops.distances import *
from tinyreg.ops.dtypes import (
    bool,
    device,
    dtype,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    memory_format,
    set_default_dtype,
    uint8,
)
from tinyreg.ops.extremes import *
from tinyreg.ops.gathering import *
from tinyreg.ops.indexing import *
from tinyreg.ops.joining import *
from tinyreg.ops.keywords import numpy_keywords as _numpy_keywords
from tinyreg.ops.norms import *
from tinyreg.ops.ordering import *
from tinyreg.ops.pointwise import *
from tinyreg.ops.printing import *
from tinyreg.ops.products import *
from tinyreg.ops.queries import *
from tinyreg.ops.random import *
from tinyreg.ops.reductions import *
from tinyreg.ops.scans import *
from tinyreg.ops.shapes import *
from tinyreg.ops.slicing import *
from tinyreg.ops.softmax import *
from tinyreg.ops.special import *
from tinyreg.ops.stacking import *
from tinyreg.ops.statistics import *
from tinyreg.ops.streams import *
from tinyreg.ops.trigonometry import *
from tinyreg.ops.views import *

globals()["add"] = _scale_first(add, 1, "alpha")

# These take `out=` here alone, so that the operators do not pay for it.
for _name in ("abs", "add", "clamp", "div", "exp", "matmul", "mm", "mul", "pow", "sqrt", "sub"):
    globals()[_name] = _numpy_keywords(globals()[_name])
    globals()[_name].__module__ = __name__  # where pickle looks for it

half, float, double, short, int, long = float16, float32, float64, int16, int32, int64
contiguous_format, preserve_format = memory_format.contiguous_format, memory_format.preserve_format
channels_last = memory_format.channels_last
newaxis = None

absolute, clip, negative, sgn, fix = abs, clamp, neg, sign, trunc
subtract, multiply, divide, true_divide = sub, mul, div, div
greater, greater_equal, less, less_equal, not_equal = gt, ge, lt, le, ne
arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2
arcsinh, arccosh, arctanh = asinh, acosh, atanh
asarray, trapz = as_tensor, trapezoid
concat, concatenate, row_stack = cat, cat, vstack
moveaxis, swapaxes, swapdims, ger = movedim, transpose, transpose, outer
