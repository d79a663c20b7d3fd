"""The code that every op runs, generated for its own arguments, as `dataclasses` does.

A small op spends most of its time here, and loops over the arguments would double that time.
"""

import linecache
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import CodeType

# Argument i comes in as xi. ai is its array, ni its node and vi its version.
_OP = """\
def run_op({inputs}):
    if type({first_input}) is ndarray:
        return compute({inputs}){without_extras}
{unpack_arguments}
    {results} = compute({arrays})
    if {no_tensors}:
        return out
{wrap_results}

def derive(node, g, wanted, as_tensors, retain):
    ({saved_versions}) = node.versions
    if node.saved is None or {edited}:
        node.check(wanted)
    ({saved}) = node.saved_tensors() if as_tensors else node.saved
    if not retain and ({saves_tensors}):
        node.saved = None
    return {gradients}
"""

_ARGUMENT = """\
    if type(x{i}) in tensor_types:
        if x{i}._view is not None and x{i}._view.time != x{i}._version[0]:
            x{i}._view.refresh(x{i})
        a{i}, n{i}, v{i} = x{i}._array, x{i}._node, x{i}._version
    else:
        # NumPy's operators turn 0-d arrays into scalars, which kernels do not take.
        a{i}, n{i}, v{i} = asarray(x{i}) if type(x{i}) in scalar_types else x{i}, None, None
"""

_LIST_ARGUMENT = """\
    a0, n0, v0 = [], [], []
    for x in x0:
        a0.append(x._array)
        n0.append(x._node if x._view is None else node_of(x))
        v0.append(x._version)
"""

_FILL_NODE = """\
node.edges, node.saved, node.versions = {edges}, ({saved}), ({versions})
        node.layout, node.derive, node.hooks = layout, derive, None"""

_ONE_RESULT = """\
    result = new(Tensor)
    result._array, result._version = out, [0]
    result._node = result._grad = result._view = None
{link_view}
    if ({tracked}) and mode.enabled:
        result._node = node = new(OpNode)
        node.shape, node.dtype, node.time = out.shape, out.dtype, tick()
        {fill_node}
    return result
"""

_LINK_VIEW = """\
    if out.base is (a0 if a0.base is None else a0.base) or out is a0 or may_share_memory(out, a0):
        result._version = v0
        if mode.enabled:
            result._view = View(call, ({}))
"""

_SEVERAL_RESULTS = """\
    node, results = None, []
    if ({tracked}) and mode.enabled:
        node = new(OpNode)
        node.shape, node.dtype, node.time = NO_VALUE.shape, NO_VALUE.dtype, tick()
    for array in out:
        result = new(Tensor)
        result._array, result._version = array, {version}
        result._node = node and Port(array, node, len(results))
        result._grad = result._view = None
        results.append(result)
    if node:
        {fill_node}
    return tuple(results)
"""


@dataclass(frozen=True)
class Layout:
    """What all calls of an op have in common. `op` explains the options."""

    name: str
    arguments: Sequence[str]
    reads: Sequence[Sequence[str] | None]  # for each argument, the names that its rule takes
    extras: Sequence[str]
    joint: bool
    view: bool
    takes_list: bool
    returns_list: bool

    @cached_property
    def saved(self) -> list[str]:
        """The names of the values in `OpNode.saved`."""
        return [name for name in (*self.arguments, "out", *self.extras) if self.readers(name)]

    def readers(self, name: str) -> list[int]:
        """The arguments whose gradients need a value."""
        return [i for i, names in enumerate(self.reads) if names and name in names]

    def is_list(self, name: str) -> bool:
        """Whether a name stands for several arrays, each with a version of its own."""
        return self.returns_list if name == "out" else self.takes_list and name == self.arguments[0]


def compiled(layout: Layout) -> CodeType:
    """Code that defines `run_op` and `derive`, and whose source tracebacks and debuggers find."""
    source = _source(layout)
    filename = f"<op {layout.name} {zlib.crc32(source.encode()):08x}>"  # ops may share a name
    linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    return compile(source, filename, "exec")


def _source(layout: Layout) -> str:
    positions = range(len(layout.arguments))
    extras = [f"e{i}" for i in range(len(layout.extras))]
    variables = {name: f"a{i}" for i, name in enumerate(layout.arguments)} | {"out": "out"}
    variables |= dict(zip(layout.extras, extras, strict=True))
    inputs = _listed(f"x{i}" for i in positions)
    saved = _listed(variables[name] for name in layout.saved)
    unpacking = [_ARGUMENT.format(i=i) for i in positions]
    if layout.takes_list:
        unpacking[0] = _LIST_ARGUMENT
    return _OP.format(
        inputs=inputs,
        first_input="x0[0]" if layout.takes_list else "x0",
        without_extras="[0]" if extras else "",
        unpack_arguments="".join(unpacking),
        results=", ".join(["out", *extras]),
        arrays=_listed(f"a{i}" for i in positions),
        no_tensors=" and ".join(f"v{i} is None" for i in positions),
        wrap_results=_wrap_results(layout, inputs, saved),
        saved=saved,
        **_parts_of_derive(layout, variables),
    )


def _wrap_results(layout: Layout, inputs: str, saved: str) -> str:
    """The lines that make tensors of the results, and put them into the graph."""
    if layout.takes_list:
        edges, tracked = "n0", "any(n0)"
    else:
        nodes = ["None" if names is None else f"n{i}" for i, names in enumerate(layout.reads)]
        edges = f"({_listed(nodes)})"
        tracked = " or ".join(f"{n} is not None" for n in nodes if n != "None") or "False"
    version_of = {name: f"v{i}" for i, name in enumerate(layout.arguments)}
    version_of["out"] = (
        "[x._version for x in results]" if layout.returns_list else "result._version"
    )
    versions = _listed(version_of.get(name, "None") for name in layout.saved)
    return (_SEVERAL_RESULTS if layout.returns_list else _ONE_RESULT).format(
        tracked=tracked,
        fill_node=_FILL_NODE.format(edges=edges, saved=saved, versions=versions),
        link_view=_LINK_VIEW.format(inputs) if layout.view else "",
        version="v0" if layout.view else "[0]",
    )


def _parts_of_derive(layout: Layout, variables: dict[str, str]) -> dict[str, str]:
    def call(reads: Sequence[str] | None, i: int) -> str:
        known = {"shape": f"wanted[{i}].shape", "wanted": "wanted"} | variables
        return f"rule{i}(g, {_listed(known[name] for name in reads or ())})"

    rules = [call(reads, i) for i, reads in enumerate(layout.reads)]
    each = _listed(f"None if wanted[{i}] is None else {rule}" for i, rule in enumerate(rules))
    versions = [f"v{i}" for i in range(len(layout.saved))]
    edited = [
        f"max({v})[0] > node.time" if layout.is_list(name) else f"{v} and {v}[0] > node.time"
        for name, v in zip(layout.saved, versions, strict=True)
    ]
    arrays = [
        f"type(node.saved[{i}]) is ndarray"
        for i, name in enumerate(layout.saved)
        if name in layout.extras
    ]
    return {
        "saved_versions": _listed(versions),
        "edited": " or ".join(edited) or "False",
        "saves_tensors": " or ".join(versions + arrays) or "False",
        "gradients": rules[0] if layout.joint or layout.takes_list else f"({each})",
    }


def _listed(items: Iterable[str]) -> str:
    return "".join(f"{item}, " for item in items)
