"""The in-place forms of other ops, such as `exp_` and `+=`."""

import numpy as np

from tinyreg.ops.elementwise import (
    arithmetic,
    choices,
    comparisons,
    pointwise,
    special,
    trigonometry,
)
from tinyreg.ops.elementwise.arithmetic import scale_first
from tinyreg.ops.index import gathering
from tinyreg.ops.inplace import compound
from tinyreg.ops.inplace.compound import updating
from tinyreg.ops.inplace.edits import in_place, reshaping
from tinyreg.ops.matrix import products
from tinyreg.ops.reduce import norms, scans
from tinyreg.ops.shape import diagonals, views


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    __iadd__ = updating(arithmetic.add, np.add, sign=1)
    add_ = scale_first(__iadd__, 1, "alpha")
    __isub__ = updating(arithmetic.sub, np.subtract, sign=-1)
    sub_ = subtract_ = scale_first(__isub__, 1, "alpha")
    mul_ = multiply_ = __imul__ = updating(arithmetic.mul, np.multiply)
    div_ = divide_ = true_divide_ = __itruediv__ = updating(arithmetic.div, np.divide)
    floor_divide_ = __ifloordiv__ = in_place(arithmetic.floor_divide)
    remainder_ = __imod__ = in_place(arithmetic.remainder)
    fmod_ = in_place(arithmetic.fmod)
    pow_ = __ipow__ = in_place(arithmetic.pow)
    addcmul_ = scale_first(compound.addcmul_, 2, "value")
    addcdiv_ = scale_first(compound.addcdiv_, 2, "value")
    lerp_ = compound.lerp_
    eq_ = in_place(comparisons.eq, reads_input=False)
    ne_ = not_equal_ = in_place(comparisons.ne, reads_input=False)
    lt_ = less_ = in_place(comparisons.lt, reads_input=False)
    le_ = less_equal_ = in_place(comparisons.le, reads_input=False)
    gt_ = greater_ = in_place(comparisons.gt, reads_input=False)
    ge_ = greater_equal_ = in_place(comparisons.ge, reads_input=False)
    bitwise_and_ = __iand__ = in_place(comparisons.bitwise_and, reads_input=False)
    bitwise_or_ = __ior__ = in_place(comparisons.bitwise_or, reads_input=False)
    bitwise_xor_ = __ixor__ = in_place(comparisons.bitwise_xor, reads_input=False)
    logical_and_ = in_place(comparisons.logical_and, reads_input=False)
    logical_or_ = in_place(comparisons.logical_or, reads_input=False)
    logical_not_ = in_place(comparisons.logical_not, reads_input=False)
    clamp_ = clip_ = compound.clamp_
    clamp_max_ = in_place(choices.clamp_max)
    clamp_min_ = in_place(choices.clamp_min)
    masked_fill_ = in_place(choices.masked_fill, reads_input=False)
    nan_to_num_ = in_place(choices.nan_to_num)
    abs_ = absolute_ = in_place(pointwise.abs)
    ceil_ = in_place(pointwise.ceil, reads_input=False)
    exp_ = in_place(pointwise.exp, reads_input=False)
    expm1_ = in_place(pointwise.expm1, reads_input=False)
    floor_ = in_place(pointwise.floor, reads_input=False)
    frac_ = in_place(pointwise.frac, reads_input=False)
    log_ = in_place(pointwise.log)
    log1p_ = in_place(pointwise.log1p)
    neg_ = negative_ = in_place(pointwise.neg, reads_input=False)
    reciprocal_ = in_place(pointwise.reciprocal, reads_input=False)
    relu_ = compound.relu_
    round_ = in_place(pointwise.round, reads_input=False)
    rsqrt_ = in_place(pointwise.rsqrt, reads_input=False)
    sigmoid_ = in_place(pointwise.sigmoid, reads_input=False)
    sign_ = sgn_ = in_place(pointwise.sign, reads_input=False)
    sqrt_ = in_place(pointwise.sqrt, reads_input=False)
    square_ = in_place(pointwise.square)
    tanh_ = in_place(pointwise.tanh, reads_input=False)
    trunc_ = in_place(pointwise.trunc, reads_input=False)
    cos_ = in_place(trigonometry.cos)
    erf_ = in_place(special.erf)
    erfinv_ = in_place(special.erfinv)
    log10_ = in_place(special.log10)
    log2_ = in_place(special.log2)
    sin_ = in_place(trigonometry.sin)
    squeeze_ = reshaping(views.squeeze)
    t_ = reshaping(views.t)
    transpose_ = swapaxes_ = swapdims_ = reshaping(views.transpose)
    unsqueeze_ = reshaping(views.unsqueeze)
    tril_ = in_place(diagonals.tril, reads_input=False)
    triu_ = in_place(diagonals.triu, reads_input=False)
    scatter_reduce_ = in_place(gathering.scatter_reduce, reads_input=False)
    renorm_ = in_place(norms.renorm)
    cumprod_ = in_place(scans.cumprod)
    cumsum_ = in_place(scans.cumsum, reads_input=False)
    addmm_ = in_place(products.TensorMethods.addmm)
    addmv_ = in_place(products.addmv)
