"""`python -m tinyreg`, and the names that only PyTorch scripts need."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

import tinyreg
from tests.table.rows import assert_close, flat
from tinyreg import nn
from tinyreg.compat.aliases import Version

ROOT = str(Path(tinyreg.__file__).parents[1])


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder where `app/script.py` holds the source."""
    (tmp_path / "app").mkdir()

    def run(source, *arguments):
        for name in ("script.py", "__main__.py"):
            (tmp_path / "app" / name).write_text(textwrap.dedent(source))
        environment = os.environ | {"PYTHONPATH": ROOT, "MPLBACKEND": "Agg"}
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env=environment
        )

    return run


@pytest.fixture
def passes(python):
    def check(source):
        done = python(textwrap.dedent(source) + "print('done')", "-m", "tinyreg", "app/script.py")
        assert done.returncode == 0 and done.stdout.endswith("done\n"), done.stderr

    return check


SURROUNDINGS = """
    import atexit, sys
    print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name)
    print(sys.modules["__main__"].__dict__ is globals())
    atexit.register(lambda: print(sys.modules["__main__"].__file__, sys.argv))
    sys.exit(3)
"""


@pytest.mark.parametrize(
    "source, command",
    [
        (SURROUNDINGS, "app/script.py -m --help"),
        (SURROUNDINGS, "-m app.script one"),
        (SURROUNDINGS, "app one"),
        ("def fail(): raise KeyError(1)\nfail()", "app/script.py"),
        ("def fail(): raise KeyError(1)\nfail()", "-m app.script"),
        ("raise KeyboardInterrupt", "app/script.py"),
        ("x = (", "app/script.py"),
        ("", "-m absent"),
    ],
)
def test_a_script_sees_and_reports_what_it_would_under_python(python, source, command):
    ours, plain = (
        python(source, "-m", "tinyreg", *command.split()),
        python(source, *command.split()),
    )
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        plain.returncode,
        plain.stdout,
        plain.stderr,
    )


@pytest.mark.parametrize("arguments, said", [([], "usage"), (["absent.py"], "absent.py")])
def test_a_bad_command_line_is_explained(python, arguments, said):
    done = python("", "-m", "tinyreg", *arguments)
    assert done.returncode == 2 and said in done.stderr


def test_every_form_of_import_gives_tinyregs_own_modules(passes):
    passes("""
        import importlib, sys
        import torch.nn.functional as F, torch.backends.cudnn as cudnn, torch.utils.data, tinyreg
        from torch import nn
        from torch.autograd.variable import Variable
        from torch.cuda.amp import GradScaler
        from torch.distributions.normal import Normal
        from torch.nn.modules.batchnorm import _BatchNorm
        from torch.nn.utils.rnn import pad_sequence
        from torch.optim.adamw import AdamW
        from torch.utils.data.dataloader import DataLoader
        from torch.utils.data.sampler import SubsetRandomSampler

        assert torch is tinyreg and F is tinyreg.nn.functional and cudnn is torch.backends.cudnn
        assert importlib.import_module("torch.optim") is tinyreg.optim
        assert (F.__name__, F.__spec__.name) == ("tinyreg.nn.functional",) * 2
        assert AdamW is tinyreg.optim.AdamW and isinstance(nn.BatchNorm2d(1), _BatchNorm)
        assert torch.__version__ >= "2.2" and int(torch.__version__.split(".")[0]) == 2
        exec("import random; from torch import *; assert random.choice([tanh])", {})
        for name, module in sys.modules.items():
            assert name.split(".")[0] != "torch" or module.__name__.startswith("tinyreg"), name
        for name in ("torch.fft", "torch.nn.init.absent", "torch.utils.benchmark", "torch.zeros"):
            try:
                importlib.import_module(name)
            except ModuleNotFoundError as error:
                assert "tinyreg has no" in str(error)
            else:
                raise AssertionError(name)
    """)


def test_modules_for_other_machines_import_and_refuse_on_use(passes):
    passes("""
        import pytest, torch.onnx, torch.multiprocessing as mp, torch.utils.data.distributed
        from torch.nn.parallel import DistributedDataParallel
        from torch.distributions.utils import broadcast_all

        torch.multiprocessing.set_sharing_strategy("file_system")
        assert not torch.onnx.is_in_onnx_export() and broadcast_all(1.0, 2.0)[1] == 2
        assert mp.cpu_count() and torch.onnx.export.__module__ == "tinyreg.onnx"
        with pytest.raises(NotImplementedError, match="tinyreg has no nn.parallel.Distributed"):
            DistributedDataParallel(torch.nn.Identity())
    """)


def test_torchvision_has_transforms_and_refuses_the_rest_on_use(passes):
    passes("""
        import pytest, tinyreg, torchvision.transforms.functional as TF
        from torchvision import datasets, transforms
        from torchvision.models.resnet import resnet18
        from torchvision.transforms import v2

        assert transforms.Compose is v2.Compose is tinyreg.transforms.Compose
        for use in (datasets.Kinetics, resnet18, TF.ten_crop):
            with pytest.raises(NotImplementedError, match="tinyreg has no torchvision"):
                use("data")
        with pytest.raises(NotImplementedError, match="CelebA"):
            class Mine(datasets.CelebA): ...
    """)


def test_libraries_that_look_for_torch_take_tensors(passes):
    passes("""
        import torch, matplotlib.pyplot as plt, scipy.special, scipy.stats
        from sklearn import linear_model, metrics, model_selection, preprocessing

        x, y = torch.arange(16.0).reshape(8, 2), torch.tensor([0, 0, 0, 0, 1, 1, 1, 1])
        assert metrics.accuracy_score(y, y) == metrics.roc_auc_score(y, x[:, 0]) == 1
        assert metrics.confusion_matrix(y, y).tolist() == [[4, 0], [0, 4]]
        assert linear_model.LogisticRegression().fit(x, y).score(x, y) == 1
        assert preprocessing.StandardScaler().fit_transform(x).shape == (8, 2)
        part = model_selection.train_test_split(x, y, test_size=2, stratify=y)[1]
        assert isinstance(part, torch.Tensor) and part.shape == (2, 2)
        assert scipy.stats.pearsonr(x[:, 0], x[:, 1])[0] > 0.99
        assert scipy.special.softmax(x.numpy()).shape == (8, 2)
        assert plt.plot(y, x[:, 0])[0].get_xydata()[-1].tolist() == [1, 14]
        assert plt.imshow(x).get_array().shape == (8, 2)
        assert plt.hist(y, bins=2)[0].tolist() == [4, 4]
    """)


def test_worker_processes_get_tinyreg_too(passes):
    passes("""
        import multiprocessing, joblib, torch

        def name(_):
            return __import__("torch").__name__

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.map(name, [0]) == ["tinyreg"]
            assert joblib.Parallel(2)([joblib.delayed(name)(0)]) == ["tinyreg"]
    """)


@pytest.mark.parametrize(
    "module",
    [
        *(tinyreg, nn, nn.functional, nn.modules, tinyreg.optim, tinyreg.optim.swa_utils),
        *(tinyreg.func, tinyreg.special, tinyreg.cuda, tinyreg.backends.cudnn),
    ],
)
def test_a_missing_name_is_said_to_be_missing(module):
    assert not hasattr(module, "absent")
    with pytest.raises(AttributeError, match=r"tinyreg has no (\w+\.)*absent"):
        _ = module.absent


def test_versions_compare_by_number():
    version = Version("2.13.0+tinyreg.0.1.0")
    assert "2.2" < version < "10.0" and version >= (2, 13) and version == "2.13.0"


def test_there_is_no_gpu():
    for kind in (tinyreg.cuda, tinyreg.mps, tinyreg.accelerator, tinyreg.backends.mps):
        assert kind.is_available() is False
    tinyreg.set_default_device("cpu")
    assert tinyreg.get_default_device() == tinyreg.device("cpu")
    for refused in (tinyreg.cuda.get_device_name, tinyreg.set_default_device):
        with pytest.raises(RuntimeError, match="CPU only"):
            refused("cuda")


def test_compilers_return_what_they_are_given():
    model = nn.Linear(1, 1)
    assert tinyreg.compile(model, mode="max-autotune") is tinyreg.jit.script(model) is model
    assert tinyreg.compile(fullgraph=True)(len) is len


def test_a_mixed_precision_loop_warns_and_trains_in_full_precision():
    weight = nn.Parameter(tinyreg.ones(1))
    with pytest.warns(UserWarning, match="GradScaler is off"):
        scaler = tinyreg.amp.GradScaler()
    with pytest.warns(UserWarning, match="autocast is off"):
        block = tinyreg.autocast("cpu", dtype=tinyreg.bfloat16)
    with block:
        loss = (3 * weight).sum()
    scaler.scale(loss).backward()
    scaler.step(tinyreg.optim.SGD([weight], lr=1))
    scaler.update()
    assert weight.item() == -2 and loss.dtype is tinyreg.float32
    with pytest.raises(TypeError, match="bfloat16"):
        tinyreg.zeros(1, dtype=tinyreg.bfloat16)


def test_a_variable_is_a_detached_tensor():
    data = tinyreg.ones(2, requires_grad=True) * 2
    variable = tinyreg.autograd.Variable(data, requires_grad=True)
    assert variable.is_leaf and variable.requires_grad and variable.tolist() == [2, 2]
    assert isinstance(data, tinyreg.autograd.Variable)


def test_anomaly_detection_says_that_it_is_absent():
    with pytest.warns(UserWarning, match="no anomaly detection"):
        tinyreg.autograd.set_detect_anomaly(True)


def derivatives(T):
    functional, x, y = T.autograd.functional, T.tensor([0.5, 2.0]), T.tensor([[3.0]])

    def pair(a, b):
        return a.sin() * b, b * 2

    tracked = x.clone().requires_grad_()
    penalty = functional.jacobian(T.tanh, tracked, create_graph=True).square().sum()
    return (
        functional.jacobian(pair, (x, y)),
        functional.hessian(lambda a, b: (a.prod() * b).sum(), (x, y)),
        functional.hessian(T.sum, x),
        functional.vjp(T.exp, x, x),
        functional.jvp(pair, (x, y), (x, y)),
        T.autograd.grad(penalty, tracked),
    )


def averaged(rule, schedule):
    def run(T):
        swa, model = T.optim.swa_utils, T.nn.BatchNorm1d(2)
        optimizer = T.optim.SGD(model.parameters(), lr=0.1)
        average, scheduler = swa.AveragedModel(model, **rule(swa)), swa.SWALR(optimizer, *schedule)
        batches = [T.arange(6.0).reshape(3, 2) ** power for power in (1, 2, 0.5, 1, 2)]
        for batch in batches:
            model(batch)[0].sum().backward()
            optimizer.step()
            scheduler.step()
            average.update_parameters(model)
        before = [value.clone() for value in average.state_dict().values()]
        swa.update_bn(batches, average)
        return before, list(average.state_dict().values())

    return run


@pytest.mark.parametrize(
    "run",
    [
        derivatives,
        averaged(lambda swa: {}, (0.02, 3)),
        averaged(lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.5)}, (0.3, 0)),
        averaged(lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7)}, (0.3, 2, "linear")),
    ],
)
def test_utilities_give_pytorchs_results(run):
    for ours, theirs in zip(flat(run(tinyreg)), flat(run(torch)), strict=True):
        assert_close(ours, theirs, ours.detach().numpy().dtype)


def test_forked_draws_leave_no_trace():
    with tinyreg.random.fork_rng():
        inside = tinyreg.rand(3)
    assert tinyreg.equal(inside, tinyreg.rand(3))


def test_a_once_differentiable_function_refuses_a_second_derivative():
    class Double(tinyreg.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(tinyreg.autograd.function.once_differentiable(lambda ctx, g: g * 2))

    x = tinyreg.ones((), requires_grad=True)
    assert tinyreg.autograd.grad(tinyreg.utils.checkpoint.checkpoint(Double.apply, x), x)[0] == 2
    with pytest.raises(RuntimeError, match="once_differentiable"):
        tinyreg.autograd.grad(Double.apply(x), x, create_graph=True)


def test_assert_close_allows_rounding_and_nothing_else():
    x = tinyreg.ones(2)
    tinyreg.testing.assert_close({"a": [x, 1.0]}, {"a": [x + 1e-6, 1.0]})
    for other in ({"a": x + 1e-3}, {"a": x.double()}, {"a": x[:1]}, {"b": x}):
        with pytest.raises(AssertionError):
            tinyreg.testing.assert_close({"a": x}, other)
