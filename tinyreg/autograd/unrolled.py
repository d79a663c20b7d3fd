"""The code that every op runs, written out for its own arguments, as `dataclasses` does.

A small op spends most of its time here, and loops over the arguments would double that time.
"""

from collections.abc import Iterable, Sequence
from types import CodeType

# Argument i comes in as xi. ai is its array, ni its node and vi its version.
_ARGUMENT = """
    if type(x{i}) in tensor_types:
        if x{i}._view is not None and x{i}._view.time != x{i}._version[0]:
            x{i}._view.refresh(x{i})
        a{i}, n{i}, v{i} = x{i}._array, x{i}._node, x{i}._version
    else:
        # NumPy's operators turn 0-d arrays into scalars, which kernels do not take.
        a{i}, n{i}, v{i} = asarray(x{i}) if type(x{i}) in scalar_types else x{i}, None, None
"""

_OP = """
def written_out({inputs}):
    if type(x0) is ndarray:
        return compute({inputs}){first_result}
    {unpacking}
    {results} = compute({arrays})
    if {no_tensors}:
        return out
    result = new(Tensor)
    result._array, result._version = out, [0]
    result._node = result._grad = result._view = None
    {view_link}
    if ({tracked}) and mode.enabled:
        result._node = node = new(OpNode)
        node.shape, node.dtype, node.time = out.shape, out.dtype, tick()
        node.edges, node.saved, node.versions = ({edges}), ({saved}), ({versions})
        node.recipe, node.derive, node.hooks = recipe, derive, None
    return result

def derive(node, g, wanted, lift, retain):
    ({version_names}) = node.versions
    if node.saved is None or {edited}:
        node.check(wanted)
    ({saved}) = node.lifted() if lift else node.saved
    if not retain and ({saves_tensors}):
        node.saved = None
    {shortcut}
    return {gradients}
"""

_VIEW = """
    if out.base is (a0 if a0.base is None else a0.base) or out is a0 or may_share_memory(out, a0):
        result._version = v0
        if mode.enabled:
            result._view = View(call, ({}))
"""

_SHORTCUT = "if type(g) is ndarray and (found := {}): return found"

STUB: CodeType = eval("lambda *args: first_call(*args)").__code__


class Layout:
    """An op's arguments, and the names that each of its rules reads."""

    shortcut: list[str] | None = None

    def __init__(
        self, arguments: list[str], reads: list[list[str] | None], extras: Sequence[str], joint: int
    ) -> None:
        self.arguments, self.extras, self.joint = arguments, extras, joint
        self.reads = reads * joint if joint else reads
        self.saved = [name for name in (*arguments, "out", *extras) if self.readers(name)]

    def readers(self, name: str) -> list[int]:
        """The arguments whose gradients need a value."""
        return [i for i, names in enumerate(self.reads) if names and name in names]

    def source(self, view: bool) -> str:
        positions, extras = range(len(self.arguments)), [f"e{i}" for i in range(len(self.extras))]
        values = dict(zip(self.arguments, (f"a{i}" for i in positions), strict=True), out="out")
        values |= dict(zip(self.extras, extras, strict=True))
        versions = {name: f"v{i}" for i, name in enumerate(self.arguments)}
        versions["out"] = "result._version"
        kept = [f"v{i}" for i in range(len(self.saved))]
        edges = ["None" if names is None else f"n{i}" for i, names in enumerate(self.reads)]
        inputs = _listed(f"x{i}" for i in positions)

        def call(function: str, reads: list[str] | None, i: int) -> str:
            known = {"shape": f"wanted[{i}].shape", "wanted": "wanted"} | values
            return f"{function}(g, {_listed(known[name] for name in reads or ())})"

        def rule(i: int) -> str:
            return call(f"rule{i}", self.reads[i], i)

        gradients = (f"None if wanted[{i}] is None else {rule(i)}" for i in range(len(edges)))
        return _OP.format(
            inputs=inputs,
            first_result="[0]" if extras else "",
            unpacking="".join(_ARGUMENT.format(i=i) for i in positions),
            results=", ".join(["out", *extras]),
            arrays=_listed(f"a{i}" for i in positions),
            no_tensors=" and ".join(f"v{i} is None" for i in positions),
            view_link=_VIEW.format(inputs) if view else "",
            tracked=" or ".join(f"{edge} is not None" for edge in edges if edge != "None") or False,
            edges=_listed(edges),
            saved=_listed(values[name] for name in self.saved),
            versions=_listed(versions.get(name, "None") for name in self.saved),
            version_names=_listed(kept),
            edited=" or ".join(f"{v} and {v}[0] > node.time" for v in kept) or False,
            saves_tensors=" or ".join(kept) or False,
            shortcut=_SHORTCUT.format(call("shortcut", self.shortcut, 0)) if self.shortcut else "",
            gradients=rule(0) if self.joint else f"({_listed(gradients)})",
        )


def _listed(items: Iterable[str]) -> str:
    return "".join(f"{item}, " for item in items)
