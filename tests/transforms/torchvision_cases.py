"""Calls that leave nothing to chance. Run beside torchvision, this file saves its results."""

import sys

import numpy as np
from PIL import Image

CORNERS = "[[0, 0], [22, 0], [22, 17], [0, 17]], [[3, 1], [19, 4], [21, 15], [1, 13]]"
WARPS = [
    "F.rotate(x, 17.0, MODE)",
    "F.rotate(x, -130.0, MODE, True)",
    "F.rotate(x, 33.0, MODE, center=[4, 6])",
    "F.affine(x, 20.0, [2, -3], 0.8, [10.0, -5.0], MODE)",
    "F.affine(x, 3.0, [0, 1], 1.3, 12.0, MODE, center=[0, 0])",
    f"F.perspective(x, {CORNERS}, MODE)",
]
# The same for every kind of image, up to rounding in floats.
EXACT = [
    *("F.hflip(x)", "F.vflip(x)", "F.crop(x, 2, 3, 7, 9)", "F.crop(x, -2, 20, 7, 9)"),
    *("F.center_crop(x, 7)", "F.center_crop(x, [21, 8])", "F.pad(x, [1, 2, 3, 4], 1)"),
    *(f"F.pad(x, [3, 2], padding_mode='{mode}')" for mode in ("edge", "reflect", "symmetric")),
    *("F.pad(x, [-1, 2, 3, -4])", "F.invert(x)", "F.solarize(x, white * 0.4)"),
    *("F.posterize(x, 3)", "F.equalize(x)", "F.get_dimensions(x)", "F.get_image_size(x)"),
    *("F.resize(x, 9, M.NEAREST)", "F.resize(x, [31, 7], M.NEAREST_EXACT)"),
    *("F.to_image(x)", "T.RGB()(x)", "T.RandomCrop((20, 25), 1)(x)", "T.RandomInvert(1)(x)"),
    *(call.replace("MODE", "M.NEAREST") for call in WARPS),
    *("F.rotate(x, 17.0, fill=1)", "F.rotate(x, 90.0, expand=True)", "F.rotate(x, 180.0)"),
    "T.RandomAffine((9, 9), None, (0.7, 0.7), (4, 4), fill=1)(x)",
]
# Bytes may be rounded the other way.
ROUNDED = [
    *(f"F.adjust_{name}(x, {factor})" for factor in (0.4, 1.7) for name in
      ("brightness", "contrast", "saturation", "sharpness", "gamma")),
    *("F.autocontrast(x)", "F.rgb_to_grayscale(x, 3)", "T.RandomGrayscale(1)(x)"),
    *("F.gaussian_blur(x, [3, 5])", "F.gaussian_blur(x, [5, 5], [0.6, 2.0])"),
    *("T.GaussianBlur(3, 0.8)(x)", "F.resize(x, 9)", "F.resize(x, 9, max_size=10)"),
    *("F.resize(x, [30, 11], M.BICUBIC)", "F.resized_crop(x, 1, 2, 9, 12, [14, 14])"),
    *(call.replace("MODE", "M.BILINEAR") for call in WARPS),
]  # fmt: skip
OF_PILLOW = [
    *(call.replace("MODE", "M.BICUBIC") for call in WARPS),
    *("T.RandomRotation((25, 25), M.BICUBIC, fill=9)(x)", "F.resize(x, 9, M.LANCZOS)"),
    *("F.to_tensor(x)", "F.pil_to_tensor(x)", "F.normalize(F.to_tensor(x), [0.4], [0.2])"),
]
OF_TENSORS = [
    *("F.to_pil_image(x)", "F.erase(x, 1, 2, 3, 4, 1)", "T.ConvertImageDtype(lib.uint8)(x)"),
    *(f"F.to_dtype(x, lib.{kind}, True)" for kind in ("float32", "float64", "int16")),
    *("T.ToDtype(lib.float32)(x)", "F.to_dtype(F.to_dtype(x, lib.int16, True), lib.uint8, True)"),
]
TENSORS_ROUNDED = ["F.adjust_hue(x, 0.2)", "F.resize(x, [7, 9], antialias=False)"]


def results(lib, T):
    """Yield each call's name, its result, and the largest difference allowed."""
    F = T.functional
    for channels in (1, 3):
        pixels = np.random.default_rng(0).integers(20, 230, (18, 23, channels), np.uint8)
        planes = lib.from_numpy(pixels.transpose(2, 0, 1).copy())
        images = {
            "pillow": Image.fromarray(pixels.squeeze()),
            "bytes": planes,
            "floats": planes / 255,
        }
        for kind, x in images.items():
            exact = EXACT + (OF_PILLOW if kind == "pillow" else OF_TENSORS)
            for call in exact + ROUNDED + TENSORS_ROUNDED * (kind != "pillow"):
                white = 1 if kind == "floats" else 255
                names = {"F": F, "T": T, "M": T.InterpolationMode, "lib": lib, "white": white}
                allowed = 1e-6 if call in exact else 2e-4 if kind == "floats" else 1
                out = eval(call, {**names, "x": x})
                yield f"{call} on {kind} of {channels}", np.asarray(out), allowed


if __name__ == "__main__":
    import torch
    from torchvision.transforms import v2

    np.savez(sys.argv[1], **{name: out for name, out, _ in results(torch, v2)})
