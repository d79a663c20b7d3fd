"""Rows without labels, in `fit`, in a loop of one's own and in studies."""

from functools import partial
from typing import ClassVar

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons

import tinyreg
from tests.training import problem
from tinyreg import nn, optim, selection
from tinyreg import regularizers as reg
from tinyreg.selection import ablation
from tinyreg.utils.data import DataLoader, TensorDataset

LOSS = nn.CrossEntropyLoss()
RANDOM = np.random.default_rng(0)
X, HELD, MORE = (RANDOM.normal(size=(rows, 4)).astype("f") for rows in (20, 10, 30))
Y = np.arange(20) % 2
BOTH = [reg.Consistency(1, None, threshold=0.5, noise=0.3), reg.VirtualAdversarial(0.5)]
each_regularizer = pytest.mark.parametrize("regularizer", BOTH, ids=repr)
STUDY = {"loss": LOSS, "optimizer": partial(optim.Adam, lr=0.01), "epochs": 3, "seed": 0}


def network(*middle, outputs=2):
    tinyreg.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), *middle, nn.Tanh(), nn.Linear(8, outputs))


def train(model, recipe, data=(X, Y), loss=LOSS, epochs=4, **options):
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    options |= {"loss": loss, "optimizer": optimizer, "epochs": epochs, "seed": 0}
    return tinyreg.fit(model, data, regularizers=recipe, **options)


def state(model):
    return np.concatenate([value.numpy().ravel() for value in model.state_dict().values()])


def trained(recipe, make=network, **options):
    train(model := make(), recipe, **options)
    return state(model)


def as_set(rows):
    return set(map(tuple, np.asarray(rows).tolist()))


def spy(seen):
    class Spy(reg.Regularizer):
        uses_unlabeled: ClassVar = True

        def penalty(self, site, forward):
            seen.append((as_set(site.clean_input), as_set(site.unlabeled)))
            return forward.data_loss * 0

    return Spy()


@pytest.mark.parametrize(
    "regularizer",
    [reg.Consistency(lambda epoch: epoch / 300, None, noise=0.15), reg.VirtualAdversarial(0.2, 3)],
)
def test_labels_spread_along_the_unlabelled_rows(regularizer):
    x, y = make_moons(400, noise=0.05, random_state=0)
    few = np.array([[0, 1], [-0.9, 0.4], [0.7, 0.7], [1, -0.5], [1.9, 0.1], [0.3, -0.2]])
    accuracies = []
    for unlabeled in (None, x):
        tinyreg.manual_seed(0)
        model = nn.Sequential(
            nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)
        )
        train(model, regularizer, (few, [0, 0, 0, 1, 1, 1]), epochs=1000, unlabeled=unlabeled)
        accuracies.append(tinyreg.evaluate(model, (x, y), loss=LOSS)["accuracy"])
    assert accuracies[0] < 0.97 and accuracies[1] > 0.99


@each_regularizer
@pytest.mark.parametrize(
    ("loss", "outputs", "y"),
    [
        (LOSS, 2, Y),
        (lambda output, target: LOSS(output, target), 2, Y),
        (nn.BCEWithLogitsLoss(), 1, Y),
        (nn.MSELoss(), 1, X[:, 0]),
    ],
)
def test_a_replay_has_the_bits_of_eager_steps(regularizer, loss, outputs, y):
    make = lambda: network(nn.BatchNorm1d(8), nn.Dropout(0.2), outputs=outputs)  # noqa: E731
    options = {"data": (X, y), "loss": loss, "batch_size": 8}
    assert train(model := make(), regularizer, unlabeled=MORE, **options).captured
    eager = trained(regularizer, make, unlabeled=MORE, capture=False, **options)
    assert_array_equal(state(model), eager)
    assert not np.allclose(eager, trained(regularizer, make, unlabeled=-MORE, **options))


@each_regularizer
def test_a_binary_loss_gives_the_penalty_of_two_classes(regularizer):
    class Head(nn.Module):
        def __init__(self, finish):
            self.body, self.finish = network(outputs=1), finish

        def forward(self, x):
            return self.finish(self.body(x))

    penalties = [
        train(Head(finish), regularizer, loss=loss, epochs=1, unlabeled=MORE)["penalty"]
        for finish, loss in [
            (lambda z: tinyreg.cat([0 * z, z], 1), LOSS),
            (lambda z: z, nn.BCEWithLogitsLoss()),
            (tinyreg.sigmoid, nn.BCELoss()),
        ]
    ]
    assert penalties[0][0] > 0
    assert_allclose(penalties[1:], penalties[:1] * 2, rtol=1e-2)


@each_regularizer
def test_batch_norm_keeps_the_statistics_of_the_labelled_rows(regularizer):
    models = [nn.Sequential(nn.BatchNorm1d(4), network()) for _ in range(2)]
    train(models[0], [])
    train(models[1], regularizer, unlabeled=MORE + 5)
    for plain, ours in zip(*(model.buffers() for model in models), strict=True):
        assert_array_equal(ours.numpy(), plain.numpy())


def test_the_passes_of_virtual_adversarial_share_their_masks():
    history = train(network(nn.Dropout(0.5)), reg.VirtualAdversarial(0), unlabeled=MORE)
    assert history["penalty"] == [0] * 4


def test_a_checkpoint_resumes_exactly_and_only_with_the_same_rows(tmp_path):
    options = {"unlabeled": MORE, "checkpoint": tmp_path / "run", "batch_size": 8}
    trained(BOTH, epochs=2, **options)
    for other in (MORE[1:], None):
        with pytest.raises(ValueError, match="unlabeled"):
            trained(BOTH, **options | {"unlabeled": other})
    assert_array_equal(trained(BOTH, **options), trained(BOTH, **options | {"checkpoint": None}))


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, scipy.sparse.csr_array, lambda x: TensorDataset(tinyreg.tensor(x))]
)
def test_other_forms_of_the_rows_train_alike(form):
    options = {"validation": (HELD, Y[:10])}
    given = trained(BOTH, unlabeled=form(np.r_[HELD, MORE]), **options)
    assert_array_equal(given, trained(BOTH, unlabeled=MORE, **options))


@each_regularizer
def test_a_loop_of_ones_own_is_replayed_with_each_batch_of_them(regularizer):
    states = []
    for capture, sign in [(True, 1), (False, 1), (True, -1)]:
        model = network()
        optimizer = optim.SGD(model.parameters(), lr=0.1)
        x, y = tinyreg.tensor(X), tinyreg.tensor(Y)
        try:
            tinyreg.set_capture(capture)
            with reg.attach(model, optimizer, regularizer, seed=0) as active:
                for step in range(40):
                    optimizer.zero_grad()
                    more = tinyreg.tensor(np.roll(MORE, step, 0)[:8] * (sign if step > 35 else 1))
                    active.loss(LOSS, x, y, unlabeled=more).backward()
                    optimizer.step()
        finally:
            tinyreg.set_capture(True)
        states.append(state(model))
    assert_array_equal(states[0], states[1])
    assert not np.array_equal(states[0], states[2])


class TwoInputs(nn.Module):
    def __init__(self):
        self.body, self.table = network(), nn.Embedding(3, 2)

    def forward(self, codes, left, right):
        return self.body(tinyreg.cat([left, right], 1)) + self.table(codes)


def in_parts(x):
    return {"codes": (x[:, 0] > 0).astype(int), "left": x[:, :1], "right": x[:, 1:]}


@each_regularizer
def test_several_inputs_replay_and_leave_out_copies(regularizer):
    options = {"data": (in_parts(X), Y), "validation": (in_parts(HELD), Y[:10])}
    reordered = dict(reversed(in_parts(np.r_[HELD, MORE]).items()))
    assert train(model := TwoInputs(), regularizer, unlabeled=reordered, **options).captured
    eager = trained(regularizer, TwoInputs, unlabeled=in_parts(MORE), capture=False, **options)
    assert_array_equal(state(model), eager)


def test_the_radius_covers_all_measurements_and_no_codes():
    model, seen = TwoInputs(), []
    model.register_forward_pre_hook(lambda _, args, parts: seen.append(parts), with_kwargs=True)
    train(model, BOTH[1], (in_parts(X), Y), epochs=1, unlabeled=in_parts(MORE))
    plain, moved = (tinyreg.column_stack([*seen[i].values()]).detach().numpy() for i in (-3, -1))
    assert_array_equal(moved[:, 0], plain[:, 0])
    assert_allclose(np.linalg.norm(moved - plain, axis=1), 0.5, rtol=1e-4)


class TestLeaks:
    @pytest.mark.parametrize(
        "form",
        [tuple, lambda pair: DataLoader(list(zip(*pair, strict=True)), 4, shuffle=True)],
    )
    def test_fit_never_draws_a_copy_of_a_validation_row(self, form):
        rows, validation = np.r_[MORE, HELD, HELD].astype(float), form((HELD, Y[:10]))
        train(network(), spy(seen := []), unlabeled=rows, validation=validation, capture=False)
        assert set().union(*(drawn for _, drawn in seen)) == as_set(MORE)

    def test_a_fold_never_draws_a_copy_of_its_held_out_rows(self):
        seen = []
        options = {"unlabeled": np.r_[X, MORE], "capture": False, "n_jobs": 1, "cv": 2}
        selection.learning_curve(
            network, (X, Y), regularizers=spy(seen), shares=[1], **options, **STUDY
        )
        assert len(seen) == 6
        assert all(
            drawn & labelled and drawn <= labelled | as_set(MORE) for labelled, drawn in seen
        )

    def test_rows_that_repeat_by_nature_stay(self):
        flags = np.random.default_rng(0).integers(0, 2, (400, 4)).astype("f")
        options = {"validation": (flags[:100], np.arange(100) % 2), "capture": False}
        train(network(), spy(seen := []), unlabeled=flags[100:], **options)
        assert set().union(*(drawn for _, drawn in seen)) == as_set(flags)

    def test_nothing_but_copies_is_refused(self):
        with pytest.raises(ValueError, match="copy of a validation row"):
            train(network(), BOTH, unlabeled=HELD, validation=(HELD, Y[:10]))


class TestStudies:
    def test_only_the_recipes_that_use_the_rows_change_and_are_stored_apart(self, tmp_path):
        outputs = []
        for unlabeled in (None, MORE, -MORE):
            study = tinyreg.select(
                network, (X, Y), candidates=[BOTH], validation=(HELD, Y[:10]),
                unlabeled=unlabeled, checkpoint=tmp_path, **STUDY,
            )  # fmt: skip
            (result,) = [result for result in study.results if result.recipe]
            assert_array_equal(state(result.model), trained(BOTH, epochs=3, unlabeled=unlabeled))
            outputs.append(state(study.baseline.model))
        assert_array_equal(outputs[1:], outputs[:1] * 2)
        assert len(list(tmp_path.glob("trial-*"))) == 4

    @pytest.mark.parametrize("shape", [None, (1, 4)])
    def test_search_tries_both_only_with_such_rows(self, shape):
        options = {"loss": LOSS, "validation": (HELD, Y[:10]), "trials": 8, "epochs": 3, "seed": 0}
        studies = [
            tinyreg.search(network, (X, Y), shape=shape, unlabeled=rows, **options)
            for rows in (None, MORE)
        ]
        tried = [{type(r) for result in s.results for r in result.recipe} for s in studies]
        assert not tried[0] & set(map(type, BOTH)) and tried[1] >= set(map(type, BOTH))
        assert not studies[1]._failures

    def test_the_code_of_a_search_repeats_a_winner_that_used_them(self):
        options = {"loss": LOSS, "cv": 2, "trials": 2, "epochs": 3, "seed": 0}
        study = tinyreg.search(network, (X, Y), fixed=BOTH, unlabeled=MORE, **options)
        names = {"make_model": network, "x": X, "y": Y, "loss": LOSS, "unlabeled": MORE}
        exec(study.code, names)
        assert_array_equal(state(names["model"]), state(study.model))


class TestRefusals:
    @pytest.mark.parametrize(
        "call",
        [
            lambda: train(network(), reg.L2(0.1), unlabeled=MORE),
            lambda: tinyreg.select(
                network, (X, Y), candidates=[reg.L2(0.1)], unlabeled=MORE, **STUDY
            ),
            lambda: selection.path(
                network, (X, Y), regularizer=reg.L2, strengths=[1], unlabeled=MORE, **STUDY
            ),
            lambda: tinyreg.search(
                network, (X, Y), loss=LOSS, unlabeled=MORE, exclude=list(map(type, BOTH))
            ),
            lambda: selection.learning_curve(network, (X, Y), unlabeled=MORE, **STUDY),
            lambda: selection.bias_variance(
                network, (X, Y), validation=(X, Y), unlabeled=MORE, **STUDY
            ),
        ],
    )
    def test_rows_that_nothing_uses(self, call):
        with pytest.raises(reg.InactiveError, match="Consistency or VirtualAdversarial"):
            call()

    @pytest.mark.parametrize(
        ("recipe", "rows", "message"),
        [([], 5, "Consistency or VirtualAdversarial"), (BOTH, 0, "batch is empty")],
    )
    def test_unused_or_no_rows_in_a_loop(self, recipe, rows, message):
        model = network()
        x, y = tinyreg.tensor(X), tinyreg.tensor(Y)
        with (
            pytest.raises(ValueError, match=message),
            reg.attach(model, optim.SGD(model.parameters(), lr=0.1), recipe) as active,
        ):
            active.loss(LOSS, x, y, unlabeled=x[:rows])

    @pytest.mark.parametrize(
        ("unlabeled", "message"),
        [
            (MORE[:, :3], r"shape \(3,\), but training rows \(4,\)"),
            ((X, Y), "inputs alone"),
            (MORE[:0], "unlabeled inputs are empty"),
            (MORE * np.nan, "unlabeled inputs hold nan"),
            (DataLoader(list(MORE)), "DataLoader will not do"),
        ],
    )
    def test_rows_of_the_wrong_form(self, unlabeled, message):
        with pytest.raises((ValueError, TypeError), match=message):
            train(network(), BOTH, unlabeled=unlabeled)

    def test_a_regularizer_that_reads_them_without_saying_so(self):
        class Quiet(reg.Regularizer):
            def penalty(self, site, forward):
                return site.unlabeled.sum()

        with pytest.raises(reg.InactiveError, match="uses_unlabeled = True"):
            train(network(), [Quiet(), *BOTH], unlabeled=MORE)

    def test_consistency_without_a_change(self):
        with pytest.raises(ValueError, match="pass a transform, or noise="):
            reg.Consistency(1, None)


@each_regularizer
def test_a_model_that_ends_in_a_softmax_is_read_as_probabilities(regularizer):
    def own_loss(probabilities, target):
        return nn.functional.nll_loss(probabilities.log(), target)

    with_softmax = nn.Sequential(network(), nn.Softmax(1))
    history = train(with_softmax, regularizer, loss=own_loss, unlabeled=MORE)
    expected = train(network(), regularizer, unlabeled=MORE)
    assert history.captured
    assert_allclose(history["penalty"], expected["penalty"], rtol=1e-2)


def test_the_only_part_that_uses_them_can_be_left_out_to_see_what_helped():
    options = {"loss": LOSS, "cv": 2, "seed": 0, "trials": 1, "epochs": 2, "n_jobs": 1}
    options |= {"fixed": BOTH[1], "exclude": reg.Regularizer, "unlabeled": MORE}
    winner = tinyreg.search(network, (X, Y), **options).winner
    (_, whole), (_, without) = ablation.train(winner, [(BOTH[1], [])])
    assert not whole.failure and not without.failure
    assert whole.score != without.score


def test_consistency_says_so_if_no_row_reached_its_threshold(recwarn):
    def warned(threshold):
        recwarn.clear()
        recipe = [reg.Consistency(1.0, None, threshold=threshold, noise=0.1)]
        problem.fit(problem.network(), regularizers=recipe, epochs=2)
        return any("reached its threshold" in str(each.message) for each in recwarn)

    assert not warned(0.3) and warned(1.0)
