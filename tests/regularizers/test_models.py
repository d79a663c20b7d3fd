"""Regularizers on models, losses and loops beyond a plain stack of layers."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tinyreg
from tests.regularizers.test_rules import LOSS, X, Y, attached, flat, mlp, step, train, values
from tinyreg import nn, optim, transforms
from tinyreg import regularizers as reg
from tinyreg.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TOKENS = tinyreg.arange(24 * 5).reshape(24, 5) % 7
IMAGES = tinyreg.tensor(np.random.default_rng(0).random((24, 1, 4, 4)))


class Tagger(nn.Module):
    """Its layers see time first, and its head sees a row per token."""

    def __init__(self):
        tinyreg.manual_seed(0)
        self.head, self.lstm, self.table = nn.Linear(6, 3), nn.LSTM(4, 6), nn.Embedding(7, 4)
        self.attention = nn.MultiheadAttention(6, 2)
        self.double()

    def forward(self, tokens):
        states, _ = self.lstm(self.table(tokens.T))
        mixed, _ = self.attention(states, states, value=states)
        return self.head(mixed.flatten(0, 1)).reshape(5, -1, 3).mean(0)


def image_model():
    tinyreg.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 3)).double()


@pytest.mark.parametrize(
    "regularizer",
    [reg.L2(0.1), reg.L1(0.1), reg.ActivationL1(0.1), reg.ActivationL2(0.1, on="lstm")],
    ids=repr,
)
def test_accumulated_halves_equal_one_batch_whatever_the_layers_layout(regularizer):
    with attached(Tagger(), regularizer) as active:
        for half in (slice(12), slice(12, None)):
            (active.loss(LOSS, TOKENS[half], Y[half]) / 2).backward()
        active.optimizer.step()
    assert_allclose(flat(active.model), flat(train(Tagger(), regularizer, x=TOKENS)), atol=1e-12)


def test_attention_is_dropped_only_by_name_and_then_in_all_three_roles():
    model, seen = Tagger(), []
    assert repr(attached(model, reg.Dropout())) == "Dropout(0.5) on head"
    model.attention.register_forward_hook(
        lambda layer, args, kwargs, output: seen.extend((*args, *kwargs.values())), with_kwargs=True
    )
    train(model, reg.Dropout(on=["attention", "head"]), x=TOKENS)
    assert 0.4 < (values(seen[0]) == 0).mean() < 0.6
    assert seen[0] is seen[1] is seen[2]


@pytest.mark.parametrize(
    "regularizer",
    [reg.L2(0.1), reg.WeightDecay(0.1), reg.ProximalL1(0.1), reg.MaxNorm(0.1), reg.SAM(0.1)],
    ids=repr,
)
def test_a_weight_that_is_unfrozen_later_is_regularized(regularizer):
    model = mlp()
    model[0].requires_grad_(False)
    with attached(model, regularizer) as active:
        model[0].requires_grad_(True)
        step(active)
    assert_allclose(flat(model), flat(train(mlp(), regularizer)), atol=1e-12)


def test_an_average_takes_in_an_unfrozen_weight():
    model = mlp()
    model[0].requires_grad_(False)
    with attached(model, reg.SWA(0)) as active:
        step(active)
        step(active)
        model[0].requires_grad_(True)
        step(active)
        before = values(model[0].weight)
        step(active)
        last = values(model[0].weight)
    assert_allclose(values(model[0].weight), (3 * before + last) / 4)


class TestRefusesAPartThatIsOff:
    @pytest.mark.parametrize("kind", [reg.WeightDecay, reg.GroupLasso, reg.MaxNorm])
    def test_weights_outside_the_optimizer_that_are_updated_by_hand(self, kind):
        model = mlp()
        with reg.attach(model, optim.SGD(model[0].parameters(), lr=0.1), kind(0.1)) as active:
            step(active)
            active.end_epoch()  # they are not trained, so there is nothing to regularize
            step(active)
            with tinyreg.no_grad():
                model[2].weight -= model[2].weight.grad
            with pytest.raises(reg.InactiveError, match=r"something else updates 2\.weight"):
                active.end_epoch()
            model.zero_grad()

    @pytest.mark.parametrize(
        "regularizer", [reg.EarlyStopping(), reg.L2(lambda epoch: epoch), reg.SWA(1)]
    )
    def test_a_loop_that_never_ends_an_epoch(self, regularizer):
        refused = pytest.raises(reg.InactiveError, match="end_epoch")
        with refused, attached(mlp(), regularizer) as active:
            step(active)
            step(active)
        with attached(mlp(), regularizer):
            pass

    def test_updating_the_weights_by_hand(self):
        with attached(mlp(), reg.WeightDecay(0.1)) as active:
            active.loss(LOSS, X, Y).backward()
            with tinyreg.no_grad():
                active.model[0].weight -= active.model[0].weight.grad
            with pytest.raises(reg.InactiveError, match="something else"):
                active.end_epoch()
            step(active)

    def test_loading_weights_is_no_update_by_hand(self):
        with attached(mlp(), reg.WeightDecay(0.1)) as active:
            step(active)
            active.end_epoch()
            active.model.zero_grad()
            active.loss(LOSS, X, Y)
            active.model.load_state_dict(mlp().state_dict())

    @pytest.mark.parametrize("earlier_steps", [0, 1])
    def test_updating_by_hand_and_clearing_the_gradients(self, earlier_steps):
        refused = pytest.raises(reg.InactiveError, match="something else")
        with refused, attached(model := mlp(), reg.WeightDecay(0.1)) as active:
            for _ in range(earlier_steps):
                step(active)
                active.end_epoch()
            for _ in range(2):
                active.loss(LOSS, X, Y).backward()
                with tinyreg.no_grad():
                    model[0].weight -= model[0].weight.grad
                model.zero_grad()

    def test_clamping_while_gradients_accumulate_is_no_update_by_hand(self):
        with attached(model := mlp(), reg.WeightDecay(0.1)) as active:
            for batch in range(1, 10):
                active.loss(LOSS, X, Y).backward()
                if batch % 4 == 0:
                    active.optimizer.step()
                    model.zero_grad()
                with tinyreg.no_grad():
                    model[0].weight.clamp_(-0.1, 0.1)
                if batch % 3 == 0:
                    active.end_epoch()

    def test_loading_weights_beside_old_gradients_is_no_update_by_hand(self):
        with attached(model := mlp(), reg.WeightDecay(0.1)) as active:
            step(active)
            active.end_epoch()
            active.loss(LOSS, X, Y)
            model.load_state_dict(mlp().state_dict())
            active.loss(LOSS, X, Y)
        with attached(model, reg.WeightDecay(0.1)):
            model.load_state_dict(mlp().state_dict())

    def test_normalizing_training_batches_alone(self):
        both = transforms.Compose([transforms.RandomShift(1), transforms.Normalize(0.5, 0.2)])
        with pytest.raises(ValueError, match="another scale"):
            train(image_model(), reg.Augment(both), x=IMAGES)

    @pytest.mark.parametrize(("y", "loss"), [(IMAGES[:, 0].long(), LOSS), (IMAGES, F.mse_loss)])
    def test_moving_images_away_from_their_targets(self, y, loss):
        model = nn.Conv2d(1, 2 if loss is LOSS else 1, 1).double()
        with pytest.raises(ValueError, match="not the targets"):
            train(model, reg.Augment(transforms.RandomHorizontalFlip()), x=IMAGES, y=y, loss=loss)
        train(model, reg.Augment(transforms.RandomErasing()), x=IMAGES, y=y, loss=loss)


def test_augmenting_some_examples_may_not_change_their_scale():
    with pytest.raises(TypeError, match="another scale"):
        train(image_model(), reg.Augment(transforms.ToTensor(), p=0.5), x=IMAGES.byte())


def test_a_subclass_of_l2_keeps_its_own_formula():
    class Doubled(reg.L2):
        def value(self, weight):
            return 2 * super().value(weight)

    assert_allclose(flat(train(mlp(), Doubled(0.1))), flat(train(mlp(), reg.L2(0.2))))


def test_a_penalty_notices_edited_weights_and_a_freed_graph():
    model = mlp()
    first, second = reg.L2(1)(model), reg.L1(1)(model)
    first.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        first.backward()
    optim.SGD(model.parameters(), lr=0.1).step()
    with pytest.raises(RuntimeError, match="inplace"):
        second.backward()


def test_a_selected_parameter_prints_as_its_shape():
    assert repr(reg.L2(1, on=[mlp()[0].bias])) == "L2(1, on=[<parameter of shape (8,)>])"


def test_a_flag_may_not_be_text():
    with pytest.raises(TypeError, match="ramp must be True or False"):
        reg.StochasticDepth(0.1, on="0", ramp="False")
    assert reg.StochasticDepth(0.1, on="0", ramp=np.True_).ramp is True


def test_monte_carlo_refuses_a_schedule():
    with pytest.raises(ValueError, match="schedule"):
        reg.monte_carlo(mlp(), X, [reg.Dropout(lambda epoch: 0.1 + epoch / 100)])


class Scores(nn.Module):
    """Scores of shape (examples, positions, classes), arranged by a function."""

    def __init__(self, arrange):
        self.scores, self.arrange = nn.Parameter(X.reshape(4, 8, 3).clone()), arrange

    def forward(self, x):
        return self.arrange(self.scores)


def classes_last(output, target):
    scores = output[0] if isinstance(output, tuple) else output
    return F.cross_entropy(
        scores.movedim(-1, 1), target.movedim(-1, 1) if target.ndim > 2 else target
    )


@pytest.mark.parametrize(
    ("arrange", "loss"),
    [
        (lambda scores: scores.mT, LOSS),
        (lambda scores: scores, classes_last),
        (lambda scores: (scores, None), classes_last),
    ],
)
def test_confidence_is_that_over_the_classes_at_labelled_positions(arrange, loss):
    labels, scores = np.arange(32).reshape(4, 8) % 3, torch.tensor(values(X)).reshape(4, 8, 3)
    with attached(Scores(arrange), reg.LabelSmoothing(0.2)) as active:
        expected = torch.nn.CrossEntropyLoss(label_smoothing=0.2)(scores.mT, torch.tensor(labels))
        assert_allclose(active.loss(loss, X, tinyreg.tensor(labels)).item(), expected.item())
    labels[:, 5:] = -100
    with attached(Scores(arrange), reg.ConfidencePenalty(1)) as active:
        active.loss(loss, X, tinyreg.tensor(labels))
        entropy = torch.distributions.Categorical(logits=scores[:, :5]).entropy().mean()
        assert_allclose(active.last_penalty.item(), -entropy.item())


def test_one_output_is_no_class_distribution():
    def loss(output, target):
        return F.binary_cross_entropy_with_logits(output[:, 0], target.double())

    with pytest.raises(ValueError, match="probabilities"):
        train(nn.Linear(4, 1).double(), reg.ConfidencePenalty(0.1), y=Y % 2, loss=loss)


def test_a_penalty_on_packed_sequences():
    lstm = nn.Sequential(nn.LSTM(4, 2)).double()
    packed = nn.utils.rnn.pack_sequence([X[:3], X[3:5]])
    with attached(lstm, reg.ActivationL1(1, on="0")) as active:
        states = lstm(packed)[0].data
        assert_allclose(values(active.penalty()), values(states.abs().sum() / 2))
