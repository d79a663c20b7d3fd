"""Turns the modules in PyTorch's pickles into tinyreg's, whose settings have the same names."""

import pkgutil
from typing import Any

from tinyreg.serialization.container import Unreadable

_MEMBERS = {"_parameters", "_buffers", "_modules"}
_BOOKKEEPING = {
    *("_non_persistent_buffers_set", "_is_full_backward_hook", "_backend", "_compiled_call_impl"),
    *("_flat_weights", "_flat_weights_names", "_flat_weight_refs", "_all_weights"),
}
_HOOK_TABLES = {
    *("_forward_hooks", "_forward_hooks_with_kwargs", "_forward_hooks_always_called"),
    *("_forward_pre_hooks", "_forward_pre_hooks_with_kwargs"),
    *("_backward_hooks", "_backward_pre_hooks", "_state_dict_hooks", "_state_dict_pre_hooks"),
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
}
_DATASETS = ("TensorDataset", "Subset", "ConcatDataset")

# For each layer, the attributes that tinyreg needs and PyTorch does not save.
_OWN_ATTRIBUTES: dict[str, Any] = {
    "AvgPool1d": lambda state: {"divisor_override": None},
    "GRUCell": lambda state: {"mode": "GRU", "proj_size": 0},
    "LSTMCell": lambda state: {"mode": "LSTM", "proj_size": 0},
    "RNNCell": lambda state: {"mode": f"RNN_{state['nonlinearity'].upper()}", "proj_size": 0},
    "PairwiseDistance": lambda state: {"p": state["norm"]},
    "RMSNorm": lambda state: {"bias": None},
}


def refusal(what: str) -> Unreadable:
    return Unreadable(f"it holds {what}: under PyTorch, save the state_dict() instead")


def counterpart(module: str, name: str) -> Any:
    """tinyreg's layer, function or data set for one of PyTorch's."""
    found = None
    if module.startswith("torch.nn.modules.") and not name.startswith("Lazy"):
        found = getattr(_find("nn"), name.removeprefix("NonDynamicallyQuantizable"), None)
    elif module in ("torch.nn.functional", "torch._C._nn"):
        found = getattr(_find("nn.functional"), name, None)
    elif (module, name) == ("torch._C", "_VariableFunctionsClass"):  # the owner of `torch.tanh`
        found = pkgutil.resolve_name("tinyreg")
    elif module == "torch.nn.parallel.data_parallel":
        found = getattr(_find("nn"), name, None)
    elif module == "torch.utils.data.dataset" and name in _DATASETS:
        found = getattr(_find("utils.data"), name)
    if found is None:
        raise refusal(f"PyTorch's {module}.{name}, which tinyreg cannot rebuild")
    return found


def is_module_state(state: Any) -> bool:
    return isinstance(state, dict) and state.keys() >= _MEMBERS


def restore(module: Any, state: dict[str, Any]) -> None:
    """Give a blank module the settings and the members that PyTorch saved."""
    kind = type(module)
    if not isinstance(module, _find("nn").Module):
        raise refusal(f"a {kind.__name__}, whose class does not derive from tinyreg's Module")
    if hasattr(kind, "__setstate__") and not kind.__setstate__.__module__.startswith("tinyreg."):
        raise refusal(f"a {kind.__name__} with its own __setstate__")
    if any(state.get(table) for table in _HOOK_TABLES):
        raise refusal(f"a {kind.__name__} with hooks")
    left_out = _MEMBERS | _BOOKKEEPING | _HOOK_TABLES
    vars(module).update({name: value for name, value in state.items() if name not in left_out})
    for name, own_attributes in _OWN_ATTRIBUTES.items():
        if isinstance(module, getattr(_find("nn"), name)):
            vars(module).update(own_attributes(state))
    module._parameters.update(state["_parameters"])
    for name, buffer in state["_buffers"].items():
        module.register_buffer(
            name, buffer, name not in state.get("_non_persistent_buffers_set", ())
        )
    module._modules.update(state["_modules"])
    vars(module)["_loaded"] = True  # as after `load_state_dict`


def _find(name: str) -> Any:
    return pkgutil.resolve_name(f"tinyreg.{name}")
