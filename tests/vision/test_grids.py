"""`make_grid` and `save_image`."""

import numpy as np
import pytest
from PIL import Image

import tinyreg
from tinyreg.vision.utils import make_grid, save_image


def test_images_are_laid_out_in_padded_rows():
    images = tinyreg.tensor([1.0, 2, 3]).view(3, 1, 1, 1)
    plane = np.full((5, 5), 9)
    plane[1::2, 1::2] = [[1, 2], [3, 9]]
    for given in (images, list(images)):
        assert np.array_equal(make_grid(given, nrow=2, padding=1, pad_value=9), [plane] * 3)
    assert make_grid(tinyreg.ones(4, 5)).shape == (3, 4, 5)


@pytest.mark.parametrize(
    ("options", "row"),
    [
        ({}, [0, 0.25, 0.5, 1]),
        ({"scale_each": True}, [0, 1, 0, 1]),
        ({"value_range": (1, 3)}, [0, 0.5, 1, 1]),
    ],
)
def test_normalizing_leaves_the_images_alone(options, row):
    images = tinyreg.tensor([1.0, 2, 3, 5], requires_grad=True).view(2, 1, 1, 2).repeat(1, 3, 1, 1)
    assert make_grid(images, padding=0, normalize=True, **options).tolist() == [[row]] * 3
    assert images[:, 0].flatten().tolist() == [1, 2, 3, 5]


def test_saving_rounds_and_clamps(tmp_path):
    save_image(tinyreg.tensor([[-1, 0.5, 0.999, 2]]), tmp_path / "row.png")
    assert np.asarray(Image.open(tmp_path / "row.png"))[0].T.tolist() == [[0, 128, 255, 255]] * 3
