"""Whatever a call's Python can read may change, and a replay must give what eager mode gives.

Each case is a small program. It defines `f(self, h)`, which a model applies to its hidden layer.
It may define `late(net)`, which runs once replays have begun, and `seen()`, for its effects.
"""

import itertools
import re
import sys
import types

import numpy as np
import pytest

import tinyreg
from tinyreg import nn
from tinyreg.replay import World, replayer, replayer_of

PRELUDE = """
import argparse, collections, dataclasses, enum, functools, itertools, logging, math, operator
import random, time, types, typing, warnings
import numpy as np
import tinyreg as torch
import tinyreg.nn.functional as F
from tinyreg import nn, distributions as D, regularizers as reg

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.last(f(self, self.first(x).tanh()))

net = Net()
f = lambda self, h: h
late = seen = lambda *args: None
criterion, recipe = F.mse_loss, []
make_optimizer = lambda weights: torch.optim.SGD(weights, lr=0.05)
"""
EPOCHS, BATCHES = 4, 12


def cases(text):
    """Split a text at its lines `# name`."""
    parts = (part.split("\n", 1) for part in text.split("\n# ")[1:])
    return [pytest.param(source, id=name) for name, source in parts]


CHANGES = cases("""
# global
k = 1.0; f = lambda self, h: h * k
def late(net): global k; k = 0.5
# closure
def make(k):
    def late(net): nonlocal k; k = 0.5
    return lambda self, h: h * k, late
f, late = make(1.0)
# class attribute
Net.k = 1.0; f = lambda self, h: h * self.k
def late(net): Net.k = 0.5
# attribute that hides the class's
Net.k = 1.0; f = lambda self, h: h * self.k
def late(net): net.k = 0.5
# list in one of tinyreg's classes
patch(nn.Linear, "gains", [1.0]); f = lambda self, h: h * self.first.gains[0]
def late(net): nn.Linear.gains[0] = 0.5
# property
net._k = 1.0; Net.k = property(lambda self: self._k); f = lambda self, h: h * self.k
def late(net): net._k = 0.5
# inherited method
class Base:
    def gain(self): return 1.0
class Child(Base):
    def gain(self): return 2 * super().gain()
child = Child(); f = lambda self, h: h * child.gain()
def late(net): Base.gain = lambda self: 0.2
# forward of one layer
def late(net): net.first.forward = lambda x: x * 0.5
# F.linear
def late(net): patch(F, "linear", lambda x, w, b: x @ w)
# Tensor.tanh
def late(net): patch(torch.Tensor, "tanh", torch.Tensor.sigmoid)
# what a patch reads
k = [1.0]; patch(torch.Tensor, "tanh", lambda x: x.sigmoid() * k[0])
def late(net): k[0] = 0.5
# function that appears in a package
f = lambda self, h: h * 0.5 if hasattr(F, "novelty") else h
def late(net): patch(F, "novelty", 1)
# argparse
args = argparse.Namespace(k=1.0, rng=random); f = lambda self, h: h * args.k
def late(net): args.k = 0.5
# dataclass with slots
@dataclasses.dataclass(slots=True)
class Config: k: float = 1.0
net.config = Config(); f = lambda self, h: h * self.config.k
def late(net): net.config.k = 0.5
# dataclasses that are compared
@dataclasses.dataclass
class Config: k: float = 1.0
config = Config(); f = lambda self, h: h if config == Config() else -h
def late(net): config.k = 0.5
# nested dataclasses that are compared
Inner = dataclasses.make_dataclass("Inner", ["k"], namespace={"__module__": __name__})
a, b = types.SimpleNamespace(inner=Inner(1)), types.SimpleNamespace(inner=Inner(1))
f = lambda self, h: h if a == b else -h
def late(net): a.inner.k = 2
# attribute in a template
class Config: pass
config = Config(); config.kind = "a"
f = lambda self, h: h * {"a": 1.0, "b": 0.5}["{0.kind}".format(config)]
def late(net): config.kind = "b"
# dataclass that is matched
@dataclasses.dataclass
class Config: k: float = 1.0
config = Config()
def f(self, h):
    match config:
        case Config(gain): return h * gain
def late(net): config.k = 0.5
# text of a config
config = types.SimpleNamespace(kind="relu"); f = lambda self, h: h if "relu" in f"{config}" else -h
def late(net): config.kind = "tanh"
# __str__ and __repr__
k = ["a"]
class Kind:
    def __repr__(self): return k[0]
kind = Kind(); f = lambda self, h: h * {"a": 1.0, "b": 0.5}[str(kind)]
def late(net): k[0] = "b"
# dict with attributes
class Config(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__
net.config = Config(k=1.0); f = lambda self, h: h * self.config.k
def late(net): net.config.k = 0.5
# mapping that is unpacked
names = []
class Options:
    def keys(self): return names
    def __getitem__(self, name): return 0.5
options = Options(); f = lambda self, h: F.elu(h, **options)
def late(net): names.append("alpha")
# enum
class Mode(enum.Enum): ON = 1; OFF = 2
net.mode = Mode.ON; f = lambda self, h: h if self.mode is Mode.ON else h * self.mode.value
def late(net): net.mode = Mode.OFF
# value of an enum
class Mode(enum.Enum): ON = [1.0]
f = lambda self, h: h * Mode.ON.value[0]
def late(net): Mode.ON.value[0] = 0.5
# number with attributes
class Gain(float): pass
k = Gain(1); k.extra = 1.0; f = lambda self, h: h * k.extra
def late(net): k.extra = 0.5
# tuple with a constructor
k = [1.0]
class Pair(tuple):
    def __new__(cls, h): return super().__new__(cls, (h, k[0]))
f = lambda self, h: operator.mul(*Pair(h))
def late(net): k[0] = 0.5
# NumPy scalar
net.k = np.float32(1); f = lambda self, h: h * float(np.sqrt(self.k))
def late(net): net.k = np.float32(0.5)
# defaults
def f(self, h, a=1.0, *, b=1.0): return h * a + b
def late(net): f.__kwdefaults__["b"] = 0.5
# decorator
def scaled(function):
    @functools.wraps(function)
    def wrapper(*args): return function(*args) * wrapper.k
    wrapper.k = 1.0
    return wrapper
f = scaled(lambda self, h: h)
def late(net): f.k = 0.5
# another module
settings = types.ModuleType("settings"); settings.k = 1.0; f = lambda self, h: h * settings.k
def late(net): settings.k = 0.5
# getattr of a stored name
net.name, net.k = "k", 1.0; f = lambda self, h: h * getattr(self, self.name)
def late(net): net.k = 0.5
# getattr under another name
get = getattr; net.name, net.k = "k", 1.0; f = lambda self, h: h * get(self, self.name)
def late(net): net.k = 0.5
# getattr of a numbered name
net.k1, net.log = 1.0, logging.getLogger()
f = lambda self, h: h * sum(getattr(self, f"k{i + 1}") for i in range(1))
def late(net): net.k1 = 0.5
# getattr with a default
net.log = logging.getLogger(); f = lambda self, h: h * getattr(self, "k", 1.0)
def late(net): net.k = 0.5
# getattr of a function
net.name = "relu"; f = lambda self, h: getattr(F, self.name)(h)
def late(net): patch(F, "relu", F.gelu)
# default dtype
f = lambda self, h: h + (torch.ones(4) / 3 - 1 / 3 + 1e-9 + 1 - 1).float() * 1e6
def late(net): torch.set_default_dtype(torch.float64)
# seed
f = lambda self, h: F.dropout(h, 0.5, self.training) + torch.randn_like(h)
def late(net): torch.manual_seed(5)
# generator
net.g = torch.Generator(); f = lambda self, h: h + torch.randn(4, generator=self.g)
def late(net): net.g = torch.Generator().manual_seed(3)
# formula of a divergence
class Mine(D.Normal): pass
k = [1.0]; D.kl.register_kl(Mine, Mine)(lambda p, q: (p.loc - q.loc) * k[0])
f = lambda self, h: D.kl_divergence(Mine(h, 1.0), Mine(-h, 1.0))
def late(net): k[0] = 0.2
# parametrization
class Scaled(nn.Module):
    k = 1.0
    def forward(self, w): return w * self.k
nn.utils.parametrize.register_parametrization(net.first, "weight", Scaled())
def late(net): Scaled.k = 0.5
# hook
k = [1.0]; net.first.register_forward_hook(lambda layer, args, out: out * k[0])
def late(net): k[0] = 0.5
# backward of a Function
k = [1.0]
class Reverse(torch.autograd.Function):
    forward = staticmethod(lambda ctx, h: h * 1)
    backward = staticmethod(lambda ctx, g: -k[0] * g)
f = lambda self, h: Reverse.apply(h)
def late(net): k[0] = 0.5
# dropout rate
net.drop = nn.Dropout(0.1); f = lambda self, h: self.drop(h)
def late(net): net.drop.p = 0.6
# pruning
def late(net): nn.utils.prune.l1_unstructured(net.first.eval(), "bias", 0.5).train()
# layer that is appended
net.block = nn.Sequential(nn.Tanh()); f = lambda self, h: self.block(h)
def late(net): net.block.append(nn.Sigmoid())
# buffer that is replaced
net.register_buffer("mask", torch.ones(4)); f = lambda self, h: h * self.mask
def late(net): net.mask = torch.arange(4.0)
# __getattr__
k = {"gain": 1.0}
class Lazy:
    def __getattr__(self, name): return k[name]
lazy = Lazy(); f = lambda self, h: h * lazy.gain
def late(net): k["gain"] = 0.5
# factory of a defaultdict
k = collections.defaultdict(float, a=1.0); f = lambda self, h: h * k.copy()["b"] + h
def late(net): k.default_factory = lambda: 0.5
# mixin method
class Gains(collections.abc.MutableSet):
    k = 1.0
    __contains__ = __iter__ = __len__ = discard = None
    def add(self, item): item.mul_(self.k)
gains = Gains()
def f(self, h): made = gains; made |= [h := h * 1]; return h
def late(net): gains.k = 0.5
# change from another thread
import threading
net.k = 1.0; f = lambda self, h: h * self.k
thread = threading.Thread(target=setattr, args=(net, "k", 0.5))
def late(net): thread.start(); thread.join()
# loss
k = [1.0]; criterion = lambda output, y: (output - y).square().mean() * k[0]
def late(net): k[0] = 0.5
""")

EFFECTS = cases("""
# random
f = lambda self, h: h * random.random()
# np.random
f = lambda self, h: h * np.random.rand()
# subclass of Random
class Dice(random.Random): pass
net.dice = Dice(0); f = lambda self, h: h * self.dice.random()
# generator on a built-in layer
net.first.rng, net.name = np.random.default_rng(0), "rng"
f = lambda self, h: h * getattr(self.first, self.name).random()
# NumPy array
k = np.ones(1); f = lambda self, h: h * float(k[0])
def late(net): k[0] = 0.5
# function inside a ufunc
draw = np.frompyfunc(lambda k: random.random(), 1, 1); f = lambda self, h: h * draw(1)
# time
f = lambda self, h: h * (time.time() > 0)
# print
f = lambda self, h: print("called") or h
# warning
f = lambda self, h: warnings.warn("called") or h
# warning of tinyreg's
def f(self, h):
    with torch.autocast("cpu"): return h
# counter
net.calls = 0; seen = lambda: net.calls
def f(self, h): self.calls += 1; return h
# counter in a class
Net.calls = 0; seen = lambda: Net.calls
def f(self, h): type(self).calls += 1; return h
# Counter
counts = collections.Counter(); seen = lambda: dict(counts)
def f(self, h): counts["calls"] += 1; return h
# bound append
shapes = []; note = shapes.append; seen = lambda: shapes
f = lambda self, h: note(len(h)) or h
# full deque that rotates
gains = collections.deque([1.0, 0.5, 0.2])
f = lambda self, h: gains.rotate() or h * gains[0]
# iterator
gains = itertools.cycle([1.0, 0.5]); f = lambda self, h: h * next(gains)
# list that counts its passes
class Gains(list):
    def __iter__(self): passes.append(1); return super().__iter__()
passes, gains = [], Gains([1.0]); seen = lambda: passes; f = lambda self, h: h * sum(gains)
# cache
gain = functools.lru_cache(lambda: 1.0); f = lambda self, h: h * gain(); seen = gain.cache_info
# thread-local
import threading
local = threading.local(); local.k = 1.0; f = lambda self, h: h * local.k
def late(net): local.k = 0.5
# subclass of property
class Setting(property): pass
Net.k = Setting(lambda self: random.random()); f = lambda self, h: h * self.k
# seed for another stream
g = torch.Generator(); f = lambda self, h: h * (g.draw_seed() % 7 / 7)
""")

STYLES = cases("""
# dict, helper, comprehension, assertion
config = {"sizes": [1, 3], "scale": 2}
def split(h: torch.Tensor, sizes: typing.List[int]) -> list:
    assert isinstance(h, torch.Tensor) and h.dim() == 2, f"bad shape {h.shape} for {config}"
    if not sizes: raise ValueError("no sizes in {}".format(config))
    return [part / math.sqrt(config["scale"]) for part in h.split(sizes, 1)]
f = lambda self, h: torch.cat(split(h, config["sizes"]), 1) / np.sqrt(4)
# config with an unread counter
@dataclasses.dataclass
class Config: k: float = 1.0; steps: int = 0; log: object = logging.getLogger()
net.config = Config()
def f(self, h):
    assert len(h), f"empty under {self.config}"
    return h * self.config.k
# frozen dataclass and named tuple
@dataclasses.dataclass(frozen=True)
class Config: k: float = 2.0
class Out(typing.NamedTuple): h: torch.Tensor; k: float
net.config = Config(); f = lambda self, h: operator.mul(*Out(h, self.config.k))
# stored functions
net.acts = [F.gelu, torch.tanh, lambda h: -h, functools.partial(F.leaky_relu, negative_slope=0.1)]
f = lambda self, h: functools.reduce(lambda h, act: act(h), self.acts, h)
# ModuleDict and numbered layers
net.heads = nn.ModuleDict({"a": nn.Linear(4, 4)}); net.layer0 = nn.Linear(4, 4)
net.log, net.history = logging.getLogger(), []
Net.plot = lambda self: print(self.history)
def f(self, h):
    for i, (name, head) in enumerate(self.heads.items()):
        h = getattr(self, f"layer{i}")(head(h))
    return h
# layers by a computed name
net.layer0 = nn.BatchNorm1d(4); f = lambda self, h: getattr(self, "layer" + str(0))(h)
# children
net.block = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
def f(self, h):
    for layer in self.block.children(): h = layer(h) if isinstance(layer, nn.Linear) else h
    return h
# subclass of a layer
class Scaled(nn.Linear):
    def forward(self, x): return super().forward(x) * self.in_features**-0.5
    def __repr__(self): return f"Scaled({self.in_features})"
net.block = Scaled(4, 4); f = lambda self, h: nn.Softmax(dim=-1)(self.block(h))
# abstract base
import abc
class Block(nn.Module, abc.ABC):
    @abc.abstractmethod
    def gain(self): ...
    def forward(self, h): return h * self.gain() * self.half()
    @staticmethod
    def half(): return 0.5
class Twice(Block):
    @classmethod
    def gain(cls): return 2
net.block = Twice(); f = lambda self, h: self.block(h)
# transformer
net.block = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1)
f = lambda self, h: self.block(h[None])[0]
# LSTM
net.block = nn.LSTM(4, 4); f = lambda self, h: self.block(h[None])[0][0]
# embedding
net.block = nn.Embedding(48, 4)
f = lambda self, h: h + self.block(torch.arange(h.size(0), device=h.device))
# variational
def f(self, h):
    q = torch.distributions.Normal(h, F.softplus(h))
    return q.rsample() + D.kl_divergence(q, D.Normal(0.0, 1.0))
# constants and devices
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
f = lambda self, h: h.to(device) * torch.tensor([1.0, 2, 3, 4]).to(next(self.parameters()).device)
# no_grad
@torch.no_grad()
def mean(h): return h.mean(0)
def f(self, h):
    with torch.no_grad(): top = h.abs().amax()
    return (h - mean(h)) / top
# enums of text and numbers
class Kind(str, enum.Enum): A = "a"
class Level(enum.IntEnum): TWO = 2
net.kind = Kind.A; f = lambda self, h: h * int(Level.TWO) if self.kind == "a" else h
# sizes
net.size = torch.Size([2, 2])
f = lambda self, h: h.view(-1, *self.size).reshape(-1, int(np.prod(self.size))) * math.pi
# weight norm
nn.utils.parametrizations.weight_norm(net.first)
""")

OWN = """
class Own(reg.Regularizer):
    def start(self, site): site.select_weights(None); site.state["k"] = 1.0"""
RECIPES = cases(f"""
# site.epoch{OWN}
    def penalty(self, site, forward): return net.last.weight.square().sum() * site.epoch
recipe = [Own()]
# site.state{OWN}
    def start_epoch(self, site): site.state["k"] /= 2
    def penalty(self, site, forward): return net.last.weight.square().sum() * site.state["k"]
recipe = [Own()]
# start_epoch changes the model{OWN}
    def start_epoch(self, site): net.drop.p = site.epoch / 10
net.drop = nn.Dropout(); f = lambda self, h: self.drop(h); recipe = [Own()]
# dict with attributes in a regularizer{OWN}
    options: dict
    def penalty(self, site, forward): return net.last.weight.square().sum() * self.options.k
class Options(dict): __getattr__ = dict.__getitem__
recipe = [Own(Options(k=0.1))]
def late(net): recipe[0].options["k"] = 1.0
# learning rate{OWN}
    def penalty(self, site, forward):
        return net.last.weight.square().sum() * site.optimizer.param_groups[0]["lr"]
recipe = [Own()]
def late(net): optimizer.param_groups[0]["lr"] = 0.2
# learning rate without its name{OWN}
    def after_step(self, site): shrink(**site.optimizer.param_groups[0])
def shrink(params, lr, **others): params[0].data.mul_(1 - lr)
recipe = [Own()]
def late(net): optimizer.param_groups[0]["lr"] = 0.2
# schedule
recipe = [reg.L2(lambda epoch: 0.1 * epoch)]
# own optimizer
class Sign(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]: p.sub_(p.grad.sign(), alpha=group["lr"] * k)
k = 1.0; make_optimizer = lambda weights: Sign(weights, dict(lr=0.01))
def late(net): global k; k = 3.0
# subclass of a built-in regularizer
class Growing(reg.L2):
    def penalty(self, site, forward): return super().penalty(site, forward) * site.epoch
recipe = [Growing(0.1)]
# subclass of a built-in optimizer
class Shrinking(torch.optim.SGD):
    def step(self):
        super().step()
        with torch.no_grad(): net.last.bias.mul_(1 - sum(g["lr"] for g in self.param_groups))
make_optimizer = lambda weights: Shrinking(weights, lr=0.05)
def late(net): optimizer.param_groups[0]["lr"] = 0.2
# hook of an optimizer
shrink = lambda *call: net.last.bias.detach().mul_(0.9) is None or None
def late(net): optimizer.register_step_post_hook(shrink)
# train() changes the model
def train(self, mode=True): self.k *= 0.9; return nn.Module.train(self, mode)
net.k, Net.train = 1.0, train; f = lambda self, h: h * self.k
# evaluation changes the model
net.k = 1.0
def f(self, h):
    if not self.training: self.k *= 0.9
    return h * self.k
""")


def in_a_loop(program, x, y, attached=False):
    net, criterion, recipe = program.net, program.criterion, program.recipe
    with tinyreg.regularizers.attach(net, program.optimizer, recipe if attached else []) as active:
        program.active = active
        for epoch in range(EPOCHS):
            for rows, targets in zip(x.split(4), y.split(4), strict=True):
                program.optimizer.zero_grad()
                loss = active.loss(criterion, rows, targets) if attached else None
                (criterion(net(rows), targets) if loss is None else loss).backward()
                program.optimizer.step()
            with active.evaluating():
                net(x)
            if epoch == 1:
                program.late(net)
            active.end_epoch()
    return active.replayers["loss"].replays if attached else replayer_of(net).replays


def under_attach(program, x, y):
    return in_a_loop(program, x, y, attached=True)


def in_fit(program, x, y):
    calls = itertools.count(1)  # on the training and the validation data of each epoch
    metrics = {"late": lambda *batch: (next(calls) == 4 and program.late(program.net)) or 0}
    options = {"loss": program.criterion, "optimizer": program.optimizer, "metrics": metrics}
    options |= {"validation": (x, y), "epochs": EPOCHS, "batch_size": 4, "progress": False}
    tinyreg.fit(program.net, (x, y), regularizers=program.recipe, **options)
    return "replayed" in replayer_of(program.net).notes["fit"]


def in_evaluate(program, x, y):
    def batches():
        for epoch in range(EPOCHS):
            yield from zip(x.split(4), y.split(4), strict=True)
            if epoch == 1:
                program.late(program.net)

    program.scores = tinyreg.evaluate(program.net, batches(), loss=program.criterion)
    return "replayed" in replayer_of(program.net).notes["evaluate"]


@pytest.fixture
def run(monkeypatch, capsys, recwarn):
    """Runs a program. It gives all that can be observed, and whether anything was replayed."""
    monkeypatch.setattr(replayer, "WARM_UP", 2)

    def run(source, driver, capture=True):
        program = types.ModuleType("program")
        tinyreg.manual_seed(0)
        tinyreg.set_capture(capture)
        x, y = tinyreg.randn(2, 4 * BATCHES, 4)
        with pytest.MonkeyPatch.context() as patches:
            patches.setitem(sys.modules, "program", program)
            program.patch = lambda *change: patches.setattr(*change, raising=False)
            seeds = "\nrandom.seed(0); np.random.seed(0); warnings.simplefilter('always')"
            try:
                exec(PRELUDE + source + seeds, vars(program))
                program.optimizer = program.make_optimizer(program.net.parameters())
                program.scores = None
                replayed = driver(program, x, y)
            finally:
                tinyreg.set_capture(True)
                tinyreg.set_default_dtype(tinyreg.float32)
        weights = [p.tolist() for p in program.net.parameters()]
        effects = program.seen(), capsys.readouterr().out, len(recwarn)
        recwarn.clear()
        return (weights, program.scores, effects), bool(replayed), tinyreg.explain(program.net)

    return run


def check(run, source, driver, replays):
    observed, replayed, explanation = run(source, driver)
    assert observed == run(source, driver, capture=False)[0]
    assert replayed == replays, explanation
    return observed


@pytest.mark.parametrize("driver", [in_a_loop, under_attach, in_fit])
@pytest.mark.parametrize("source", CHANGES)
def test_a_replay_follows_a_change(run, source, driver):
    observed = check(run, source, driver, replays=True)
    if driver is in_a_loop:
        assert observed != run(source + "\nlate = seen", driver)[0]


@pytest.mark.parametrize("source", [*CHANGES[:3], CHANGES[-1]])
def test_evaluate_follows_what_its_loader_changes(run, source):
    check(run, source, in_evaluate, replays=True)


@pytest.mark.parametrize("driver", [in_a_loop, in_fit])
@pytest.mark.parametrize("source", EFFECTS)
def test_code_with_effects_or_hidden_state_runs_eagerly(run, source, driver):
    check(run, source, driver, replays=False)


@pytest.mark.parametrize("driver", [in_a_loop, in_fit])
@pytest.mark.parametrize("source", STYLES)
def test_ordinary_styles_are_replayed(run, source, driver):
    check(run, source, driver, replays=True)


@pytest.mark.parametrize("driver", [under_attach, in_fit])
@pytest.mark.parametrize("source", RECIPES)
def test_a_replay_follows_regularizers_and_optimizers(run, source, driver):
    check(run, source, driver, replays=True)


@pytest.mark.parametrize("driver", [in_a_loop, under_attach])
def test_a_model_may_read_the_epoch_of_its_attachment(run, driver):
    check(run, "f = lambda self, h: h / (1 + active.epoch)", driver, replays=False)


@pytest.mark.parametrize("step", ["epoch", "batch"])
@pytest.mark.parametrize("value", ['optimizer.param_groups[0]["lr"]', "scheduler.last_epoch"])
def test_a_model_may_read_what_a_scheduler_changes(run, value, step):
    def driver(program, x, y):
        program.scheduler = tinyreg.optim.lr_scheduler.StepLR(program.optimizer, 1, 0.9)
        options = {"loss": program.criterion, "optimizer": program.optimizer, "batch_size": 4}
        options |= {"scheduler": program.scheduler, "scheduler_step": step, "progress": False}
        tinyreg.fit(program.net, (x, y), epochs=EPOCHS, **options)
        return "replayed" in replayer_of(program.net).notes["fit"]

    check(run, f"f = lambda self, h: h / (1 + {value})", driver, replays=step == "epoch")


WIDE_READERS = cases("""
# _modules
f = lambda self, h: sum(layer(h) for name, layer in self._modules.items())
# children
f = lambda self, h: sum(layer(h) for layer in self.children())
# parameters
f = lambda self, h: h + sum(weight.mean() for weight in self.parameters())
# vars
f = lambda self, h: vars(self)["first"](h)
# __dict__
f = lambda self, h: self.__dict__["first"](h)
# getattr
name = "first"; f = lambda self, h: getattr(self, name)(h)
# attrgetter
pick = operator.attrgetter; f = lambda self, h: pick("first")(self)(h)
# prefix of a setting's name
rest = "ast"; f = lambda self, h: getattr(self, f"l{rest}")(h)
# name of a setting
net.lr = 0.5; f = lambda self, h: h * self.lr
""")
RATE_READERS = cases("""
# global
f = lambda self, h: h * (1 + getattr(optimizer, names[0])[0][names[1]])
# attribute
def make_optimizer(weights): net.held = torch.optim.SGD(weights, lr=0.05); return net.held
f = lambda self, h: h * (1 + vars(getattr(self, names[2]))[names[0]][0][names[1]])
# group
def make_optimizer(weights):
    global group; made = torch.optim.SGD(weights, lr=0.05); group = made.param_groups[0]
    return made
f = lambda self, h: h * (1 + group["lr"])
# hook
def shrink(given, *_): net.last.bias.detach().mul_(1 - getattr(given, names[0])[0][names[1]])
def make_optimizer(weights):
    made = torch.optim.SGD(weights, lr=0.05); made.register_step_post_hook(shrink)
    return made
# subclass
class Shrinking(torch.optim.SGD):
    def step(self):
        super().step(); net.last.bias.detach().mul_(1 - getattr(self, names[0])[0][names[1]])
make_optimizer = lambda weights: Shrinking(weights, lr=0.05)
# patch
def step(self, original=torch.optim.SGD.step):
    original(self); net.last.bias.detach().mul_(1 - getattr(self, names[0])[0][names[1]])
patch(torch.optim.SGD, "step", step)
""")
SCHEDULED_EPOCHS = 8


def scheduled_driver(how):
    """The learning rate changes in each epoch. It notes the fewest replays of any part."""

    def driver(program, x, y):
        net, optimizer, criterion = program.net, program.optimizer, program.criterion
        scheduler = tinyreg.optim.lr_scheduler.StepLR(optimizer, 1, 0.9)
        recipe = [] if how == "loop" else [tinyreg.regularizers.WeightDecay(0.1)]
        if how == "fit":
            options = {"loss": criterion, "optimizer": optimizer, "scheduler": scheduler}
            options |= {"epochs": SCHEDULED_EPOCHS, "batch_size": 4, "progress": False}
            tinyreg.fit(net, (x, y), regularizers=recipe, **options)
            counts = re.findall(r"replayed (\d+)", replayer_of(net).notes["fit"])
            driver.replays = sum(map(int, counts))
            return
        with tinyreg.regularizers.attach(net, optimizer, recipe) as active:
            for _ in range(SCHEDULED_EPOCHS):
                for rows, targets in zip(x.split(4), y.split(4), strict=True):
                    optimizer.zero_grad()
                    loss = active.loss(criterion, rows, targets) if recipe else None
                    (criterion(net(rows), targets) if loss is None else loss).backward()
                    optimizer.step()
                scheduler.step()
                active.end_epoch()
        attached = [active.replayers[name] for name in ("loss", "step") if recipe]
        driver.replays = min(p.replays for p in attached or map(replayer_of, (net, optimizer)))

    return driver


@pytest.mark.parametrize("how", ["loop", "attach", "fit"])
@pytest.mark.parametrize("source", WIDE_READERS)
def test_a_scheduler_outdates_no_recording_of_a_model_that_cannot_see_it(run, source, how):
    observed, _, explanation = run(source, driver := scheduled_driver(how))
    assert driver.replays >= (SCHEDULED_EPOCHS - 1) * BATCHES, explanation
    assert observed == run(source, driver, capture=False)[0]


@pytest.mark.parametrize("how", ["loop", "attach", "fit"])
@pytest.mark.parametrize("source", RATE_READERS)
def test_code_that_can_reach_the_optimizer_follows_its_rate(run, source, how):
    source += '\nnames = "param_groups", "lr", "held"'
    driver = scheduled_driver(how)
    assert run(source, driver)[0] == run(source, driver, capture=False)[0]


@pytest.mark.parametrize("how", ["loop", "attach", "fit"])
def test_explain_names_what_outdates_the_recordings(run, how):
    source = 'f = lambda self, h: h * (1 + optimizer.param_groups[0]["lr"])'
    assert "param_groups.0.lr keeps changing" in run(source, scheduled_driver(how))[2]


def test_fit_follows_an_optimizer_without_a_base_class(run):
    source = """
class Plain:
    def __init__(self, weights): self.param_groups = [dict(params=list(weights), lr=0.05)]
    def zero_grad(self): net.zero_grad()
    def step(self):
        for p in self.param_groups[0]["params"]: p.detach().sub_(p.grad * k[0])
k, make_optimizer = [0.05], Plain
def late(net): k[0] = 0.2"""
    check(run, source, in_fit, replays=True)


def test_a_module_without_tensors_follows_a_patch_of_their_class(monkeypatch):
    class Net(nn.Module):
        def forward(self, x):
            return x.abs().square().tanh()

    net, x, gain = Net(), tinyreg.ones(1), [1.0]
    monkeypatch.setattr(tinyreg.Tensor, "tanh", lambda x: x * gain[0])
    for _ in range(40):
        net(x)
    assert replayer_of(net).replays
    gain[0] = 2.0
    assert net(x).item() == 2


def test_the_class_of_an_input_counts():
    class Counted(tinyreg.Tensor):
        def tanh(self):
            calls.append(1)
            return super().tanh()

    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x.tanh()).exp().sin()

    net, x, calls = Net(2, 2), tinyreg.ones(1, 2), []
    x.__class__ = Counted
    for _ in range(40):
        net(x)
    assert len(calls) == 40


@pytest.mark.parametrize(("change", "replays"), [("", True), ("net.k += 1; ", False)])
def test_predict_replays_a_model_that_does_not_change(run, change, replays):
    def driver(program, x, y):
        program.scores = tinyreg.predict(program.net, x, batch_size=2).tolist()
        return "replayed" in replayer_of(program.net).notes["predict"]

    check(run, f"net.k = 1\ndef f(self, h): {change}return h * self.k", driver, replays)


def test_a_bound_method_as_an_argument_counts_with_its_object():
    class Gain:
        def __init__(self, k):
            self.k = k

        def apply(self, x):
            return x * self.k

    class Net(nn.Module):
        def forward(self, x, function):
            return function(x.abs().square().sqrt())

    net, x, gains = Net(), tinyreg.ones(1), list(map(Gain, range(60)))
    assert [net(x, gain.apply).item() for gain in gains] == list(range(60))


@pytest.mark.parametrize("make", [np.float64, lambda k: range(k, k + 1), lambda k: frozenset([k])])
def test_a_new_argument_at_the_address_of_an_old_one_is_another(make):
    class Net(nn.Module):
        def forward(self, x, k):
            return x.tanh().exp().sin() * 0 + float(k if np.isscalar(k) else min(k))

    net, x = Net(), tinyreg.ones(1)
    assert [net(x, make(k)).item() for k in range(60)] == list(range(60))


def test_built_in_parts_are_not_taken_for_the_users_code():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout(), nn.LSTM(2, 2))
    optimizer = tinyreg.optim.Adam(model.parameters())
    world = World({"model": model, "optimizer": optimizer, "loss": nn.MSELoss()})
    assert not (world.has_users_code or world.obstacle)


def test_a_debugger_sees_every_call():
    class Net(nn.Module):
        def forward(self, x):
            return x.tanh().exp().sin()

    net, x, calls, before = Net(), tinyreg.ones(3), [], sys.gettrace()
    for _ in range(40):
        net(x)
    assert replayer_of(net).replays
    sys.settrace(lambda frame, *event: calls.append(frame.f_code))
    try:
        net(x)
    finally:
        sys.settrace(before)
    assert Net.forward.__code__ in calls


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("f = lambda self, h: print() or h", "self.forward.f uses print, which may have effects"),
        ("k = np.ones(1); f = lambda self, h: h * len(k)", "self.forward.f.k is of type ndarray"),
        ("net.n = 0\ndef f(self, h): self.n += 1; return h", "the step changes self.n"),
    ],
)
def test_explain_names_the_obstacle(run, source, reason):
    assert reason in run(source, in_a_loop)[2]
