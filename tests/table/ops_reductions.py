import math

from tests.table.rows import Row, below, normal, sized

CUBE, MATRIX = sized("abc"), sized("ab", low=2)


def zeros_at(share):
    return lambda random, shape: normal(random, shape) * (random.random(shape) >= share)


def folded(name, values=normal):
    def call(T, x):
        function = getattr(x, name)
        return function(), function(dim=1), function(dim=-1, keepdim=True)

    return Row(name, call, sized("abc", low=2), (values,))


ROWS = [
    folded("all", zeros_at(0.2)),
    folded("any", zeros_at(0.8)),
    *map(folded, ["amax", "amin", "argmax", "argmin", "max", "mean", "median", "min"]),
    *map(folded, ["nanmean", "nansum", "norm", "prod", "std", "sum", "var"]),
    Row("sum-of-any-shape", lambda T, x: (x.sum(), x.sum(-1), x.cumsum(0), x.logsumexp(0))),
    Row("several-dims", lambda T, x: (x.sum((0, 2)), x.mean([-1, 0], True), x.amax((0, 1))), CUBE),
    Row("std-mean", lambda T, x: (T.std_mean(x, 0), T.var_mean(x, unbiased=False)), MATRIX),
    Row("p-norms", lambda T, x: [x.norm(p, 1) for p in (1, 3, 0.5, math.inf, -math.inf)], MATRIX),
    Row("nuclear-norm", lambda T, x: x.norm("nuc"), sized("23")),
    Row(
        "trapezoid",
        lambda T, y, x: (T.trapezoid(y, x), T.trapezoid(y, dx=2, dim=0)),
        sized("ab", "b"),
    ),
    Row("renorm", lambda T, x: x.renorm(2, 0, 1.0), CUBE),
    Row("cdist", lambda T, a, b: (T.cdist(a, b), T.cdist(a, b, 1)), sized("2ak", "bk")),
    Row(
        "cdist-many-rows",
        lambda T, a, b: [T.cdist(a * T.arange(1, 27).view(26, 1), b, p).mean(-2) for p in (1, 2)],
        sized("21k", "bk", high=2),
    ),
    Row("softmax-dims", lambda T, x: (x.softmax(0), x.softmax(-1))),
    Row("log-softmax-dims", lambda T, x: (x.log_softmax(0), x.log_softmax(-1))),
    Row("logsumexp", lambda T, x: (x.logsumexp(1), x.logsumexp((0, 2), True)), CUBE),
    Row(
        "scans",
        lambda T, x: (x.cumsum(1), x.cumprod(0), x.cummax(1), x.cummin(0), x.diff()),
        MATRIX,
    ),
    Row("logcumsumexp", lambda T, x: (x.logcumsumexp(0), T.logcumsumexp(x, -1))),
    Row("sort", lambda T, x: (x.sort(), x.sort(0, descending=True), x.argsort(0))),
    Row("topk", lambda T, x: (x.topk(2), x.topk(1, 0, False), x.kthvalue(2)), MATRIX),
    Row(
        "quantile",
        lambda T, x: (x.quantile(0.3), x.quantile(x.new_tensor([0.1, 1]), 1, True)),
        MATRIX,
    ),
    Row("mode", lambda T, x: x.mode().values, sized("a5"), (below(3),)),
    Row(
        "searchsorted",
        lambda T, a, b: T.searchsorted(a.sort()[0], b.contiguous()),
        sized("an", "ak"),
    ),
    Row(
        "counts",
        lambda T, x: (x.count_nonzero(), T.isin(x, T.arange(2)), x.float().histc(3)),
        MATRIX,
        (below(4),),
    ),
    Row(
        "unique",
        lambda T, x: (
            x.unique(True, True, True),
            x.unique(dim=0),
            x.unique_consecutive(True, True),
        ),
        MATRIX,
        (below(3),),
        reads_values=True,
    ),
    Row(
        "bincount",
        lambda T, x, w: (x.bincount(minlength=2), x.bincount(w)),
        sized("n", "n"),
        (below(4),),
        reads_values=True,
    ),
    Row(
        "correlation", lambda T, x: (x.cov(), x.corrcoef() * (1 - T.eye(2))), sized("24"), (normal,)
    ),
]
