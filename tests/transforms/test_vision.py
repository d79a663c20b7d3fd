"""The functions and the further classes of `tinyreg.vision.transforms`."""

import os
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageEnhance, ImageOps
from scipy import ndimage

import tinyreg
from tests.transforms import torchvision_cases
from tests.transforms.test_images import PHOTO, batch, copies, noise, planar, seeded
from tinyreg import tape
from tinyreg.vision.transforms import v2

F = v2.functional
DULL = Image.fromarray(noise(30, 41, 3, dtype=np.uint8) // 2 + 40)
RANDOM = [
    *(v2.RandomGrayscale(0.5), v2.RandomInvert(), v2.RandomSolarize(0.5), v2.RandomPosterize(2)),
    *(v2.RandomAutocontrast(), v2.RandomEqualize(), v2.RandomAdjustSharpness(2)),
    *(v2.GaussianNoise(), v2.RandomPerspective(), v2.RandAugment(), v2.TrivialAugmentWide()),
    v2.AutoAugment(v2.AutoAugmentPolicy.CIFAR10),
    v2.RandomChoice([v2.RandomInvert(1), v2.Identity()]),
    v2.RandomOrder([v2.RandomInvert(1), v2.Pad(1)]),
]


@pytest.mark.skipif("TORCHVISION_PYTHON" not in os.environ, reason="needs torchvision")
def test_fixed_calls_match_torchvision(tmp_path):
    """Set TORCHVISION_PYTHON to an interpreter that has torchvision."""
    script = [os.environ["TORCHVISION_PYTHON"], torchvision_cases.__file__, tmp_path / "out.npz"]
    subprocess.run(script, check=True)
    with np.load(tmp_path / "out.npz") as expected:
        for name, out, allowed in torchvision_cases.results(tinyreg, v2):
            assert (out.shape, out.dtype) == (expected[name].shape, expected[name].dtype), name
            assert_allclose(out.astype(float), expected[name], atol=allowed, err_msg=name)


@pytest.mark.parametrize("transform", RANDOM, ids=lambda t: type(t).__name__)
class TestEveryClass:
    def test_draws_for_each_example_and_follows_the_seed(self, transform):
        x = copies(noise(3, 18, 20) / 2 + 0.2, 16)
        first = seeded(batch, transform, x)
        assert len(np.unique(first, axis=0)) > 1
        assert_array_equal(first, seeded(batch, transform, x))
        assert_array_equal(x, copies(noise(3, 18, 20) / 2 + 0.2, 16))

    def test_keeps_the_kind_of_image_and_the_label(self, transform):
        for mode in "L", "RGB":
            picture, label = transform(PHOTO.convert(mode), 7)
            assert (picture.mode, label) == (mode, 7)
        for count in 0, 8:
            out = batch(transform, noise(count, 1, 9, 11, dtype=np.uint8))
            assert (len(out), out.dtype) == (count, np.uint8)

    def test_is_a_value(self, transform):
        content = pickle.dumps(transform)
        assert b"tinyreg.vision.transforms." not in content
        assert eval(repr(transform), vars(v2)) == pickle.loads(content) == transform


@pytest.mark.parametrize(
    "ours, pillows, allowed",
    [
        (F.hflip, ImageOps.mirror, 0),
        (F.vflip, ImageOps.flip, 0),
        (F.invert, ImageOps.invert, 0),
        (F.equalize, ImageOps.equalize, 0),
        (F.autocontrast, ImageOps.autocontrast, 1),
        (lambda x: F.solarize(x, 100), lambda x: ImageOps.solarize(x, 100), 0),
        (lambda x: F.posterize(x, 3), lambda x: ImageOps.posterize(x, 3), 0),
        (lambda x: F.crop(x, -2, 35, 7, 9), lambda x: x.crop((35, -2, 44, 5)), 0),
        (lambda x: F.rotate(x, 90, expand=True), lambda x: x.rotate(90, expand=True), 0),
        (lambda x: F.affine(x, 0, (2, -3), 1, 0), lambda x: x.rotate(0, translate=(2, -3)), 0),
        (lambda x: F.adjust_gamma(x, 2), lambda x: x.point(lambda v: v * v // 255), 1),
        (lambda x: F.adjust_sharpness(x, 1.8), lambda x: ImageEnhance.Sharpness(x).enhance(1.8), 1),
        (lambda x: F.adjust_contrast(x, 0.3), lambda x: ImageEnhance.Contrast(x).enhance(0.3), 1),
        (
            lambda x: F.resized_crop(x, 1, 2, 9, 12, (14, 15)),
            lambda x: x.crop((2, 1, 14, 10)).resize((15, 14), Image.BILINEAR),
            1,
        ),
    ],
)
def test_functions_match_pillow_and_use_up_no_draws(ours, pillows, allowed):
    expected, state = planar(pillows(DULL)).astype(int), tinyreg.get_rng_state()
    assert_allclose(planar(ours(DULL)), expected, atol=allowed)
    for image in ours(F.pil_to_tensor(DULL).repeat(2, 1, 1, 1)):
        assert_allclose(image.numpy(), expected, atol=allowed)
    assert tinyreg.equal(state, tinyreg.get_rng_state())


def test_blur_has_a_sigma_for_each_axis():
    x = noise(12, 14)
    expected = ndimage.gaussian_filter(x, (2, 0.6), mode="mirror", radius=(2, 1))
    assert_allclose(F.gaussian_blur(x, (3, 5), (0.6, 2)), expected, atol=1e-6)


def test_perspective_takes_the_startpoints_to_the_endpoints():
    starts, ends = [(4, 5), (30, 3), (33, 25), (2, 27)], [(8, 7), (26, 9), (30, 22), (5, 20)]
    places = np.mgrid[:30, :36][::-1] + 0.5
    out = F.perspective(places, np.add(starts, 0.5), np.add(ends, 0.5))
    assert_allclose([out[:, y, x] - 0.5 for x, y in ends], starts, atol=1e-6)
    picture = F.perspective(DULL, starts, ends, "nearest")
    assert (np.array(picture) != F.perspective(np.array(DULL), starts, ends, 0)).mean() < 0.01


def test_dtypes_are_scaled_and_come_back():
    levels = tinyreg.arange(256).byte().view(1, 16, 16)
    for dtype, white in (tinyreg.float32, 1), (tinyreg.int16, 255 * 128):
        wide = v2.ToDtype(dtype, scale=True)(levels)
        assert (wide.dtype, wide.max().item()) == (dtype, white)
        assert tinyreg.equal(F.convert_image_dtype(wide, tinyreg.uint8), levels)
    assert v2.ToDtype(tinyreg.float32)(levels).max().item() == 255


def test_the_preamble_changes_the_image_alone():
    steps = [v2.ToImage(), v2.RGB(), v2.ToDtype(tinyreg.float32, True), v2.ToPureTensor()]
    prepare, gray, label = v2.Compose(steps), PHOTO.convert("L"), tinyreg.tensor([3])
    from_dict = prepare({"image": gray, "label": label}).values()
    for image, same in prepare(gray, label), prepare((gray, label)), from_dict:
        assert same is label
        assert tinyreg.equal(image, F.to_tensor(gray.convert("RGB")))


def test_parameters_cover_their_ranges():
    def extremes(draw):
        drawn = [np.hstack(draw()) for _ in range(300)]
        return np.min(drawn, 0), np.max(drawn, 0)

    tinyreg.manual_seed(0)
    crops = extremes(lambda: v2.RandomCrop.get_params(PHOTO, (8, 9)))
    assert_array_equal(crops, [(0, 0, 8, 9), (2, 4, 8, 9)])
    boxes = extremes(lambda: v2.RandomResizedCrop.get_params(DULL, (0.65, 0.65), (2, 2)))
    assert_array_equal(boxes, [(0, 0, 20, 40), (10, 1, 20, 40)])
    warps = extremes(
        lambda: v2.RandomAffine.get_params((1, 3), (0.1, 0.2), (1, 2), (0, 4), (40, 10))
    )
    assert_allclose(warps, [(1, -4, -2, 1, 0, 0), (3, 4, 2, 2, 4, 0)], atol=0.1)
    assert_allclose(extremes(lambda: [v2.RandomRotation.get_params([2, 3])]), [[2], [3]], atol=0.1)
    corners = extremes(lambda: v2.RandomPerspective.get_params(20, 10, 0.4)[1])
    assert_array_equal(corners, [(0, 0, 15, 0, 15, 7, 0, 7), (4, 2, 19, 2, 19, 9, 4, 9)])
    order, *factors = v2.ColorJitter.get_params((2, 2), None, None, (0.1, 0.1))
    assert (sorted(order.tolist()), factors) == ([0, 1, 2, 3], [2, None, None, 0.1])
    blank = tinyreg.zeros(1, 20, 20)
    box = v2.RandomErasing.get_params(blank, (0.09, 0.09), (4, 4), [2.0])
    assert (box[2:4], F.erase(blank, *box).sum().item(), blank.sum().item()) == ((12, 3), 72, 0)


def test_choices_follow_their_weights_and_keep_the_order_of_the_batch():
    x = np.arange(2000.0).reshape(-1, 1, 1, 1)
    choice = v2.RandomChoice([v2.Normalize(-1, 1), v2.Normalize(-2, 1)], p=[3, 1])
    counts = Counter((seeded(batch, choice, x) - x).ravel())
    assert counts == pytest.approx({1: 1500, 2: 500}, abs=80)


def test_rand_augment_draws_evenly_from_the_standard_operations():
    x, lean = F.pil_to_tensor(DULL), np.degrees(np.arctan(0.3))
    expected = [x, F.posterize(x, 4), F.invert(x), F.autocontrast(x), F.equalize(x)]
    for sign in 1, -1:
        enhancers = F.adjust_brightness, F.adjust_saturation, F.adjust_contrast, F.adjust_sharpness
        expected += [enhance(x, 1 + 0.9 * sign) for enhance in enhancers]
        expected += [F.rotate(x, 30 * sign)]
        expected += [F.affine(x, 0, move, 1, 0) for move in [(18 * sign, 0), (0, 13 * sign)]]
        shears = (lean * sign, 0), (0, lean * sign)
        expected += [F.affine(x, 0, (0, 0), 1, shear, center=(0, 0)) for shear in shears]
    out = seeded(batch, v2.RandAugment(1, 30), copies(x.numpy(), 1400))
    counts = [(out == image.numpy()).all(axis=(1, 2, 3)).sum() for image in expected]
    assert sum(counts) == 1400
    assert_allclose(counts, [100] * 5 + [50] * 18, rtol=0.45)


@pytest.mark.parametrize("kind", [v2.MixUp, v2.CutMix])
def test_mixed_labels_say_how_much_of_each_image_there_is(kind):
    labels = tinyreg.arange(4)
    images = tinyreg.eye(4)[:, :, None, None].repeat(1, 1, 16, 20)  # a channel for each class
    mix = v2.RandomChoice([kind(alpha=9.0, num_classes=4)])
    mixed, shares = seeded(mix, images, labels)
    assert_allclose(mixed.mean((2, 3)).numpy(), shares.numpy(), atol=1e-6)
    assert 0 < shares[1, 0].item() < 1
    assert tinyreg.equal(seeded(mix, [images, labels])[1], shares)


class _WithForward(v2.RandomCrop):
    def forward(self, img):
        return img


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda: v2.RandomCrop(4)(PHOTO, PHOTO), TypeError, "get_params"),
        (lambda: v2.Compose([v2.Pad(1)])(PHOTO, {"boxes": noise(2, 4)}), TypeError, "2 of these"),
        (lambda: _WithForward(4)(PHOTO), TypeError, "forward would never run"),
        (lambda: v2.ToDtype(tinyreg.float32)(PHOTO), TypeError, "ToImage"),
        (lambda: v2.ToDtype({"others": None}), ValueError, "one dtype"),
        (lambda: F.to_dtype(tinyreg.rand(2, 2), tinyreg.int64, True), RuntimeError, "too coarse"),
        (lambda: F.solarize(noise(8, 8), 128), ValueError, "at most 1 for floats"),
        (lambda: F.invert(PHOTO.convert("RGBA")), ValueError, "1 or 3 channels"),
        (
            lambda: v2.MixUp()(tinyreg.rand(2, 1, 2, 2), tinyreg.arange(2)),
            ValueError,
            "num_classes",
        ),
        (lambda: v2.CutMix()(tinyreg.rand(1, 2, 2), 1), ValueError, "takes a batch"),
        (lambda: v2.AutoAugment("mnist"), ValueError, "cifar10"),
        (
            lambda: batch(v2.RandomChoice([v2.Pad(1), v2.RGB()]), noise(64, 1, 2, 2)),
            ValueError,
            "single",
        ),
        (lambda: v2.AugMix(), NotImplementedError, "AugMix"),
    ],
)
def test_mistakes_are_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


@pytest.mark.parametrize("transform", RANDOM, ids=lambda t: type(t).__name__)
def test_a_recorded_batch_draws_afresh_or_is_not_replayed(transform):
    x = tinyreg.rand(16, 3, 9, 11)
    out = transform.batch(x).clone()
    recorded = tape.record(lambda: (out.copy_(transform.batch(x)), None)[1])
    if isinstance(recorded, str):
        assert "reads a tensor's value" in recorded
        return
    x.uniform_()
    seeded(recorded.play)
    assert_allclose(out.numpy(), seeded(transform.batch, x).numpy(), atol=1e-6)


def test_scripts_find_the_names_where_torchvision_has_them(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import torchvision.transforms.functional as old\n"
        "import torchvision.transforms.v2.functional as new\n"
        "from torchvision.transforms import transforms, v2\n"
        "from torchvision.transforms.autoaugment import RandAugment\n"
        "assert old.hflip is new.horizontal_flip\n"
        "assert transforms.Compose is v2.Compose and RandAugment is v2.RandAugment\n"
    )
    subprocess.run([sys.executable, "-m", "tinyreg", script], check=True)
