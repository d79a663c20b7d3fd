"""`fit`, `evaluate`, `predict` and `History`."""

import copy
import functools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.training.problem import TRAIN, VALIDATION, X, Y, assert_same_weights, fit, network
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.nn import functional as F
from tinyreg.optim import lr_scheduler
from tinyreg.utils.data import DataLoader, Subset, TensorDataset


def test_fit_is_the_loop_that_a_user_would_write():
    recipe = [reg.L2(0.01), reg.Dropout(0.2), reg.ProximalL1(0.01), reg.EarlyStopping(2)]
    fitted, model, criterion = network(), network(), nn.CrossEntropyLoss()
    history = fit(fitted, regularizers=recipe, validation=VALIDATION, shuffle=False, epochs=60)
    optimizer, losses = optim.Adam(model.parameters(), lr=0.02), []
    with reg.attach(model, optimizer, recipe, seed=0) as active:
        for _ in range(60):
            for x, y in DataLoader(TensorDataset(*map(tinyreg.tensor, TRAIN)), batch_size=10):
                optimizer.zero_grad()
                active.loss(criterion, x, y).backward()
                optimizer.step()
            with active.evaluating():
                x, y = map(tinyreg.tensor, VALIDATION)
                losses.append(criterion(model(x), y).item())
            if active.end_epoch(losses[-1]):
                break
    assert len(losses) < 60 and not fitted.training
    assert_allclose(history["validation_loss"], losses, rtol=1e-5)
    assert_same_weights(fitted, model, 1e-5)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


HELD_AS = {
    "lists": lambda x, y, path: (x.tolist(), y.tolist()),
    "tensors": lambda x, y, path: (tinyreg.tensor(x).double(), tinyreg.tensor(y).int()),
    "frames": lambda x, y, path: (pd.DataFrame(x, index=y), pd.Series(y, index=-np.arange(len(y)))),
    "nullable": lambda x, y, path: (
        pd.DataFrame(x).astype("Float32"),
        pd.DataFrame(y, dtype="Int8"),
    ),
    "read-only": lambda x, y, path: (read_only(x), read_only(y)),
    "strided": lambda x, y, path: (np.repeat(x, 2, 1)[:, ::2], np.repeat(y, 2)[::2]),
    "fortran": lambda x, y, path: (np.asfortranarray(x, ">f8"), y.astype(np.uint16)),
    "mapped": lambda x, y, path: (mapped(x, path / "x.npy"), mapped(y, path / "y.npy")),
    "sparse": lambda x, y, path: (scipy.sparse.csr_matrix(x), y[:, None].astype(np.float16)),
}


@pytest.mark.parametrize("kind", HELD_AS)
def test_data_as_users_hold_it_gives_the_same_result(kind, tmp_path):
    clean, held = network(), network()
    data = HELD_AS[kind](*TRAIN, tmp_path)
    assert fit(held, data, validation=data) == fit(clean, validation=TRAIN)
    assert_array_equal(tinyreg.predict(held, data[0]), tinyreg.predict(clean, TRAIN[0]))


@pytest.mark.parametrize("loss", [nn.MSELoss(), nn.BCEWithLogitsLoss(), F.l1_loss])
def test_a_column_and_a_vector_of_targets_are_the_same(loss):
    y = Y == 0
    flat, column = (fit(network(outputs=1), (X, t), loss=loss) for t in (y, y[:, None] * 1.0))
    assert flat == column


def test_every_kind_of_batches_gives_the_same_result():
    data = TensorDataset(*map(tinyreg.tensor, TRAIN))
    loader = DataLoader(data, batch_size=10)
    expected = fit(network(), shuffle=False)
    assert fit(network(), loader) == fit(network(), list(loader)) == expected
    assert fit(network(), data, batch_size=10, shuffle=False) == expected
    plain, by_rows = (DataLoader(d, 10, shuffle=True) for d in (data, list(data)))
    assert fit(network(), plain) == fit(network(), by_rows) != expected


def test_a_model_that_edits_its_input_leaves_the_data_alone():
    x, model = X.copy(), nn.Sequential(nn.ReLU(inplace=True), nn.Linear(6, 3))
    fit(model, (x, Y), validation=[(x, Y)])
    tinyreg.predict(model, x)
    assert_array_equal(x, X)


def with_value(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": (with_value(X, (70, 4), np.nan), Y)}, "nan at row 70, column 4"),
        ({"data": (with_value(X, (2, 1), 1e300), Y)}, "row 2, column 1"),
        ({"data": (pd.DataFrame({"a": [1, None], "b": [1, 2]}).convert_dtypes(), [0, 1])}, "row 1"),
        ({"validation": (with_value(X, (0, 0), np.inf), Y)}, "validation inputs hold inf"),
        ({"data": (X, with_value(Y, 82, 3))}, "3 at row 82.*0 to 2"),
        ({"validation": (X, with_value(Y, 5, -1))}, "validation targets hold -1 at row 5"),
        ({"data": (X, with_value(Y, 0, 0.5))}, "whole class numbers"),
        ({"data": (X, Y.astype(str))}, "encode"),
        ({"data": (X, Y[:-1])}, "83 inputs but 82 targets"),
        ({"data": (X[:0], Y[:0])}, "empty"),
        ({"data": (X[:, :5], Y)}, "5 features where 6"),
        ({"validation": (X[:, :5], Y)}, r"\(5,\).*\(6,\)"),
        ({"data": X}, "pair"),
        ({"data": iter([TRAIN])}, "spent"),
        ({"data": [TRAIN], "batch_size": 5}, "batch_size"),
        (
            {"data": (pd.DataFrame(X), Y), "validation": (pd.DataFrame(X).iloc[:, ::-1], Y)},
            "columns",
        ),
        ({"loss": nn.BCEWithLogitsLoss()}, "0 to 1"),
        ({"loss": nn.CrossEntropyLoss}, "instance"),
        ({"loss": nn.CrossEntropyLoss(reduction="none")}, "one number"),
        ({"data": [TRAIN], "shuffle": False}, "shuffle"),
        ({"metrics": {"loss": len}}, "metrics"),
        ({"metrics": [len]}, "metrics"),
        ({"capture": 0}, "capture"),
        ({"epochs": 0}, "epochs"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"optimizer": optim.SGD(network().parameters())}, "no trainable parameter of this model"),
        ({"regularizers": [reg.EarlyStopping(3)]}, "validation"),
    ],
)
def test_bad_input_is_refused_before_any_weight_changes(options, message):
    model = network()
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        fit(model, **options)
    assert_same_weights(model, network())


def test_divergence_names_its_epoch_and_leaves_the_best_weights():
    model = network(outputs=1)
    optimizer = optim.SGD(model.parameters(), lr=0.01)
    scheduler = lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 if epoch < 3 else 1e12)
    options = {"loss": nn.MSELoss(), "validation": VALIDATION, "regularizers": reg.EarlyStopping(9)}
    with pytest.raises(tinyreg.DivergenceError, match="epoch 3.*learning rate") as caught:
        fit(model, optimizer=optimizer, scheduler=scheduler, epochs=9, **options)
    restored = tinyreg.evaluate(model, VALIDATION, loss=nn.MSELoss())["loss"]
    assert restored == min(caught.value.history["validation_loss"])


def test_schedulers_step_when_their_kind_needs_it():
    def rates(make, **options):
        model = network()
        optimizer = optim.SGD(model.parameters(), lr=1e-9)
        scheduler = make(optimizer)
        history = fit(model, optimizer=optimizer, scheduler=scheduler, **options)
        return np.array(history["learning_rate"]) / 1e-9, scheduler.last_epoch

    halving = functools.partial(lr_scheduler.ExponentialLR, gamma=0.5)
    assert_allclose(rates(halving)[0], [1, 1 / 2, 1 / 4, 1 / 8])
    assert_allclose(rates(halving, scheduler_step="batch")[0][:2], [1, 1 / 64])
    assert rates(lambda o: lr_scheduler.OneCycleLR(o, 0.1, total_steps=24))[1] == 24
    plateau = functools.partial(lr_scheduler.ReduceLROnPlateau, patience=0, eps=0)
    assert_allclose(rates(plateau, validation=VALIDATION)[0], [1, 1, 0.1, 0.01])
    with pytest.raises(ValueError, match="validation"):
        rates(plateau)


def test_the_seed_covers_layers_and_leaves_the_global_stream_alone():
    first, second, third = (network(nn.Dropout(0.5)) for _ in range(3))
    expected = tinyreg.rand(1).item()
    network()
    assert fit(first) == fit(second) != fit(third, seed=1)
    assert tinyreg.rand(1).item() == expected
    assert fit(network(), seed=None) == fit(network(), seed=None) != fit(network())


def test_a_last_batch_of_one_row_does_not_break_batch_norm():
    model = network(nn.BatchNorm1d(12))
    fit(model, (X[:21], Y[:21]), epochs=3)
    assert model[1].num_batches_tracked == 6


@pytest.mark.parametrize("batch_size", [None, 1, 7])
def test_evaluation_does_not_depend_on_its_batches(batch_size):
    model, y = network(nn.Dropout(0.5)), np.where(np.arange(83) % 5, Y, -100)
    loss = nn.CrossEntropyLoss(tinyreg.tensor([1.0, 2.0, 5.0]))
    metrics = {"rows": lambda output, target: len(output) + len(target)}
    scores = tinyreg.evaluate(model, (X, y), loss=loss, metrics=metrics, batch_size=batch_size)
    assert model.training
    output = model.eval()(tinyreg.tensor(X)).detach()
    accuracy = (output.argmax(1).numpy() == y)[y >= 0].mean()
    expected = {"loss": loss(output, tinyreg.tensor(y)).item(), "accuracy": accuracy, "rows": 166}
    assert scores == pytest.approx(expected)
    assert_allclose(tinyreg.predict(model, X, batch_size=batch_size), output, atol=1e-6)


def test_accuracy_follows_the_loss():
    data = [[0.2], [0.7]], [1, 1]
    losses = nn.BCEWithLogitsLoss(), nn.BCELoss(), nn.MSELoss()
    found = [tinyreg.evaluate(nn.Identity(), data, loss=loss).get("accuracy") for loss in losses]
    assert found == [1, 0.5, None]


def test_integers_reach_an_embedding_as_indices():
    model = nn.Sequential(nn.Embedding(3, 4), nn.Flatten(), nn.Linear(8, 3))
    history = fit(model, (np.stack([Y, Y], 1).astype(np.uint8), Y), validation=(np.c_[Y, Y], Y))
    assert history["validation_accuracy"][-1] == 1


def test_a_history_prints_plots_and_copies(capsys):
    from matplotlib.figure import Figure

    metrics = {"size": lambda output, target: len(output)}
    history = fit(network(), validation=VALIDATION, epochs=50, metrics=metrics, progress=True)
    assert "50/50" in capsys.readouterr().err
    assert (history["train_size"][0], history["validation_size"][0]) == (53, 30)
    [best] = [line for line in str(history).splitlines() if "best" in line]
    assert int(best.split()[0]) == np.argmin(history["validation_loss"])
    curves = history.plot(ax=Figure().subplots()).lines
    assert list(curves[1].get_ydata()) == history["validation_loss"]
    assert len(pd.DataFrame(history)) == 50 and copy.deepcopy(history).captured


def test_fit_gives_lbfgs_its_closure():
    model, y = nn.Linear(6, 1), X @ np.arange(6.0)
    optimizer = optim.LBFGS(model.parameters())
    fit(model, (X, y), loss=nn.MSELoss(), optimizer=optimizer, batch_size=len(X))
    assert_allclose(model.weight.detach()[0], range(6), atol=1e-3)


@pytest.mark.parametrize("flaw", [0, np.nan])
def test_rows_that_a_loader_never_draws_play_no_part(flaw):
    x, y = with_value(X, 60, flaw), with_value(Y, 70, 9)
    loader = DataLoader(Subset(TensorDataset(*map(tinyreg.tensor, (x, y))), range(53)), 10)
    metrics = {"rows": lambda output, target: len(target)}
    history = fit(network(), loader, validation=loader, metrics=metrics)
    assert history["train_rows"] == history["validation_rows"] == [53] * 4
    assert history["train_loss"] == fit(network(), shuffle=False)["train_loss"]


def test_a_users_loss_gets_targets_in_the_outputs_shape_and_cannot_broadcast_them():
    def run(loss):
        return fit(network(outputs=1), (X, X[:, 0]), loss=loss)["train_loss"]

    assert_allclose(run(lambda out, y: ((out - y) ** 2).mean()), run(nn.MSELoss()), rtol=1e-5)
    with pytest.raises(ValueError, match="squeeze both or neither"):
        run(lambda out, y: ((out.squeeze(1) - y) ** 2).mean())


def test_gradients_from_validation_never_reach_training():
    model = network()

    @tinyreg.enable_grad()
    def saliency(output, target):
        model(tinyreg.ones(1, 6)).sum().backward()
        return 0

    assert fit(model, metrics={"m": saliency})["train_loss"] == fit(network())["train_loss"]


def test_predict_takes_batches_and_models_that_squeeze():
    class Squeezed(nn.Linear):
        def forward(self, x):
            return super().forward(x).squeeze()

    model = Squeezed(6, 1)
    whole = tinyreg.predict(model, X[:21], batch_size=10)
    assert_allclose(tinyreg.predict(model, [(X[:9], Y[:9]), (X[9:21], Y[9:21])]), whole)
    with pytest.raises(TypeError, match="inputs alone"):
        tinyreg.predict(model, (X, Y))


def test_outputs_of_nan_are_never_right():
    model = network()
    nn.init.constant_(model[-1].bias, np.nan)
    assert tinyreg.evaluate(model, TRAIN, loss=nn.CrossEntropyLoss())["accuracy"] == 0
