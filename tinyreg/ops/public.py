"""The names that `tinyreg` itself takes from the op families."""

# ruff: noqa: F405

from math import e, inf, nan, pi

from tinyreg.ops.base.conversion import *
from tinyreg.ops.base.creation import *
from tinyreg.ops.base.dtypes import (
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
    layout,
    memory_format,
    set_default_dtype,
    sparse_coo,
    sparse_csr,
    strided,
    uint8,
)
from tinyreg.ops.base.gradients import detach
from tinyreg.ops.base.keywords import CREATORS as _CREATORS
from tinyreg.ops.base.keywords import numpy_keywords as _numpy_keywords
from tinyreg.ops.base.printing import *
from tinyreg.ops.base.queries import *
from tinyreg.ops.elementwise.arithmetic import *
from tinyreg.ops.elementwise.arithmetic import scale_first as _scale_first
from tinyreg.ops.elementwise.choices import *
from tinyreg.ops.elementwise.comparisons import *
from tinyreg.ops.elementwise.pointwise import *
from tinyreg.ops.elementwise.special import *
from tinyreg.ops.elementwise.trigonometry import *
from tinyreg.ops.index.gathering import *
from tinyreg.ops.index.indexing import *
from tinyreg.ops.index.slicing import *
from tinyreg.ops.layers.softmax import *
from tinyreg.ops.matrix.contractions import *
from tinyreg.ops.matrix.distances import *
from tinyreg.ops.matrix.products import *
from tinyreg.ops.matrix.sparse import *
from tinyreg.ops.random.streams import *
from tinyreg.ops.random.tensors import *
from tinyreg.ops.reduce.extremes import *
from tinyreg.ops.reduce.norms import *
from tinyreg.ops.reduce.ordering import *
from tinyreg.ops.reduce.scans import *
from tinyreg.ops.reduce.statistics import *
from tinyreg.ops.reduce.sums import *
from tinyreg.ops.shape.arranging import *
from tinyreg.ops.shape.diagonals import *
from tinyreg.ops.shape.joining import *
from tinyreg.ops.shape.shapes import *
from tinyreg.ops.shape.stacking import *
from tinyreg.ops.shape.views import *

globals()["add"] = _scale_first(add, 1, "alpha")

# These take `out=` here alone, so that the operators do not pay for it.
for _name in (
    *("abs", "add", "addcdiv", "addcmul", "addmm", "bmm", "clamp", "div", "exp", "lerp", "log"),
    *("matmul", "maximum", "minimum", "mm", "mul", "neg", "pow", "rsqrt", "sign", "sqrt", "sub"),
    *_CREATORS,
):
    globals()[_name] = _numpy_keywords(globals()[_name])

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
