from collections import namedtuple
from functools import partial

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold

import tinyreg
from tests.selection.test_refit import Examples
from tests.selection.test_selection import LOSS, TRAIN, VALIDATION, network
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.nn import functional as F
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.running.trials import Problem
from tinyreg.selection.search_space import Space

X, Y = TRAIN
TRAINING = {"loss": LOSS, "optimizer": partial(optim.SGD, lr=0.3), "epochs": 8, "seed": 0}
TRAINING |= {"n_jobs": 1, "progress": False}
select = partial(tinyreg.select, candidates=[[reg.L2(0.03)]], **TRAINING)
Pair = namedtuple("Pair", "kind size")


class Halves(nn.Module):
    """`network`, with its columns as two inputs."""

    def __init__(self):
        super().__init__()
        self.body = network()

    def forward(self, left, right):
        return self.body(tinyreg.cat([left, right], 1))


def as_tuple(data):
    return (data[0][:, :3], data[0][:, 3:]), data[1]


def as_dict(data):
    return {"right": data[0][:, 3:], "left": data[0][:, :3]}, data[1]


class Heads(nn.Module):
    def __init__(self, pack=lambda *both: both):
        super().__init__()
        self.layer, self.pack = nn.Linear(8, 3), pack

    def forward(self, x):
        output = self.layer(x)
        return self.pack(output[:, :2], output[:, 2])


def two_losses(outputs, targets):
    return F.cross_entropy(outputs[0], targets[1]) + F.mse_loss(outputs[1], targets[0])


def one_loss(output, target):
    return F.cross_entropy(output[:, :2], target[:, 1].long()) + F.mse_loss(
        output[:, 2], target[:, 0]
    )


def two_targets(data):
    return data[0], (data[0][:, 1], data[1])


def figures(study):
    return [row[1:4] for row in study.rows()]


class TestSeveralInputs:
    @pytest.mark.parametrize("form", [as_tuple, as_dict])
    def test_a_study_is_that_of_the_same_columns_in_one_array(self, form):
        options = {"cv": 2, "scoring": "calibrated_loss"}
        study, flat = select(Halves, form(TRAIN), **options), select(network, TRAIN, **options)
        assert figures(study) == figures(flat) and study.notes() == flat.notes()
        assert study.test(form(VALIDATION)) == flat.test(VALIDATION)
        assert all(history.captured for history in study.winner.histories)
        weights = study.refit(form(VALIDATION)).body[2].weight
        assert tinyreg.equal(weights, flat.refit(VALIDATION)[2].weight)

    def test_a_dataset_of_dicts_beside_validation_rows_in_another_order(self):
        data = Examples(TRAIN, lambda x, y: ({"left": x[:3], "right": x[3:]}, y))
        study = select(Halves, data, validation=as_dict(VALIDATION))
        flat = select(network, TRAIN, validation=VALIDATION)
        assert figures(study) == figures(flat) and study.test(data) == flat.test(TRAIN)

    def test_a_tuple_for_one_argument_is_not_taken_for_rows_or_batches(self):
        class Twins(Heads):
            def forward(self, pair):
                return super().forward(tinyreg.cat(pair, 1))

        data = Examples(TRAIN, lambda x, y: ((x[:4], x[4:]), (x[1], y)))
        study = select(Twins, data, loss=two_losses, cv=2)
        flat = select(Heads, two_targets(TRAIN), loss=two_losses, cv=2)
        assert figures(study) == figures(flat) and study.test(data) == flat.test(two_targets(TRAIN))

    def test_validation_rows_of_another_form_are_refused(self):
        with pytest.raises(ValueError, match="input 'left'.* training inputs are input 0"):
            select(Halves, as_tuple(TRAIN), validation=as_dict(VALIDATION))

    def test_rows_are_copies_only_if_all_inputs_agree(self):
        twice = np.r_[X, X]
        for right, units in ((twice[:, 3:], 60), (VALIDATION[0][:120, 3:], 120)):
            runner = Runner(Halves, ((twice[:, :3], right), np.r_[Y, Y]), loss=LOSS)
            assert len(set(runner.splits.units)) == units

    def test_the_diagnoses(self):
        path = partial(tinyreg.path, regularizer=reg.L1, strengths=[0, 0.1], cv=2, **TRAINING)
        nested = path(Halves, as_dict(TRAIN))
        assert nested == path(network, TRAIN) and "sparsity" in repr(nested)
        with pytest.raises(AttributeError, match="one input array"):
            _ = nested.dropped
        curve = partial(tinyreg.learning_curve, shares=[0.5, 1], cv=2, **TRAINING)
        assert curve(Halves, as_dict(TRAIN)) == curve(network, TRAIN)
        parts = partial(tinyreg.bias_variance, samples=2, **TRAINING)
        expected = parts(network, TRAIN, validation=VALIDATION)
        assert parts(Halves, as_dict(TRAIN), validation=as_dict(VALIDATION)) == expected


class Coded(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.body = nn.Embedding(50, 2), nn.Linear(10, 2)

    def forward(self, codes, numbers):
        return self.body(tinyreg.cat([self.table(codes.long()), numbers.flatten(1)], 1))


class TestSearch:
    CODES = np.arange(60) % 50

    @pytest.mark.parametrize("dtype", [int, float])
    def test_noise_is_scaled_to_the_numbers_and_not_the_codes(self, dtype):
        runner = Runner(Coded, ((self.CODES.astype(dtype), 3 * X), Y), loss=LOSS, cv=2, seed=0)
        space = Space(runner, None, 20)
        assert space.deviation == pytest.approx(3 * X.var(0).mean() ** 0.5)
        recipe = space.candidate(np.ones(len(space.dials)), 1).regularizers
        assert {reg.GaussianNoise, reg.Mixup} <= set(map(type, recipe))

    @pytest.mark.parametrize(
        ("make_model", "data", "options"),
        [
            (Coded, ({"numbers": X, "codes": CODES}, Y), {}),
            (Coded, ((CODES, X.reshape(-1, 1, 2, 4)), Y), {}),
            (Coded, ((CODES, X), Y), {"shape": (1, 8)}),
            (Halves, as_tuple(TRAIN), {}),
            (Heads, two_targets(TRAIN), {"loss": two_losses}),
        ],
    )
    def test_no_trial_fails_and_the_printed_code_gives_the_model(self, make_model, data, options):
        quick = {"loss": LOSS, "cv": 2, "trials": 8, "epochs": 9, "seed": 0, "n_jobs": 1} | options
        study = tinyreg.search(make_model, data, **quick)
        assert "failed" not in repr(study)
        names = {"make_model": make_model, "x": data[0], "y": data[1], "loss": quick["loss"]}
        exec(study.code, names)
        assert all(map(tinyreg.equal, names["model"].parameters(), study.model.parameters()))

    def test_a_shape_must_suit_a_floating_point_input(self):
        with pytest.raises(ValueError, match="hold the 8 values"):
            tinyreg.search(Coded, ((self.CODES, X), Y), loss=LOSS, shape=(1, 1))


class TestSeveralOutputs:
    def test_a_study_is_that_of_the_same_outputs_in_one_array(self):
        cv = list(StratifiedKFold(2).split(X, Y))
        study = select(Heads, two_targets(TRAIN), loss=two_losses, cv=cv)
        flat = select(lambda: nn.Linear(8, 3), (X, np.c_[X[:, 1], Y]), loss=one_loss, cv=cv)
        np.testing.assert_allclose(figures(study), figures(flat), atol=1e-5)
        assert study.beats_chance
        tested = flat.test((X, np.c_[X[:, 1], Y]))["loss"]
        assert study.test(two_targets(TRAIN))["loss"] == pytest.approx(tested, abs=1e-5)

    @pytest.mark.parametrize("cv", [4, StratifiedKFold(4)])
    def test_folds_are_stratified_by_the_target_that_holds_classes(self, cv):
        rare = np.arange(60) < 8
        splits = Runner(Heads, two_targets((X, rare * 1)), loss=two_losses, cv=cv, seed=0).splits
        assert [rare[fold.held_out].sum() for fold in splits.folds] == [2] * 4

    @pytest.mark.parametrize(
        "pack", [Pair, lambda *both: dict(zip(Pair._fields, both, strict=True))]
    )
    def test_stored_trials_keep_the_form_of_the_outputs(self, pack, tmp_path, monkeypatch):
        def loss(outputs, targets):
            named = Pair(**outputs) if isinstance(outputs, dict) else outputs
            return two_losses((named.kind, named.size), targets)

        options = {"loss": loss, "cv": 2, "checkpoint": tmp_path}
        first = select(partial(Heads, pack), two_targets(TRAIN), **options)
        monkeypatch.setattr(Problem, "attempt", None)
        assert figures(select(partial(Heads, pack), two_targets(TRAIN), **options)) == figures(
            first
        )

    def test_a_scoring_function_gets_them_whole(self):
        def hits(outputs, targets):
            return (outputs[0].argmax(1) == targets[1]).float().mean()

        options = {"validation": two_targets(VALIDATION), "scoring": hits, "maximize": True}
        study = select(Heads, two_targets(TRAIN), loss=two_losses, **options)
        assert 0.6 < study.winner.score == study.test(two_targets(VALIDATION))["hits"]

    def test_what_needs_one_output_says_so(self):
        data, options = two_targets(TRAIN), TRAINING | {"loss": two_losses}
        with pytest.raises(ValueError, match="one output, but there are 2 targets"):
            tinyreg.bias_variance(Heads, data, validation=data, **options)
        with pytest.raises(ValueError, match="no single accuracy"):
            select(Heads, data, loss=two_losses, cv=2, scoring="accuracy")


def test_missing_targets_are_left_out_of_bias_and_variance():
    def masked(output, target):
        known = ~target.isnan()
        return ((output - target.nan_to_num()) ** 2 * known).sum() / known.sum()

    options = TRAINING | {"loss": masked, "samples": 2}
    parts = partial(tinyreg.bias_variance, lambda: nn.Linear(8, 1), (X, X[:, 0] ** 2), **options)
    holes = parts(validation=(X, np.where(Y, X[:, 0], np.nan)))
    assert holes == pytest.approx(parts(validation=(X[Y == 1], X[Y == 1, 0])), rel=1e-4)
