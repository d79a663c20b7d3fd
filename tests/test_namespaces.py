"""Public names are real: editors find them without running tinyreg, and nothing patches them in."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import tinyreg
from tinyreg.serialization.old_paths import OLD_PATHS

ROOT = Path(tinyreg.__file__).parents[1]
NAMES = {
    "tinyreg": "func random special testing vmap conv2d dropout spmm relu_ _foreach_add_ cuda",
    "tinyreg.autograd": "functional Variable detect_anomaly set_detect_anomaly",
    "tinyreg.autograd.function": "once_differentiable",
    "tinyreg.autograd.functional": "jacobian hessian vjp jvp hvp vhp",
    "tinyreg.func": "functional_call grad grad_and_value vmap",
    "tinyreg.nn": "modules",
    "tinyreg.nn.modules": "Module Linear batchnorm _BatchNorm _ConvNd _Loss _pair",
    "tinyreg.optim": "swa_utils",
    "tinyreg.optim.swa_utils": "AveragedModel SWALR update_bn get_ema_avg_fn",
    "tinyreg.random": "fork_rng manual_seed get_rng_state",
    "tinyreg.special": "expit gammaln erf logit",
    "tinyreg.testing": "assert_close",
    "tinyreg.utils": "checkpoint",
    "tinyreg.utils.checkpoint": "checkpoint",
}


def statements(module):
    path = ROOT / module.replace(".", "/")
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        yield from node.body if isinstance(node, ast.If) else [node]


def names_in_source(module):
    """The names that a module's text defines or imports."""
    for node in statements(module):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            found = set(names_in_source(node.module))
            public = [name for name in found if not name.startswith("_")]
            yield from found.intersection(getattr(sys.modules[node.module], "__all__", public))
        elif isinstance(node, ast.ImportFrom):
            yield from (alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.Assign):
            parts = (part for target in node.targets for part in ast.walk(target))
            yield from (part.id for part in parts if isinstance(part, ast.Name))


@pytest.mark.parametrize("module", NAMES)
def test_a_reader_of_the_source_finds_the_names(module):
    wanted, found = set(NAMES[module].split()), set(names_in_source(module))
    assert not wanted - found
    assert not wanted - set(vars(importlib.import_module(module)))
    assert "__getattr__" not in found  # with one, a type checker would accept any name


PATCHES = """
import importlib.util, pkgutil, sys

# Load everything below compat, without running the package's own __init__.py.
spec = importlib.util.find_spec("tinyreg")
package = sys.modules["tinyreg"] = importlib.util.module_from_spec(spec)
for part in pkgutil.iter_modules(package.__path__):
    if part.name not in ("__main__", "compat", "sklearn"):
        importlib.import_module(f"tinyreg.{part.name}")
assert "tinyreg.compat" not in sys.modules
before = {m: dict(vars(m)) for name, m in sys.modules.items() if name.startswith("tinyreg.")}

spec.loader.exec_module(package)
import tinyreg.compat.runner

for module, old in before.items():
    for name, value in vars(module).items():
        path = f"{module.__name__}.{name}"
        is_own_file = sys.modules.get(path) is value and hasattr(value, "__file__")
        if not is_own_file and (name not in old or old[name] is not value):
            print(path)
"""


def test_importing_compat_binds_no_name_in_the_modules_below_it():
    done = subprocess.run([sys.executable, "-c", PATCHES], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    # The one exception: `pickle.load` asks a file of an old release for the names that it held.
    for_pickles = {f"tinyreg.{file}.__getattr__" for files in OLD_PATHS.values() for file in files}
    assert not set(done.stdout.split()) - for_pickles
