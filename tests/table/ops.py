from tests.rows import Row, below, broadcasting, normal, positive, sized


def edit_through_views(T, x, y):
    z = x * 1
    column = z.t()[0]
    z[0].mul_(y)
    z += 1
    return z, column * 2


ROWS = [
    *(
        Row(n, lambda T, x, n=n: getattr(T, n)(x))
        for n in ("abs", "exp", "relu", "sigmoid", "tanh")
    ),
    *(Row(n, lambda T, x, n=n: getattr(T, n)(x), values=(positive,)) for n in ("log", "sqrt")),
    *(
        Row(n, lambda T, a, b, n=n: getattr(T, n)(a, b), broadcasting(), (positive,))
        for n in ("add", "sub", "mul", "div", "pow", "lt")
    ),
    Row("sum", lambda T, x: x.sum()),
    Row("mean-dim", lambda T, x: x.mean(1), sized("abc")),
    Row("reshape", lambda T, x: x.reshape(-1), sized("abc")),
    Row("slice", lambda T, x: x[1:, 0], sized("abc")),
    Row("take-rows", lambda T, x, i: x[i], sized("3b", "n"), (normal, below(3))),
    Row("edit-through-views", edit_through_views, sized("ab", "b")),
    Row("matmul", lambda T, a, b: a @ b, sized("nk", "km", low=0)),
    Row("linear", lambda T, *args: T.nn.functional.linear(*args), sized("bnk", "mk", "m")),
    Row("dropout", lambda T, x: T.nn.functional.dropout(x, 0.3), random=True),
]
