"""How regularizers combine, where they act, and that none is silently off."""

import copy
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tinyreg import nn, optim, transforms
from tinyreg import regularizers as reg
from tinyreg.nn import functional as F

LOSS = nn.CrossEntropyLoss()
RANDOM = np.random.default_rng(0)
X, Y = tinyreg.tensor(RANDOM.normal(size=(24, 4)) + 3), tinyreg.arange(24) % 3


def values(tensor):
    return tensor.detach().numpy().copy()


def flat(model):
    return np.concatenate([values(p).ravel() for p in model.parameters()])


def mlp(*middle):
    tinyreg.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), *middle, nn.Tanh(), nn.Linear(8, 3)).double()


def attached(model, recipe, lr=0.1):
    return reg.attach(model, optim.SGD(model.parameters(), lr=lr), recipe, seed=0)


def step(active, x=X, y=Y, loss=LOSS):
    active.optimizer.zero_grad()
    active.loss(loss, x, y).backward()
    active.optimizer.step()


def train(model, recipe, **batch):
    with attached(model, recipe) as active:
        step(active, **batch)
    return model


def fit(model, recipe, **options):
    options = {"epochs": 6, "batch_size": 8, "seed": 0, "validation": (X, Y)} | options
    optimizer = optim.SGD(model.parameters(), lr=0.3)
    return tinyreg.fit(
        model, (X, Y), loss=LOSS, optimizer=optimizer, regularizers=recipe, **options
    )


class Wired(nn.Module):
    """Layers that are declared last to first, and a function that connects them."""

    def __init__(self, wiring):
        self.wiring = wiring
        self.c, self.b, self.a = (nn.Linear(4, 4) for _ in range(3))
        self.norm, self.table = nn.BatchNorm1d(4), nn.Embedding(9, 4)
        self.lstm, self.frozen = nn.LSTM(4, 4), nn.Linear(4, 4).requires_grad_(False)

    def forward(self, x):
        return self.wiring(self, x)


def without_graph(m, x):
    with tinyreg.no_grad():
        features = m.a(x).tanh()
    return m.b(features) + m.c(x)


class TestTheModelsOwnInput:
    @pytest.mark.parametrize("direct", [False, True], ids=["call", "forward"])
    @pytest.mark.parametrize(
        ("wiring", "hidden"),
        [
            (lambda m, x: m.c(m.b(m.a(x))), "-++"),
            (lambda m, x: m.b(m.a(m.norm(x.flatten(1) / 255))), "-+"),
            (lambda m, x: m.a(m.table(x[:, 0].long().clamp(0, 8))), "+"),
            (lambda m, x: m.a(m.lstm(x)[0]), "+"),
            (lambda m, x: m.b(m.a(x).tanh()) + m.c(x * 2), "-+-"),
            (lambda m, x: m.a(m.a(x).tanh()), "-+"),
            (lambda m, x: m.a(m.frozen(x).tanh()) + m.b(x[:, :]), "-+-"),
            (lambda m, x: m.b(F.linear(x, m.a.weight)), "+"),
            (lambda m, x: m.b(h := m.a(x).tanh()) + m.c(h.detach()), "-++"),
            (lambda m, x: m.b(input=m.a(input=x)), "-+"),
            (without_graph, "-+-"),
        ],
    )
    def test_dropout_finds_it_at_run_time(self, wiring, hidden, direct):
        model, seen = Wired(wiring).double(), []

        def note(layer, args, kwargs, output):
            seen.append("+" if ((*args, *kwargs.values())[0] == 0).any() else "-")

        for layer in (model.a, model.b, model.c, model.frozen):
            layer.register_forward_hook(note, with_kwargs=True)
        with attached(model, reg.Dropout(0.5)):
            for _ in range(2):
                (model.forward if direct else model)(X.clone())
        assert "".join(seen) == hidden * 2

    def test_a_pattern_drops_once_per_layer(self):
        with attached(mlp(), reg.Dropout(0.5, on="*")) as active:
            assert repr(active) == "Dropout(0.5, on='*') on 0, 2"

    def test_a_pickled_hook_of_the_first_release_opens(self):
        hook = pickle.loads(b"ctinyreg.regularizers.hooks\nTransient\n)R.")
        assert hook(mlp(), (X,), {}) is None

    def test_a_copy_made_meanwhile_has_no_dropout(self):
        with attached(mlp(), reg.Dropout(0.5)) as active:
            twins = copy.deepcopy(active.model), pickle.loads(pickle.dumps(active.model))
            for twin in twins:
                assert_array_equal(values(twin(X)), values(mlp()(X)))


class TestSelection:
    @pytest.mark.parametrize(
        ("on", "names"),
        [
            (None, "0.weight 3.weight"),
            ("0", "0.weight"),
            ("*.bias", "0.bias 1.bias 3.bias"),
            (nn.LayerNorm, "1.weight"),
            (["3", "0.bias"], "3.weight 0.bias"),
            (lambda name, p: p.shape == (3,), "3.bias"),
        ],
    )
    def test_weights(self, on, names):
        assert (
            list(attached(mlp(nn.LayerNorm(8)), reg.L2(1, on=on)).sites[0].weights) == names.split()
        )

    def test_a_layer_itself_and_a_tied_weight(self):
        model = mlp(nn.Linear(8, 8), nn.Linear(8, 8))
        model[2].weight = model[1].weight
        assert list(attached(model, reg.L2(1)).sites[0].weights) == [
            "0.weight",
            "1.weight",
            "4.weight",
        ]
        assert list(attached(model, reg.L2(1, on=model[2])).sites[0].weights) == ["2.weight"]

    def test_blocks_and_their_ramp(self):
        layer = nn.TransformerEncoderLayer(4, 1, 4, dropout=0.0)
        model, x = nn.TransformerEncoder(layer, 2), tinyreg.randn(2, 2000, 4)
        with attached(model, reg.StochasticDepth(0.6, on="layers", ramp=True)) as active:
            assert list(active.sites[0].layers) == ["layers.0", "layers.1"]
            for block, rate in zip(model.layers, (0.3, 0.6), strict=True):
                assert_allclose(values(block(x) == x).all((0, 2)).mean(), rate, atol=0.04)

    def test_an_activation_penalty_on_outputs_in_a_loop_of_ones_own(self):
        model = mlp(nn.ReLU(inplace=True))
        with attached(model, reg.ActivationL1(0.5, on="0")) as active:
            loss = LOSS(model(X), Y) + (penalty := active.penalty())
            expected = 0.5 * F.linear(X, model[0].weight, model[0].bias).abs().sum().item() / len(X)
            loss.backward()
            active.optimizer.step()
        assert_allclose(penalty.item(), expected)


class TestNeverSilentlyOff:
    @pytest.mark.parametrize(
        ("make", "word"),
        [
            (lambda: reg.L2(-1), "at least 0"),
            (lambda: reg.GaussianNoise(math.nan), "nan"),
            (lambda: reg.Dropout(1), "below 1"),
            (lambda: reg.L2(lambda epoch: -1), "epoch 0"),
            (lambda: reg.MaxNorm(0), "erase"),
            (lambda: reg.ElasticNet(1, 2), "l1_ratio"),
            (lambda: reg.GroupLasso(1, by="row"), "output"),
            (lambda: reg.GaussianNoise(1, on="0"), "where"),
            (lambda: reg.EarlyStopping(0), "patience"),
            (lambda: reg.L2(1, on="typo"), "0.weight"),
            (lambda: reg.L2(1, on=["0", "typo"]), "with 'typo'"),
            (lambda: reg.L2(1, on=0), "pattern"),
            (lambda: reg.ChannelDropout(0.1), "no layer"),
            (lambda: reg.Dropout(0.5, on="0"), "inputs="),
            (lambda: reg.StochasticDepth(0.5, on="0"), "cannot skip"),
            (lambda: nn.Dropout(), "is a layer"),
            (lambda: reg.L2, "instances"),
            (lambda: transforms.RandomShift(1), "Augment"),
            (lambda: type("Typo", (reg.Regularizer,), {"after_steps": print})(), "does nothing"),
            (lambda: [reg.LabelSmoothing(0.1), reg.LabelSmoothing(0.1)], "only one"),
            (lambda: reg.Augment(transforms.RandomShift), "takes a transform"),
            (lambda: reg.Augment(transforms.RandomShift(1)), "shape="),
            (lambda: reg.Augment(transforms.RandomShift(1), (1, 3, 3)), "9 values"),
            (lambda: reg.Augment(transforms.RandomShift(1), 4), "one example"),
            (lambda: reg.Augment(transforms.CenterCrop(1), (1, 2, 2)), "must return"),
            (lambda: reg.Augment(lambda row: row[:2]), "must return"),
            (lambda: reg.CutMix(1.0), "shape="),
        ],
    )
    def test_a_mistake_raises_before_any_weight_changes(self, make, word):
        model = mlp()
        with pytest.raises((ValueError, TypeError), match=word):
            train(model, make())
        assert_array_equal(flat(model), flat(mlp()))

    @pytest.mark.parametrize(
        "regularizer",
        [reg.L2(1), reg.Mixup(1), reg.LabelSmoothing(0.1), reg.SAM(), reg.DropConnect(0.1)],
        ids=repr,
    )
    def test_a_step_that_leaves_one_out(self, regularizer):
        with attached(mlp(), regularizer) as active:
            step(active)
            active.loss(LOSS, X, Y)  # computed, but not what is descended
            LOSS(active.model(X), Y).backward()
            with pytest.raises(reg.InactiveError, match="leaves out"):
                active.optimizer.step()

    @pytest.mark.parametrize(
        "regularizer", [reg.Dropout(), reg.GaussianNoise(1), reg.ConfidencePenalty(1)], ids=repr
    )
    def test_a_step_in_evaluation_mode(self, regularizer):
        with attached(mlp(), regularizer) as active:
            step(active)
            active.model.eval()
            with pytest.raises(reg.InactiveError, match="train"):
                step(active)

    def test_layers_that_are_never_called(self):
        with pytest.raises(reg.InactiveError, match="none was called"):
            train(Wired(lambda m, x: m.b(m.a(x))).double(), reg.Dropout(on="c"))

    @pytest.mark.parametrize(
        ("regularizer", "loss", "word"),
        [
            (reg.LabelSmoothing(0.1), nn.MSELoss(), "Regression"),
            (reg.ConfidencePenalty(0.1), nn.MSELoss(), "probabilities"),
            (reg.LabelSmoothing(0.1), nn.CrossEntropyLoss(label_smoothing=0.1), "already"),
        ],
    )
    def test_a_loss_that_does_not_suit(self, regularizer, loss, word):
        with pytest.raises(ValueError, match=word):
            train(mlp(), regularizer, y=X[:, :3], loss=loss)

    @pytest.mark.parametrize("kind", [reg.GaussianNoise, reg.Mixup, reg.Adversarial])
    def test_indices_cannot_be_perturbed(self, kind):
        with pytest.raises(TypeError, match="floating-point"):
            train(nn.Embedding(3, 3), kind(0.1), x=Y)

    def test_an_average_that_is_judged_outside_evaluating(self):
        with attached(mlp(), reg.EMA()) as active:
            with active.evaluating():
                pass
            step(active)
            with pytest.raises(reg.InactiveError, match="evaluating"):
                active.end_epoch(1.0)

    def test_an_average_that_never_begins(self):
        with pytest.warns(UserWarning, match="averaged nothing"):
            fit(mlp(), reg.SWA(6))

    def test_early_stopping_without_a_loss(self):
        with attached(mlp(), reg.EarlyStopping()) as active, pytest.raises(reg.InactiveError):
            active.end_epoch()

    def test_an_optimizer_without_a_step_size(self):
        with pytest.raises(ValueError, match="step size"):
            reg.attach(model := mlp(), optim.LBFGS(model.parameters()), reg.ProximalL1(1))

    @pytest.mark.parametrize("regularizer", [reg.Dropout(), reg.L2(1)])
    def test_a_regularizer_as_a_layer(self, regularizer):
        for mistake in (lambda: nn.Sequential(regularizer), lambda: regularizer(X)):
            with pytest.raises(TypeError, match="fit"):
                mistake()

    def test_attaching_twice_and_outside_the_block(self):
        with attached(model := mlp(), []) as active, pytest.raises(RuntimeError, match="already"):
            train(model, reg.L2(1))
        train(model, reg.L2(1))
        with pytest.raises(RuntimeError, match="outside"):
            step(active)


class TestCombinations:
    @pytest.mark.parametrize("regularizer", [reg.SAM(1e-9), reg.Adversarial(1e-9)], ids=repr)
    def test_extra_passes_share_masks_and_move_statistics_once(self, regularizer):
        noise = [reg.Dropout(0.3), reg.DropConnect(0.2), reg.Mixup(1), reg.ActivationL2(0.1)]
        states = []
        for recipe in (noise, [regularizer, *noise]):
            with attached(mlp(nn.BatchNorm1d(8), nn.Dropout()), recipe) as active:
                step(active)
                step(active)
            states.append(active.model.state_dict())
        for name, value in states[0].items():
            assert_allclose(values(states[1][name]), values(value), atol=1e-7)

    @pytest.mark.parametrize("regularizer", [reg.SAM(0.5), reg.DropConnect(0.5)], ids=repr)
    def test_an_own_function_sees_the_same_weights_in_both_directions(self, regularizer):
        class Product(tinyreg.autograd.Function):
            @staticmethod
            def forward(ctx, x, weight):
                ctx.save_for_backward(x, weight)
                return x @ weight

            @staticmethod
            def backward(ctx, g):
                x, weight = ctx.saved_tensors
                return g @ weight.T, x.T @ g

        def trained(product):
            tinyreg.manual_seed(0)
            model = Wired(lambda m, x: product(m.a(x), m.b.weight)).double()
            return flat(train(model, regularizer))

        assert_allclose(trained(Product.apply), trained(tinyreg.matmul))

    @pytest.mark.parametrize("regularizer", [reg.SAM(), reg.GaussianNoise(1, "weights")], ids=repr)
    def test_an_interruption_leaves_the_weights_clean(self, regularizer):
        model, clean = mlp(), flat(mlp())

        def interrupt(*call):
            if (flat(model) != clean).any():
                raise KeyboardInterrupt

        with model[2].register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
            train(model, regularizer)
        assert_array_equal(flat(train(model, [])), flat(train(mlp(), [])))

    def test_accumulated_gradients_equal_one_large_batch(self):
        recipe = [
            reg.L2(0.1), reg.ActivationL2(0.1), reg.InputGradientPenalty(0.1), reg.Adversarial(0.1),
            reg.ConfidencePenalty(0.1), reg.LabelSmoothing(0.1), reg.WeightDecay(0.1),
            reg.ProximalL1(0.1), reg.EMA(),
        ]  # fmt: skip
        with attached(mlp(), recipe) as active:
            for x, y in zip(X.chunk(3), Y.chunk(3), strict=True):
                (active.loss(LOSS, x, y) / 3).backward()
            active.optimizer.step()
        assert_allclose(flat(active.model), flat(train(mlp(), recipe)))

    def test_a_step_with_a_closure(self):
        recipe = [reg.L2(0.1), reg.WeightDecay(0.5), reg.ProximalL1(0.1), reg.Dropout()]
        with attached(mlp(), recipe) as active:
            active.optimizer.step(lambda: active.loss(LOSS, X, Y).backward())
        assert_array_equal(flat(active.model), flat(train(mlp(), recipe)))

    def test_the_data_loss_leaves_penalties_and_extra_passes_out(self):
        with attached(mlp(), [reg.L2(1), reg.SAM(1), reg.Adversarial(1)]) as active:
            active.loss(LOSS, X, Y)
        assert active.data_loss.item() == LOSS(mlp()(X), Y).item()
        assert_array_equal(values(active.output), values(mlp()(X)))

    @pytest.mark.parametrize("average", [reg.EMA(0.9), reg.SWA(0)], ids=repr)
    @pytest.mark.parametrize(
        "sparse", [reg.ProximalL1(0.05), reg.GroupLasso(0.1), reg.MagnitudePruning(0.5)], ids=repr
    )
    def test_zeros_survive_averaging_and_early_stopping(self, sparse, average):
        history = fit(model := mlp(), [reg.EarlyStopping(3), average, sparse], epochs=20)
        fit(plain := mlp(), sparse, epochs=history.best_epoch + 1)
        assert (flat(plain) == 0).any()
        assert_array_equal(flat(model) == 0, flat(plain) == 0)

    def test_pruning_takes_its_share_of_equal_weights(self):
        model = nn.Linear(4, 3).double()
        nn.init.ones_(model.weight)
        with attached(model, reg.MagnitudePruning(0.25)) as active:
            active.loss(LOSS, X, Y)
            assert values(model.weight).ravel().tolist() == [0] * 3 + [1] * 9

    def test_early_stopping_never_undoes_pruning(self):
        recipe = [reg.EarlyStopping(9), reg.MagnitudePruning(lambda epoch: 0.75 * (epoch >= 2))]
        with attached(mlp(), recipe) as active:
            for loss in (0.1, 0.2, 0.9, 0.8):
                step(active)
                active.end_epoch(loss)
        assert values(active.model[0].weight == 0).mean() == 0.75

    @pytest.mark.parametrize("average", [reg.EMA(0.9), reg.SWA(1)], ids=repr)
    @pytest.mark.parametrize("stopping", [[], reg.EarlyStopping(9)], ids=repr)
    def test_batch_norm_fits_the_averaged_weights(self, average, stopping):
        model = mlp(nn.BatchNorm1d(8))
        history = fit(model, [average, stopping], epochs=12)
        entering = values(model[0](X))
        assert history.captured
        assert_allclose(values(model[1].running_mean), entering.mean(0))
        assert_allclose(values(model[1].running_var), entering.var(0, ddof=1))
        scored = history["validation_loss"][history.best_epoch if stopping else -1]
        assert_allclose(LOSS(model(X), Y).item(), scored)

    def test_frozen_batch_norm_stays_so_under_an_average(self):
        model = mlp(nn.BatchNorm1d(8).eval())
        with attached(model, reg.EMA()) as active:
            step(active)
            step(active)
        assert not values(model[1].running_mean).any()

    def test_validating_an_average_does_not_change_training(self):
        losses = [fit(mlp(nn.BatchNorm1d(8)), r)["train_loss"] for r in ([], reg.EMA())]
        assert_array_equal(*losses)

    def test_lazy_layers(self):
        recipe = [
            reg.L2SP(0.1), reg.SAM(), reg.DropConnect(0.1), reg.Dropout(0.1), reg.EMA(),
            reg.GroupLasso(1e-3), reg.MaxSpectralNorm(2), reg.MagnitudePruning(0.5),
        ]  # fmt: skip
        model = nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.LazyLinear(3))
        assert fit(model, recipe).captured
        assert values(model[0].weight == 0).mean() == 0.5

    def test_a_state_loads_in_place_and_only_into_its_own_recipe(self):
        with attached(mlp(), reg.EMA()) as active:
            step(active)
            saved, mass = active.state_dict(), active.sites[0].state["mass"]
            step(active)
            active.load_state_dict(saved)
        assert active.sites[0].state["mass"] is mass and mass == 1
        with pytest.raises(ValueError, match="EMA"):
            attached(mlp(), reg.L2(1)).load_state_dict(saved)


class Power(reg.Penalty):
    def __init__(self, strength, power=4):
        super().__init__(strength)
        self.power = power

    def value(self, weight):
        return (weight**self.power).sum()


def plug_in(**stages):
    return type("Mine", (reg.Regularizer,), stages)()


def layer(forward):
    return type("Mine", (nn.Module,), {"forward": forward})()


class TestPlugIns:
    def test_a_subclass_with_its_own_init(self):
        class Heir(Power):
            pass

        assert repr(Heir(0.5, 2)) == "Heir(0.5, power=2)" and Power(1) != Power(1, 2)
        assert_allclose(Heir(0.5, 2)(mlp()).item(), reg.L2(1)(mlp()).item())
        reg.check(Power(0.1))
        with pytest.raises(ValueError, match="at least 0"):
            Power(-1)

    @pytest.mark.parametrize("base", [reg.Penalty, reg.ActivationPenalty])
    def test_a_penalty_without_a_gradient(self, base):
        class Detached(base):
            def value(self, weight):
                return weight.data.sum()

        with pytest.raises(reg.InactiveError, match="no gradient"):
            train(mlp(), Detached(1))

    def test_its_draws_do_not_disturb_the_layers(self):
        idle = plug_in(batch=lambda self, site, batch: (tinyreg.rand(3), batch)[1])
        assert_array_equal(*(flat(train(mlp(nn.Dropout()), recipe)) for recipe in ([], idle)))

    @pytest.mark.parametrize(
        "sound", [nn.Linear(4, 2), nn.Dropout(), nn.BatchNorm1d(4), nn.LazyLinear(2), nn.GRU(4, 2)]
    )
    def test_the_checker_passes_sound_layers(self, sound):
        reg.check(sound, X)

    @pytest.mark.parametrize(
        ("recipe", "batch"),
        [
            ([reg.ChannelDropout(0.2), reg.CutMix(1), reg.Augment(transforms.RandomShift(1))], ()),
            (reg.ChannelDropout(0.2), (X.reshape(24, 1, 4),)),
            (reg.Dropout(0.2), (Y.reshape(6, 4), tinyreg.arange(6))),
        ],
    )
    def test_the_checker_finds_a_model_that_suits(self, recipe, batch):
        reg.check(recipe, *batch)
        with pytest.raises(ValueError, match="pass model="):
            reg.check([recipe, reg.L2(1, on="encoder")], *batch)

    @pytest.mark.parametrize("size", [0.1, tinyreg.tensor(0.1, dtype=X.dtype), "each"])
    def test_an_optimizer_of_ones_own_may_report_its_step_size(self, size):
        class Descent(optim.Optimizer):
            @tinyreg.no_grad()
            def step(self):
                for weight in self.param_groups[0]["params"]:
                    weight -= 0.1 * weight.grad

            def step_size(self, parameter, index):
                each = isinstance(size, str)
                return optim.StepSize(tinyreg.full_like(parameter, 0.1) if each else size, 9)

        model, recipe = mlp(), [reg.ElasticNet(0.5), reg.GroupLasso(0.5)]
        with reg.attach(model, Descent(model.parameters(), {}), recipe) as active:
            step(active)
        assert_allclose(flat(model), flat(train(mlp(), recipe)), atol=1e-12)

    @pytest.mark.parametrize(
        ("broken", "word"),
        [
            (layer(lambda self, x: x * x.detach()), "wrong gradient for the input"),
            (layer(lambda self, x: x + tinyreg.randn_like(x)), "evaluation mode"),
            (layer(lambda self, x: x.mul_(2)), "edits its input"),
            (layer(lambda self, x: x * (np.random.rand() if self.training else 1)), "same seed"),
            (layer(lambda self, x: x * 2 if x.sum() > 0 else x), "cannot be captured"),
            (plug_in(batch=lambda self, site, b: b._replace(input=b.input.neg_())), "edits its"),
            (plug_in(after_step=lambda self, site: vars(self).update(n=site.epoch)), "settings"),
            (
                plug_in(penalty=lambda self, site, f: (f.output * f.output.detach()).mean()),
                "wrong gradient for 1.weight",
            ),
            (
                plug_in(penalty=lambda self, site, f: f.output.mean() * site.epoch),
                "when captured",
            ),
        ],
    )
    def test_the_checker_finds_each_kind_of_fault(self, broken, word):
        with pytest.raises(reg.CheckError, match=word):
            reg.check(broken, X)


def test_evaluating_puts_back_the_modes_from_when_it_was_entered():
    model = nn.Linear(2, 2)
    with reg.attach(model, optim.SGD(model.parameters()), []) as active:
        evaluating = active.evaluating()
        model.eval()
        with tinyreg.no_grad():
            with evaluating:
                pass
            assert not model.training and not tinyreg.is_grad_enabled()
