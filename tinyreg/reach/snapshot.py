"""Notices when the value at any of some places has been replaced."""

from collections.abc import Iterator
from itertools import chain
from operator import is_
from types import MemberDescriptorType
from typing import Any, Literal, NamedTuple

from tinyreg.reach import comparison
from tinyreg.reach.comparison import ATTRIBUTE, END, ENTRY, ITEM, MEMBER, NEXT_ENTRY, SIZE, WORD
from tinyreg.reach.kinds import SCALARS
from tinyreg.reach.origin import is_ours
from tinyreg.reach.walk import Step
from tinyreg.tape.program import as_words
from tinyreg.tape.recorder import address

_ABSENT, _ANY = object(), object()
_TYPE_OFFSET = object.__basicsize__ - 8


class Place(NamedTuple):
    """Something that code can read, and the step of a walk that reached its owner.

    | kind | is |
    |---|---|
    | attribute, entry | `owner.key`, `owner[key]` |
    | dict | the keys of `owner`, and the values of those that are not in the set `key` |
    | list, set | the items of `owner` |
    | class | all members of `owner` and its bases |
    | computed | the items of `owner()` |
    """

    kind: Literal["attribute", "entry", "dict", "list", "set", "class", "computed"]
    owner: Any
    key: Any
    step: Step | None


class Change(NamedTuple):
    name: str
    old: Any
    new: Any


class Snapshot:
    """What some places hold now. The contents of arrays are no part of it."""

    def __init__(self, places: list[Place]) -> None:
        self._places = places
        self._values = [_read(*place) for place in places]
        self._address = 0

    def changes(self) -> Iterator[Change]:
        for place, old in zip(self._places, self._values, strict=True):
            if place.owner is not None and not _same_items(old, new := _read(*place)):
                yield from _describe(place, old, new)

    def name_of_change(self) -> str | None:
        """Something that has changed. A public name is preferred, as the user will know it."""
        return min((c.name for c in self.changes()), key=lambda name: "._" in name, default=None)

    def holds(self) -> bool:
        """Whether nothing has changed. A number or a text may have been replaced by its equal."""
        if not self._address:
            self.compile()
        renewed = -1
        while (test := comparison.first_difference(self._address)) >= 0:
            if (index := self._place_of_test[test]) == renewed or not self._renew(index):
                return False
            renewed = index
        for fetch, old in self._computed:  # noqa: SIM110, as a generator would cost more
            if not _same_items(old, list(fetch())):
                return False
        return True

    def compile(self, unowned: object = None) -> None:
        """Prepare `holds`, and let go of `unowned`. It must be alive whenever `holds` is called."""
        words, self._place_of_test, self._computed = [*comparison.header()], [], []
        for index, (place, values) in enumerate(zip(self._places, self._values, strict=True)):
            words += (tests := _tests(place, values))
            self._place_of_test += [index] * (len(tests) // 4)
            if place.kind == "computed":
                self._computed.append((place.owner, values))
        self._words = as_words([*words, END])
        self._address = address(self._words)
        if unowned is not None:
            self._places = [  # a step leads back to its root, so only its name is kept
                Place(kind, None if owner is unowned else owner, key, step and step.detached())
                for kind, owner, key, step in self._places
            ]

    def _renew(self, index: int) -> bool:
        """Take over the present values of a place, if they equal the old ones."""
        place = self._places[index]
        if place.owner is None or not _same_items(self._values[index], new := _read(*place)):
            return False
        start, tests = 4 * self._place_of_test.index(index), _tests(place, new)
        self._words[comparison.HEADER_SIZE + start :][: len(tests)] = tests
        self._values[index] = new
        return True


def _read(kind: str, owner: Any, key: Any, step: Any) -> list[Any]:
    if kind == "attribute":
        try:
            return [getattr(owner, key)]
        except (AttributeError, ValueError):  # an empty slot, or an empty cell of a closure
            return [_ABSENT]
    if kind == "entry":
        return [owner.get(key, _ABSENT)]
    if kind == "dict":
        entries = dict.items(owner)
        if key:
            entries = dict.items(dict(entries) | dict.fromkeys(key & owner.keys(), _ANY))
        return list(chain.from_iterable(entries))
    if kind == "class":
        return [comparison.class_version(owner) or object()]
    return list(owner() if kind == "computed" else owner)


def _same_items(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) and (all(map(is_, old, new)) or all(map(_same, old, new)))


def _same(a: object, b: object) -> bool:
    """Equal is not enough: code can tell 1 from 1.0, and 0.0 from -0.0."""
    return a is b or (type(a) is type(b) and type(a) in SCALARS and a == b and repr(a) == repr(b))


def _describe(place: Place, old: list[Any], new: list[Any]) -> Iterator[Change]:
    name = place.step.name if place.step else ""
    if place.kind == "dict":
        before, after = (dict(zip(flat[::2], flat[1::2], strict=True)) for flat in (old, new))
        for key in before | after:
            if not _same(before.get(key, _ABSENT), after.get(key, _ABSENT)):
                yield Change(f"{name}.{key}", before.get(key), after.get(key))
        if before.keys() == after.keys() and list(before) != list(after):
            yield Change(name, None, None)
    elif place.kind == "class":
        yield Change(f"the class {place.owner.__name__}", None, None)
    elif place.kind in ("attribute", "entry"):
        private = place.kind == "attribute" and place.key.startswith(("_", "cell_"))
        yield Change(name if private else f"{name}.{place.key}".strip("."), old[0], new[0])
    else:
        yield Change(name, None, new[-1] if new else None)


def _tests(place: Place, values: list[Any]) -> list[int]:
    """The words with which `comparison.first_difference` finds out if a place has these values."""
    kind, owner, key = place.kind, id(place.owner), place.key
    if kind == "class":
        version = values[0] if type(values[0]) is int else -1
        return [WORD, owner + comparison.class_version_offset(), 2**32 - 1, version]
    expected = [0 if value is _ABSENT or value is _ANY else id(value) for value in values]
    if kind == "attribute":
        if key == "__class__":
            return [WORD, owner + _TYPE_OFFSET, -1, *expected]
        slot = getattr(type(place.owner), key, None)
        if type(slot) is MemberDescriptorType and is_ours(slot.__objclass__):
            return [WORD, owner + comparison.slot_offset(slot), -1, *expected]
        return [ATTRIBUTE, owner, id(key), *expected]
    if kind == "entry":
        return [ENTRY, owner, id(key), *expected]
    if kind == "dict":
        pairs = zip(expected[::2], expected[1::2], strict=True)
        tests = [(NEXT_ENTRY, owner, name, value) for name, value in pairs]
    elif kind == "list":
        tests = [(ITEM, owner, index, item) for index, item in enumerate(expected)]
    elif kind == "set":
        tests = [(MEMBER, owner, item, 1) for item in expected]
    else:
        return []
    return [SIZE, owner, 0, len(tests), *chain.from_iterable(tests)]
