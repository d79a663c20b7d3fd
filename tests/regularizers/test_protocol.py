"""The protocol is documented in full, and a user's regularizer gets all that a built-in gets."""

import ast
import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.regularizers.test_rules import LOSS, X, Y, attached, fit, flat, mlp, step, train, values
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.regularizers.protocol import STAGES

MANUAL = (Path(__file__).parents[2] / "docs" / "extending.md").read_text("utf-8")
PROTOCOL = MANUAL[MANUAL.index("### The protocol") : MANUAL.index("## What `check` checks")]
CATALOGUE = sorted((Path(reg.__file__).parent / "catalogue").glob("[a-z]*.py"))


def undocumented_uses(source):
    """Imports of the runtime, and attributes of a site that the manual does not show."""
    shown, found = set(re.findall(r"site(?:\.\w+)+", PROTOCOL)), []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            found += re.findall(r"\b(?:runtime|tools)\b", ast.unparse(node))
        elif isinstance(node, ast.Attribute):
            name = ast.unparse(node).removeprefix("self.")
            if re.fullmatch(r"site(\.symbols|\.origins)?\.\w+", name):
                found += [] if any(f"{s}.".startswith(f"{name}.") for s in shown) else [name]
    return found


class TestTheCatalogue:
    @pytest.mark.parametrize("path", CATALOGUE, ids=lambda path: path.name)
    def test_uses_only_what_the_manual_shows(self, path):
        assert not undocumented_uses(path.read_text("utf-8"))

    @pytest.mark.parametrize(
        "source",
        [
            "from tinyreg.regularizers.runtime.runner import Runner",
            "site._runner.sites",
            "self.site.selection",
            "site.symbols.layouts",
        ],
    )
    def test_would_be_caught(self, source):
        assert undocumented_uses(source)

    def test_can_override_nothing_that_the_manual_omits(self):
        members = {name for name in dir(reg.Regularizer) if not name.startswith("_")}
        assert members == set(re.findall(r"^\| `(\w+)[(`]", PROTOCOL, re.M)) > set(STAGES)


class Halve(reg.Regularizer):
    def after_step(self, site):
        for weight in site.weights.values():
            weight.mul_(0.5)


class SecondCall(reg.Regularizer):
    strength: float

    def penalty(self, site, forward):
        return self.strength * (site.model(forward.batch.input) - forward.output).square().mean()


class TestSideEffects:
    @pytest.mark.parametrize("capture", [False, True])
    def test_a_second_call_in_a_penalty_moves_no_other_stream(self, capture):
        def trained(*recipe):
            tinyreg.manual_seed(0)
            model = mlp()
            tinyreg.fit(
                model, (X, Y), loss=LOSS, optimizer=optim.SGD(model.parameters(), lr=0.1),
                regularizers=[reg.Dropout(0.5), *recipe], epochs=4, seed=0, capture=capture,
            )  # fmt: skip
            return flat(model)

        assert_allclose(trained(SecondCall(0.0)), trained(), atol=1e-6)
        assert abs(trained(SecondCall(1.0)) - trained()).max() > 1e-4

    @pytest.mark.parametrize("average", [reg.EMA(), reg.SWA(0)], ids=repr)
    @pytest.mark.parametrize("two_passes", [reg.SAM(), reg.Adversarial(0.1)], ids=repr)
    def test_an_extra_pass_leaves_an_averages_sample_alone(self, average, two_passes):
        def sample(*recipe):
            model = nn.Sequential(nn.Linear(1, 2), nn.BatchNorm1d(2))
            optimizer = optim.SGD(model.parameters(), lr=0.01)
            with reg.attach(model, optimizer, recipe, seed=0) as active:
                for rows in tinyreg.arange(4096.0).reshape(8, 512, 1):
                    optimizer.zero_grad()
                    active.loss(nn.MSELoss(), rows, tinyreg.zeros(512, 2)).backward()
                    optimizer.step()
            return active.sites[0].state["inputs"]

        assert_array_equal(sample(average, two_passes), sample(average))

    def test_the_edits_of_present_are_not_taken_for_training(self):
        class Shown(reg.Regularizer):
            def start(self, site):
                site.select_weights(None)

            def present(self, site):
                Halve.after_step(self, site)

        reg.check([Shown(), reg.EarlyStopping()])


class TestMistakes:
    @pytest.mark.parametrize("use", [reg.check, lambda regularizer: train(mlp(), regularizer)])
    @pytest.mark.parametrize(
        ("name", "method", "meant"),
        [
            ("after_steps", lambda self, site: None, "after_step"),
            ("penalize", lambda self, site, forward: None, "penalty"),
            ("befor_step", lambda self, s: None, "before_step"),
        ],
    )
    def test_a_misspelt_stage(self, use, name, method, meant):
        misspelt = type("Misspelt", (reg.L2,), {name: method})
        with pytest.raises(reg.InactiveError, match=f"{name} is not a stage.*mean {meant}"):
            use(misspelt(0.1))

    def test_a_misspelt_stage_whose_name_is_also_the_sites(self):
        class Plural(Halve):
            def weights(self, site, weight):
                return weight

        with pytest.raises(reg.InactiveError, match=r"weights is not a stage.*mean weight\?"):
            reg.check(Plural())

    @pytest.mark.parametrize(
        ("name", "meant"), [("make_zeros", "makes_zeros"), ("need_validation", "needs_validation")]
    )
    def test_a_misspelt_attribute(self, name, meant):
        with pytest.raises(reg.InactiveError, match=f"{name}: did you mean {meant}"):
            reg.check(type("Misspelt", (reg.L2,), {name: True})(0.1))

    def test_fields_constants_and_helpers_of_properties_are_no_misspellings(self):
        class Fine(reg.Penalty):
            border: int = 1
            orders = (1, 2)

            def value(self, weight):
                return sum(weight.abs().pow(n).sum() for n in self.orders) * self.scale

            @property
            def scale(self):
                return self.weights(2)

            def weights(self, count):
                return 1 / count

        assert Fine(1.0)(nn.Linear(2, 2)).item() > 0
        reg.check(Fine(0.1))

    def test_a_penalty_that_needs_the_pass_in_a_loop_that_has_none(self):
        model = mlp()
        with (
            reg.attach(model, optim.SGD(model.parameters(), lr=0.1), SecondCall(1.0)) as active,
            pytest.raises(reg.InactiveError, match=r"forward\.batch.*active\.loss"),
        ):
            active.penalty()

    def test_a_helper_is_no_misspelling(self):
        class Helped(Halve):
            def start(self, site):
                self.weights(site)

            def weights(self, site):
                site.select_weights(None)

        assert abs(flat(train(mlp(), Helped()))).sum() < abs(flat(train(mlp(), []))).sum()

    @pytest.mark.parametrize("use", [reg.check, lambda regularizer: train(mlp(), regularizer)])
    @pytest.mark.parametrize("stage", ["after_step", "weight", "proximal_step"])
    def test_weights_that_were_never_selected(self, use, stage):
        method = Halve.after_step if stage == "after_step" else lambda self, site, w, *step: w
        with pytest.raises(reg.InactiveError, match="select_weights"):
            use(type("Unselected", (reg.Regularizer,), {stage: method})())


class Jitter(reg.Regularizer):
    def start(self, site):
        site.select_weights(None)
        site.state["draws"] = []

    def draw(self, site):
        site.state["draws"].append(tinyreg.rand(()).item())

    def objective(self, site, loss_at, input):
        total = loss_at(input)
        for _ in range(2):
            self.draw(site)
            total = total + loss_at(input)
        return total / 3

    def proximal_step(self, site, weight, step):
        self.draw(site)


class TestRandomStreams:
    def test_every_stage_draws_fresh_numbers_from_its_own(self):
        def draws(global_seed):
            with attached(mlp(), Jitter()) as active:
                tinyreg.manual_seed(global_seed)
                step(active)
                step(active)
            return active.sites[0].state["draws"]

        assert draws(1) == draws(2) and len(set(draws(1))) == 8

    def test_the_models_layers_keep_theirs_under_an_objective(self):
        jittered, plain = (flat(train(mlp(nn.Dropout()), recipe)) for recipe in (Jitter(), []))
        assert_allclose(jittered, plain, atol=1e-12)


class Twice(reg.Regularizer):
    def penalty(self, site, forward):
        return 0 * site.model(forward.batch.input + 1).sum()


@pytest.mark.parametrize("capture", [False, True])
@pytest.mark.parametrize("other", [reg.EMA(0.5), reg.ActivationL2(0.1)], ids=repr)
def test_a_call_of_the_model_in_a_penalty_leaves_no_trace(other, capture):
    models = mlp(nn.BatchNorm1d(8)), mlp(nn.BatchNorm1d(8))
    assert fit(models[0], [Twice(), other], capture=capture).captured == capture
    fit(models[1], other)
    for name, value in models[0].state_dict().items():
        assert_allclose(values(value), values(models[1].state_dict()[name]), atol=1e-10)


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam])
def test_a_proximal_step_in_tensors_equals_the_built_in(kind):
    class Shrink(reg.Regularizer):
        def start(self, site):
            site.select_weights(None)

        def proximal_step(self, site, weight, step):
            shift = 0.01 * step.size
            shift = shift if step.reach is None else shift.minimum(step.reach)
            weight.copy_(weight.sign() * (weight.abs() - shift).relu())

    def trained(regularizer):
        model = mlp()
        with reg.attach(model, kind(model.parameters(), lr=0.1), regularizer) as active:
            for _ in range(3):
                step(active)
        return flat(model)

    assert_allclose(trained(Shrink()), trained(reg.ProximalL1(0.01)), atol=1e-12)


def test_what_present_writes_is_undone_without_spoiling_a_graph():
    class Zeros(reg.Regularizer):
        def start(self, site):
            site.select_weights(None)

        def present(self, site):
            for weight in site.weights.values():
                weight.zero_()

    with attached(model := mlp(), Zeros()) as active:
        loss = active.loss(LOSS, X, Y)
        with active.evaluating():
            assert not model[0].weight.any()
        loss.backward()
        active.optimizer.step()
        assert_array_equal(flat(model), flat(train(mlp(), [])))


def test_ruling_out_the_past_restarts_what_needs_validation_with_its_hooks():
    class Counting(reg.Regularizer):
        needs_validation = True

        def start(self, site):
            site.state["calls"] = calls = []
            site.watch(site.model, lambda *call: calls.append(1))

    with attached(mlp(), Counting()) as active:
        step(active)
        active.sites[0].rule_out_past()
        step(active)
        active.end_epoch(0)
    assert active.sites[0].state["calls"] == [1]


class TestCheck:
    def test_takes_a_penalty_that_differentiates(self):
        class Slope(reg.Regularizer):
            def batch(self, site, batch):
                return batch._replace(input=batch.input.detach().requires_grad_())

            def penalty(self, site, forward):
                loss, input = forward.data_loss, forward.batch.input
                return tinyreg.autograd.grad(loss, input, create_graph=True)[0].square().sum()

        reg.check(Slope())

    def test_takes_a_stop_gradient_only_if_it_is_declared(self):
        class Teacher(reg.Regularizer):
            def penalty(self, site, forward):
                return (site.model(forward.batch.input + 1) - forward.output.detach()).norm()

        with pytest.raises(reg.CheckError, match="exact_gradient = False"):
            reg.check(Teacher())
        Teacher.exact_gradient = False
        reg.check(Teacher())


def test_the_parts_of_a_step_leave_the_runtime_as_they_found_it():
    def attributes():
        owners = [active, runner, active.observer, *active.sites, active.sites[0].origins]
        held = [value for owner in owners for value in vars(owner).values()]
        return [(id(x), x.copy() if isinstance(x, list | set | dict) else None) for x in held]

    recipe = [reg.Dropout(), reg.Mixup(1), reg.SAM(), reg.ActivationL1(0.1), reg.ProximalL1(0.1)]
    with attached(mlp(), [*recipe, reg.WeightDecay(0.1)]) as active:
        step(active)
        step(active)
        runner = active.runner
        before = attributes()
        result = runner.training_pass(LOSS, X, Y)
        runner.before_update()
        runner.after_update()
        assert attributes() == before
        acted = {(type(site.regularizer), layer) for site, layer, did in result.calls if did}
        assert acted == {(kind, active.model[2]) for kind in (reg.Dropout, reg.ActivationL1)}
