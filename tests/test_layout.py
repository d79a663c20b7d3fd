"""Rules for the package as a whole."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tinyreg

PACKAGE = Path(tinyreg.__file__).parent
# From the top down: each may import only those after it.
LAYERS = """__main__ __init__ compat onnx vision _pickled sklearn selection training regularizers
transforms optim func nn utils distributions serialization testing sparse special random
autograd.functional _tensor linalg replay ops autograd reach tape kernels jit _absent
_arguments _masks _nested _ranges""".split()  # noqa: SIM905


def imports(node):
    """The modules that some code imports when it runs."""
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def depth(module):
    """The position in LAYERS of the innermost package or file that holds a module."""
    holders = [layer for layer in LAYERS if f"{module}.".startswith(f"tinyreg.{layer}.")]
    return LAYERS.index(max(holders, key=len))


def test_imports_point_down():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        own = depth(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
        for name in imports(ast.parse(path.read_text(encoding="utf-8"))):
            if name.split(".")[0] == "torch" or (name.startswith("tinyreg.") and depth(name) < own):
                wrong.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert not wrong


def test_kernels_import_one_another_in_the_one_way_that_their_cache_follows():
    paths = [path for name in ("kernels", "jit") for path in (PACKAGE / name).rglob("*.py")]
    assert paths
    for path in paths:
        lines = re.findall(r"^ *(?:from|import) (?:tinyreg|\.).*", path.read_text("utf-8"), re.M)
        assert all(re.match(r"from tinyreg(\.\w+)+ import ", line) for line in lines), path


def test_no_helper_returns_memory_from_its_own_stack():
    results = {
        f"{path.name}: {node.name}": ast.unparse(node.returns)
        for path in PACKAGE.rglob("*.py")
        if "scratch(" in (source := path.read_text(encoding="utf-8"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef) and "scratch(" in ast.unparse(node.body)
    }
    assert results and not [name for name, kind in results.items() if kind not in ("None", "int")]


def test_importing_tinyreg_loads_nothing_heavy():
    heavy = {"torch", "sklearn", "matplotlib", "pandas", "PIL", "joblib", "tqdm", "scipy.special"}
    code = f"import sys, tinyreg; print(*{heavy} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not done.stdout.split()


@pytest.mark.parametrize(
    "namespace",
    [
        *(tinyreg, tinyreg.Tensor, tinyreg.autograd, tinyreg.distributions),
        *(tinyreg.nn, tinyreg.nn.functional, tinyreg.nn.init, tinyreg.nn.Module),
        *(tinyreg.optim, tinyreg.optim.lr_scheduler, tinyreg.regularizers, tinyreg.transforms),
        tinyreg.utils.data,
    ],
    ids=lambda namespace: namespace.__name__,
)
def test_every_public_name_has_a_docstring(namespace):
    public = {name: value for name, value in vars(namespace).items() if not name.startswith("_")}
    ours = {
        name: value
        for name, value in public.items()
        if (inspect.isfunction(value) or inspect.isclass(value)) and "tinyreg" in value.__module__
    }
    assert ours and not [name for name, value in ours.items() if not value.__doc__]
