"""Image and signal transforms, against Pillow, PyTorch and their own definitions."""

import colorsys
import itertools
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageEnhance
from scipy import ndimage

import tinyreg
from tests.table.transforms import sample
from tinyreg import tape
from tinyreg import transforms as tr
from tinyreg.tape.program import NativeCalls

OF_SIGNALS = [
    tr.RandomShift(2),
    tr.RandomShift(2, wrap=True),
    tr.RandomHorizontalFlip(),
    tr.RandomCrop(8, padding=2, padding_mode="reflect"),
    tr.RandomResizedCrop(6, interpolation=tr.InterpolationMode.BICUBIC),
    tr.RandomAffine(0, (0.2, 0.2), (0.8, 1.2), interpolation="bicubic", subpixel=True),
    tr.ElasticTransform(8.0, 2.0),
    tr.GaussianBlur(3),
    tr.RandomErasing(0.7, value="random"),
    tr.ColorJitter(0.3, 0.3, 0.3, 0.1),
    tr.RandomApply([tr.RandomShift(2)], p=0.7),
    tr.Compose([tr.Pad(2), tr.RandomShift(1), tr.CenterCrop(9), tr.Resize(5), tr.Grayscale(3)]),
]
RANDOM = [*OF_SIGNALS, tr.RandomVerticalFlip(), tr.RandomRotation(30), tr.RandomAffine(9, shear=9)]
each_transform = pytest.mark.parametrize("transform", RANDOM, ids=lambda t: type(t).__name__)


def noise(*shape, dtype=np.float32):
    values = np.random.default_rng(0).random(shape)
    return (values * 256 if dtype == np.uint8 else values).astype(dtype)


def batch(transform, array):
    return transform.batch(tinyreg.from_numpy(array)).numpy()


def copies(array, count):
    return np.repeat(array[None], count, axis=0)


def seeded(function, *args):
    tinyreg.manual_seed(1)
    return function(*args)


def planar(picture):
    return np.atleast_3d(picture).transpose(2, 0, 1)


PHOTO = Image.fromarray(noise(10, 13, 3, dtype=np.uint8))


@each_transform
class TestEveryTransform:
    def test_draws_for_each_example_and_follows_the_seed(self, transform):
        x = copies(noise(3, 9, 11), 16)
        first = seeded(batch, transform, x)
        assert len(np.unique(first, axis=0)) > 1
        assert not np.array_equal(first, batch(transform, x))
        assert_array_equal(first, seeded(batch, transform, np.asfortranarray(x)))
        assert_array_equal(x, copies(noise(3, 9, 11), 16))

    def test_replays_without_python(self, transform):
        x = tinyreg.rand(6, 3, 9, 11)
        out = transform.batch(x).clone()
        recorded = tape.record(lambda: (out.copy_(transform.batch(x)), None)[1])
        x.uniform_()
        replays = seeded(lambda: [(recorded.play(), out.clone())[1] for _ in range(2)])
        eager = seeded(lambda: [transform.batch(x) for _ in range(2)])
        for a, b in zip(replays, eager, strict=True):
            assert_allclose(a.numpy(), b.numpy(), atol=1e-6)
        assert [type(segment) for segment in recorded.segments] == [NativeCalls]

    def test_treats_all_kinds_of_image_alike(self, transform):
        expected = seeded(transform, tr.PILToTensor()(PHOTO)).numpy()
        assert expected.dtype == np.uint8
        assert_array_equal(seeded(transform, planar(PHOTO)), expected, strict=True)
        assert_array_equal(planar(seeded(transform, np.asarray(PHOTO))), expected, strict=True)
        picture = seeded(transform, PHOTO)
        assert picture.mode == "RGB"
        if isinstance(transform, tr.RandomAffine) and transform.interpolation == "bicubic":
            return  # Pillow has a cubic of its own, which `TestWarps` compares
        assert np.abs(planar(picture) - expected.astype(int)).mean() < 1  # Pillow rounds twice

    @pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int64, np.bool_])
    def test_keeps_the_dtype_and_takes_an_empty_batch(self, transform, dtype):
        full, empty = (batch(transform, np.ones((n, 3, 9, 11), dtype)) for n in (2, 0))
        assert (full.dtype, empty.shape) == (dtype, (0, *full.shape[1:]))

    def test_is_a_value(self, transform):
        for twin in eval(repr(transform), vars(tr)), pickle.loads(pickle.dumps(transform)):
            assert twin == transform and hash(twin) == hash(transform)
        assert RANDOM.count(transform) == 1


@pytest.mark.parametrize("transform", OF_SIGNALS, ids=lambda t: type(t).__name__)
def test_signals_change_along_their_only_axis(transform):
    out = batch(transform, copies(noise(3, 12) + 0.1, 16))
    assert out.shape[:2] == (16, 3) and out.ndim == 3
    assert len(np.unique(out, axis=0)) > 1
    assert out.any(axis=2).all()  # a move up or down would blank a whole signal


class TestWholePixels:
    @pytest.mark.parametrize("wrap", [False, True])
    @pytest.mark.parametrize("shape", [(2, 5, 6), (2, 7)])
    def test_shifts_are_uniform(self, wrap, shape):
        x, mode = noise(*shape), "grid-wrap" if wrap else "constant"
        moves = list(itertools.product((-1, 0, 1), repeat=len(shape) - 1))
        found, counts = np.unique(
            batch(tr.RandomShift(1, wrap), copies(x, 1800)), axis=0, return_counts=True
        )
        expected = [ndimage.shift(x, (0, *move), order=0, mode=mode) for move in moves]
        assert_array_equal(found, np.unique(expected, axis=0))
        assert_allclose(counts, 1800 / len(moves), rtol=0.25)

    @pytest.mark.parametrize(
        "kind, axis", [(tr.RandomVerticalFlip, 1), (tr.RandomHorizontalFlip, 2)]
    )
    def test_flips_happen_at_their_rate(self, kind, axis):
        x = noise(1, 3, 4)
        flipped = (batch(kind(0.2), copies(x, 2000)) == np.flip(x, axis)).all(axis=(1, 2, 3))
        assert flipped.mean() == pytest.approx(0.2, abs=0.03)

    @pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
    def test_padding_matches_numpy(self, mode):
        x = noise(2, 2, 3, 4)
        expected = np.pad(x, [(0, 0), (0, 0), (2, 7), (9, 0)], mode)
        assert_array_equal(batch(tr.Pad((9, 2, 0, 7), padding_mode=mode), x), expected)

    @pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
    @pytest.mark.parametrize("padding", [(9, 2, 0, 7), (-1, 1, 2, -2), (-5, 0, 3, 0)])
    def test_the_gradient_is_the_transpose(self, mode, padding):
        moves = tr.Compose([tr.RandomHorizontalFlip(), tr.Pad(padding, padding_mode=mode)])
        x = tinyreg.tensor(noise(6, 2, 3, 4, dtype=np.float64), requires_grad=True)
        assert tinyreg.autograd.gradcheck(lambda x: seeded(moves.batch, x), x)

    def test_two_paddings_are_sides_then_top_and_fill_is_per_channel(self):
        padded = tr.Pad((1, 2), fill=(7, 8, 9))(PHOTO)
        assert (padded.size, padded.getpixel((0, 0))) == ((15, 14), (7, 8, 9))

    @pytest.mark.parametrize(
        "size, box", [(4, (4, 3, 8, 7)), ((7, 6), (4, 2, 10, 9)), ((13, 14), (0, -1, 14, 12))]
    )
    def test_center_crop(self, size, box):
        assert_array_equal(tr.CenterCrop(size)(PHOTO), PHOTO.crop(box))

    @pytest.mark.parametrize(
        "crop, margin",
        [(tr.RandomCrop(2), 0), (tr.RandomCrop(3, 1), 1), (tr.RandomCrop(4, None, True), 1)],
    )
    def test_random_crops_reach_every_place(self, crop, margin):
        x = noise(3, 3)
        found = batch(crop, copies(x[None], 300))[:, 0]
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, margin), found.shape[1:])
        assert_array_equal(np.unique(found, axis=0), np.unique(np.concatenate(windows), axis=0))


class TestWarps:
    def test_pillow_picks_the_pixels_that_a_tensor_gets(self):
        photo = Image.fromarray(noise(40, 50, 3, dtype=np.uint8))
        warp = tr.RandomAffine(40, (0.2, 0.1), (0.7, 1.3), 10, center=(9, 20))
        assert (np.asarray(seeded(warp, photo)) != seeded(warp, np.asarray(photo))).mean() < 0.005

    @pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
    def test_affine_matches_grid_sample(self, mode):
        x = noise(2, 3, 19, 23, dtype=np.float64)  # more pixels than one chunk
        angle, lean_x, lean_y = np.radians([20, 10, -5])
        turn = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        shear = np.array([[1, 0], [-np.tan(lean_y), 1]]) @ [[1, -np.tan(lean_x)], [0, 1]]
        inverse, center = np.linalg.inv(0.8 * (turn @ shear)), np.array([4 - 11.5, 6 - 9.5])
        expected = sample(torch.tensor(x), np.c_[inverse, center - inverse @ center], mode)
        warp = tr.RandomAffine((20, 20), None, (0.8, 0.8), (10, 10, -5, -5), mode, center=(4, 6))
        assert_allclose(batch(warp, x), expected, atol=1e-12)

    @pytest.mark.parametrize("angle", [17, 90, -130, 180])
    @pytest.mark.parametrize("expand", [False, True])
    @pytest.mark.parametrize("code", [Image.NEAREST, Image.BILINEAR, Image.BICUBIC])
    def test_rotation_matches_pillow(self, angle, expand, code):
        photo = PHOTO.crop((0, 0, 12, 10))
        turn = tr.RandomRotation((angle, angle), code, expand, fill=(1, 2, 3))
        expected = photo.rotate(angle, code, expand, fillcolor=(1, 2, 3))
        assert_array_equal(turn(photo), expected)
        if code == Image.NEAREST:
            assert_array_equal(turn(np.asarray(photo)), expected)

    def test_a_bicubic_warp_of_a_pillow_image_takes_the_draws_that_a_tensor_gets(self):
        ramps = np.dstack([*np.mgrid[:40, :40] * 6, np.zeros((40, 40))]).astype(np.uint8)
        warp = tr.RandomAffine(9, (0.1, 0.1), (0.8, 1.2), interpolation="bicubic", subpixel=True)
        picture = np.array(seeded(warp, Image.fromarray(ramps)), int)
        assert_allclose(picture[12:28, 12:28], seeded(warp, ramps)[12:28, 12:28], atol=2)

    def test_elastic_sigmas_blur_both_moves_along_x_and_y(self):
        ramps = np.mgrid[:40, :40].astype(np.float64)[None]
        moves = (seeded(batch, tr.ElasticTransform(6.0, (3.0, 1.0)), ramps) - ramps)[0, ::-1]
        draws = seeded(lambda: [tinyreg.rand(40, 40, dtype=tinyreg.float64) for _ in "xy"])
        for move, draw, radius in zip(moves, draws, (12, 4), strict=True):
            smooth = ndimage.gaussian_filter(draw.numpy(), (1, 3), mode="mirror", radius=radius)
            assert_allclose(move[4:-4, 4:-4], 6 * (smooth[4:-4, 4:-4] - 0.5), atol=1e-9)

    def test_moves_are_whole_pixels_unless_subpixel(self):
        dots = np.zeros((500, 1, 9, 11), np.float32)
        dots[:, 0, 4, 5] = 1

        def moves(**options):
            out = batch(tr.RandomAffine(0, (0.2, 0.1), interpolation="bilinear", **options), dots)
            return np.array([ndimage.center_of_mass(image[0]) for image in out]) - (4, 5)

        assert set(map(tuple, moves())) == set(itertools.product((-1, 0, 1), range(-2, 3)))
        fine = moves(subpixel=True)
        assert len(np.unique(fine[:, 1])) > 450
        assert_allclose([fine.min(0), fine.max(0)], [(-0.9, -2.2), (0.9, 2.2)], atol=0.06)

    def test_a_move_that_always_rounds_to_none_warns(self):
        with pytest.warns(UserWarning, match="at most 0.4 pixels"):
            tr.RandomAffine(0, (0.05, 0.05))(noise(1, 8, 8))

    def test_elastic_moves_have_the_size_and_smoothness_of_blurred_noise(self):
        ramps = copies(np.mgrid[:40, :40].astype(np.float64), 200)
        moves = (batch(tr.ElasticTransform((10.0, 4.0), 2.0), ramps) - ramps)[..., 10:30, 10:30]
        blurred = 3**-0.5 / (
            2 * np.pi**0.5 * 2.0
        )  # the spread of the noise, times the filter's norm
        assert_allclose(moves.std(axis=(0, 2, 3)), np.array([4, 10]) / 2 * blurred, rtol=0.05)
        likeness = np.corrcoef(moves[:, 1, :, 2:].ravel(), moves[:, 1, :, :-2].ravel())[0, 1]
        assert likeness == pytest.approx(np.exp(-1 / 4), abs=0.03)

    @pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
    @pytest.mark.parametrize("scale", [1e-3, 1e-30, 1e-300])
    def test_places_far_outside_read_the_fill(self, mode, scale):
        far = tr.RandomAffine(45, scale=(scale, scale), interpolation=mode, fill=3)
        assert_allclose(batch(far, noise(4, 1, 4, 6)), 3)

    def test_a_very_long_signal_keeps_its_places(self):
        x = noise(1, 1, 2**22 + 2)
        tripled = batch(tr.RandomAffine(0, scale=(3, 3), interpolation="bilinear"), x)
        assert tripled[0, 0, 0] == pytest.approx(
            x[0, 0, x.size // 3 - 1 : x.size // 3 + 1] @ [1 / 3, 2 / 3]
        )

    def test_bytes_saturate_where_bicubic_overshoots(self):
        x, warp = (noise(4, 1, 8, 8) > 0.5) * np.uint8(255), tr.RandomRotation(30, "bicubic")
        exact = seeded(batch, warp, x.astype(np.float32))
        assert exact.max() > 256
        assert_array_equal(seeded(batch, warp, x), exact.clip(0, 255).round())

    def test_palette_labels_are_never_blended(self):
        labels = Image.fromarray((noise(9, 9) > 0.5) * np.uint8(9)).convert("P")
        out = tr.RandomRotation((30, 30), "bilinear")(labels)
        assert (set(np.unique(out)), out.getpalette()) == ({0, 9}, labels.getpalette())


class TestResizing:
    @pytest.mark.parametrize("size", [(4, 5), (10, 13), (23, 7), (2, 30)])
    @pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
    @pytest.mark.parametrize("antialias", [False, True])
    def test_matches_interpolate(self, size, mode, antialias):
        x, smooth = noise(2, 2, 10, 13), antialias and mode.startswith("bi")
        expected = F.interpolate(torch.tensor(x), size, mode=mode, antialias=smooth)
        assert_allclose(batch(tr.Resize(size, mode, None, antialias), x), expected, atol=1e-5)

    @pytest.mark.parametrize("code", [Image.BILINEAR, Image.BICUBIC])
    def test_matches_pillow(self, code):
        x = noise(20, 30)
        expected = Image.fromarray(x).resize((11, 7), code)
        assert_allclose(tr.Resize((7, 11), code)(x), expected, atol=1e-6)

    def test_one_number_is_the_shorter_side(self):
        assert tr.Resize(5)(PHOTO).size == (6, 5)
        assert tr.Resize([5])(tinyreg.rand(3, 30, 10)).shape == (3, 15, 5)
        assert tr.Resize(5, max_size=9)(tinyreg.rand(3, 30, 10)).shape == (3, 9, 3)

    def test_random_boxes_have_the_area_and_ratio_asked_for(self):
        ramps = copies(np.mgrid[:60, :80].astype(np.float32), 100)
        out = batch(tr.RandomResizedCrop(80, (0.1, 0.3), (1.5, 2), "nearest"), ramps)
        heights, widths = (np.ptp(out, axis=(2, 3)) + 1).T
        areas, ratios = heights * widths / 4800, widths / heights
        assert_allclose([areas.min(), areas.max()], (0.1, 0.3), atol=0.015)
        assert_allclose([ratios.min(), ratios.max()], (1.5, 2), atol=0.08)

    def test_a_box_that_cannot_fit_becomes_the_central_one(self):
        x = noise(1, 4, 20)
        assert_allclose(tr.RandomResizedCrop(4, (0.9, 1), (1, 1))(x), x[..., 8:12])


class TestValues:
    def test_erasing_sets_one_box(self):
        erase = tr.RandomErasing(0.6, (0.1, 0.1), (4, 4), value=(2, 3))
        out = batch(erase, np.zeros((500, 2, 40, 25), np.float32))
        erased = out[out.any(axis=(1, 2, 3))]
        assert len(erased) == pytest.approx(300, abs=40)
        assert set(erased.any(axis=(1, 3)).sum(1)) == {20}
        assert set(erased.any(axis=(1, 2)).sum(1)) == {5}
        assert set(map(tuple, erased.sum(axis=(2, 3)))) == {(200, 300)}

    @pytest.mark.parametrize("factor", [0.4, 1.5])
    @pytest.mark.parametrize(
        "name, enhancer",
        [
            ("brightness", ImageEnhance.Brightness),
            ("contrast", ImageEnhance.Contrast),
            ("saturation", ImageEnhance.Color),
        ],
    )
    @pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
    def test_jitter_matches_pillow(self, name, enhancer, factor, mode):
        photo = PHOTO.convert(mode)
        out = tr.ColorJitter(**{name: (factor, factor)})(photo)
        assert_allclose(np.array(out, int), enhancer(photo).enhance(factor), atol=1)

    @pytest.mark.parametrize("turn", [-0.5, -0.1, 0.3])
    def test_hue_matches_colorsys(self, turn):
        x = noise(6, 7, 3)
        x[0, :3] = (0, 0, 0), (0.5, 0.5, 0.5), (1, 1, 0)
        hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in x.reshape(-1, 3)]
        expected = [colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in hsv]
        assert_allclose(tr.ColorJitter(hue=(turn, turn))(x).reshape(-1, 3), expected, atol=1e-5)

    def test_jitter_takes_every_order(self):
        jitter = tr.ColorJitter((1.4, 1.4), (1.5, 1.5), (1.6, 1.6), (0.1, 0.1))
        x = copies(noise(3, 6, 6, dtype=np.float64), 400)
        steps = [tr.ColorJitter(**{name: value}) for name, value in vars(jitter).items()]
        orders = [batch(tr.Compose(order), x[:1])[0] for order in itertools.permutations(steps)]
        assert_array_equal(np.unique(batch(jitter, x), axis=0), np.unique(orders, axis=0))

    def test_grayscale_matches_pillow(self):
        assert_allclose(np.array(tr.Grayscale()(PHOTO), int), PHOTO.convert("L"), atol=1)

    @pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA"])
    def test_to_tensor_and_back(self, mode):
        photo = PHOTO.convert(mode)
        for source in photo, np.asarray(photo), tr.PILToTensor()(photo):
            x = tr.ToTensor()(source)
            assert_array_equal(x.numpy(), planar(photo) / np.float32(255), strict=True)
        assert tr.ToPILImage()(x) == photo

    def test_normalize_takes_computed_statistics_and_edits_only_when_asked(self):
        x = tinyreg.rand(3, 4, 5)
        before, mean, std = x.clone(), x.mean((1, 2)), x.numpy().std(axis=(1, 2))
        normalize = tr.Normalize(mean, std, inplace=True)
        normalize.batch(x[None])
        assert_array_equal(x.numpy(), before.numpy())
        assert normalize(x) is x
        assert_allclose(
            [x.numpy().mean((1, 2)), x.numpy().std((1, 2))], [[0] * 3, [1] * 3], atol=1e-5
        )


class TestComposition:
    @pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGBA", "CMYK", "I", "I;16", "F"])
    def test_pillow_modes_are_kept(self, mode):
        photo = PHOTO.convert("L").convert(mode)
        out = tr.Compose([tr.RandomHorizontalFlip(1), tr.RandomRotation((180, 180))])(photo)
        assert out.mode == mode
        assert_array_equal(out, photo.transpose(Image.FLIP_TOP_BOTTOM))

    def test_to_tensor_may_come_at_any_point(self):
        steps = [tr.RandomCrop(8, 2), tr.RandomHorizontalFlip(), tr.RandomRotation(20)]
        results = [
            seeded(tr.Compose([*steps[:i], tr.ToTensor(), *steps[i:]]), source).numpy()
            for i in range(4)
            for source in (PHOTO, np.asarray(PHOTO))
        ]
        assert np.unique(results, axis=0).shape == (1, 3, 8, 8)

    @pytest.mark.parametrize("shape", [(5, 6), (1, 5, 6), (2, 3, 5, 6), (2, 2, 3, 5, 6)])
    def test_leading_dimensions_are_kept(self, shape):
        x = tinyreg.rand(shape)
        assert_array_equal(tr.CenterCrop((3, 4))(x).numpy(), x.numpy()[..., 1:4, 1:5])

    def test_a_plain_callable_gets_a_copy_of_each_example(self):
        x = noise(4, 1, 2, 3)
        both = tr.Compose([lambda image: image.sub_(image.mean()), tr.Lambda(lambda image: -image)])
        assert_allclose(batch(both, x), x.mean(axis=(1, 2, 3), keepdims=True) - x, atol=1e-6)
        assert_array_equal(x, noise(4, 1, 2, 3))

    def test_random_apply_happens_at_its_rate(self):
        sometimes = tr.RandomApply([tr.Normalize(-1, 1)], p=0.3)
        assert batch(sometimes, np.zeros((2000, 1, 1))).mean() == pytest.approx(0.3, abs=0.04)
        calls = [sometimes(np.zeros((1, 1))) for _ in range(500)]
        assert np.mean(calls) == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda: tr.RandomShift(-1), ValueError, "k must be a whole number of at least 0, not -1"),
        (lambda: tr.RandomShift(0.1), ValueError, "whole number"),
        (lambda: tr.RandomHorizontalFlip(50), ValueError, "from 0 to 1, not 50"),
        (lambda: tr.RandomAffine(float("nan")), ValueError, "degrees"),
        (lambda: tr.RandomAffine((10, -10)), ValueError, "least, most"),
        (lambda: tr.RandomAffine(0, translate=(2, 2)), ValueError, "from 0 to 1"),
        (lambda: tr.RandomAffine(0, scale=(0, 1)), ValueError, "above 0"),
        (lambda: tr.RandomRotation(5, "lanczos"), ValueError, "bicubic"),
        (lambda: tr.Resize(28, 28), ValueError, "interpolation"),
        (lambda: tr.Resize(4, "box")(noise(8, 8)), ValueError, "for tensors"),
        (lambda: tr.GaussianBlur(4), ValueError, "odd"),
        (lambda: tr.Normalize(0, (1, 0)), ValueError, "other than 0"),
        (lambda: tr.Normalize(0, 1)(PHOTO), TypeError, "ToTensor"),
        (lambda: tr.Normalize((0, 0, 0), 1)(noise(1, 8, 8)), ValueError, "1 channel"),
        (lambda: tr.Pad(1, fill=-1)(PHOTO), ValueError, "does not fit uint8"),
        (lambda: tr.RandomCrop(12)(PHOTO), ValueError, "pad_if_needed"),
        (lambda: tr.Compose([tr.ToTensor]), TypeError, r"write ToTensor\("),
        (lambda: tr.Compose(tr.ToTensor()), TypeError, "pass a list"),
        (lambda: tr.RandomShift(1)("cat.png"), TypeError, "not a str"),
        (lambda: batch(tr.RandomShift(1), noise(5, 64)), ValueError, "shape="),
        (lambda: batch(tr.RandomAffine(10), noise(5, 1, 40)), ValueError, "0 for signals"),
        (lambda: batch(tr.RandomVerticalFlip(), noise(5, 1, 40)), ValueError, "images, not"),
        (lambda: tr.RandomRotation(9, expand=True)(noise(2, 1, 8, 8)), ValueError, "for a batch"),
        (lambda: tr.RandomApply([tr.Pad(1)])(noise(2, 1, 8, 8)), ValueError, "crop them back"),
        (lambda: tr.ColorJitter(1)(tinyreg.rand(3, 2, 2).requires_grad_()), RuntimeError, "detach"),
    ],
)
def test_mistakes_are_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
