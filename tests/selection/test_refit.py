from functools import partial

import numpy as np
import pandas as pd
import pytest

import tinyreg
from tests.selection.test_selection import LOSS, TRAIN, VALIDATION, network, select, table
from tinyreg import optim
from tinyreg import regularizers as reg
from tinyreg.optim.lr_scheduler import OneCycleLR
from tinyreg.utils.data import DataLoader, Dataset, IterableDataset

MORE, L2 = table(150, 2), [reg.L2(0.03)]
study_of = partial(select, candidates=[L2], epochs=20, n_jobs=1)


def by_hand(recipe, epochs=20, batch_size=20, scheduler=lambda optimizer: None, **options):
    tinyreg.manual_seed(0)
    model = network()
    optimizer = optim.SGD(model.parameters(), lr=0.3)
    options |= {"epochs": epochs, "batch_size": batch_size, "scheduler": scheduler(optimizer)}
    tinyreg.fit(model, MORE, loss=LOSS, optimizer=optimizer, regularizers=recipe, seed=0, **options)
    return model


def logits(model):
    return tinyreg.predict(model, VALIDATION[0]).numpy()


class TestRefit:
    def test_it_is_the_winners_run_on_the_new_rows_at_the_winners_temperature(self):
        study = study_of(scoring="calibrated_loss")
        before, temperature = logits(study.model), study.winner.temperature
        assert abs(temperature - 1) > 0.05
        expected = logits(by_hand(study.best)) / temperature
        np.testing.assert_allclose(logits(study.refit(MORE)), expected, atol=1e-5)
        assert np.array_equal(logits(study.model), before)

    def test_on_the_rows_of_the_folds_it_gives_the_studys_model(self):
        study = study_of(cv=2, scoring="calibrated_loss")
        assert np.array_equal(logits(study.refit(TRAIN)), logits(study.model))

    def test_early_stopping_repeats_its_epoch_or_watches_new_rows(self):
        recipe = [reg.EarlyStopping(3)]
        result = study_of(candidates=[recipe]).results[1]
        epochs = result.histories[0].best_epoch + 1
        assert epochs < 20
        assert np.array_equal(logits(result.refit(MORE)), logits(by_hand([], epochs)))
        watched = result.refit(MORE, validation=TRAIN)
        assert np.array_equal(logits(watched), logits(by_hand(recipe, validation=TRAIN)))

    def test_new_validation_rows_set_the_temperature(self):
        held = table(100, 3, noise=3)
        model = study_of(scoring="calibrated_loss").refit(MORE, validation=held)
        outputs, labels = tinyreg.predict(model, held[0]), tinyreg.tensor(held[1])
        assert np.argmin([LOSS(outputs * factor, labels).item() for factor in (0.9, 1, 1.1)]) == 1

    def test_a_schedule_of_steps_keeps_its_length(self):
        cycle = partial(OneCycleLR, max_lr=0.3, total_steps=20 * 3)
        study = study_of(scheduler=cycle)
        expected = by_hand(study.best, batch_size=50, scheduler=cycle)
        assert np.array_equal(logits(study.refit(MORE)), logits(expected))

    def test_stored_runs_are_kept_apart_by_their_rows(self, tmp_path):
        study = study_of(checkpoint=tmp_path)
        study.refit(table(150, 5))
        assert np.array_equal(logits(study.refit(MORE)), logits(by_hand(study.best)))

    def test_columns_must_be_those_of_the_study(self):
        frame = pd.DataFrame(TRAIN[0], columns=list("abcdefgh"))
        with pytest.raises(ValueError, match="reorder"):
            study_of(data=(frame, TRAIN[1])).refit((frame.iloc[:, ::-1], TRAIN[1]))


class Examples(Dataset):
    def __init__(self, data, change=lambda x, y: (x, y)):
        self.data, self.change = data, change

    def __len__(self):
        return len(self.data[1])

    def __getitem__(self, index):
        return self.change(self.data[0][index], int(self.data[1][index]))


class Streamed(IterableDataset):
    def __iter__(self):
        return zip(*TRAIN, strict=True)


class TestDatasets:
    def test_they_give_the_results_of_their_arrays(self):
        study, expected = study_of(data=Streamed(), validation=Examples(VALIDATION)), study_of()
        assert [r.score for r in study.results] == [r.score for r in expected.results]
        assert np.array_equal(logits(study.refit(Examples(MORE))), logits(expected.refit(MORE)))

    @pytest.mark.parametrize(
        ("data", "message"),
        [
            (Examples(TRAIN, lambda x, y: (tinyreg.tensor(x) + tinyreg.randn(8), y)), "Augment"),
            (Examples(TRAIN, lambda x, y: (x[: 4 + y], y)), "equal size.*pad them$"),
            (Examples(TRAIN, lambda x, y: (x, x, y)), "must be a pair"),
            (Examples(((), ())), "is empty"),
            (DataLoader(Examples(TRAIN)), r"pass its \.dataset"),
        ],
    )
    def test_what_cannot_be_read_once_is_refused(self, data, message):
        with pytest.raises((TypeError, ValueError), match=message):
            study_of(data=data)
