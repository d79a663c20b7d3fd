"""`Tensor`, assembled from the op families."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinyreg import linalg
from tinyreg.autograd import graph
from tinyreg.autograd.views import is_leaf
from tinyreg.ops.base import conversion, creation, dtypes, gradients, printing, queries
from tinyreg.ops.elementwise import (
    arithmetic,
    choices,
    comparisons,
    pointwise,
    special,
    trigonometry,
)
from tinyreg.ops.elementwise.arithmetic import scale_first
from tinyreg.ops.index import gathering, indexing, slicing
from tinyreg.ops.inplace import compound, edits, fills
from tinyreg.ops.inplace.compound import updating
from tinyreg.ops.inplace.edits import in_place, reshaping
from tinyreg.ops.layers import softmax
from tinyreg.ops.matrix import contractions, products
from tinyreg.ops.random import tensors
from tinyreg.ops.reduce import extremes, norms, ordering, scans, statistics, sums
from tinyreg.ops.shape import arranging, diagonals, joining, shapes, views


def _reflected(function: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: function(other, self)


_OPERANDS: Any = (graph.Variable, int, float, np.ndarray, np.generic)


class Tensor(graph.Variable):
    """An array that can remember how it was computed.

    `Tensor(2, 3)` and `Tensor([1, 2])` have the default dtype. `tensor` keeps that of its data.
    """

    __slots__ = ()
    __hash__ = object.__hash__
    __array_priority__ = 1000  # so that `array * tensor` comes here

    device = dtypes.CPU
    is_cpu = True
    is_cuda = is_mps = is_sparse = False

    def __new__(cls, *args: Any, device: dtypes.Device = None) -> Tensor:
        if len(args) == 1 and isinstance(args[0], Tensor):
            made = args[0].view_as(args[0])
        else:
            made = conversion.construct(dtypes.get_default_dtype(), args, device)
        made.__class__ = cls
        return made

    @property
    def shape(self) -> shapes.Size:
        """The size of each dimension."""
        return shapes.Size(self._array.shape)

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return dtypes.BY_NUMPY[self._array.dtype]

    def size(self, dim: builtins.int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        try:
            return shapes.Size(self._array.shape) if dim is None else self._array.shape[dim]
        except IndexError:
            raise IndexError(f"shape {self._array.shape} has no dimension {dim}") from None

    def stride(self, dim: builtins.int | None = None) -> Any:
        """How many elements apart neighbours lie in memory, in each dimension or in one."""
        strides = tuple(step // self._array.itemsize for step in self._array.strides)
        return strides if dim is None else strides[dim]

    def dim(self) -> builtins.int:
        """The number of dimensions."""
        return self._array.ndim

    def element_size(self) -> builtins.int:
        """The number of bytes in each element."""
        return self._array.itemsize

    def data_ptr(self) -> builtins.int:
        """The address of the first element."""
        return self._array.ctypes.data

    def get_device(self) -> builtins.int:
        """−1, which stands for the CPU."""
        return -1

    def is_contiguous(self) -> builtins.bool:
        """Whether the elements lie in memory in order and without gaps."""
        return self._array.flags.c_contiguous

    def where(self, condition: Tensor, other: dtypes.Operand) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
        return choices.where(condition, self, other)

    def __len__(self) -> builtins.int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        if not self._array.ndim:
            raise TypeError("cannot iterate over a 0-d tensor: use item()")
        return iter(self.unbind())

    def __reversed__(self) -> Iterator[Tensor]:
        return reversed(self.unbind())

    def __contains__(self, value: dtypes.Operand) -> builtins.bool:
        return bool(self.eq(value).any())

    def __bool__(self) -> builtins.bool:
        return bool(self.item())

    def __int__(self) -> builtins.int:
        return int(self.item())

    def __float__(self) -> builtins.float:
        return float(self.item())

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec) if self._array.ndim else format(self.item(), spec)

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return comparisons.eq(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return comparisons.ne(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    def __pos__(self) -> Tensor:
        return self

    ndim = property(dim)
    itemsize = property(element_size)
    nbytes = property(lambda self: self._array.nbytes, doc="The number of bytes in all elements.")
    ndimension = dim
    numel = nelement = queries.numel
    is_floating_point = queries.is_floating_point
    is_complex = queries.is_complex
    T = property(views.reverse_dimensions)
    mT = property(
        lambda self: self.transpose(-2, -1), doc="A view with the last two dimensions swapped."
    )
    inverse = linalg.inv
    svd = linalg.svd_with_v
    pinverse = linalg.pinv
    __repr__ = printing.describe
    split = joining.split_method
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __rsub__ = _reflected(arithmetic.sub)
    __rtruediv__ = _reflected(arithmetic.div)
    __rfloordiv__ = _reflected(arithmetic.floor_divide)
    __rmod__ = _reflected(arithmetic.remainder)
    __rpow__ = _reflected(arithmetic.pow)
    __rmatmul__ = _reflected(products.matmul)

    # The graph
    requires_grad = property(gradients.requires_grad, gradients.requires_grad_)  # type: ignore[arg-type]
    grad = property(gradients.get_grad, gradients.set_grad)
    data = property(gradients.get_data, gradients.set_data)
    grad_fn = property(gradients.grad_fn)
    is_leaf = property(is_leaf)
    backward = gradients.backward
    detach = gradients.detach
    detach_ = gradients.detach_
    register_hook = gradients.register_hook
    requires_grad_ = gradients.requires_grad_
    retain_grad = gradients.retain_grad

    # Conversions
    _cast = dtypes.cast
    __array__ = conversion.as_array
    __array_wrap__ = conversion.from_array
    __deepcopy__ = conversion.deepcopy
    __index__ = conversion.as_index
    __reduce_ex__ = conversion.reduce
    bool = conversion.converter(dtypes.bool)
    byte = conversion.converter(dtypes.uint8)
    char = conversion.converter(dtypes.int8)
    short = conversion.converter(dtypes.int16)
    int = conversion.converter(dtypes.int32)
    long = conversion.converter(dtypes.int64)
    half = conversion.converter(dtypes.float16)
    float = conversion.converter(dtypes.float32)
    double = conversion.converter(dtypes.float64)
    cpu = pin_memory = conversion.cpu
    cuda = conversion.cuda
    item = conversion.item
    new = conversion.new
    numpy = conversion.numpy
    to = conversion.to
    tolist = conversion.tolist
    type = conversion.type_
    type_as = conversion.type_as

    # Arithmetic
    __add__ = __radd__ = arithmetic.add
    __iadd__ = updating(__add__, np.add, sign=1)
    add, add_ = scale_first(__add__, 1, "alpha"), scale_first(__iadd__, 1, "alpha")
    __sub__ = arithmetic.sub
    __isub__ = updating(__sub__, np.subtract, sign=-1)
    sub = subtract = scale_first(__sub__, 1, "alpha")
    sub_ = subtract_ = scale_first(__isub__, 1, "alpha")
    mul = multiply = __mul__ = __rmul__ = arithmetic.mul
    mul_ = multiply_ = __imul__ = updating(mul, np.multiply)
    div = divide = true_divide = __truediv__ = arithmetic.div
    div_ = divide_ = true_divide_ = __itruediv__ = updating(div, np.divide)
    floor_divide = __floordiv__ = arithmetic.floor_divide
    floor_divide_ = __ifloordiv__ = in_place(floor_divide)
    remainder = __mod__ = arithmetic.remainder
    remainder_ = __imod__ = in_place(remainder)
    fmod = arithmetic.fmod
    fmod_ = in_place(fmod)
    pow = __pow__ = arithmetic.pow
    pow_ = __ipow__ = in_place(pow)
    addcmul = scale_first(arithmetic.addcmul, 2, "value")
    addcmul_ = scale_first(compound.addcmul_, 2, "value")
    addcdiv = scale_first(arithmetic.addcdiv, 2, "value")
    addcdiv_ = scale_first(compound.addcdiv_, 2, "value")
    lerp = arithmetic.lerp
    lerp_ = compound.lerp_

    # Comparisons and choices
    eq = comparisons.eq
    eq_ = in_place(eq, reads_input=False)
    ne = not_equal = comparisons.ne
    ne_ = not_equal_ = in_place(ne, reads_input=False)
    lt = less = __lt__ = comparisons.lt
    lt_ = less_ = in_place(lt, reads_input=False)
    le = less_equal = __le__ = comparisons.le
    le_ = less_equal_ = in_place(le, reads_input=False)
    gt = greater = __gt__ = comparisons.gt
    gt_ = greater_ = in_place(gt, reads_input=False)
    ge = greater_equal = __ge__ = comparisons.ge
    ge_ = greater_equal_ = in_place(ge, reads_input=False)
    bitwise_and = __and__ = __rand__ = comparisons.bitwise_and
    bitwise_and_ = __iand__ = in_place(bitwise_and, reads_input=False)
    bitwise_or = __or__ = __ror__ = comparisons.bitwise_or
    bitwise_or_ = __ior__ = in_place(bitwise_or, reads_input=False)
    bitwise_xor = __xor__ = __rxor__ = comparisons.bitwise_xor
    bitwise_xor_ = __ixor__ = in_place(bitwise_xor, reads_input=False)
    bitwise_not = __invert__ = comparisons.bitwise_not
    bitwise_left_shift = __lshift__ = comparisons.bitwise_left_shift
    bitwise_right_shift = __rshift__ = comparisons.bitwise_right_shift
    logical_and = comparisons.logical_and
    logical_and_ = in_place(logical_and, reads_input=False)
    logical_or = comparisons.logical_or
    logical_or_ = in_place(logical_or, reads_input=False)
    logical_not = comparisons.logical_not
    logical_not_ = in_place(logical_not, reads_input=False)
    logical_xor = comparisons.logical_xor
    allclose = comparisons.allclose
    equal = comparisons.equal
    isclose = comparisons.isclose
    isfinite = comparisons.isfinite
    isinf = comparisons.isinf
    isnan = comparisons.isnan
    isneginf = comparisons.isneginf
    isposinf = comparisons.isposinf
    clamp = clip = choices.clamp
    clamp_ = clip_ = compound.clamp_
    clamp_max = choices.clamp_max
    clamp_max_ = in_place(clamp_max)
    clamp_min = choices.clamp_min
    clamp_min_ = in_place(clamp_min)
    masked_fill = choices.masked_fill
    masked_fill_ = in_place(masked_fill, reads_input=False)
    fmax = choices.fmax
    fmin = choices.fmin
    heaviside = choices.heaviside
    maximum = choices.maximum
    minimum = choices.minimum
    nan_to_num = choices.nan_to_num
    nan_to_num_ = in_place(nan_to_num)

    # Functions of each element
    abs = absolute = __abs__ = pointwise.abs
    abs_ = absolute_ = in_place(abs)
    ceil = pointwise.ceil
    ceil_ = in_place(ceil, reads_input=False)
    clone = pointwise.clone
    exp = pointwise.exp
    exp_ = in_place(exp, reads_input=False)
    expm1 = pointwise.expm1
    expm1_ = in_place(expm1, reads_input=False)
    floor = pointwise.floor
    floor_ = in_place(floor, reads_input=False)
    frac = pointwise.frac
    frac_ = in_place(frac, reads_input=False)
    log = pointwise.log
    log_ = in_place(log)
    log1p = pointwise.log1p
    log1p_ = in_place(log1p)
    neg = negative = __neg__ = pointwise.neg
    neg_ = negative_ = in_place(neg, reads_input=False)
    reciprocal = pointwise.reciprocal
    reciprocal_ = in_place(reciprocal, reads_input=False)
    relu = pointwise.relu
    relu_ = compound.relu_
    round = pointwise.round
    round_ = in_place(round, reads_input=False)
    rsqrt = pointwise.rsqrt
    rsqrt_ = in_place(rsqrt, reads_input=False)
    sigmoid = pointwise.sigmoid
    sigmoid_ = in_place(sigmoid, reads_input=False)
    sign = sgn = pointwise.sign
    sign_ = sgn_ = in_place(sign, reads_input=False)
    sqrt = pointwise.sqrt
    sqrt_ = in_place(sqrt, reads_input=False)
    square = pointwise.square
    square_ = in_place(square)
    tanh = pointwise.tanh
    tanh_ = in_place(tanh, reads_input=False)
    trunc = pointwise.trunc
    trunc_ = in_place(trunc, reads_input=False)
    acos = arccos = trigonometry.acos
    acosh = trigonometry.acosh
    asin = arcsin = trigonometry.asin
    asinh = trigonometry.asinh
    atan = arctan = trigonometry.atan
    atan2 = trigonometry.atan2
    atanh = trigonometry.atanh
    cos = trigonometry.cos
    cos_ = in_place(cos)
    cosh = trigonometry.cosh
    deg2rad = trigonometry.deg2rad
    digamma = special.digamma
    erf = special.erf
    erf_ = in_place(erf)
    erfc = special.erfc
    erfinv = special.erfinv
    erfinv_ = in_place(erfinv)
    exp2 = special.exp2
    hypot = trigonometry.hypot
    lgamma = special.lgamma
    log10 = special.log10
    log10_ = in_place(log10)
    log2 = special.log2
    log2_ = in_place(log2)
    logaddexp = special.logaddexp
    logit = special.logit
    rad2deg = trigonometry.rad2deg
    sin = trigonometry.sin
    sin_ = in_place(sin)
    sinh = trigonometry.sinh
    tan = trigonometry.tan
    xlogy = special.xlogy

    # Shapes
    contiguous = views.contiguous
    expand = broadcast_to = views.expand
    expand_as = views.expand_as
    flatten = views.flatten
    movedim = moveaxis = views.movedim
    permute = views.permute
    ravel = views.ravel
    reshape = resize = views.reshape
    reshape_as = views.reshape_as
    squeeze = views.squeeze
    squeeze_ = reshaping(squeeze)
    t = views.t
    t_ = reshaping(t)
    transpose = swapaxes = swapdims = views.transpose
    transpose_ = swapaxes_ = swapdims_ = reshaping(transpose)
    unflatten = views.unflatten
    unsqueeze = views.unsqueeze
    unsqueeze_ = reshaping(unsqueeze)
    view = views.view
    view_as = views.view_as
    flip = arranging.flip
    fliplr = arranging.fliplr
    flipud = arranging.flipud
    repeat = arranging.repeat
    repeat_interleave = arranging.repeat_interleave
    roll = arranging.roll
    rot90 = arranging.rot90
    tile = arranging.tile
    unfold = arranging.unfold
    diag = diagonals.diag
    diag_embed = diagonals.diag_embed
    diagonal = diagonals.diagonal
    fill_diagonal_ = diagonals.fill_diagonal_
    trace = diagonals.trace
    tril = diagonals.tril
    tril_ = in_place(tril, reads_input=False)
    triu = diagonals.triu
    triu_ = in_place(triu, reads_input=False)
    chunk = joining.chunk
    tensor_split = joining.tensor_split
    unbind = joining.unbind

    # Indexing
    index_put = indexing.index_put
    index_put_ = indexing.index_put_
    masked_scatter = indexing.masked_scatter
    masked_scatter_ = indexing.masked_scatter_
    masked_select = indexing.masked_select
    argwhere = slicing.argwhere
    narrow = slicing.narrow
    nonzero = slicing.nonzero
    select = slicing.select
    gather = gathering.gather
    index_add = gathering.index_add
    index_add_ = gathering.index_add_
    index_copy = gathering.index_copy
    index_copy_ = gathering.index_copy_
    index_fill = gathering.index_fill
    index_fill_ = gathering.index_fill_
    index_select = gathering.index_select
    scatter = gathering.scatter
    scatter_ = gathering.scatter_
    scatter_add = gathering.scatter_add
    scatter_add_ = gathering.scatter_add_
    scatter_reduce = gathering.scatter_reduce
    scatter_reduce_ = in_place(scatter_reduce, reads_input=False)
    take = gathering.take
    take_along_dim = gathering.take_along_dim

    # New values
    new_empty = creation.new_empty
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_tensor = creation.new_tensor
    new_zeros = creation.new_zeros
    copy_ = edits.copy_
    fill_ = edits.fill_
    resize_ = edits.resize_
    resize_as_ = edits.resize_as_
    zero_ = edits.zero_
    bernoulli = tensors.bernoulli
    bernoulli_ = fills.bernoulli_
    exponential_ = fills.exponential_
    log_normal_ = fills.log_normal_
    multinomial = tensors.multinomial
    normal_ = fills.normal_
    random_ = fills.random_
    uniform_ = fills.uniform_

    # Reductions
    all = extremes.all
    amax = extremes.amax
    amin = extremes.amin
    aminmax = extremes.aminmax
    any = extremes.any
    argmax = extremes.argmax
    argmin = extremes.argmin
    max = extremes.max
    min = extremes.min
    count_nonzero = sums.count_nonzero
    mean = sums.mean
    nanmean = sums.nanmean
    nansum = sums.nansum
    sum = sums.sum
    sum_to_size = sums.sum_to_size
    dist = norms.dist
    norm = norms.norm
    renorm = norms.renorm
    renorm_ = in_place(renorm)
    std = norms.std
    var = norms.var
    cummax = scans.cummax
    cummin = scans.cummin
    cumprod = scans.cumprod
    cumprod_ = in_place(cumprod)
    cumsum = scans.cumsum
    cumsum_ = in_place(cumsum, reads_input=False)
    diff = scans.diff
    prod = scans.prod
    argsort = ordering.argsort
    kthvalue = ordering.kthvalue
    median = ordering.median
    mode = ordering.mode
    quantile = statistics.quantile
    sort = ordering.sort
    topk = ordering.topk
    bincount = statistics.bincount
    corrcoef = statistics.corrcoef
    cov = statistics.cov
    histc = statistics.histc
    unique = statistics.unique
    unique_consecutive = statistics.unique_consecutive
    log_softmax = softmax.log_softmax
    logsumexp = softmax.logsumexp
    softmax = softmax.softmax

    # Products
    addmm = scale_first(products.addmm, 2, "beta", "alpha")
    addmm_ = in_place(addmm)
    addmv = products.addmv
    addmv_ = in_place(addmv)
    baddbmm = products.baddbmm
    bmm = products.bmm
    dot = products.dot
    inner = products.inner
    matmul = __matmul__ = products.matmul
    mm = products.mm
    mv = products.mv
    outer = ger = products.outer
    cross = contractions.cross
    kron = contractions.kron
    det = linalg.det
    logdet = linalg.logdet
    matrix_power = linalg.matrix_power
    slogdet = linalg.slogdet


graph.set_tensor_type(Tensor)
