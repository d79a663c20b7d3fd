from tests.table.rows import Row, below, boolean, normal, sized

CUBE, MATRIX = sized("abc"), sized("ab")


def edit_through_views(T, x, y):
    z = x * 1
    column = z.t()[0]
    z[0].mul_(y)
    z += 1
    return z, column * 2


def edit_parts(T, x):
    z = x * 1
    first, second = z[:1], z[1:]
    z.diagonal().sin_()
    second.mul_(first.clone())
    return z.unsqueeze_(0), first


def adam_by_hand(T, model, start, signs):
    p, g = start.to(model), signs.to(model) - 0.3
    mean, square = T.zeros_like(p), T.zeros_like(p)
    mean.lerp_(g, 0.1)
    square.mul_(0.99).addcmul_(g, g, value=0.01)
    p.mul_(0.9).addcdiv_(mean, square.sqrt().add_(1e-8), value=-0.1)
    p -= 0.1 * g
    return p.add_(g, alpha=0.5).clamp_(-1, 1), g.zero_()


def fill_a_buffer(T, x, i):
    out = T.zeros(3, x.size(1), dtype=x.dtype)
    out[0] = x[1]
    out[1, 0] = 2
    out[2:] = x[:1]
    return out, out[T.arange(3), i].to("cpu").type_as(x).view(-1, 1)


def edit_at_indices(T, x, i, values):
    z = x.clone().index_add_(0, i, values).scatter_(0, i[:1, None], 2.0)
    z.t().index_fill_(1, i[:1], 3)
    return z


def assigned(key):
    def call(T, x, i, value):
        z = x * 1
        z[key(x, i)] = value
        return z

    return call


def distinct(random, shape):
    return random.permutation(3)[: shape[0]]


ROWS = [
    Row(
        "reshape",
        lambda T, x: (x.reshape(-1), x.flatten(1), x.ravel(), x.unflatten(0, (1, -1))),
        CUBE,
    ),
    Row(
        "squeeze",
        lambda T, x: (x.squeeze(), x.squeeze(0), x.unsqueeze(-1), x.contiguous().view(-1)),
    ),
    Row(
        "permute",
        lambda T, x: (x.permute(2, 0, 1), x.transpose(0, -1), x.movedim(0, 2), x.mT),
        CUBE,
    ),
    Row("expand", lambda T, x: x.expand(2, -1, 3), sized("a1")),
    Row("repeat", lambda T, x: (x.repeat(2, 1, 2), x.tile(2), x.repeat_interleave(2, 0)), MATRIX),
    Row(
        "repeat-by-counts",
        lambda T, x, n: x.repeat_interleave(n, 0),
        sized("ab", "a"),
        (normal, below(3)),
        reads_values=True,
    ),
    Row(
        "flip-roll", lambda T, x: (x.flip(0), x.roll(1), x.roll((1, -4), (0, 1)), x.rot90()), MATRIX
    ),
    Row("unfold", lambda T, x: x.unfold(0, 2, 1), sized("4b")),
    Row(
        "diagonals",
        lambda T, x: (x.diagonal(1), x.diag(), x[0].diag(-1), x.diag_embed(), x.trace()),
        MATRIX,
    ),
    Row("blocks", lambda T, a, b: (T.block_diag(a, b), T.combinations(b)), sized("ab", "3")),
    Row(
        "scatter-reduce",
        lambda T, x, i, v: [
            x.scatter_reduce(0, i, v, how, include_self=own)
            for how, own in (("sum", False), ("mean", True), ("mean", False), ("amax", True))
        ],
        sized("3", "n", "n"),
        (normal, below(3), normal),
    ),
    Row("triangles", lambda T, x: (x.tril(), x.triu(1)), CUBE),
    Row("cat", lambda T, a, b: T.cat([a, b, a], 1), sized("na", "nb", low=0)),
    Row("stack", lambda T, x: T.stack([x, x.exp()], -1)),
    Row(
        "stacks",
        lambda T, a, b: [f([a, b]) for f in (T.hstack, T.vstack, T.dstack, T.column_stack)],
        sized("n", "n"),
    ),
    Row(
        "grids",
        lambda T, a, b: (T.meshgrid(a, b, indexing="xy"), T.cartesian_prod(a, b)),
        sized("a", "b"),
    ),
    Row("split", lambda T, x: (x.split(2, 1), x.chunk(2)[0].exp(), x.tensor_split(2, 1)), MATRIX),
    Row("unbind", lambda T, x: [part.square() for part in x.unbind(1)[::2]], MATRIX),
    Row(
        "slice",
        lambda T, x: (x[1:, 0], x[..., None, ::2], x[-1], x.narrow(1, 0, 1), x.select(2, -1)),
        CUBE,
    ),
    Row(
        "take-rows",
        lambda T, x, i: (x[i], x[i - 3], x.take(i)),
        sized("3b", "nm"),
        (normal, below(3)),
    ),
    Row(
        "index-mixed",
        lambda T, x, i: (x[:, i], x[i, :, i], x[:, i[:, None], i], x[0, :, [1, 0]]),
        sized("232", "n"),
        (normal, below(2)),
    ),
    Row(
        "index-mask",
        lambda T, x, m: (x[m], x[:, m[0] | m[-1]], x.masked_select(m), m.nonzero()),
        sized("ab", "ab"),
        (normal, boolean),
        reads_values=True,
    ),
    Row(
        "assign-rows",
        assigned(lambda x, i: i),
        sized("3b", "n", "b", most=2),
        (normal, distinct, normal),
    ),
    Row(
        "assign-columns",
        assigned(lambda x, i: (..., i)),
        sized("a3", "n", "an", most=2),
        (normal, distinct, normal),
    ),
    Row("assign-mask", assigned(lambda x, m: m), sized("ab", "ab", ""), (normal, boolean, normal)),
    Row(
        "index-put",
        lambda T, x, i, v: x.index_put((i, i), v, True),
        sized("33", "n", "n"),
        (normal, below(3), normal),
    ),
    Row(
        "masked-scatter",
        lambda T, x, m: x.masked_scatter(m, x.exp()),
        sized("ab", "b"),
        (normal, boolean),
        reads_values=True,
    ),
    Row(
        "gather",
        lambda T, x, i: (x.gather(1, i), x.gather(0, i), x.take_along_dim(i[:1], 1)),
        sized("33", "ab", most=3),
        (normal, below(3)),
    ),
    Row(
        "scatter-add",
        lambda T, x, i, v: x.scatter_add(1, i, v),
        sized("33", "ab", "ab", most=3),
        (normal, below(3), normal),
    ),
    Row(
        "scatter",
        lambda T, x, i, v: (x.scatter(1, i, v), x.scatter(1, i, 2.0)),
        sized("a3", "a1", "a1"),
        (normal, below(3), normal),
    ),
    Row(
        "index-add",
        lambda T, x, i, v: (
            x.index_add(1, i, v, alpha=2),
            x.index_select(1, i),
            x.index_fill(1, i, 3),
        ),
        sized("a3", "n", "an"),
        (normal, below(3), normal),
    ),
    Row(
        "index-copy",
        lambda T, x, i, v: x.index_copy(0, i, v),
        sized("3b", "n", "nb", most=2),
        (normal, distinct, normal),
    ),
    Row("edit-through-views", edit_through_views, sized("ab", "b")),
    Row("edit-parts", edit_parts, MATRIX),
    Row("edit-at-indices", edit_at_indices, sized("3b", "n", "nb"), (normal, below(3), normal)),
    Row("everyday-optimizer", adam_by_hand, sized("", "ab", "ab"), (normal, boolean)),
    Row("everyday-buffer", fill_a_buffer, sized("32", "3"), (normal, below(2))),
]
