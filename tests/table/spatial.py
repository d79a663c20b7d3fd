from tests.table.rows import Row, sized


def layer(name, pattern, *settings, **options):
    label = "-".join(map(str, (name, *settings, *options.values()))).replace(" ", "")

    def call(T, x):
        return getattr(T.nn, name)(*settings, **options)(x)

    return Row(label, call, sized(pattern, high=2))


ROWS = [
    layer("MaxPool1d", "nc5", 3, 2, 1, ceil_mode=True),
    layer("MaxPool2d", "nC34", 2, return_indices=True),
    layer("MaxPool2d", "c33", (2, 2), 1, 1, (1, 2)),
    layer("MaxPool3d", "c222", (1, 2, 2)),
    layer("AvgPool1d", "nc4", 3, 2, 1, True),
    layer("AvgPool2d", "c33", 2, padding=1, count_include_pad=False),
    layer("AvgPool2d", "nCh3", (1, 2), divisor_override=3),
    layer("AvgPool3d", "c222", 2),
    layer("AdaptiveAvgPool1d", "nc5", 3),
    layer("AdaptiveAvgPool2d", "ch3", (None, 2)),
    layer("AdaptiveAvgPool3d", "c2hw", 1),
    layer("AdaptiveMaxPool1d", "nc5", 3, True),
    layer("AdaptiveMaxPool2d", "ch3", (3, 2)),
    layer("AdaptiveMaxPool3d", "c2hw", 1),
    layer("ZeroPad1d", "nl", 1),
    layer("ZeroPad2d", "h3", (-1, 2, 1, 0)),
    layer("ConstantPad1d", "3", (2, -1), 0.5),
    layer("ConstantPad2d", "hw", 1, -2.0),
    layer("ReflectionPad1d", "nc3", (2, -1)),
    layer("ReflectionPad2d", "c22", 1),
    layer("ReplicationPad1d", "cl", (3, 1)),
    layer("ReplicationPad2d", "nChw", (1, 0, 0, 2)),
    layer("CircularPad1d", "nc3", (3, 1)),
    layer("CircularPad2d", "nChw", 1),
    layer("Upsample", "nc3", 7, mode="nearest-exact"),
    layer("Upsample", "nc3", None, 1.7, "linear"),
    layer("Upsample", "nCh3", (3, 2), mode="bilinear"),
    layer("Upsample", "NCh3", (3, 4), mode="bicubic"),
    layer("Upsample", "NCdh2", 2, None, "trilinear", True),
    layer("Upsample", "nc5", 2, mode="area"),
    layer("UpsamplingNearest2d", "nChw", scale_factor=(2, 1.5)),
    layer("UpsamplingBilinear2d", "nChw", 3),
    layer("Unfold", "Nch3", 2, padding=(1, 0), stride=(2, 1)),
    layer("Fold", "n42", (2, 3), 2),
    layer("PixelShuffle", "4hw", 2),
    layer("PixelUnshuffle", "nc22", 2),
]


def unpooled(T, x):
    pooled = T.nn.functional.max_pool2d(x, 2, return_indices=True)
    return T.nn.MaxUnpool2d(2)(*pooled), T.nn.MaxUnpool2d(2)(*pooled, x.shape)


def warp(mode, padding_mode, align_corners):
    def call(T, x, theta):
        grid = T.nn.functional.affine_grid(theta, (len(x), 1, 2, 3), align_corners)
        return T.nn.functional.grid_sample(x, grid, mode, padding_mode, align_corners)

    return Row(f"grid_sample-{mode}-{padding_mode}", call, sized("Nc23", "N23", high=2))


ROWS += [
    Row("MaxUnpool2d", unpooled, sized("nC34", high=2)),
    warp("bilinear", "zeros", False),
    warp("bilinear", "reflection", True),
    warp("nearest", "border", False),
]
