from tests.table.rows import Row, sized


def row(label, name, *patterns, low=1, most=300, **options):
    def call(T, *tensors):
        return getattr(T.nn.functional, name)(*tensors, **options)

    return Row(f"{name}-{label}", call, sized(*patterns, low=low, high=2, most=most))


ROWS = [
    row("plain", "conv1d", "nc4", "fck", "f", most=4),
    row("unbatched", "conv1d", "c5", "fc2", stride=2, padding=1, dilation=2),
    row("empty-batch", "conv1d", "n23", "222", "2", low=0),
    row("padded", "conv2d", "nc2w", "fc22", "f", padding=(1, 2), stride=(1, 2)),
    row("same", "conv2d", "Nc2w", "Fc23", padding="same", dilation=(2, 1)),
    row("one-filter", "conv2d", "N4h2", "1422", "1", padding="same"),
    row("groups", "conv2d", "N432", "22k2", "2", most=3, groups=2),
    row("depthwise", "conv2d", "n223", "212k", "2", most=3, groups=2, padding=[1, 0]),
    row("plain", "conv3d", "Nc223", "Fc12k", "F", most=3),
    row("strided", "conv_transpose1d", "ncl", "cf3", "f", stride=2, padding=1, output_padding=1),
    row("dilated", "conv_transpose1d", "cl", "cf2", dilation=3, output_padding=2),
    row("groups", "conv_transpose2d", "N2h2", "222K", "4", stride=(1, 2), groups=2),
    row("depthwise", "conv_transpose2d", "n212", "2122", "2", groups=2),
    row("plain", "conv_transpose3d", "NcD2W", "cF2Hk"),
]
