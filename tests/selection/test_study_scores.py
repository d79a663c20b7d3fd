"""A study scores what each network predicts, and hands over the model that it scored."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut

import tinyreg
from tests.selection.test_selection import LOSS, TRAIN, VALIDATION, network, scores, select, table
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.nn.utils.parametrizations import weight_norm
from tinyreg.selection import apply_temperature

X, Y = VALIDATION
TIMES = np.exp(-X[:, 0] + np.random.default_rng(0).normal(size=300))
QUICK = {"candidates": [reg.L2(0.3)], "epochs": 5}


def auc(output, target):
    return roc_auc_score(target, output[:, 1] - output[:, 0])


def cox(output, times):
    risks = output.reshape(-1)[times.reshape(-1).argsort(descending=True)]
    return (risks.exp().cumsum(0).log() - risks).mean()


def root_of_squares(output, target):
    return ((output - target) ** 2).mean().sqrt()


def linear():
    return nn.Linear(8, 1)


def by_fold(study, result, score):
    splits = study._runner.splits
    return np.array(
        [
            float(score(tinyreg.tensor(trial.outputs), tinyreg.tensor(splits.y[fold.held_out])))
            for trial, fold in zip(result.trials, splits.folds, strict=True)
        ]
    )


class TestScoresThatCompareRows:
    @pytest.mark.parametrize("held_out", [{"cv": 3}, {"validation": TRAIN, "repeats": 3}])
    def test_a_scoring_is_taken_in_each_run(self, held_out):
        study = select(data=VALIDATION, scoring=auc, maximize=True, **QUICK | held_out)
        assert_allclose(scores(study), [by_fold(study, r, auc).mean() for r in study.results])
        assert "taken in each run" in " ".join(study.notes())

    def test_the_offsets_of_networks_change_no_figure(self):
        def figures(size):
            def make_model():  # a Cox loss leaves the bias where it starts
                model = linear()
                model.bias.data *= size
                return model

            study = select(make_model, (X, TIMES), loss=cox, cv=3, **QUICK)
            assert study.beats_chance
            assert study.baseline.score == pytest.approx(by_fold(study, study.baseline, cox).mean())
            return [*scores(study), *study.results[1].versus(study.baseline)]

        assert_allclose(figures(20), figures(0), rtol=1e-3)

    def test_offsets_do_not_pass_for_a_signal(self):
        def make_model():
            model = linear()
            nn.init.uniform_(model.bias, -5, 5)
            return model

        data, groups = (X, np.random.default_rng(5).random(300)), np.arange(300) % 6
        study = select(make_model, data, loss=cox, cv=LeaveOneGroupOut(), groups=groups, **QUICK)
        assert not study.beats_chance

    def test_a_fold_of_one_class_is_left_out(self):
        y = np.where(np.arange(300) < 100, 0, Y)
        study = select(data=(X, y), cv=KFold(3), scoring=auc, maximize=True, **QUICK)
        with pytest.warns(UserWarning, match="one class"):
            assert_allclose(
                scores(study), [by_fold(study, r, auc)[1:].mean() for r in study.results]
            )
        assert "undefined in 1 of the 3" in " ".join(study.notes()) and "nan" not in repr(study)

    def test_a_candidate_cannot_skip_a_fold_by_having_no_score_there(self):
        def correlation(output, target):
            return np.corrcoef(output[:, 0], target[:, 0])[0, 1]

        options = {"loss": nn.MSELoss(), "scoring": correlation, "maximize": True, "epochs": 2}
        recipe = reg.ProximalL1(100.0)
        study = select(linear, (X, X[:, 0]), cv=3, candidates=[recipe], **options)
        assert study.results[1].failure == "has no finite correlation in one of the folds"

    @pytest.mark.parametrize(
        "options",
        [
            {"data": table(12, 0), "scoring": auc, "maximize": True},
            {"data": (X[:12], TIMES[:12]), "make_model": linear, "loss": cox},
        ],
        ids=["undefined", "constant"],
    )
    def test_single_rows_cannot_be_ranked(self, options):
        with pytest.raises(ValueError, match="hold out more rows"):
            select(cv=LeaveOneOut(), **options | QUICK)

    def test_single_rows_can_have_errors(self):
        options = {"data": (X[:12], X[:12, 0]), "cv": LeaveOneOut(), "loss": nn.MSELoss()} | QUICK
        roots = select(linear, scoring=root_of_squares, maximize=False, **options)
        assert_allclose(np.square(scores(roots)), scores(select(linear, **options)), rtol=1e-5)

    def test_your_own_mean_gives_the_report_of_the_built_in_one(self):
        options = {"data": VALIDATION, "cv": 3} | QUICK
        assert repr(select(loss=lambda o, t: LOSS(o, t), **options)) == repr(select(**options))

    def test_a_mistake_in_a_scoring_is_raised(self):
        with pytest.raises(IndexError):
            select(cv=3, scoring=lambda output, target: output[:, 5].mean(), maximize=True, **QUICK)

    def test_tests_and_curves_give_a_loss_all_rows_at_once(self):
        x, times = np.tile(X, (5, 1)), np.tile(TIMES, 5) + np.arange(1500) / 1e4
        study = select(linear, (X, TIMES), loss=cox, validation=(x, times), **QUICK)
        assert study.test((x, times)) == {"loss": pytest.approx(study.winner.score)}
        training = {"optimizer": partial(optim.SGD, lr=0.3), "epochs": 5, "batch_size": 20}
        curve = tinyreg.learning_curve(
            linear, (X, TIMES), loss=cox, validation=(x, times), shares=[1], seed=0, **training
        )
        assert curve["validation_loss"] == pytest.approx([study.baseline.score])

    def test_a_path_leaves_out_the_folds_that_a_study_does(self):
        def ranking(output, target):
            positive = target.reshape(-1) > 0
            return (output[~positive] - output[positive].T).sigmoid().mean()

        data = X, np.where(np.arange(300) < 100, 0.0, Y)
        options = {"loss": ranking, "cv": KFold(3), "optimizer": partial(optim.SGD, lr=0.3)}
        options |= {"epochs": 5, "batch_size": 200, "seed": 0}
        path = tinyreg.path(linear, data, regularizer=reg.L2, strengths=[0.3], **options)
        study = select(linear, data, **QUICK | options)
        assert path["validation_loss"] == [study.results[1].score] and study.results[1].score < 0.5

    def test_a_test_reports_the_score_that_chose(self):
        study = select(scoring=auc, maximize=True, **QUICK)
        found = study.test(VALIDATION, metrics={"rows": lambda output, target: len(target)})
        assert found.keys() == {"loss", "accuracy", "auc", "rows"}
        assert found["auc"] == pytest.approx(study.winner.score)


class HeadFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.body = nn.Linear(16, 2), nn.Linear(8, 16)

    def forward(self, x):
        return self.head(self.body(x).tanh())


class TwoHeads(HeadFirst):
    def __init__(self):
        super().__init__()
        self.wide = nn.Linear(8, 2)

    def forward(self, x):
        return super().forward(x) + self.wide(x)


class Bounded(HeadFirst):
    def forward(self, x):
        return 5 * super().forward(x).tanh()


def calibrated(make_model, loss=LOSS):
    study = select(make_model, loss=loss, candidates=[], epochs=100, scoring="calibrated_loss")
    assert study.winner.temperature > 1.3
    found = study.test(VALIDATION)
    assert found["loss"] == found["calibrated_loss"] == pytest.approx(study.winner.score, rel=1e-3)
    return study


def same_outputs(first, second):
    return tinyreg.equal(tinyreg.predict(first, X), tinyreg.predict(second, X))


class TestTemperature:
    @pytest.mark.parametrize(
        ("make_model", "loss"),
        [
            (network, LOSS),
            (HeadFirst, LOSS),
            (TwoHeads, LOSS),
            (lambda: nn.Sequential(*network()[:2], weight_norm(nn.Linear(16, 2))), LOSS),
            (lambda: nn.Sequential(network(), nn.LogSoftmax(1)), nn.NLLLoss()),
            (lambda: nn.Sequential(*network()[:2], nn.Linear(16, 1)), nn.BCEWithLogitsLoss()),
            (lambda: nn.Sequential(*network()[:2], nn.Linear(16, 1), nn.Sigmoid()), nn.BCELoss()),
        ],
    )
    def test_the_saved_weights_hold_it(self, make_model, loss, tmp_path):
        study, fresh = calibrated(make_model, loss), make_model()
        tinyreg.save(study.model.state_dict(), tmp_path / "model")
        fresh.load_state_dict(tinyreg.load(tmp_path / "model"))
        assert type(study.model) is type(fresh) and same_outputs(fresh, study.model)

    def test_a_model_whose_weights_cannot_hold_it(self):
        study, fresh = calibrated(Bounded), Bounded()
        fresh.load_state_dict(study.model.state_dict())
        apply_temperature(fresh, study.winner.temperature, X, loss=LOSS)
        for twin in fresh, copy.deepcopy(study.model), pickle.loads(pickle.dumps(study)).model:
            assert type(twin) is Bounded and same_outputs(twin, study.model)

    def test_by_default_a_search_fits_none_that_a_saved_model_would_lose(self):
        options = {"loss": LOSS, "cv": 2, "trials": 1, "epochs": 2, "progress": False}
        found = [tinyreg.search(kind, TRAIN, **options).scoring for kind in (TwoHeads, Bounded)]
        assert found == ["calibrated_loss", "loss"]

    def test_a_frozen_head_is_left_as_it_is(self):
        model = network()
        weight, before = model[2].requires_grad_(False).weight.clone(), tinyreg.predict(model, X)
        apply_temperature(model, 3.0, X, loss=LOSS)
        assert tinyreg.equal(model[2].weight, weight)
        assert_allclose(tinyreg.predict(model, X).numpy(), before.numpy() / 3, rtol=1e-6)

    def test_a_study_from_before_models_had_one_predicts_what_it_did(self):
        old, plain = (
            select(scoring=name, **QUICK).baseline for name in ("calibrated_loss", "loss")
        )
        del old._model_temperature
        assert old.temperature != 1 and same_outputs(old.model, plain.model)

    @pytest.mark.parametrize(("value", "loss"), [(0, LOSS), (np.nan, LOSS), (2, nn.MSELoss())])
    def test_bad_arguments(self, value, loss):
        with pytest.raises(ValueError, match="temperature"):
            apply_temperature(network(), value, X, loss=loss)


@pytest.mark.parametrize("form", [list, iter])
def test_batches_of_test_rows_must_have_the_training_columns(form):
    x = pd.DataFrame(X, columns=list("abcdefgh"))
    study = select(data=(x, Y), **QUICK)
    batches = [(x[:100], Y[:100]), (x[100:], Y[100:])]
    assert study.test(form(batches)) == pytest.approx(study.test((x, Y)))
    with pytest.raises(ValueError, match="reorder"):
        study.test(form([(rows.iloc[:, ::-1], y) for rows, y in batches]))


def test_the_winner_trains_on_in_the_modes_that_it_was_built_with():
    def make_model():
        model = nn.Sequential(nn.BatchNorm1d(8), nn.BatchNorm1d(8), nn.Linear(8, 2))
        model[0].training = False
        return model

    model = select(make_model, **QUICK).model
    assert not any(layer.training for layer in model.modules())
    before = int(model[1].num_batches_tracked)
    tinyreg.fit(model, TRAIN, loss=LOSS, optimizer=optim.SGD(model.parameters(), 0.1), epochs=1)
    assert model[0].num_batches_tracked == 0 and model[1].num_batches_tracked > before


def test_a_winner_that_gets_every_held_out_row_right_is_not_made_overconfident():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2)).astype(np.float32)
    y = (x[:, 0] > 0).astype(int)
    clear = np.flatnonzero(abs(x[:, 0]) > 0.3)[:160]
    data, validation = ((x[rows], y[rows]) for rows in (clear[:100], clear[100:]))
    study = tinyreg.select(
        lambda: nn.Linear(2, 2),
        data,
        validation=validation,
        candidates=[[reg.LabelSmoothing(0.1)]],
        loss=LOSS,
        optimizer=lambda parameters: optim.Adam(parameters, 0.03),
        scoring="calibrated_loss",
        epochs=30,
        seed=0,
        progress=False,
    )
    seen = study.test(validation)
    assert seen["accuracy"] == 1 and study.winner.temperature <= 1
    assert seen["loss"] * 60 == pytest.approx(3, rel=0.01) or study.winner.temperature == 1
    noisy = np.where(rng.random(4000) < 0.02, 1 - y, y)
    assert study.test((x, noisy))["loss"] < 0.25
