"""A regularizer reaches all that it selects, also as the model changes, or it says so."""

import copy
from types import SimpleNamespace

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.regularizers.test_models import TOKENS, Tagger
from tests.regularizers.test_rules import LOSS, Wired, X, Y, attached, fit, flat, mlp, step, train
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def own_step(active):
    active.optimizer.zero_grad()
    (LOSS(active.model(X), Y) + active.penalty()).backward()
    active.optimizer.step()


def new_layer(inputs, outputs):
    tinyreg.manual_seed(1)
    return nn.Linear(inputs, outputs).double()


def replace(model):
    model[2] = new_layer(8, 3)
    return model[2]


def append(model):
    return model.append(new_layer(3, 3))[-1]


def change_during(active, change):
    active.optimizer.add_param_group({"params": change(active.model).parameters()})


class TestAChangeOfTheModel:
    @pytest.mark.parametrize("change", [replace, append])
    @pytest.mark.parametrize(
        ("regularizer", "take_step"),
        [
            *((r, step) for r in (reg.DropConnect(0.3), reg.SAM(), reg.GroupLasso(0.5))),
            *((r, own_step) for r in (reg.L2(1), reg.WeightDecay(1), reg.MaxNorm(0.1))),
            *((r, s) for r in (reg.Dropout(), reg.ActivationL2(1)) for s in (step, own_step)),
        ],
    )
    def test_is_followed_as_if_made_before(self, regularizer, take_step, change):
        change(early := mlp())
        with attached(early, regularizer) as expected, attached(mlp(), regularizer) as active:
            change_during(active, change)
            for each in (expected, active, expected, active):
                take_step(each)
            assert repr(active) == repr(expected)
        assert_array_equal(flat(active.model), flat(early))
        assert not any(layer._forward_pre_hooks for layer in active.model.modules())

    def test_in_a_place_that_held_none(self):
        model = Wired(lambda m, x: (m.head or nn.Identity())(m.a(x))).double()
        model.head = None
        with attached(model, reg.L2(1)) as active:
            step(active)
            model.head = new_layer(4, 3)
            step(active)
            assert "head.weight" in repr(active)

    @pytest.mark.parametrize("capture", [False, True])
    def test_between_the_epochs_of_fit(self, capture):
        model = mlp()
        optimizer = optim.SGD(model.parameters(), lr=0.5)

        def grow(output, target):
            if len(model) == 3:
                optimizer.add_param_group({"params": append(model).parameters()})
            return 0

        tinyreg.fit(
            model, (X, Y), loss=LOSS, optimizer=optimizer, regularizers=reg.MaxNorm(0.1),
            epochs=2, batch_size=4, metrics={"grow": grow}, capture=capture,
        )  # fmt: skip
        assert model[3].weight.norm(dim=1).max() < 0.1001

    @pytest.mark.parametrize("kind", [reg.EMA, reg.L2SP, reg.MagnitudePruning, reg.MaxSpectralNorm])
    @pytest.mark.parametrize("change", [replace, append])
    def test_is_taken_in_by_those_that_keep_state(self, kind, change):
        with attached(mlp(), kind(0.5)) as active:
            step(active)
            change_during(active, change)
            fresh = copy.deepcopy(active.model)
            for _ in range(3):
                step(active)
        with attached(fresh, kind(0.5)) as expected:
            for _ in range(3):
                step(expected)
        assert repr(active) == repr(expected)
        ours, theirs = (model[-1].weight.detach().numpy() for model in (active.model, fresh))
        assert_allclose(ours, theirs, atol=1e-12 if kind is reg.EMA else 0.02)

    def test_state_follows_a_weight_to_its_new_name(self):
        with attached(model := mlp(), reg.L2SP(1)) as active:
            first = model[0].weight.detach().clone()
            step(active)
            model.insert(0, new_layer(4, 4))
            step(active)
            assert_array_equal(active.sites[0].state["1.weight"], first.numpy())
            assert active.sites[0].state["0.weight"].shape == (4, 4)

    def test_is_refused_by_state_that_cannot_be_carried_over(self):
        class Anchored(reg.Regularizer):
            def start(self, site):
                site.select_weights(None)
                site.state["first"] = [w.detach().clone() for w in site.weights.values()]

            def after_step(self, site):
                pass

        with attached(mlp(), Anchored()) as active:
            change_during(active, replace)
            with pytest.raises(reg.InactiveError, match=r"2.weight.*carry_over"):
                step(active)

    def test_early_stopping_starts_afresh(self):
        with attached(mlp(), reg.EarlyStopping()) as active:
            active.end_epoch(0.1)
            change_during(active, replace)
            step(active)
            active.end_epoch(0.5)
            best = flat(active.model)
            step(active)
        assert_array_equal(flat(active.model), best)

    def test_early_stopping_outlasts_a_copy_that_is_not_trained(self):
        with attached(model := mlp(), reg.EarlyStopping(2)) as active:
            for loss in (1, 2, 3):
                step(active)
                stop = active.end_epoch(loss)
                model[1].teacher = copy.deepcopy(model[0])
        assert stop
        assert_array_equal(flat(model[0]), flat(train(mlp(), [])[0]))

    @pytest.mark.parametrize(
        "change",
        [
            replace,
            lambda model: model.__setitem__(2, new_layer(8, 5)),
            lambda model: nn.utils.prune.l1_unstructured(model[2], "weight", 0.5),
        ],
    )
    @pytest.mark.parametrize("error", [reg.InactiveError, KeyError])
    def test_early_stopping_raises_if_its_best_no_longer_fits(self, change, error):
        refused = pytest.raises(error, match=r"cannot restore.*2.weight")
        with refused, attached(mlp(), reg.EarlyStopping()) as active:
            active.end_epoch(1)
            step(active)
            change(active.model)
            last = flat(active.model)
            if error is KeyError:
                raise KeyError
        assert_array_equal(flat(active.model), last)

    def test_that_leaves_nothing_to_select(self):
        with attached(model := mlp(), reg.L2(1, on="0")) as active:
            model[0].requires_grad_(False)
            model[1] = nn.ReLU()
            with pytest.warns(UserWarning, match="keeps its earlier selection"):
                step(active)
        with attached(model := mlp(), reg.L2(1, on=model[2])) as active:
            change_during(active, replace)
            with pytest.raises(reg.InactiveError, match="model has changed"):
                step(active)

    def test_by_each_forward_pass(self):
        def wiring(m, x):
            m.activation = nn.ReLU()
            return m.c(m.activation(m.a(x)))

        with attached(Wired(wiring).double(), reg.Dropout()) as active:
            own_step(active)
            own_step(active)

    def test_that_unfreezes_weights_which_the_optimizer_lacks(self):
        model = mlp()
        model[0].requires_grad_(False)
        with reg.attach(model, optim.SGD(model[2].parameters()), reg.WeightDecay(1)) as active:
            model.requires_grad_(True)
            step(active)
            assert "0.weight" in repr(active)

    def test_other_attributes_and_renamed_weights_are_no_change(self):
        with attached(mlp(), [reg.EMA(), reg.L2(1, on="0.weight")]) as active:
            step(active)
            active.model.note = "pruned"
            nn.utils.prune.l1_unstructured(active.model[0], "weight", 0.5)
            step(active)
            assert repr(active.sites[1]).endswith("on 0.weight")


class TestALayerThatIsNotCalled:
    @pytest.mark.parametrize("take_step", [step, own_step])
    @pytest.mark.parametrize("recipe", [reg.Dropout(), [reg.ActivationL1(1), reg.L2(1)]], ids=repr)
    @pytest.mark.parametrize("use", [F.linear, lambda h, w: h @ (2 * w).T])
    def test_is_refused_if_its_weights_are_used(self, use, recipe, take_step):
        model = Wired(lambda m, x: m.c(use(m.a(x), m.b.weight))).double()
        with pytest.raises(reg.InactiveError, match=r"\['b'\]"), attached(model, recipe) as active:
            take_step(active)
        train(model, reg.Dropout(on=["a", "c"]))

    def test_is_refused_in_a_later_step_too(self):
        model = Wired(lambda m, x: m.c(m.a(x))).double()
        with attached(model, reg.Dropout()) as active:
            step(active)
            model.wiring = lambda m, x: F.linear(m.a(x), m.b.weight)
            with pytest.raises(reg.InactiveError, match="does not reach"):
                step(active)

    def test_the_projection_of_attention_is_refused(self):
        with pytest.raises(reg.InactiveError, match=r"\['attention.out_proj'\]"):
            train(Tagger(), reg.Dropout(on=["attention.out_proj", "head"]), x=TOKENS)

    @pytest.mark.parametrize("use", [F.linear, lambda x, w: x @ (2 * w).T])
    def test_is_fine_if_it_would_take_the_input_which_is_spared(self, use):
        model = Wired(lambda m, x: m.c(use(x, m.a.weight))).double()
        train(model, reg.Dropout())
        with pytest.raises(reg.InactiveError, match="does not reach"):
            train(model, reg.Dropout(inputs=0.1))

    def test_is_fine_if_idle_or_tied(self):
        model = Wired(lambda m, x: m.c(m.a(x))).double()
        train(model, [reg.Dropout(), reg.L2(1)])
        model.b.weight = model.a.weight
        train(model, reg.Dropout())

    def test_is_fine_if_idle_under_a_penalty_of_the_users(self):
        model = Wired(lambda m, x: m.c(m.a(x))).double()
        train(model, reg.Dropout(), loss=lambda out, y: LOSS(out, y) + reg.L2(1)(model))
        with attached(model, reg.Dropout(on=["a", "b", "c"])) as active:
            for head in (model.c, model.b):
                model.wiring = lambda m, x, head=head: head(m.a(x))
                model.zero_grad()
                (LOSS(model(X), Y) + reg.L2(1)(model)).backward()
                active.optimizer.step()

    def test_is_fine_if_idle_with_a_gradient_from_earlier_training(self):
        model = Wired(lambda m, x: m.c(m.a(x))).double()
        model.b(X).sum().backward()
        optimizer = optim.SGD([model.a.weight, model.c.weight])
        with reg.attach(model, optimizer, reg.Dropout()) as active:
            step(active)

    @pytest.mark.parametrize("own_loop", [False, True])
    def test_is_refused_if_the_loss_multiplies_by_its_weights(self, own_loop):
        def loss(output, target):
            return LOSS(F.linear(output, model.b.weight), target)

        model = Wired(lambda m, x: m.c(m.a(x))).double()
        refused = pytest.raises(reg.InactiveError, match=r"\['b'\]")
        with refused, attached(model, reg.Dropout()) as active:
            (loss(model(X), Y) if own_loop else active.loss(loss, X, Y)).backward()
            active.optimizer.step()
            model.eval()

    def test_a_transformer_calls_its_layers(self):
        model = nn.Sequential(nn.TransformerEncoderLayer(4, 1, 4), nn.Linear(4, 3)).double()
        train(model, reg.Dropout())


class TestAnotherOptimizer:
    @pytest.mark.parametrize("kind", [reg.WeightDecay, reg.ProximalL1, reg.L2, reg.EMA])
    def test_may_train_another_part_for_whole_epochs(self, kind):
        model = mlp()
        first, second = (optim.SGD(model[i].parameters(), lr=0.1) for i in (0, 2))
        with reg.attach(model, first, kind(0.1, on="0")) as active:
            step(active)
            for _ in range(2):
                active.end_epoch()
                second.step()

    def test_may_take_turns_on_shared_weights(self):
        with attached(mlp(), reg.WeightDecay(1)) as active:
            second = optim.SGD(active.model[0].parameters())
            for _ in range(2):
                step(active)
                second.step()

    @pytest.mark.parametrize("in_its_place", [False, True])
    @pytest.mark.parametrize(
        "regularizer",
        [reg.EMA(0.5), reg.WeightDecay(1), reg.ProximalL1(0.3), reg.MaxNorm(0.3), reg.L2(1)],
        ids=repr,
    )
    def test_gets_the_recipe_too(self, regularizer, in_its_place):
        def trained(split):
            model = mlp()
            parts = [model[0], model[2]] if split and not in_its_place else [model]
            optimizers = [optim.SGD(part.parameters(), lr=0.1) for part in parts]
            first = (
                optim.SGD(model.parameters(), lr=9) if split and in_its_place else optimizers[-1]
            )
            with reg.attach(model, first, regularizer) as active:
                for _ in range(3):
                    model.zero_grad()
                    active.loss(LOSS, X, Y).backward()
                    for optimizer in optimizers:
                        optimizer.step()
            return flat(model)

        assert_array_equal(trained(split=True), trained(split=False))

    @pytest.mark.parametrize(("own_steps", "other_steps"), [(0, 1), (1, 2)])
    def test_may_not_leave_out_a_penalty(self, own_steps, other_steps):
        refused = pytest.raises(reg.InactiveError, match="another optimizer")
        with refused, attached(mlp(), reg.L2(1)) as active:
            other = optim.Adam(active.model.parameters())
            for _ in range(own_steps):
                own_step(active)
            for _ in range(other_steps):
                LOSS(active.model(X), Y).backward()
                other.step()

    def test_may_not_drop_the_penalty_after_its_first_step(self):
        refused = pytest.raises(reg.InactiveError, match="another optimizer")
        with refused, attached(mlp(), reg.L2(1)) as active:
            other = optim.Adam(active.model.parameters())
            active.loss(LOSS, X, Y).backward()
            other.step()
            LOSS(active.model(X), Y).backward()
            other.step()

    @pytest.mark.parametrize("recipe", [reg.L2(1), [reg.L2(1), reg.MaxNorm(0.3)]], ids=repr)
    def test_may_compute_the_loss_in_a_closure(self, recipe):
        def trained(attach_it):
            def closure():
                model.zero_grad()
                (loss := active.loss(LOSS, X, Y)).backward()
                return loss

            lbfgs = optim.LBFGS((model := mlp()).parameters(), max_iter=2)
            first = lbfgs if attach_it else optim.SGD(model.parameters())
            with reg.attach(model, first, recipe) as active:
                for _ in range(2):
                    lbfgs.step(closure)
            return flat(model)

        assert_array_equal(trained(attach_it=False), trained(attach_it=True))

    def test_may_wrap_the_attached_one(self):
        class Wrapper(optim.Optimizer):
            def __init__(self, inner):
                super().__init__(inner.param_groups[0]["params"], {})
                self.inner = inner

            def step(self):
                self.inner.step()

        with attached(mlp(), reg.WeightDecay(1)) as active:
            active.loss(LOSS, X, Y).backward()
            Wrapper(active.optimizer).step()
        assert_array_equal(flat(active.model), flat(train(mlp(), reg.WeightDecay(1))))


def test_attaching_without_entering_the_block():
    model = mlp()
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    assert repr(reg.attach(model, optimizer, reg.WeightDecay(1)))
    optimizer.step()
    reg.attach(model, optimizer, reg.WeightDecay(1))
    with pytest.raises(reg.InactiveError, match="with attach"):
        optimizer.step()


def test_an_optimizer_of_another_class_needs_no_hooks_for_early_stopping():
    optimizer = SimpleNamespace(param_groups=[])
    with reg.attach(mlp(), optimizer, reg.EarlyStopping(1)) as active:
        assert [active.end_epoch(loss) for loss in (1, 2)] == [False, True]


def test_an_input_rate_that_meets_no_input():
    with pytest.raises(reg.InactiveError, match="dropped no inputs"):
        train(Tagger(), reg.Dropout(0.5, inputs=0.2), x=TOKENS)
    train(mlp(), reg.Dropout(0.5, inputs=0.2))


def test_an_input_rate_whose_branch_has_yet_to_run():
    model = Wired(lambda m, x: m.c(m.a(x) if x.ndim == 2 else m.table(x))).double()
    with pytest.raises(reg.InactiveError, match="dropped no inputs"):
        train(model, reg.Dropout(0.5, inputs=0.2), x=Y)


def test_mixing_batches_of_one():
    with attached(mlp(), reg.Mixup(1)) as active:
        for rows in (1, 2):  # as when data arrives row by row
            step(active, X[:rows], Y[:rows])
            active.end_epoch()
    with pytest.raises(reg.InactiveError, match="mixed nothing"):
        fit(mlp(), reg.Mixup(1), batch_size=1, epochs=1)


def test_a_penalty_on_activations_that_are_frozen_at_first():
    model = mlp()
    model[0].requires_grad_(False)
    with attached(model, reg.ActivationL1(1)) as active:
        step(active)
        with pytest.warns(UserWarning, match="frozen"):
            active.end_epoch()
        model.requires_grad_(True)
        step(active)
    model[0].requires_grad_(False)
    with pytest.raises(reg.InactiveError, match="frozen"):
        train(model, reg.ActivationL1(1))


def test_an_exception_in_the_block_puts_the_gradient_mode_back():
    with tinyreg.enable_grad():
        with pytest.raises(KeyboardInterrupt), attached(mlp(), reg.L2(1)):
            tinyreg.no_grad().__enter__()
            raise KeyboardInterrupt
        assert tinyreg.is_grad_enabled()
