from tests.table.rows import Row, sized


def wide(random, shape):
    return 3 * random.normal(size=shape)


def layer(name, *args, **options):
    label = "-".join(map(str, ["nn." + name, *args]))
    return Row(label, lambda T, x: getattr(T.nn, name)(*args)(x), values=(wide,), **options)


def function(name, *patterns, **options):
    def call(T, *tensors):
        return getattr(T.nn.functional, name)(*tensors, **options)

    return Row("-".join(map(str, ["F." + name, *options.values()])), call, sized(*patterns))


def in_place(name, *args):
    def call(T, x):
        edited = x * 1
        getattr(T.nn, name)(*args, inplace=True)(edited)
        return edited

    return Row(f"nn.{name}-inplace", call, values=(wide,))


PLAIN = "ReLU ReLU6 Tanh Sigmoid GELU SiLU SELU Mish Softplus LogSigmoid Softsign Tanhshrink"
EDITING = "ReLU ReLU6 LeakyReLU ELU CELU SELU SiLU Mish Hardswish"

ROWS = [
    *map(layer, PLAIN.split()),
    *map(layer, ("Hardswish", "Hardshrink", "Softshrink")),
    *map(in_place, EDITING.split()),
    layer("GELU", "tanh"),
    layer("LeakyReLU", 0.2),
    layer("ELU", 0.7),
    layer("CELU", 1.5),
    layer("Softplus", 2, 3),
    layer("Hardtanh", -1, 2),
    layer("Threshold", 0.5, -2),
    layer("GLU", sizes=sized("a4")),
    layer("Softmax", 1, sizes=sized("abc")),
    layer("LogSoftmax", -1, sizes=sized("abc")),
    layer("Softmin", 0, sizes=sized("ab")),
    layer("Softmax2d", sizes=sized("abcd", high=2)),
    layer("Flatten", sizes=sized("abc")),
    layer("Unflatten", 1, (2, -1), sizes=sized("a4")),
    layer("Identity"),
    # PyTorch rounds this slope to float32 even in float64, so test_nn.py compares the values.
    layer("Hardsigmoid", random=True),
    layer("RReLU", random=True),
    layer("Dropout1d", 0.4, sizes=sized("abc"), random=True),
    layer("Dropout2d", 0.4, sizes=sized("abcd", high=2), random=True),
    layer("Dropout3d", 0.4, sizes=sized("abcde", high=2), random=True),
    layer("AlphaDropout", 0.4, random=True),
    layer("FeatureAlphaDropout", 0.4, sizes=sized("abc"), random=True),
    Row(
        "F.gumbel_softmax",
        lambda T, x: T.nn.functional.gumbel_softmax(x),
        sized("ab"),
        (wide,),
        random=True,
    ),
    function("rrelu", "ab"),
    function("prelu", "abc", "b"),
    Row("F.prelu-rows", lambda T, x, slopes: T.nn.functional.prelu(x, slopes), sized("ab", "b")),
    function("normalize", "a3"),
    function("normalize", "3a", p=1, dim=0),
    function("cosine_similarity", "a3", "13"),
    function("pairwise_distance", "a3", "a3"),
    function("pdist", "32"),
    function("bilinear", "na", "nb", "kab", "k"),
]


def shared_stack(T, x, weight, bias):
    """A Sequential whose layers repeat and share a weight."""
    first, second = T.nn.Linear(1, 1), T.nn.Linear(1, 1, bias=False)
    del first.weight, first.bias, second.weight
    first.weight, first.bias, second.weight = weight, bias, weight
    return T.nn.Sequential(first, T.nn.ReLU(), second, second, T.nn.ReLU(), T.nn.ReLU(), first)(x)


ROWS.append(Row("Sequential", shared_stack, sized("nk", "kk", "k")))
