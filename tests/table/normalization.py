from tests.table.rows import Row, normal, positive, sized


def functional(name, *settings, **options):
    return lambda T, x, *rest: getattr(T.nn.functional, name)(x, *settings, *rest, **options)


def with_statistics(name, training):
    def call(T, x, weight, bias):
        mean = T.tensor([0.5, -1.0], dtype=x.dtype)
        variance = T.tensor([2.0, 0.5], dtype=x.dtype)
        return getattr(T.nn.functional, name)(x, mean, variance, weight, bias, training, 0.3, 0.1)

    return call


def over_last(name, count):
    return lambda T, x, *rest: getattr(T.nn.functional, name)(x, x.shape[-count:], *rest, eps=0.1)


def spread(*patterns):
    return sized(*patterns, low=2)


ROWS = [
    Row("batch_norm-rows", with_statistics("batch_norm", True), spread("n2", "2", "2")),
    Row("batch_norm-images", with_statistics("batch_norm", True), spread("22h2", "2", "2")),
    Row("batch_norm-eval", with_statistics("batch_norm", False), sized("n2l", "2", "2", low=0)),
    Row("batch_norm-bare", functional("batch_norm", None, None, training=True), sized("4cl")),
    Row("SyncBatchNorm", lambda T, x: T.nn.SyncBatchNorm(2, dtype=x.dtype)(x), spread("n2l")),
    Row("instance_norm", with_statistics("instance_norm", True), sized("n23", "2", "2")),
    Row("instance_norm-eval", with_statistics("instance_norm", False), sized("n23", "2", "2")),
    Row("group_norm", functional("group_norm", 2, eps=0.1), sized("24l", "4", "4", high=2)),
    Row("layer_norm", over_last("layer_norm", 1), sized("2nd", "d", "d", low=0)),
    Row("layer_norm-planes", over_last("layer_norm", 2), sized("n2d", "2d")),
    Row("layer_norm-bare", over_last("layer_norm", 1), sized("d")),
    Row("local_response_norm", lambda T, x: T.nn.LocalResponseNorm(2, 0.5)(x), sized("ncl")),
    Row("rms_norm", over_last("rms_norm", 1), sized("nd", "d"), (normal, positive)),
]
