"""No split lets a network see its held-out rows, or their future."""

import string

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold, TimeSeriesSplit

from tinyreg import nn
from tinyreg.selection.splitting.folds import split
from tinyreg.sklearn import MLPClassifier
from tinyreg.sklearn.trainer import Trainer
from tinyreg.training.arrays import Converter
from tinyreg.training.copies import number_copies


def draw(seed=0):
    return np.random.default_rng(seed)


X, Y = draw().normal(size=(60, 5)), draw(1).integers(2, size=60)
SOURCE = draw(2).permutation(np.arange(60).repeat(3))  # the row that each of 180 is a copy of


def splits(x, y, **options):
    return split(Converter(nn.Linear(1, 1), nn.CrossEntropyLoss()), (x, y), 0, **options)


def pairs(x, y, **options):
    return [(fold.train, fold.held_out) for fold in splits(x, y, **options).folds]


def are_apart(found, labels):
    return all(not set(labels[train]) & set(labels[held_out]) for train, held_out in found)


def as_lists(found):
    return [(train.tolist(), held_out.tolist()) for train, held_out in found]


def one_hot(codes, levels):
    return np.eye(levels)[codes].reshape(len(codes), -1)


class TestCopies:
    @pytest.mark.parametrize(
        "x",
        [
            X,
            X[:, :1],
            X[:, :3].round(1),
            draw().integers(2, size=(60, 16)),
            draw().integers(9, size=(60, 6)),
            draw().random((60, 200)) < 0.05,
            draw().normal(size=(60, 1, 4, 4)),
        ],
        ids=["measured", "one column", "rounded", "flags", "tokens", "words", "images"],
    )
    def test_copies_share_a_fold(self, x):
        found = pairs(x[SOURCE], Y[SOURCE])
        assert are_apart(found, SOURCE)
        assert sorted(np.concatenate([held_out for _, held_out in found])) == list(range(180))
        assert all(len(train) + len(held_out) == 180 for train, held_out in found)

    @pytest.mark.parametrize("noise", [0, 0.3])
    @pytest.mark.parametrize(
        "x",
        [
            draw().integers(2, size=(300, 2)),
            draw().integers(2, size=(300, 7)),
            draw().integers(5, size=(300, 3)) * 0.37,
            draw().integers(50, size=(300, 1)),
            one_hot(draw().integers(5, size=(300, 3)), 5),
            X[draw().integers(8, size=300)],
        ],
        ids=["two flags", "seven flags", "scaled levels", "codes", "one-hot", "few kinds"],
    )
    def test_rows_that_repeat_by_nature_are_split_like_any_others(self, x, noise):
        y = (x[:, 0] > x[:, 0].mean()) ^ (draw(1).random(300) < noise)
        expected = StratifiedKFold(5, shuffle=True, random_state=0).split(x, y)
        assert as_lists(pairs(x, y)) == as_lists(expected)

    def test_data_without_copies_gets_the_usual_folds(self):
        expected = StratifiedKFold(5, shuffle=True, random_state=0).split(X, Y)
        assert as_lists(pairs(X, Y)) == as_lists(expected)
        groups = draw().choice(list("qwertyuiop"), 60)
        expected = StratifiedGroupKFold(3, shuffle=True, random_state=0).split(X, Y, groups)
        assert as_lists(pairs(X, Y, cv=3, groups=groups)) == as_lists(expected)

    def test_zeros_and_gaps_are_equal_whatever_their_sign(self):
        x = np.c_[X[SOURCE], np.copysign([[0, np.nan]], draw().normal(size=(180, 2)))]
        assert len(set(zip(number_copies(x, Y[SOURCE]), SOURCE, strict=True))) == 60

    def test_a_measured_target_betrays_copies_of_discrete_inputs(self):
        assert number_copies(Y[SOURCE], X[SOURCE, 0]).max() == 59
        assert number_copies(Y[SOURCE], draw().normal(size=180)).max() == 179

    def test_a_few_measurements_of_one_sample_are_copies_but_many_are_a_category(self):
        assert number_copies(X[SOURCE], draw().normal(size=180)).max() == 59
        assert number_copies(X.repeat(15, 0), draw().normal(size=900)).max() == 899

    def test_the_usual_answers_to_a_questionnaire_are_no_copies(self):
        x = 2 * draw().normal(size=(500, 1)) + draw(1).normal(size=(500, 20)) > 0
        assert np.unique(x, axis=0, return_counts=True)[1].max() > 50
        assert np.bincount(number_copies(x, x[:, 0])).max() <= 10

    def test_hours_on_a_circle_are_no_copies(self):
        hours = draw().integers(24, size=500)
        assert number_copies(np.c_[np.sin(hours / 4), np.cos(hours / 4)], hours % 2).max() == 499

    def test_a_blank_row_that_is_common_is_spread_over_the_folds(self):
        x, y = np.r_[X[SOURCE], np.zeros((100, 5))], np.r_[Y[SOURCE], [0] * 100]
        assert number_copies(x, y).max() + 1 == 60 + 100

    def test_an_oversampled_class_is_in_every_fold(self):
        source = np.r_[np.arange(5).repeat(11), 5:60]
        found = pairs(X[source], source < 5)
        assert are_apart(found, source)
        assert [(source[held_out] < 5).sum() for _, held_out in found] == [11] * 5

    def test_two_rows_that_were_oversampled_to_half_the_data_are_copies(self):
        source = np.r_[np.arange(2).repeat(29), 2:60]
        assert are_apart(pairs(X[source], source < 2, cv=2), source)

    def test_there_may_be_fewer_originals_than_folds(self):
        source = np.r_[0:8, 0]
        found = pairs(X[source], source, cv=9)
        assert len(found) == 8 and are_apart(found, source)

    @pytest.mark.parametrize("source", [np.r_[0:60, 0, 7], SOURCE], ids=["a few", "a chain"])
    def test_copies_in_different_groups(self, source):
        groups = np.arange(len(source)) // 6
        found = pairs(X[source], Y[source], cv=3, groups=groups)
        assert are_apart(found, source) and are_apart(found, groups)
        assert sum(len(held_out) for _, held_out in found) == len(source)

    def test_copies_are_one_piece_of_evidence(self):
        for options in {}, {"cv": KFold(3)}, {"validation": (X[SOURCE], Y[SOURCE])}:
            assert len(set(splits(X[SOURCE], Y[SOURCE], **options).units)) == 60


class TestEstimators:
    FRAME = pd.DataFrame(X).mask(X > 1).add_prefix("x")
    FRAME["color"] = draw().choice(["red", "blue", None], 60)
    PROSE = pd.DataFrame(
        {"text": map(" ".join, draw().choice(list(string.ascii_lowercase), (60, 6)))}
    )

    @pytest.fixture
    def splits_of(self, monkeypatch):
        found, on_folds = [], Trainer.on_folds
        monkeypatch.setattr(Trainer, "on_folds", lambda *a: found.append(a[0]) or on_folds(*a))

        def splits_of(cv, *data):
            MLPClassifier(cv=cv, regularizers=[], early_stopping=True, max_iter=1).fit(*data)
            return found[0].splits

        return splits_of

    @pytest.mark.parametrize("cv", ["auto", 3, None])
    @pytest.mark.parametrize(
        "table",
        [FRAME.iloc[SOURCE], PROSE.iloc[SOURCE], sparse.csr_array((X * (X > -1))[SOURCE])],
        ids=["frame", "prose", "sparse"],
    )
    def test_copies_share_a_fold(self, table, cv, splits_of):
        found = splits_of(cv, table, Y[SOURCE], np.arange(180) >= 10)
        assert found and are_apart(found, SOURCE[10:])
        assert all(sorted([*train, *held_out]) == list(range(170)) for train, held_out in found)

    @pytest.mark.parametrize("cv", ["auto", 3, None])
    @pytest.mark.parametrize("size", [1, 4])
    def test_groups_and_their_copies_share_a_fold(self, cv, size, splits_of):
        rows = np.r_[:60, 0, 7]
        groups = draw().permutation(62) // size
        found = splits_of(cv, X[rows], Y[rows], None, groups.astype(str))
        assert found and are_apart(found, groups) and are_apart(found, rows)

    def test_copied_noise_gets_no_confidence(self):
        x, y = draw().normal(size=(600, 20)), draw(1).integers(2, size=600)
        model = MLPClassifier(regularizers=[], random_state=0).fit(x[SOURCE], y[SOURCE])
        assert log_loss(y[60:], model.predict_proba(x[60:])) < 0.8


class TestPeriods:
    DAYS = np.arange(60) // 7

    @pytest.mark.parametrize("labels", [DAYS, (DAYS + 8) % 12, np.array(list("qwertyuio"))[DAYS]])
    @pytest.mark.parametrize("options", [{}, {"gap": 3}, {"max_train_size": 15}, {"n_splits": 20}])
    def test_whole_periods_train_before_those_that_they_score(self, labels, options):
        found = pairs(X, Y, cv=TimeSeriesSplit(**options), groups=labels)
        assert len(found) >= 4 and found[-1][1][-1] == 59
        for train, held_out in found:
            assert train.max() + options.get("gap", 0) < held_out.min()
            assert len(train) <= options.get("max_train_size", 60)
            for rows in train, held_out:
                assert np.isin(self.DAYS, self.DAYS[rows]).sum() == len(rows)

    def test_cuts_between_periods_stay_where_they_are(self):
        cv = TimeSeriesSplit(3, test_size=10, gap=5, max_train_size=30)
        assert as_lists(pairs(X, Y, cv=cv, groups=np.arange(60) // 5)) == as_lists(cv.split(X))

    @pytest.mark.parametrize(
        "form",
        [
            pd.Series,
            lambda d: d.date,
            lambda d: d.to_period("D"),
            lambda d: d.strftime("%Y-%m-%d"),
            lambda d: d - d.min(),
        ],
    )
    def test_dates_may_come_in_any_order(self, form):
        days = draw().permutation(self.DAYS)
        groups = form(pd.to_datetime(days, unit="D"))
        found = pairs(X, Y, cv=TimeSeriesSplit(), groups=groups)
        assert len(found) == 5 and all(days[a].max() < days[b].min() for a, b in found)

    @pytest.mark.parametrize(
        ("groups", "message"),
        [
            (DAYS % 3, "recur"),
            (-DAYS, "run backwards"),
            (-DAYS.astype(object), "run backwards"),
            (2000 + (DAYS + 4) % 9, "run backwards"),
            (DAYS * 4 % 9, "run backwards"),
            (DAYS * 0, "shorter periods"),
        ],
    )
    def test_periods_that_cannot_be_split_in_time(self, groups, message):
        with pytest.raises(ValueError, match=message):
            pairs(X, Y, cv=TimeSeriesSplit(), groups=groups)

    def test_no_advice_would_leak_the_future(self):
        with pytest.raises(ValueError, match="both sides") as error:
            pairs(X, Y, cv=list(TimeSeriesSplit().split(X)), groups=self.DAYS)
        assert "KFold" not in str(error.value) and "number of folds" not in str(error.value)
