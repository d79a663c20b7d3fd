"""`Module`: a tree of layers, parameters and buffers.

Members are ordinary attributes and nothing else, so reading one costs nothing extra.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinyreg._arguments import checks_flags, flag
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.modes import no_grad
from tinyreg.nn import members, printing, state
from tinyreg.nn.calling import Hookable
from tinyreg.nn.members import Buffers, Children, Parameters, converted
from tinyreg.nn.parameter import Parameter
from tinyreg.ops.base import dtypes


class Module(Hookable):
    """The base of every layer and model. Subclasses define `forward`."""

    # Who set `training`: "user" if `train` or `eval` was called on this module itself, "fit" if
    # `fit` did, and None if the mode is the default or came from a parent.
    _mode_set_by: str | None = None
    # These three are replaced and never edited, so that modules can share the empty defaults.
    _buffer_names: dict[str, bool] = {}  # each buffer's name, and whether it is persistent
    _parameter_names: frozenset[str] = frozenset()  # parameters set to None or a plain tensor
    _module_names: frozenset[str] = frozenset()  # those that hold None
    _shown: str | None = ""  # the settings that `repr` always shows: see `printing.settings`

    # See `replay.world`.
    _reads_only_members = True
    _unread_in_steps = (
        *("train", "eval", "extra_repr", "reset_parameters", "state_dict", "load_state_dict"),
        *("apply", "_apply", "to", "cuda", "cpu", "_mode_set_by", "_loaded"),
    )

    _modules, _parameters, _buffers = property(Children), property(Parameters), property(Buffers)

    def __init__(self) -> None:
        pass

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = self.__dict__
        if isinstance(value, (Parameter, Module)):
            kind = Parameters if isinstance(value, Parameter) else Children
            if name in attributes and name not in kind(self):
                self._refuse_over_parameter(name, value)
                delattr(self, name)  # so that the new member comes last in the order
        elif isinstance(value, Tensor) and "_persistent" in vars(value):
            self.register_buffer(name, value, vars(value)["_persistent"])
        elif name in attributes and value is None:
            for kind in (Children, Parameters):
                if name in kind(self):
                    kind(self)[name] = None  # it stays registered, at the same position
        elif name in attributes:
            self._refuse_over_parameter(name, value)
            if isinstance(attributes[name], Module):
                Children(self).check(name, value)
            elif name in self._buffer_names:
                Buffers(self).check(name, value)
        object.__setattr__(self, name, value)

    def _refuse_over_parameter(self, name: str, value: Any) -> None:
        if not isinstance(value, Parameter) and Parameters(self).holds(name, vars(self)[name]):
            raise TypeError(
                f"cannot assign a {type(value).__name__} to the parameter '{name}': wrap it in "
                f"nn.Parameter, or keep the parameter and call {name}.copy_() under no_grad()"
            )

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        if name in self._buffer_names:
            self._buffer_names = {k: v for k, v in self._buffer_names.items() if k != name}
        if name in self._parameter_names:
            self._parameter_names -= {name}
        if name in self._module_names:
            self._module_names -= {name}

    def _member_names(self) -> set[str]:
        """The attributes that hold layers, parameters and buffers."""
        held = {k for k, v in self.__dict__.items() if isinstance(v, (Parameter, Module))}
        return held.union(self._buffer_names, self._parameter_names, self._module_names)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule under a name."""
        Children(self).register(name, module)

    register_module = add_module

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter under a name."""
        Parameters(self).register(name, param)

    @checks_flags
    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained. It is part of `state_dict()` if `persistent`."""
        Buffers(self).register(name, tensor)
        if self._buffer_names[name] != persistent:
            self._buffer_names = self._buffer_names | {name: persistent}

    def get_submodule(self, target: str) -> Module:
        """The submodule with this dotted name."""
        return members.find(self, target, Children) if target else self

    @checks_flags
    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a submodule at this dotted name. With `strict`, one must be there already."""
        if strict:
            self.get_submodule(target)
        path, _, name = target.rpartition(".")
        self.get_submodule(path).add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        return members.find(self, target, Parameters)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with this dotted name."""
        return members.find(self, target, Buffers)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each direct submodule once, with its name."""
        return members.named(self, Children, "", recurse=False, once=True)

    @checks_flags
    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, each once, with their dotted names."""
        return iter(members.walk(self, prefix, set() if memo is None else memo, remove_duplicate))

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its dotted name."""
        return members.named(self, Parameters, prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer once, with its dotted name."""
        return members.named(self, Buffers, prefix, recurse, remove_duplicate)

    def children(self) -> Iterator[Module]:
        """Each direct submodule once."""
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        """This module and all below it."""
        if type(self).named_modules is Module.named_modules:
            return iter(list(members.all_modules(self)))
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        if recurse is True and type(self).named_parameters is Module.named_parameters:
            yield from members.all_parameters(self)
        else:
            yield from (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module below this one, and then on this one."""
        for _, child in self.named_children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch this module and all below it to training, or to evaluation."""
        if type(mode) is not bool:
            raise ValueError(f"train() sets a mode, True or False, and was given {mode!r}")
        if not _called_by_parent(self):
            self.__dict__["_mode_set_by"] = "user"
        elif self._mode_set_by and mode != self.training:
            self.__dict__["_mode_set_by"] = None
        self.__dict__["training"] = mode
        for member in self.__dict__.values():
            if isinstance(member, Module):
                member.train(mode)
        return self

    def eval(self) -> Self:
        """Switch to evaluation: no dropout, and batch norm uses its running statistics."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget every parameter's gradient, or fill it with zeros."""
        set_to_none = set_to_none is True or flag(set_to_none, "set_to_none")
        for parameter in self.parameters():
            if set_to_none:
                parameter._grad = None
            elif parameter._grad is not None:
                parameter._grad.detach_().zero_()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Convert every tensor with `fn`. Subclasses override it for tensors of their own.

        Some overrides tell `to` from `double` by the name of `fn`, so each defines its own.
        """
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            members.replace_own(self, fn)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the floating-point parameters and buffers. The arguments are `Tensor.to`'s."""
        one, other = (wrap(np.empty(0, kind)).to(*args, **kwargs).dtype for kind in "fd")
        # Tensors of two different dtypes end up with the same one only if the arguments name a
        # dtype.
        return self._apply(lambda x: converted(x, one.numpy)) if one is other else self

    def type(self, dst_type: Any) -> Self:
        """Convert the floating-point parameters and buffers. Parameters keep their identity."""
        kind = wrap(np.empty(0)).type(dst_type)._array.dtype
        return self._apply(lambda x: converted(x, kind))

    def float(self) -> Self:
        """Convert to float32."""
        return self._apply(lambda x: converted(x, dtypes.float32.numpy))

    def double(self) -> Self:
        """Convert to float64."""
        return self._apply(lambda x: converted(x, dtypes.float64.numpy))

    def half(self) -> Self:
        """Convert to float16, which suits storage only."""
        return self._apply(lambda x: converted(x, dtypes.float16.numpy))

    def cpu(self) -> Self:
        """This module, which is on the CPU already."""
        return self

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing, like `tinyreg.compile`: the kernels are compiled already."""

    def cuda(self, device: Any = None) -> Self:
        """Raise, as on any machine without a GPU."""
        return self.to("cuda")

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> state.StateDict:
        """The parameters and buffers by name. They share the model's memory until `.copy()`."""
        found = state.StateDict() if destination is None else destination
        self._save_to_state_dict(found, prefix, keep_vars)
        for name, child in Children.of(self):
            if child is not None:
                child.state_dict(destination=found, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return found

    _save_to_state_dict, _load_from_state_dict = state.save_own, state.load_own

    @checks_flags
    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> state.IncompatibleKeys:
        """Copy in all of a `state_dict()`, or raise and change nothing."""
        return state.load(self, state_dict, strict, assign)

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the parentheses."""
        return printing.settings(self)

    def _get_name(self) -> str:
        return type(self).__name__

    def _repr_children(self) -> list[tuple[str, str]]:
        return [(name, repr(child)) for name, child in Children.of(self)]

    def __repr__(self) -> str:
        return printing.tree(self._get_name(), self.extra_repr(), self._repr_children())


def _called_by_parent(module: Module) -> bool:
    """Whether `module.train` was called by the `train` or `eval` of another module."""
    frame: Any = sys._getframe(2)
    while frame and frame.f_code.co_name in ("train", "eval"):
        if frame.f_code is Module.train.__code__:
            return True
        caller = frame.f_locals.get("self")
        if caller is not module:
            return isinstance(caller, Module)
        frame = frame.f_back
    return False
