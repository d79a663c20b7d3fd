"""The ONNX form of each op, and of each function that computes without one.

A rule names the arguments that it needs, and gets their tensors and arrays as values. `out` is the
array of the result. Sizes are plain numbers here: `sizes.py` finds those that follow a free axis.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable
from tinyreg.kernels.layers import recurrent
from tinyreg.kernels.layers.normalization import GIVEN, MEASURED
from tinyreg.kernels.tensor.inplace import GAP, PRODUCT, QUOTIENT
from tinyreg.nn import functional as F
from tinyreg.nn.functional import (
    activations,
    attention,
    axiswise,
    convolution,
    embeddings,
    recurrence,
    shuffles,
    spatial,
)
from tinyreg.nn.functional.geometry import per_axis
from tinyreg.nn.functional.normalization import counted_batch_norm
from tinyreg.nn.functional.pooling import _window
from tinyreg.onnx.values import Value, constant, ints, node, positions, scattered
from tinyreg.ops.base import creation, dtypes
from tinyreg.ops.elementwise import (
    arithmetic,
    choices,
    comparisons,
    pointwise,
    special,
    trigonometry,
)
from tinyreg.ops.index import gathering, indexing, lookups, slicing
from tinyreg.ops.inplace import compound, edits
from tinyreg.ops.layers import linear, normalization, pooling, softmax
from tinyreg.ops.matrix import products
from tinyreg.ops.reduce import extremes, norms, ordering, scans, sums
from tinyreg.ops.shape import arranging, diagonals, joining, views

Build = Callable[..., Any]
_END = 2**63 - 1


class Rule(NamedTuple):
    build: Build
    arguments: list[str]
    applies: Callable[[dict[str, Any]], Any]  # if not, the calls inside the function are traced
    edits: bool  # whether the result replaces the first argument's values


TABLE: dict[Any, Rule] = {}


def rule(*functions: Any, when: Build = lambda _: True, edits: bool = False) -> Build:
    def register(build: Build) -> Build:
        for function in functions:
            is_op = "first_call" in function.__globals__
            key = function if is_op else inspect.unwrap(function).__code__
            TABLE[key] = Rule(build, list(inspect.signature(build).parameters), when, edits)
        return build

    return register


def _like(x: Any, other: Any) -> Value:
    return x.to(other.dtype) if isinstance(x, Value) else constant(x, other.dtype)


def _test(op: str, *operands: Any) -> Value:
    """A comparison. ONNX Runtime orders no booleans."""
    flags = op != "Equal" and any(getattr(x, "dtype", None) == np.bool_ for x in operands)
    return node(op, *(_like(x, ints(0)) if flags else x for x in operands), dtype=bool)


def _where(condition: Value, a: Any, b: Any) -> Value:
    kind = a if isinstance(a, Value) else b
    a, b = _like(a, kind), _like(b, kind)
    if kind.dtype == bool:
        return _where(condition, a.to(np.int32), b.to(np.int32)).to(bool)
    return Value("Where", [condition, a, b], kind.dtype)


def _logic(op: str) -> Build:
    return lambda a, b: node(op, *(_like(x, np.True_) for x in (a, b)))


def _of_flags(given: dict[str, Any]) -> bool:
    return all(np.asarray(getattr(x, "_array", x)).dtype == bool for x in given.values())


def _reduce(op: str, x: Value, axes: Any, keepdim: bool = True) -> Value:
    return node(f"Reduce{op}", x, axes=list(axes), keepdims=int(keepdim)) if axes else x


def _floor_divide(a: Any, b: Any) -> Value:
    if (quotient := node("Div", a, b)).dtype.kind == "f":
        return node("Floor", quotient)
    return node("Sub", a, node("Mod", a, b)) / b


def _isinf(x: Value) -> Value:
    return _test("Equal", node("Abs", x.to(np.float64)), math.inf)


def _isnan(x: Value) -> Value:
    return node("Not", _test("Equal", x, x))


def _clip(x: Value, low: float, high: float) -> Value:
    x = x if low == -math.inf else node("Max", x, low)
    return x if high == math.inf else node("Min", x, high)


def _trunc(x: Value) -> Value:
    return node("Sign", x) * node("Floor", node("Abs", x))


def _plain(op: str, count: int) -> Build:
    return (lambda x: node(op, x)) if count == 1 else lambda a, b: node(op, a, b)


for _family, _names in (
    (pointwise, "Abs Ceil Exp Floor Log Neg Reciprocal Relu Round Sigmoid Sign Sqrt Tanh"),
    (trigonometry, "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan"),
    (special, "Erf"),
):
    for _name in _names.split():
        rule(getattr(_family, f"_{_name.lower()}"))(_plain(_name, 1))
for _name in ("Add", "Sub", "Div", "Pow"):
    rule(getattr(arithmetic, f"_{_name.lower()}"))(_plain(_name, 2))
for _name, _logical, _bitwise in (
    ("And", comparisons._both, comparisons._and),
    ("Or", comparisons._either, comparisons._or),
    ("Xor", comparisons._just_one, comparisons._xor),
):
    rule(_logical)(rule(_bitwise, when=_of_flags)(_logic(_name)))

rule(arithmetic._mul)(lambda a, b, out: node("And" if out.dtype == bool else "Mul", a, b))
rule(arithmetic._floor_divide)(_floor_divide)
rule(arithmetic._remainder)(lambda a, b: node("Sub", a, _floor_divide(a, b) * b))
rule(arithmetic._fmod)(lambda a, b: node("Mod", a, b, fmod=1))
rule(pointwise._clone)(lambda x: x)
rule(pointwise._square)(lambda x: x * x)
rule(pointwise._rsqrt)(lambda x: node("Reciprocal", node("Sqrt", x)))
rule(pointwise._log1p)(lambda x: node("Log", x.to(np.float64) + 1).to(x.dtype))
rule(pointwise._expm1)(lambda x: (node("Exp", x.to(np.float64)) - 1).to(x.dtype))
rule(pointwise._trunc)(_trunc)
rule(pointwise._frac)(lambda x: x - _trunc(x))
rule(special._exp2)(lambda x: node("Pow", 2, x))
rule(special._log2)(lambda x: node("Log", x) / math.log(2))
rule(special._log10)(lambda x: node("Log", x) / math.log(10))
rule(special._logit)(lambda p: node("Log", p / node("Sub", 1, p)))
rule(dtypes._to_float, dtypes._to_integer)(lambda x, target: x.to(target))
rule(tape.copy)(lambda array, out: array.to(out.dtype))

rule(comparisons._eq)(lambda a, b: _test("Equal", a, b))
rule(comparisons._ne)(lambda a, b: node("Not", _test("Equal", a, b)))
rule(comparisons._lt)(lambda a, b: _test("Less", a, b))
rule(comparisons._le)(lambda a, b: node("Or", _test("Less", a, b), _test("Equal", a, b)))
rule(comparisons._not)(rule(comparisons._invert, when=_of_flags)(lambda x: node("Not", x.to(bool))))
rule(comparisons._isnan)(_isnan)
rule(comparisons._isinf)(_isinf)
rule(comparisons._isfinite)(lambda x: node("Not", node("Or", _isnan(x), _isinf(x))))
rule(choices._where)(_where)
rule(choices._maximum, choices._at_least)(_plain("Max", 2))
rule(choices._minimum, choices._at_most)(_plain("Min", 2))
rule(choices._between)(_clip)


@rule(choices._made_finite)
def _nan_to_num(x: Value, nan: float, high: float, low: float) -> Value:
    signed = _where(_test("Equal", x, math.inf), high, _where(_test("Equal", x, -math.inf), low, x))
    return _where(_isnan(x), nan, signed)


# Activations

rule(activations._leaky_relu)(lambda x, settings: node("LeakyRelu", x, alpha=float(settings[0])))
rule(activations._hardtanh)(lambda x, settings: _clip(x, *settings))
rule(activations._hardsigmoid)(lambda x: node("HardSigmoid", x, alpha=1 / 6))
rule(activations._hardswish)(lambda x: x * node("HardSigmoid", x, alpha=1 / 6))
rule(activations._gelu)(lambda x: x * (node("Erf", x / math.sqrt(2)) + 1) * 0.5)
rule(axiswise._prelu)(lambda x, slopes: _where(_test("Less", 0, x), x, x * slopes))


@rule(activations._shrink)
def _shrink(x: Value, settings: Any) -> Value:
    return node("Shrink", x, lambd=float(settings[0]), bias=float(settings[1]))


@rule(activations._elu)
def _elu(x: Value, settings: Any) -> Value:
    scale, depth, rate = settings
    return _where(_test("Less", 0, x), x * scale, (node("Exp", x * rate) - 1) * depth)


@rule(activations._gated)
def _gated(x: Value, settings: Any) -> Value:
    slope, cubic = settings
    return x * node("Sigmoid", x * (x * x * cubic + slope if cubic else slope))


@rule(activations._softplus)
def _softplus(x: Value, settings: Any) -> Value:
    beta, threshold = settings
    return _where(_test("Less", threshold, x * beta), x, node("Softplus", x * beta) / beta)


def _along_last(op: str) -> Build:
    def build(x: Value, axis: int) -> Value:
        """Before opset 13, these ops take all axes from `axis` on."""
        order = list(range(len(x.shape) or 1))
        order[axis], order[-1] = order[-1], order[axis]
        result = node(op, (x if x.shape else x.reshape(1)).permute(*order), axis=-1)
        return result.permute(*order) if x.shape else result.reshape()

    return build


rule(softmax._softmax)(_along_last("Softmax"))
rule(softmax._log_softmax)(_along_last("LogSoftmax"))

# Reductions


def _reduction(op: str) -> Build:
    return lambda x, axes, keepdim: _reduce(op, x, axes, keepdim)


rule(sums._sum)(_reduction("Sum"))
rule(sums._mean)(_reduction("Mean"))
rule(scans._prod)(_reduction("Prod"))
rule(softmax._logsumexp)(_reduction("LogSumExp"))
rule(norms._sum_of_magnitudes)(
    lambda x, axes, keepdim: _reduce("Sum", node("Abs", x), axes, keepdim)
)
rule(scans._cumsum)(lambda x, axis, backward: node("CumSum", x, ints(axis), reverse=int(backward)))
_FOLDS: dict[Any, str] = {np.add: "Sum", np.maximum: "Max", np.minimum: "Min"}
_FOLDS |= {np.logical_or: "Max", np.logical_and: "Min"}


@rule(extremes._fold, sums.fold, when=lambda given: given["ufunc"] in _FOLDS)
def _fold(x: Value, axes: Any, keepdim: bool, ufunc: Any) -> Value:
    return _reduce(_FOLDS[ufunc], x.to(np.int32) if x.dtype == bool else x, axes, keepdim).to(
        x.dtype
    )


@rule(norms._var)
def _variance(x: Value, axes: Any, keepdim: bool, freedom: float) -> Value:
    centred = x - _reduce("Mean", x, axes)
    return _reduce("Sum", centred * centred, axes, keepdim) / freedom


@rule(norms._std)
def _deviation(x: Value, axes: Any, keepdim: bool, freedom: float) -> Value:
    return node("Sqrt", _variance(x, axes, keepdim, freedom))


@rule(norms._norm)
def _length(x: Value, axes: Any, keepdim: bool, divisor: float) -> Value:
    return node("Sqrt", _reduce("Sum", x * x, axes, keepdim) / divisor)


@rule(norms._p_norm)
def _p_norm(x: Value, axes: Any, keepdim: bool, p: float) -> Value:
    return node("Pow", _reduce("Sum", node("Pow", node("Abs", x), p), axes, keepdim), 1 / p)


@rule(extremes._place_of_extreme)
def _place_of_extreme(input: Value, dim: Any, largest: bool, out: Any) -> Value:
    x = input.reshape(-1) if dim is None else input
    op, x = "ArgMax" if largest else "ArgMin", x.to(np.int32) if x.dtype == bool else x
    return node(op, x, axis=dim or 0, dtype=np.int64).reshape(*out.shape)


@rule(ordering.topk)
def _top(input: Value, k: int, dim: int, largest: bool) -> list[Value]:
    found = node("TopK", input, ints([k]), axis=dim, largest=int(largest))
    return [found, found.part(1, np.int64)]


rule(ordering.argsort)(
    lambda input, dim, descending: _top(input, input.shape[dim], dim, descending)[1]
)

# Shapes and new tensors

rule(views._reshape)(lambda x, out: x.reshape(*out.shape))
rule(tape.reshape)(lambda array, out: array.reshape(*out.shape))
rule(views._permute)(lambda x, order: x.permute(*order))
rule(views._expand)(lambda x, new: x.expand(*new))
rule(arranging._repeat)(lambda x, wide, new: x.expand(*wide).reshape(*new))
rule(shuffles.shuffle)(
    lambda x, split, order, merged: x.reshape(*split).permute(*order).reshape(*merged)
)
rule(creation.eye)(lambda out: _test("Equal", *_rows_and_columns(out.shape)).to(out.dtype))


@rule(creation.make)
def _filled(values: Any, out: Any) -> Value:
    return _like(0 if values is None else values, out).expand(*out.shape)


@rule(creation.arange, when=lambda given: not any(isinstance(x, Variable) for x in given.values()))
def _range(start: Any, end: Any, step: Any, out: Any) -> Value:
    wide = np.float64(0) if out.dtype.kind == "f" else np.int64(0)
    first = _like(0 if end is None else start, wide)
    return (positions(len(out)).to(wide.dtype) * _like(step, wide) + first).to(out.dtype)


@rule(joining.cat)
def _cat(tensors: Any, dim: int, out: Any) -> Value:
    parts = [x.to(out.dtype) for x in tensors if len(x.shape) == out.ndim]
    return node("Concat", *parts, axis=int(dim))


@rule(joining.stack)
def _stack(tensors: Any, dim: int, out: Any) -> Value:
    parts = [node("Unsqueeze", x.to(out.dtype), axes=[dim % out.ndim]) for x in tensors]
    return node("Concat", *parts, axis=dim % out.ndim)


@rule(arranging._flip)
def _flip(x: Value, axes: Any) -> Value:
    return functools.reduce(lambda y, axis: _cut(y, axis, -1, -_END, -1), axes, x)


@rule(arranging._roll)
def _roll(x: Value, shift: int, axis: int) -> Value:
    return x.take(node("Mod", positions(x.shape[axis]) - shift, x.shape[axis]), axis)


def _rows_and_columns(shape: Any) -> tuple[Value, Value]:
    return positions(shape[-2], 1), positions(shape[-1])


def _above(shape: Any, offset: int) -> Value:
    rows, columns = _rows_and_columns(shape)
    return _test("Less", rows + offset, columns)


rule(diagonals._tril)(lambda x, offset: _where(_above(x.shape, offset), 0, x))
rule(diagonals._triu)(lambda x, offset: _where(_above(x.shape, offset - 1), x, 0))


@rule(spatial._frame)
def _pad(x: Value, pairs: Any, value: float) -> Value:
    before, after = zip(*[(0, 0)] * (len(x.shape) - len(pairs)), *pairs, strict=True)
    return node("Pad", x, ints(before + after), _like(value, x))


# Indexing


def _cut(x: Value, axis: int, start: Any, stop: Any, step: Any) -> Value:
    return node("Slice", x, *(ints([n]) for n in (start, stop, axis, step)))


@rule(slicing._slice)
def _slice(x: Value, key: Any) -> Value:
    axis, spare = 0, len(x.shape) - sum(part is not None and part is not ... for part in key)
    for part in key:
        if part is None:
            x = node("Unsqueeze", x, axes=[axis])
        elif isinstance(part, slice) and part != slice(None):
            x = _cut(
                x, axis, part.start or 0, _END if part.stop is None else part.stop, part.step or 1
            )
        elif isinstance(part, int):
            x, axis = x.take(part, axis), axis - 1
        axis += spare if part is ... else 1
    return x


rule(joining._parts)(lambda whole, keys: [_slice(whole, key) for key in keys])
rule(embeddings._look_up)(lambda table, indices: table.take(indices))


def _has_plain_bags(given: dict[str, Any]) -> bool:
    return all(given[name] is None for name in ("offsets", "max_norm", "padding_idx"))


@rule(F.embedding_bag, when=_has_plain_bags)
def _bags(input: Value, weight: Value, mode: str, per_sample_weights: Any) -> Value:
    rows = weight.take(input)
    if per_sample_weights is not None:
        rows = rows * node("Unsqueeze", per_sample_weights, axes=[2])
    return _reduce(mode.title(), rows, [1], False)


@rule(F.one_hot, when=lambda given: given["num_classes"] != -1)
def _one_hot(tensor: Value, num_classes: int) -> Value:
    return _test("Equal", node("Unsqueeze", tensor, axes=[-1]), positions(num_classes)).to(np.int64)


@rule(indexing._flat_index)
def _flat_index(first: Value, rows: int, second: Value, columns: int) -> Value:
    row, column = node("Mod", first.to(np.int64), rows), node("Mod", second.to(np.int64), columns)
    return row * columns + column


def _slices(x: Value, shape: Any, where: Any, index: Value) -> Value:
    start, end = where
    x = x if end - start == 1 else x.reshape(*shape[:start], -1, *shape[end:])
    return x.take(index, start)


def _elements(x: Value, shape: Any, where: int, index: Value) -> Value:
    """The index may lack the axis, if it picks one element of each line."""
    lines = index.to(np.int64).reshape(*shape[:where], -1, *shape[where + 1 :])
    return node("GatherElements", x, lines, axis=where).reshape(*index.shape)


def _lookup_rules(lookup: lookups.Lookup, read: Build, *readers: Any) -> None:
    def put(x: Value, values: Any, where: Any, index: Value, add: bool) -> Value:
        places = read(positions(*x.shape), x.shape, where, index)
        source = node("Expand", _like(values, x), node("Shape", places))
        return scattered(x, places, source, add)

    rule(lookup.take, *readers)(lambda x, where, index: read(x, x.shape, where, index))
    rule(lookup.put)(rule(lookup.put_, edits=True)(put))


_lookup_rules(lookups.slices, _slices)
_lookup_rules(lookups.elements, _elements, gathering._gather)

# Edits in place

_UFUNCS = {np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div"}
rule(edits.overwrite, edits=True)(lambda self, source: _like(source, self).expand(*self.shape))
rule(compound._clamped, edits=True)(lambda self, bounds: _clip(self, *bounds))
rule(compound._by_ufunc, edits=True)(
    lambda self, ufunc, other: node(_UFUNCS[ufunc], self, _like(other, self))
)


@rule(compound._fused, edits=True)
def _add_scaled(self: Value, form: int, scale: float, a: Value, b: Value) -> Value:
    return self + {PRODUCT: a * b, QUOTIENT: a / b, GAP: a - self}.get(form, a) * scale


# Layers

rule(products._mm, products._by_matrix, products._by_vector, products._bmm)(_plain("MatMul", 2))
rule(linear._linear)(
    lambda x, weight, bias: node("Gemm", x, weight, *filter(None, [bias]), transB=1)
)


@rule(convolution._apply)
def _convolve(rank: int, input: Value, weight: Value, bias: Any, settings: Any) -> Value:
    stride, padding, extra, dilation, groups = settings
    stride, dilation = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
    pairs = convolution.padding_pairs(padding, weight.shape[2:], stride, dilation)
    options = {"strides": stride, "dilations": dilation, "group": groups}
    options |= {"pads": sum(zip(*pairs, strict=True), ()), "kernel_shape": weight.shape[2:]}
    if extra is not None:
        options["output_padding"] = per_axis(extra, rank, "output_padding")
    op = "Conv" if extra is None else "ConvTranspose"
    return _on_batch(op, rank, input, weight, *filter(None, [bias]), **options)


def _on_batch(op: str, rank: int, x: Value, *others: Value, **options: Any) -> Value:
    if len(x.shape) == rank + 2:
        return node(op, x, *others, **options)
    return node(op, node("Unsqueeze", x, axes=[0]), *others, **options).take(0)


def _pool(op: str, x: Value, rank: int, *window: Any, **options: Any) -> Value:
    kernel, stride, padding = _window(rank, *window)
    return _on_batch(op, rank, x, kernel_shape=kernel, strides=stride, pads=padding * 2, **options)


def _is_plain_pool(given: dict[str, Any]) -> bool:
    """Runtimes disagree about the last window under `ceil_mode`, so it is traced op by op."""
    return not any(map(given.get, ("ceil_mode", "return_indices", "divisor_override")))


@rule(F.max_pool1d, F.max_pool2d, F.max_pool3d, when=_is_plain_pool)
def _max_pool(
    input: Value, rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any
) -> Value:
    dilations = per_axis(dilation, rank, "dilation")
    return _pool("MaxPool", input, rank, kernel_size, stride, padding, dilations=dilations)


@rule(F.avg_pool1d, F.avg_pool2d, F.avg_pool3d, when=_is_plain_pool)
def _average_pool(
    input: Value, rank: int, kernel_size: Any, stride: Any, padding: Any, count_include_pad: bool
) -> Value:
    window = kernel_size, stride, padding
    return _pool("AveragePool", input, rank, *window, count_include_pad=int(count_include_pad))


def _is_plain_resize(given: dict[str, Any]) -> bool:
    """Runtimes round fractional scales differently, so those are traced op by op."""
    mode, factors = given["mode"], given["scale_factor"]
    is_whole = factors is not None and not (np.asarray(factors) % 1).any()
    is_exact = (
        mode == "bilinear" and factors is None or mode in ("nearest", "bilinear") and is_whole
    )
    return is_exact and given["input"]._array.dtype == np.float32


@rule(spatial.interpolate, when=_is_plain_resize)
def _resize(input: Value, mode: str, align_corners: bool | None, out: Any) -> Value:
    if mode == "nearest":
        grid, options = "asymmetric", {"mode": "nearest", "nearest_mode": "floor"}
    else:
        grid, options = "align_corners" if align_corners else "half_pixel", {"mode": "linear"}
    unused = np.empty(0)  # opset 11 requires a region and scales, even beside sizes
    operands = input, unused, unused, ints(out.shape)
    return node("Resize", *operands, coordinate_transformation_mode=grid, **options)


def _taps(x: Value, rank: int, table: np.ndarray) -> Value:
    """For each plane, the elements that a table of (results, taps) names."""
    return x.reshape(-1, math.prod(x.shape[-rank:])).take(table, 1)


@rule(pooling._max)
def _window_maxima(x: Value, windows: pooling.Windows, out: Any) -> Value:
    rank = len(windows.size)
    if math.prod(windows.out) == 1 and len(np.unique(windows.positions)) == math.prod(windows.size):
        return _reduce("Max", x, range(out.ndim - rank, out.ndim))
    return _reduce("Max", _taps(x, rank, windows.positions), [2]).reshape(*out.shape)


@rule(pooling._mix)
def _mix(x: Value, mixing: pooling.Mixing, out: Any) -> Value:
    """Each result as a weighted sum of gathered elements. Short sums are padded with weight 0."""
    run = np.repeat(np.arange(len(mixing.lengths)), mixing.lengths)
    along = np.arange(len(run)) - (mixing.lengths.cumsum() - mixing.lengths)[run]
    order = np.argsort(mixing.targets[run] + along, kind="stable")
    run, along = run[order], along[order]
    targets, sources = mixing.targets[run] + along, mixing.sources[run] + along
    taps = np.arange(len(run)) - np.searchsorted(targets, targets)
    weights = np.zeros((math.prod(mixing.out), taps.max(initial=0) + 1))
    table = np.zeros(weights.shape, np.int64)
    table[targets] = sources[:, None]
    table[targets, taps], weights[targets, taps] = sources, mixing.weights[run]
    return _reduce("Sum", _taps(x, len(mixing.size), table) * weights, [2]).reshape(*out.shape)


def _standardized(x: Value, axes: Any, source: int, eps: float) -> Value:
    x = x - _reduce("Mean", x, axes) if source == MEASURED else x
    return x / node("Sqrt", _reduce("Mean", x * x, axes) + eps)


def _affine(x: Value, weight: Any, bias: Any, *shape: int) -> Value:
    x = x if weight is None else x * weight.reshape(*shape)
    return x if bias is None else x + bias.reshape(*shape)


@rule(normalization.normalize_rows)
def _layer_norm(x: Value, weight: Any, bias: Any, settings: Any) -> Value:
    width, source, eps = settings
    rows = _standardized(x.reshape(-1, width), [1], source, eps)
    return _affine(rows, weight, bias, width).reshape(*x.shape)


@rule(normalization.normalize)
def _normalize(input: Value, layout: Any, weight: Any, bias: Any, eps: float, source: int) -> Value:
    """GIVEN here means a mean of 0 and a variance of 1. Batch norm has its own rule."""
    x = input.reshape(*layout)
    x = x if source == GIVEN else _standardized(x, [0, 2], source, eps)
    return _affine(x, weight, bias, -1, 1).reshape(*input.shape)


@rule(counted_batch_norm, when=lambda given: not given["training"])
def _batch_norm(input: Value, running: Any, weight: Any, bias: Any, eps: float) -> Value:
    weight, bias = weight or np.ones(input.shape[1]), bias or np.zeros(input.shape[1])
    return node("BatchNormalization", input, weight, bias, *running, epsilon=float(eps))


@rule(attention._masked_softmax)
def _masked_softmax(scores: Value, mask: Any, causal: bool) -> Value:
    x = scores if mask is None else scores + mask
    x = _where(_above(scores.shape, 0), -math.inf, x) if causal else x
    weights = node("Softmax", x, axis=-1)
    if mask is None:
        return weights
    hidden = _test("Equal", _reduce("Max", x, [len(scores.shape) - 1]), -math.inf)
    return _where(hidden, 0, weights)


# Each cell's op, the order in which that takes the gates, and its settings.
_CELLS: dict[int, tuple[str, list[int], dict[str, Any]]] = {
    recurrent.LSTM: ("LSTM", [0, 3, 1, 2], {}),
    recurrent.GRU: ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    recurrent.TANH: ("RNN", [0], {}),
    recurrent.RELU: ("RNN", [0], {"activations": ["Relu"]}),
}


@rule(recurrence.scan, when=lambda given: len(set(given["plan"].sizes)) == 1)
def _scan(x: Value, weight: Value, bias: Any, h: Value, c: Any, plan: Any) -> list[Value]:
    """ONNX's op includes the linear layer that gave `x`, so it takes that layer's operands."""
    (op, gates, options), (batch, size) = _CELLS[plan.kind], h.shape
    rows, input_weight, input_bias = *x.inputs[:2], x.inputs[2] if x.inputs[2:] else None
    order = (np.array(gates)[:, None] * size + np.arange(size)).ravel()
    zeros = constant(np.zeros(len(order)), x.dtype)
    biases = node("Concat", *[(b or zeros).take(order) for b in (input_bias, bias)], axis=0)
    operands = input_weight.take(order), weight.take(order), biases, None, *filter(None, [h, c])
    found = node(
        op,
        rows.reshape(len(plan.sizes), batch, rows.shape[1]),
        *[y and node("Unsqueeze", y, axes=[0]) for y in operands],
        hidden_size=size,
        direction="reverse" if plan.reverse else "forward",
        **options,
    )
    return [y.reshape(-1, size) for y in (found, *map(found.part, (1, 2) if c else (1,)))]
