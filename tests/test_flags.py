"""Every public option that is on or off refuses text, which Python would take for true."""

import inspect

import numpy as np
import pytest

import tinyreg as T
from tinyreg import nn
from tinyreg._arguments import FLAG_ANNOTATIONS
from tinyreg.nn import functional as F
from tinyreg.nn.functional.reduction import Flag
from tinyreg.utils.data import DataLoader, TensorDataset

NAMESPACES = [
    *(T.ops.public, T.Tensor, T.linalg, T.autograd, nn, F, nn.Module, nn.utils, nn.utils.rnn),
    *(T.optim, T.optim.Optimizer, T.optim.lr_scheduler, T.transforms, T.utils.data),
]
# Hints that change nothing in tinyreg, whatever their value.
IDLE = {"foreach", "non_blocking", "sparse", "stable", "sorted"}
RANKS = {"1d": (2, 3, 4), "2d": (2, 3, 4, 4), "3d": (2, 3, 4, 4, 4)}


def is_stub(value):
    """A stub has no effect."""
    is_code = inspect.isfunction(value) or inspect.isclass(value)
    return is_code and inspect.getfile(inspect.unwrap(value)).endswith("stubs.py")


def public_flags():
    seen = set()
    for namespace in NAMESPACES:
        for name, function in vars(namespace).items():
            home = str(getattr(function, "__module__", ""))
            is_ours = "tinyreg" in home and not is_stub(function)
            if name[0] == "_" or not callable(function) or not is_ours or function in seen:
                continue
            seen.add(function)
            if isinstance(function, type) and issubclass(function, Exception | tuple):
                continue
            for option in inspect.signature(function).parameters.values():
                kind = getattr(option.annotation, "type", option.annotation)  # of an InitVar
                is_flag = kind in (*FLAG_ANNOTATIONS, Flag) or type(option.default) is bool
                if is_flag and option.name not in IDLE:
                    label = f"{namespace.__name__}.{name}-{option.name}"
                    yield pytest.param(namespace, name, option.name, id=label)


def needed_arguments(namespace, name):
    """Values that carry a call as far as its flags. Constructors check those first of all."""
    x = T.rand(RANKS.get(name[-2:], (3, 3)), requires_grad=name == "backward")
    owners = {nn.Module: nn.Linear(1, 1), T.optim.Optimizer: T.optim.SGD([T.ones(1)])}
    scalar = x.sum()
    special = {
        "backward": {"self": scalar, "tensors": scalar},
        "embedding": {"input": T.arange(3)},
        "cross_entropy": {"target": T.arange(3)},
        "nll_loss": {"target": T.arange(3)},
        "multi_margin_loss": {"target": T.arange(3)},
        "multilabel_margin_loss": {"target": T.zeros(3, 3).long()},
        "cosine_embedding_loss": {"target": T.ones(3)},
        "clip_grad_norm_": {"parameters": [nn.Parameter(x)]},
        "get_total_norm": {"tensors": [x]},
        "scatter_reduce_": {"index": T.zeros(3, 3).long(), "reduce": "sum"},
    }.get(name, {})
    if name == "clip_grad_norm_":
        special["parameters"][0].grad = x
    numbers = ("dim", "k", "q", "kernel_size", "output_size", "threshold", "value", "max_norm")
    numbers += ("batch_size", "num_samples")
    values = {"self": owners.get(namespace, x)} | dict.fromkeys(numbers, 1) | special
    return [
        values.get(option.name, x)
        for option in inspect.signature(getattr(namespace, name)).parameters.values()
        if option.default is option.empty and option.kind is option.POSITIONAL_OR_KEYWORD
    ]


@pytest.mark.parametrize(("namespace", "name", "option"), list(public_flags()))
def test_text_is_refused(namespace, name, option):
    function, arguments = getattr(namespace, name), needed_arguments(namespace, name)
    names = list(inspect.signature(function).parameters)
    options = {"training": True} if "training" in names and option != "training" else {}
    options |= {"dim": 0} if name == "median" else {}
    if option in names[: len(arguments)]:
        arguments[names.index(option)] = "False"
    else:
        options[option] = "False"
    with pytest.raises((TypeError, ValueError), match="'False'"):
        result = function(*arguments, **options)
        if inspect.isgenerator(result):
            list(result)


@pytest.mark.parametrize(
    "text",
    [
        'nn.LSTM(2, 3, batch_first="False")',
        "nn.LSTM(2, 3, 1, 0.5)",  # a dropout rate in the place of `bias`
        'nn.Conv2d(1, 1, 1, bias="no")',
        'nn.Linear(2, 3, np.str_("False"))',
        "nn.Linear(2, 3, nn.ReLU())",
        'nn.MSELoss("sum")',
        'nn.Embedding.from_pretrained(x, "False")',
        'nn.MultiheadAttention(2, 1)(x, x, x, need_weights="False")',
        'nn.TransformerEncoderLayer(2, 1)(x, is_causal="False")',
        'T.optim.SGD([{"params": [x], "maximize": "False"}])',
        'T.zeros(2, requires_grad="False")',
        'T.ones(99, 99).amax(0, "False")',
        'T.ones(99, 99).any(0, "False")',
        'T.ones(99, 99).argmax(0, "False")',
        'T.var_mean(x, 0, "False")',
        'x.sum(axis=0, keepdims="False")',
        'setattr(x, "requires_grad", "False")',
    ],
)
def test_wrong_flags_are_refused_on_every_way_in(text):
    with pytest.raises(TypeError, match="must be True or False"):
        eval(text, globals(), {"x": T.ones(2, 2)})


@pytest.mark.parametrize("on", [1, np.True_, np.int64(1), T.tensor(True)], ids=repr)
def test_what_scripts_pass_for_true(on):
    x = T.ones(2, 3)
    assert nn.GRU(3, 4, batch_first=on, bidirectional=on)(x[None])[1].shape == (2, 1, 4)
    assert x.sum(0, on).shape == x.amax(0, on).shape == x.argmax(0, on).shape == (1, 3)
    assert not F.dropout(x, 1.0, on).any()
    assert len(DataLoader(TensorDataset(T.ones(5)), 2, drop_last=on)) == 2


@pytest.mark.parametrize("off", [0, np.False_, None, T.tensor(False)], ids=repr)
def test_what_scripts_pass_for_false(off):
    x = T.ones(2, 3)
    assert nn.Linear(3, 4, off).bias is None
    assert x.sum(0, off).shape == x.amax(0, off).shape == x.argmax(0, off).shape == (3,)
    assert F.dropout(x, 1.0, off) is x
    assert next(iter(DataLoader(T.arange(99), 99, shuffle=off))).equal(T.arange(99))


def test_a_width_in_the_place_of_inplace_does_no_harm():
    assert nn.ReLU(64)(T.tensor([-1.0, 2.0])).tolist() == [0, 2]


@pytest.mark.parametrize("option", ["capture", "progress"])
@pytest.mark.parametrize(
    "text",
    [
        "T.select(make, data, candidates=[], **training)",
        "T.search(make, data, **options)",
        "T.path(make, data, regularizer=T.regularizers.L2, strengths=[1], **training)",
        "T.learning_curve(make, data, **training)",
        "T.bias_variance(make, data, validation=data, **training)",
        "T.bias_variance_path(make, data, validation=data, regularizer=T.regularizers.L2, "
        "strengths=[1], **training)",
    ],
)
def test_studies_refuse_text(text, option):
    options = {"loss": nn.MSELoss(), "epochs": 1, option: "False"}
    names = {"make": lambda: nn.Linear(2, 2), "data": (T.rand(9, 2), T.rand(9, 2))}
    names |= {"options": options, "training": options | {"optimizer": T.optim.SGD}}
    with pytest.raises(TypeError, match=f"{option} must be True or False"):
        eval(text, globals(), names)


@pytest.mark.parametrize(
    "text",
    [
        'T.search(nn.ReLU, (x, x), loss=F.mse_loss, scoring=F.l1_loss, maximize="False")',
        'T.predict(nn.ReLU(), iter([x]), capture="False")',
        'T.evaluate(nn.ReLU(), [(x, x)], loss=F.mse_loss, metrics={"a": F.l1_loss}, capture="no")',
    ],
)
def test_scoring_and_prediction_refuse_text(text):
    with pytest.raises(TypeError, match="must be True or False"):
        eval(text, globals(), {"x": T.ones(9, 2)})
