"""Notices when a model gains, loses or thaws a layer or a parameter."""

from operator import attrgetter, is_

from tinyreg.nn import Module, Parameter

_NODE = attrgetter("_node")


class Outline:
    """What a model was made of at one time, in a form that is quick enough to test at each step."""

    def __init__(self, model: Module) -> None:
        self.layers, self.parameters = set(model.modules()), dict(model.named_parameters())
        self.members = {*self.layers, *self.parameters.values()}
        self.frozen = [p for p in self.parameters.values() if p._node is None]
        self._tables = list(map(vars, self.layers))
        self._sizes = list(map(len, self._tables))
        places = [
            (table, name)
            for table in self._tables
            for name, value in table.items()
            if value is None or isinstance(value, (Module, Parameter))
        ]
        self._holders, self._names = [table for table, _ in places], [name for _, name in places]
        self._values = list(map(dict.get, self._holders, self._names))

    def holds(self) -> bool:
        """True if nothing has changed. False may also mean just a new attribute."""
        return (
            list(map(len, self._tables)) == self._sizes
            and all(map(is_, map(dict.get, self._holders, self._names), self._values))
            and not any(map(_NODE, self.frozen))
        )
