"""Each row of the table of ops gives its results in ONNX Runtime, or is refused by name."""

import io
import re

import numpy as np
import onnxruntime
from numpy.testing import assert_allclose

import tinyreg
from tests.table import ROWS

FEWEST_EXPORTED = 267


def refusal(row):
    """Export a row and compare it on other values. Gives the error if it is refused."""
    first, file = row.full_arrays("contiguous", np.float32), io.BytesIO()
    later = row.full_arrays("contiguous", np.float32, unlike=first)

    def model(*tensors):
        return row.run(tinyreg, *tensors)

    try:
        tinyreg.onnx.export(model, tuple(map(tinyreg.from_numpy, first)), file, dynamic_axes={})
    except tinyreg.onnx.ExportError as error:
        return str(error)
    session = onnxruntime.InferenceSession(file.getvalue())
    feed = {port.name: x for port, x in zip(session.get_inputs(), later, strict=True)}
    results = zip(session.run(None, feed), model(*map(tinyreg.tensor, later)), strict=True)
    for found, expected in results:
        assert_allclose(found, expected.detach().numpy(), 2e-4, 2e-5, err_msg=row.name, strict=True)
    return None


def test_each_row_matches_or_is_refused_by_name():
    # A random row repeats its seed, so its draws would pass for constants.
    refusals = {row.name: refusal(row) for row in ROWS if not row.random}
    named = r"cannot export \w+( in \w+)? \(.*, line \d+\)|ONNX Runtime cannot run .* \w+ node"
    assert not {name: text for name, text in refusals.items() if text and not re.match(named, text)}
    assert list(refusals.values()).count(None) >= FEWEST_EXPORTED
