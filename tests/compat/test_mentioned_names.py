"""Names that a script may mention without using them."""

import functools
import importlib
import itertools

import pytest

import tinyreg
from tinyreg import nn
from tinyreg._absent import MENTIONED
from tinyreg.utils.data import DataLoader, RandomSampler, TensorDataset, sampler


def find(path, start=tinyreg):
    return functools.reduce(getattr, filter(None, path.split(".")), start)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", MENTIONED)
def test_a_placeholder_is_pytorchs_name_and_can_be_mentioned_but_not_used(path):
    ours, theirs = find(path), importlib.import_module(f"torch.{path}".rstrip("."))
    for name in MENTIONED[path].split():
        assert hasattr(theirs, name), name
        placeholder = getattr(ours, name)
        assert not isinstance(nn.ReLU(), placeholder | None) and placeholder is getattr(ours, name)

        class Subclass(placeholder[int], nn.Module): ...

        for use in (placeholder, Subclass, placeholder.CONSTANT):
            with pytest.raises(NotImplementedError, match=rf"tinyreg has no [\w.]*{name}"):
                use()


@pytest.mark.parametrize(
    "path",
    ["optim.Muon", "jit.trace", "fft", "export.export", "float8_e4m3fn", "nn.CTCLoss.forward"],
)
def test_a_probe_for_a_missing_feature_fails(path):
    with pytest.raises(AttributeError, match="tinyreg has no"):
        find(path)


def test_no_tensor_takes_a_placeholder_as_its_dtype():
    x = tinyreg.ones(1)
    for use in (x.to, x.type, lambda kind: tinyreg.tensor([1], dtype=kind)):
        with pytest.raises(TypeError, match="complex64"):
            use(tinyreg.complex64)


def test_marks_for_compilers_and_profilers_change_nothing():
    class Double(tinyreg.jit.ScriptModule):
        factor: tinyreg.jit.Final[int] = 2

        @tinyreg.jit.script_method
        @tinyreg._dynamo.disable(recursive=False)
        @tinyreg.amp.custom_fwd(device_type="cuda")
        @tinyreg.profiler.record_function("double")
        def forward(self, x: tinyreg.types.Number):
            return tinyreg.jit.annotate(int, x * self.factor)

    assert Double()(3) == 6 and not isinstance(nn.ReLU(), tinyreg.jit.ScriptModule)
    assert isinstance(Double().register_forward_hook(print), tinyreg.utils.hooks.RemovableHandle)


def test_a_modules_members_reverse_as_a_dicts_do():
    model = nn.Sequential(nn.ReLU(), nn.Linear(1, 1))
    assert next(reversed(model._modules.items())) == ("1", model[1])
    assert next(reversed(model._modules.values())) is model[1]
    assert list(reversed(model[1]._parameters.keys())) == ["bias", "weight"]


@pytest.mark.parametrize("replacement", [False, True])
def test_an_endless_sampler_draws_as_it_goes(replacement):
    data = TensorDataset(tinyreg.arange(9))
    loader = DataLoader(data, 9, sampler=RandomSampler(data, replacement, 10**12))
    seen = tinyreg.cat([batch for (batch,) in itertools.islice(loader, 600)])
    assert seen.unique().tolist() == [*range(9)] and loader.as_tensors() is None


@pytest.mark.parametrize("replacement", [False, True])
def test_drawing_piece_by_piece_changes_no_seeded_draw(replacement, monkeypatch):
    def epoch():
        tinyreg.manual_seed(0)
        order = iter(RandomSampler(range(7), replacement, 10_000))
        return next(order), tinyreg.rand(1).item(), list(order), tinyreg.rand(1).item()

    at_once = epoch()
    monkeypatch.setattr(sampler, "_MOST_AT_ONCE", 10)
    assert epoch() == at_once
