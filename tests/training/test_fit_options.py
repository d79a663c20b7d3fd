"""Callbacks, monitored scores and the names of scorers."""

import logging

import numpy as np
import pytest
from sklearn import metrics as sk

import tinyreg
from tests.training.problem import TRAIN, VALIDATION, X, Y, assert_same_weights, fit, network
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.nn import functional as F

LOSS = nn.CrossEntropyLoss()


def test_every_callback_sees_each_epoch_and_any_can_stop():
    seen = []
    callbacks = [lambda h: h.epochs == 5, lambda h: seen.append(h["validation_loss"][-1])]
    history = fit(network(), validation=VALIDATION, callbacks=callbacks, epochs=9)
    assert seen == history["validation_loss"] and len(seen) == 5
    assert history.captured and history.capture_obstacle is None


@pytest.mark.parametrize("change", ["rate", "dropout", "layer", "freeze", "evaluate"])
def test_replays_notice_what_a_callback_changes(change):
    def run(capture):
        model = network(nn.Dropout(0.1))
        optimizer = optim.Adam(model.parameters(), lr=0.02)
        act = {
            "rate": lambda: optimizer.param_groups[0].update(lr=0.1),
            "dropout": lambda: setattr(model[1], "p", 0.5),
            "layer": lambda: model.__setitem__(2, nn.Tanh()),
            "freeze": lambda: model[0].requires_grad_(False),
            "evaluate": lambda: tinyreg.evaluate(model.eval(), VALIDATION, loss=LOSS),
        }[change]

        def callback(history):
            if history.epochs == 4:
                act()

        options = {"optimizer": optimizer, "validation": VALIDATION, "capture": capture}
        return model, fit(model, callbacks=callback, epochs=9, **options)

    (replayed, history), (eager, expected) = run(None), run(False)
    assert history.captured and history == expected
    assert_same_weights(replayed, eager)


def test_a_checkpoint_knows_a_callbacks_code_but_not_its_log_writer(tmp_path):
    def logging_to(name):
        writer = logging.LogRecord(name, 0, "", 0, "", (), None)
        return lambda history: setattr(writer, "msg", history.epochs)

    fit(network(), callbacks=[logging_to("a")], checkpoint=tmp_path / "run", epochs=2)
    assert fit(network(), callbacks=[logging_to("b")], checkpoint=tmp_path / "run").epochs == 4
    with pytest.raises(ValueError, match="callbacks"):
        fit(network(), callbacks=[lambda history: False], checkpoint=tmp_path / "run")


@pytest.mark.parametrize("wrong", [reg.EarlyStopping(), 3])
def test_other_things_are_no_callbacks(wrong):
    with pytest.raises(TypeError, match="regularizers=|functions of the History"):
        fit(network(), callbacks=[wrong])


@pytest.mark.parametrize("name", ["accuracy", "validation_f1_macro", "neg_log_loss"])
def test_stopping_follows_the_direction_of_a_known_name(name):
    model, options = network(), {"validation": VALIDATION, "metrics": ["f1_macro", "neg_log_loss"]}
    history = fit(model, regularizers=reg.EarlyStopping(2, monitor=name), epochs=12, **options)
    name = name.removeprefix("validation_")
    assert history.best_epoch == np.argmax(history[f"validation_{name}"])
    kept = tinyreg.evaluate(model, VALIDATION, loss=LOSS, metrics=options["metrics"])
    assert kept[name] == pytest.approx(max(history[f"validation_{name}"]))


@pytest.mark.parametrize(("maximize", "best"), [(True, 1), (False, 2)])
def test_a_loop_reports_scores_by_name(maximize, best):
    model, stopping = network(), reg.EarlyStopping(2, monitor="mine", maximize=maximize)
    with reg.attach(model, optim.SGD(model.parameters(), 0.1), stopping) as active:
        stops = [active.end_epoch(1.0, mine=2), active.end_epoch(mine=tinyreg.tensor(3.0))]
        stops += [active.end_epoch({"mine": value}) for value in (1, 2)]
    assert active.best_epoch == best and stops == [False, False, False, maximize]


@pytest.mark.parametrize(("name", "error"), [("auc", "'accuracy', 'mine'"), ("mine", "maximize=")])
def test_an_unknown_score_or_direction_is_refused(name, error):
    options = {"validation": VALIDATION, "metrics": {"mine": lambda output, target: 0}}
    with pytest.raises(ValueError, match=error):
        fit(network(), regularizers=reg.EarlyStopping(monitor=name), **options)


def test_clipping_is_refused_under_lbfgs():
    model = network()
    with pytest.raises(ValueError, match="LBFGS"):
        fit(model, optimizer=optim.LBFGS(model.parameters()), regularizers=reg.ClipGradients(1))


def own_loss(output, target):
    return F.cross_entropy(output, target)


def scored(loss, y, outputs, names):
    model = network(outputs=outputs)
    scores = tinyreg.evaluate(model, (X, y), loss=loss, metrics=names)
    return [scores[name] for name in names], tinyreg.predict(model, X).double()


@pytest.mark.parametrize(
    ("loss", "outputs"), [(LOSS, 2), (own_loss, 2), (nn.BCEWithLogitsLoss(), 1)]
)
def test_binary_scorers_get_margins_labels_or_probabilities(loss, outputs):
    y = Y % 2
    scores, output = scored(loss, y, outputs, ["roc_auc", "f1", "neg_brier_score"])
    p = (output.softmax(1) if outputs == 2 else output.sigmoid())[:, -1].numpy()
    expected = sk.roc_auc_score(y, p), sk.f1_score(y, p > 0.5), -sk.brier_score_loss(y, p)
    assert scores == pytest.approx(expected)


def test_scorers_of_classes_leave_out_ignored_labels():
    scores, output = scored(LOSS, np.r_[[-100] * 9, Y[9:]], 3, ["roc_auc_ovr", "neg_log_loss"])
    y, p = Y[9:], output.softmax(1).numpy()[9:]
    assert scores == pytest.approx([sk.roc_auc_score(y, p, multi_class="ovr"), -sk.log_loss(y, p)])


@pytest.mark.parametrize("labels", [2, 3])
def test_scorers_of_several_labels(labels):
    y = X[:, :labels] > 0
    scores, output = scored(nn.BCEWithLogitsLoss(), y, labels, ["roc_auc", "f1_micro"])
    z = output.numpy()
    assert scores == pytest.approx([sk.roc_auc_score(y, z), sk.f1_score(y, z > 0, average="micro")])


@pytest.mark.parametrize(
    ("loss", "link"), [(nn.MSELoss(), np.array), (nn.PoissonNLLLoss(), np.exp)]
)
def test_scorers_of_numbers(loss, link):
    scores, output = scored(loss, Y, 1, ["r2", "neg_mean_absolute_error"])
    mean = link(output.numpy())
    assert scores == pytest.approx([sk.r2_score(Y, mean), -sk.mean_absolute_error(Y, mean)])


@pytest.mark.parametrize(
    ("loss", "name", "error"),
    [
        (nn.MSELoss(), "auc", "roc_auc"),
        (nn.MSELoss(), "f1", "regression"),
        (lambda output, target: (output - target).square().mean(), "f1", "logits"),
    ],
)
def test_a_scorer_that_does_not_fit_is_refused(loss, name, error):
    with pytest.raises(ValueError, match=error):
        scored(loss, Y % 2, 1, [name])


def test_a_study_ranks_stops_and_tests_by_a_scorers_name():
    study = tinyreg.select(
        network, TRAIN, loss=LOSS, optimizer=lambda p: optim.Adam(p, 0.05), epochs=5, cv=2,
        candidates=[reg.L2(50), reg.EarlyStopping(monitor="f1_macro")], scoring="roc_auc_ovr",
        seed=0, n_jobs=1,
    )  # fmt: skip
    assert not any(result.failure for result in study.results)
    assert study.winner.score == max(result.score for result in study.results) > 0.7
    p = tinyreg.predict(study.model, VALIDATION[0]).softmax(1).numpy()
    expected = sk.roc_auc_score(VALIDATION[1], p, multi_class="ovr")
    scores = study.test(VALIDATION, metrics="f1_macro")
    assert scores["roc_auc_ovr"] == pytest.approx(expected) and "f1_macro" in scores
