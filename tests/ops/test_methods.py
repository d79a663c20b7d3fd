"""`Tensor` inherits its methods from the files of the ops."""

import inspect
import sys

import torch

import tinyreg
from tinyreg import Tensor
from tinyreg.ops import public


def test_every_op_is_a_method_if_pytorchs_is():
    ops = {
        name
        for namespace in (public, tinyreg)
        for name, value in vars(namespace).items()
        if inspect.isfunction(value) and not name.startswith("_") and hasattr(torch.Tensor, name)
    }
    assert len(ops) > 150 and sorted(ops.difference(dir(Tensor))) == []


def test_tensor_inherits_every_class_of_methods():
    modules = [module for name, module in sys.modules.items() if name.startswith("tinyreg.ops.")]
    classes = {module.TensorMethods for module in modules if "TensorMethods" in vars(module)}
    assert classes and classes <= set(Tensor.__bases__)


def test_no_method_is_defined_twice():
    names = [name for kind in Tensor.__mro__ for name in vars(kind) if not name.startswith("_")]
    assert len(names) == len(set(names))


def test_every_method_has_a_docstring():
    methods = dict(inspect.getmembers(Tensor, inspect.isfunction))
    assert "sum" in methods
    assert not [name for name, method in methods.items() if name[0] != "_" and not method.__doc__]
