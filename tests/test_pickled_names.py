"""New pickles name only places that never move, and every old path leads to one."""

import dataclasses
import importlib
import inspect
import io
import pickle
import pkgutil
import pydoc
import subprocess
import sys
import typing

import pytest
from joblib.externals.loky.backend.reduction import dumps as dumps_for_workers

import tinyreg
from tests.pickled_objects import KINDS, pickled
from tests.test_pickles import objects
from tinyreg import nn
from tinyreg import regularizers as reg
from tinyreg.compat.pickles import PUBLIC
from tinyreg.serialization import homes
from tinyreg.serialization.old_paths import OLD_PATHS
from tinyreg.serialization.old_pickles import entries

HOMES = [*PUBLIC, "tinyreg.sklearn", "tinyreg._pickled"]
OLD = [entry for release in OLD_PATHS for entry in entries(release)]


def unstable_names(content):
    """The names in a pickle that a move or a renaming could break. List them in `_pickled`."""
    found = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name.partition(".")[0]))
            return super().find_class(module, name)

    Reader(io.BytesIO(content)).load()
    kept = {place for *_, place in OLD}
    return [
        f"{module}.{name}"
        for module, name in found
        if module.startswith("tinyreg")
        and not (module in HOMES and (is_exported(module, name) or f"{module}.{name}" in kept))
    ]


def is_exported(module, name):
    return name[0] != "_" or name in getattr(sys.modules[module], "__all__", ())


def public_values():
    """What the homes export or define, and the methods of those classes."""
    found = []
    for module in map(sys.modules.get, HOMES):
        own = [v for k, v in vars(module).items() if k[0] != "_" and is_defined_in(module, v)]
        found += [*homes.exports(module).values(), *own]
    classes = [value for value in found if isinstance(value, type)]
    members = [getattr(c, name, None) for c in classes for name in vars(c) if name[0] != "_"]
    for root in (tinyreg.Tensor, nn.Module):  # most of their methods come from mixins
        members += [getattr(root, name) for name in dir(root) if name[0] != "_"]
    ours = [m for m in members if inspect.isfunction(m) and m.__module__.startswith("tinyreg")]
    return list(dict.fromkeys(found + ours))


def is_defined_in(module, value):
    is_code = inspect.isfunction(value) or inspect.isclass(value)
    return is_code and value.__module__ == module.__name__


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_every_public_class_and_function_pickles_by_its_public_name(protocol):
    values = public_values()
    assert {nn.Linear, nn.functional.relu, tinyreg.Tensor.add_, reg.Dropout} <= set(values)
    content = pickle.dumps(values, protocol)
    assert pickle.loads(content) == values
    assert not unstable_names(content)


@pytest.mark.parametrize("kind", KINDS)
def test_objects_name_no_inner_file(kind):
    assert not unstable_names(pickled(kind))


def test_runs_studies_and_estimators_name_no_inner_file():
    assert not unstable_names(pickle.dumps(objects()))


def test_an_inner_name_is_noticed():
    content = pickle.dumps(homes.Home)
    assert unstable_names(content) == ["tinyreg.serialization.homes.Home"]


def test_every_old_path_leads_to_its_place():
    for module, name, place in OLD:
        found = pickle.loads(f"c{module}\n{name}\n.".encode())
        assert found is pkgutil.resolve_name(place), (module, name)


def test_an_old_file_does_not_replace_a_name_of_its_package():
    check = (
        "import sys, tinyreg.sklearn\n"
        "for name in sys.argv[1:]:\n"
        "    package, _, file = name.rpartition('.')\n"
        "    assert vars(sys.modules[package]).get(file) is sys.modules.get(name), name"
    )
    subprocess.run([sys.executable, "-c", check, *{module for module, *_ in OLD}], check=True)


def test_an_old_file_answers_only_for_its_own_names():
    stopping = importlib.import_module("tinyreg.regularizers.stopping")
    assert stopping.EarlyStopping is reg.EarlyStopping
    assert not hasattr(stopping, "Dropout")


def test_public_classes_can_still_be_read():
    assert inspect.getsource(nn.Linear).startswith("class Linear(")
    assert "def cross_entropy(" in inspect.getsource(nn.functional.cross_entropy)
    assert "class Linear(" in pydoc.plain(pydoc.render_doc(nn.Linear))
    assert repr(nn.Linear) == "<class 'tinyreg.nn.Linear'>"
    records = [value for value in public_values() if dataclasses.is_dataclass(value)]
    assert records
    for kind in records:
        assert inspect.getmodule(kind).__name__ == getattr(kind.__module__, "file", kind.__module__)
    assert typing.get_type_hints(reg.Dropout).keys() >= reg.Dropout.__annotations__.keys()


def test_cloudpickle_sends_classes_by_name():
    content = bytes(dumps_for_workers([nn.Linear, nn.functional.relu, lambda: nn.ReLU]))
    kind, function, local = pickle.loads(content)
    assert (kind, function, local()) == (nn.Linear, nn.functional.relu, nn.ReLU)
