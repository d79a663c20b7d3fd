import math

import numpy as np

from tests.table.rows import Row, normal, sized

SQUARE, TALL = sized("nn"), sized("32")


def invertible(random, shape):
    return random.normal(size=shape) * 0.3 + np.eye(*shape[-2:]) * np.arange(2, 2 + shape[-1])


def einsum(equation, *patterns):
    return Row(
        f"einsum-{equation}", lambda T, *xs: T.einsum(equation, *xs), sized(*patterns, high=2)
    )


def linalg(name, call, shapes=SQUARE):
    return Row(f"linalg-{name}", lambda T, *xs: call(T.linalg, *xs), shapes, (invertible, normal))


def squares(factors):
    """The signs of singular vectors and eigenvectors are arbitrary."""
    return [factor.square() for factor in factors]


ROWS = [
    Row("matmul", lambda T, a, b: a @ b, sized("nk", "km", low=0)),
    Row(
        "matmul-vectors",
        lambda T, a, v: (a @ v, v @ a.mT, v @ v, a[0].mv(v), v.dot(v), v.outer(v)),
        sized("bnk", "k"),
    ),
    Row("matmul-broadcast", lambda T, a, b: a @ b, sized("a1nk", "bkm", high=2)),
    Row("bmm", lambda T, a, b: a.bmm(b), sized("bnk", "bkm", low=0)),
    Row(
        "addmm",
        lambda T, c, a, b: (T.addmm(c, a, b, beta=2, alpha=3), c.baddbmm(a[None], b[None])),
        sized("m", "nk", "km"),
    ),
    Row("linear", lambda T, *args: T.nn.functional.linear(*args), sized("bnk", "mk", "m")),
    Row(
        "contractions",
        lambda T, a, b: (
            a.inner(b),
            T.tensordot(a, b, ([1], [1])),
            T.kron(a.contiguous(), b.contiguous()),
        ),
        sized("ak", "bk", high=2, most=15),
    ),
    einsum("bqd,bkd->bkq", "bqd", "bkd"),
    einsum("...i,...i", "abi", "1i"),
    einsum("ii,ij,k->kj", "ii", "ij", "k"),
    einsum("iji", "iji"),
    einsum("bi,ij,bj->b", "bi", "ij", "bj"),
    einsum("iii,ji->j", "iii", "j1"),
    Row("cross", lambda T, a, b: T.linalg.cross(a, b), sized("n3", "n3")),
    linalg(
        "norms", lambda L, a: [L.norm(a, p) for p in (None, "fro", "nuc", 1, 2, -2, math.inf)], TALL
    ),
    linalg(
        "vector-norm",
        lambda L, a: (L.vector_norm(a, 3), L.norm(a, 1, 0), L.matrix_norm(a, keepdim=True)),
    ),
    linalg("svd", lambda L, a: squares([*L.svd(a, False), *L.svd(a.T, False)]), TALL),
    linalg("svdvals", lambda L, a: L.svdvals(a), sized("bnm", high=2)),
    linalg("qr", lambda L, a: L.qr(a), TALL),
    linalg("eigh", lambda L, a: squares(L.eigh(a + a.T))),
    linalg("cholesky", lambda L, a: L.cholesky(a @ a.T)),
    linalg(
        "solve",
        lambda L, a, b: (L.solve(a, b), L.solve(a, b[:, 0]), L.solve_triangular(a, b, upper=True)),
        sized("nn", "nk"),
    ),
    linalg(
        "triangular",
        lambda L, a, b: (
            L.solve_triangular(a, b, upper=False),
            L.solve_triangular(a[None], b.mT, upper=True, left=False, unitriangular=True),
        ),
        sized("nn", "2nk", high=2),
    ),
    linalg("inv", lambda L, a: (L.inv(a), L.matrix_power(a, 3))),
    linalg(
        "lstsq",
        lambda L, a, b: (L.pinv(a), L.lstsq(a, b).solution, L.matrix_rank(a)),
        sized("32", "3k"),
    ),
    linalg("det", lambda L, a: (L.det(a), L.slogdet(a).logabsdet, a.logdet())),
]
