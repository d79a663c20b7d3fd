from tests.table.rows import Row, boolean, broadcasting, normal, positive, probability, sized


def named(names, *shapes, **options):
    return [
        Row(n, lambda T, *xs, n=n: getattr(T, n)(*xs), *shapes, **options) for n in names.split()
    ]


ROWS = [
    *named("abs asinh atan ceil clone cos cosh deg2rad erf erfc exp exp2 expm1 floor frac neg"),
    *named("rad2deg relu round sigmoid sign sin sinh square tanh trunc"),
    *named("digamma lgamma log log10 log1p log2 reciprocal rsqrt sqrt", values=(positive,)),
    *named("acos asin atanh erfinv logit tan", values=(probability,)),
    Row("ndtr", lambda T, x: (T.special.ndtr(x), T.special.log_ndtr(3 * x))),
    Row("acosh", lambda T, x: (x + 1).acosh(), values=(positive,)),
    *named("add atan2 fmax fmin hypot logaddexp maximum minimum mul sub", broadcasting()),
    *named("div fmod pow remainder xlogy", broadcasting(), (positive,)),
    *named("addcdiv addcmul lerp", broadcasting(3), (positive,)),
    Row(
        "with-numbers",
        lambda T, x: (2 - x, 3 / x, 2**x, x**3, x**4, x**7, x**0.5, x**-1.5, x**0, x % 0.7),
        values=(positive,),
    ),
    Row(
        "rounded-division",
        lambda T, a, b: [a.div(b, rounding_mode=m) for m in ("floor", "trunc")],
        broadcasting(),
    ),
    Row(
        "comparisons",
        lambda T, a, b: (a < b, a <= b, a > b, a >= b, a == b, a != b, a.isclose(b, 0.5)),
        broadcasting(),
    ),
    Row(
        "logic",
        lambda T, a, b: (a & b, a | b, a ^ b, ~a, a.logical_and(b), a.logical_not()),
        broadcasting(),
        (boolean,),
    ),
    Row("finiteness", lambda T, x: (x.log().isnan(), (x / 0).isinf(), x.log().isfinite())),
    Row(
        "where",
        lambda T, c, a, b: (T.where(c, a, b), T.where(c, a, 1), T.where(c, -1.0, b)),
        broadcasting(3),
        (boolean, normal),
    ),
    Row(
        "masked-fill",
        lambda T, m, x, v: (x.masked_fill(m, 2), x.masked_fill(m, v)),
        sized("b", "ab", ""),
        (boolean, normal),
    ),
    Row("clamp", lambda T, x: (x.clamp(-0.5, 0.5), x.clamp(min=0), x.clamp(max=0))),
    Row(
        "clamp-to-tensors",
        lambda T, x, low, gap: x.clamp(low, low + gap),
        sized("ab", "b", "b"),
        (normal, normal, positive),
    ),
    Row("nan-to-num", lambda T, x: x.masked_fill(x > 0.5, T.nan).nan_to_num(3)),
    Row("casts", lambda T, x: (x.double(), x.long(), x.bool(), x.to(T.int32))),
    Row(
        "fresh-constants",
        lambda T, x: [
            c.add_(x) for c in (T.tensor([1.0, 2]), T.arange(2.0), T.eye(2), T.linspace(0, 1, 2))
        ],
        sized("2"),
        (boolean,),
    ),
    Row(
        "likes",
        lambda T, x: (T.zeros_like(x).add_(x), T.ones_like(x), T.full_like(x, 3), x.new_ones(2)),
    ),
    Row(
        "updates",
        lambda T, x, m: (
            x.clone().addcmul_(x, x, value=0.5).addcdiv_(x, x).lerp_(x, 0.3).sub_(x, alpha=0.1),
            T.ones_like(x).addcmul_(m.to(x), m.to(x)).lerp_(m.to(x), 0.3).clamp_(0.8, 1),
            x.clone().mul_(0.3).add_(x[0]).div_(7).sub_(0.1).mul_(m).div_(x),
        ),
        sized("ab", "ab"),
        (positive, boolean),
    ),
    Row(
        "draws",
        lambda T, x: (T.rand_like(x) * x, T.randn_like(x), T.randint_like(x, 5), T.randperm(4)),
        random=True,
    ),
    Row(
        "normal",
        lambda T, m, s: T.normal(m.float(), s + 1.0),
        broadcasting(),
        (boolean,),
        random=True,
    ),
    Row(
        "fills",
        lambda T, x: [
            getattr(T.empty_like(x), f)()
            for f in ("uniform_", "normal_", "bernoulli_", "exponential_", "log_normal_")
        ],
        random=True,
    ),
    Row("bernoulli", lambda T, p: p.detach().bernoulli() * p, values=(probability,), random=True),
    Row(
        "multinomial",
        lambda T, p: (p.multinomial(2), p.multinomial(5, True)),
        sized("a3"),
        (positive,),
        random=True,
    ),
]
