"""Weights of rows in `fit`."""

import numpy as np
import pandas as pd
import pytest

import tinyreg
from tests.training.problem import TRAIN, assert_same_weights, fit, network
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.training.weighting import WeightedOrder, Weights
from tinyreg.utils.data import DataLoader, TensorDataset

COUNTS = np.arange(53) % 4
COPIES = tuple(array.repeat(COUNTS, 0) for array in TRAIN)
UNEVEN = np.random.default_rng(0).exponential(size=53)


def own_loss(output, target):
    return -output.log_softmax(1).gather(1, target[:, None]).mean()


@pytest.mark.parametrize("weights", [COUNTS, pd.Series(COUNTS / 7), tinyreg.tensor(COUNTS * 50.0)])
@pytest.mark.parametrize(
    "options",
    [
        {"regularizers": [reg.Mixup(0.4), reg.LabelSmoothing(0.1), reg.ActivationL2(0.01)]},
        {"loss": own_loss, "shuffle": False, "metrics": ["f1_macro"]},
    ],
)
def test_weights_equal_copies(weights, options):
    weighted, copied = network(nn.BatchNorm1d(12)), network(nn.BatchNorm1d(12))
    history = fit(weighted, sample_weight=weights, **options)
    assert history.captured and history == fit(copied, COPIES, **options)
    assert_same_weights(weighted, copied)


@pytest.mark.parametrize("weights", [COUNTS, UNEVEN])
def test_a_data_set_is_weighted_as_a_pair_is(weights):
    class Listed(tinyreg.utils.data.Dataset):
        def __getitem__(self, index):
            return TRAIN[0][index], TRAIN[1][index]

        def __len__(self):
            return 53

    fit(expected := network(), sample_weight=weights)
    for data in Listed(), TensorDataset(*map(tinyreg.tensor, TRAIN)):
        fit(model := network(), data, sample_weight=weights, batch_size=10)
        assert_same_weights(model, expected)


def test_other_weights_are_met_on_average_and_within_one_in_each_epoch():
    tinyreg.manual_seed(0)
    order, expected = WeightedOrder(Weights(UNEVEN, 53), True, False), UNEVEN / UNEVEN.mean()
    counts = np.array([np.bincount(order.draw_order(), minlength=53) for _ in range(2000)])
    assert abs(counts - expected).max() < 1 and abs(counts.mean(0) - expected).max() < 0.05


def test_other_weights_lead_to_the_weighted_mean():
    model, y = nn.Linear(1, 1), UNEVEN.astype(np.float32)
    options = {"loss": nn.MSELoss(), "optimizer": optim.SGD(model.parameters(), 0.01)}
    fit(model, (0 * y, y), sample_weight=UNEVEN, epochs=400, batch_size=53, **options)
    assert model.bias.item() == pytest.approx(np.average(y, weights=UNEVEN), abs=0.03)


def test_a_checkpoint_continues_with_the_same_weights_alone(tmp_path):
    fit(network(), sample_weight=UNEVEN, checkpoint=tmp_path / "run", epochs=2)
    fit(resumed := network(), sample_weight=UNEVEN, checkpoint=tmp_path / "run")
    fit(unbroken := network(), sample_weight=UNEVEN, capture=False)
    assert_same_weights(resumed, unbroken)
    for other in (None, COUNTS):
        with pytest.raises(ValueError, match="sample_weight"):
            fit(network(), sample_weight=other, checkpoint=tmp_path / "run")


@pytest.mark.parametrize("weights", [COUNTS[1:], COUNTS - 1, COUNTS * 0, COUNTS * np.nan])
def test_invalid_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        fit(network(), sample_weight=weights)


def test_a_loader_is_pointed_to_a_sampler():
    loader = DataLoader(TensorDataset(*map(tinyreg.tensor, TRAIN)), 10)
    with pytest.raises(ValueError, match="WeightedRandomSampler"):
        fit(network(), loader, sample_weight=COUNTS)
