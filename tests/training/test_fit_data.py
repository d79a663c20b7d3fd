"""Sparse data, the columns of targets, and validation losses that are no numbers."""

import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import tinyreg
from tests.training.problem import TRAIN, X, Y, assert_same_weights, fit, network
from tinyreg import nn, optim
from tinyreg import regularizers as reg

THIN = np.where(X > 0.3, X, 0)


def frame(array, fill=0):
    return pd.DataFrame(array).astype(pd.SparseDtype(array.dtype, fill))


def with_repeats(array):
    """Each entry is stored as two halves, and the columns are out of order."""
    half = sparse.csr_array(array[:, ::-1] / 2)
    columns = array.shape[1] - 1 - half.indices
    return sparse.csr_array((half.data.repeat(2), columns.repeat(2), 2 * half.indptr), array.shape)


NAMES = [
    "csr_matrix",
    "csc_array",
    "coo_array",
    "lil_matrix",
    "dok_array",
    "bsr_array",
    "dia_array",
]
FORMATS = [*(getattr(sparse, name) for name in NAMES), frame, with_repeats]


@pytest.mark.parametrize("batch_size", [10, 100])
@pytest.mark.parametrize("kind", [*FORMATS, lambda array: frame(array, 1)])
def test_sparse_data_gives_what_dense_data_gives(kind, batch_size):
    dense = THIN, np.eye(3)[Y]
    data, first, second = tuple(map(kind, dense)), network(), network()
    before = pickle.dumps(data)
    options = {"loss": nn.BCEWithLogitsLoss(), "batch_size": batch_size}
    history = fit(first, data, validation=data, **options)
    assert history.captured
    assert history == fit(second, dense, validation=dense, **options)
    assert_same_weights(first, second)
    assert tinyreg.evaluate(first, data, **options) == tinyreg.evaluate(first, dense, **options)
    assert_array_equal(*(tinyreg.predict(first, x, batch_size=2) for x in (data[0], THIN)))
    assert pickle.dumps(data) == before


@pytest.mark.parametrize("kind", FORMATS)
def test_a_flaw_in_sparse_data_is_found_with_its_place(kind):
    x, y = THIN.copy(), np.eye(3)[Y]
    x[40, 4] = x[41, 0] = np.inf
    with pytest.raises(ValueError, match="inputs hold inf at row 40, column 4"):
        fit(network(), (kind(x), Y))
    y[7, 2] = 2
    with pytest.raises(ValueError, match=r"targets hold 2\.0 at row 7, column 2"):
        fit(network(), (THIN, kind(y)), loss=nn.BCEWithLogitsLoss())


def test_sparse_indices_labels_and_zeros():
    model = nn.Sequential(nn.Embedding(4, 1), nn.Flatten(), network())
    for x in (THIN.astype(int), np.floor(THIN), np.zeros((83, 6))):
        scores = [
            tinyreg.evaluate(model, (kind(x), kind(Y[:, None])), loss=nn.CrossEntropyLoss())
            for kind in (sparse.csr_array, np.asarray)
        ]
        assert scores[0] == scores[1]


def test_wide_sparse_rows_take_little_memory():
    x, model = sparse.eye(300, 500_000, format="csr"), nn.Linear(500_000, 1)  # 600 MB if dense

    def use(x):
        data = x, np.ones(x.shape[0])
        fit(model, data, validation=data, loss=nn.MSELoss(), epochs=1, batch_size=4)
        tinyreg.predict(model, x)

    use(x[:20])  # compiling takes memory too
    tracemalloc.start()
    try:
        use(x)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_target_columns_in_another_order_are_refused():
    y = pd.DataFrame(X[:, :3], columns=list("abc"))
    good, swapped, loss = (X, y), (X, y[list("bac")]), nn.MSELoss()
    options = {"loss": loss, "epochs": 1, "n_jobs": 1, "progress": False}
    study = tinyreg.select(
        network, good, candidates=[[reg.L2(0.1)]], optimizer=optim.Adam, cv=2, **options
    )
    for call in (
        lambda: fit(network(), good, validation=swapped, loss=loss),
        lambda: fit(network(), good, validation=[swapped], loss=loss),
        lambda: fit(network(), [good, swapped], loss=loss),
        lambda: tinyreg.evaluate(network(), [good, swapped], loss=loss),
        lambda: tinyreg.select(
            network,
            good,
            candidates=[[reg.L2(0.1)]],
            optimizer=optim.Adam,
            validation=swapped,
            **options,
        ),
        lambda: study.test(swapped),
    ):
        with pytest.raises(ValueError, match=r"targets have the columns \['b', 'a', 'c'\]"):
            call()
    assert fit(network(), good, validation=(X, pd.DataFrame(X[:, :3])), loss=loss).epochs == 4


@pytest.mark.parametrize("recipe", [[], [reg.EarlyStopping(2)], [reg.EarlyStopping(50)]])
@pytest.mark.parametrize("plateau", [False, True])
def test_fit_raises_if_the_validation_loss_is_never_a_number(recipe, plateau):
    model = network()
    optimizer = optim.Adam(model.parameters())
    scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer) if plateau else None
    options = {"optimizer": optimizer, "scheduler": scheduler, "regularizers": recipe}
    with pytest.raises(tinyreg.DivergenceError, match="validation loss was never") as caught:
        fit(model, TRAIN, validation=(X, np.full(83, -100)), **options)
    assert caught.value.history.epochs >= 2


def test_early_stopping_raises_if_it_has_no_epoch_to_keep():
    def loop(losses):
        model = network()
        with reg.attach(model, optim.Adam(model.parameters()), reg.EarlyStopping(3)) as active:
            return [active.end_epoch(loss()) for loss in losses]

    def nan():
        return math.nan

    for losses in ([nan] * 2, [nan] * 3, [lambda: math.inf] * 9):
        with pytest.raises(reg.InactiveError, match="validation loss was never"):
            loop(losses)
    with pytest.raises(ZeroDivisionError):
        loop([nan, lambda: 1 / 0])
    assert loop([nan, lambda: 1.0, nan, nan, nan]) == [False] * 4 + [True]
