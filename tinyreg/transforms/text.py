"""Augmentation of text. Each transform takes a string, or several and gives a list."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.ops.random.tensors import rand, randint
from tinyreg.transforms.base import Transform, settings
from tinyreg.transforms.words import Words, cased_like, key

__all__ = ["BackTranslation", "CodeSwitch", "RandomDeletion", "RandomSwap", "SynonymReplacement"]

Entries = Mapping[str, str | Sequence[str]]


def _below(count: int) -> int:
    return randint(0, count, ()).item()


class _OfText(Transform):
    def __call__(self, text: Any) -> Any:
        if isinstance(text, str):
            return self._rewrite(text)
        several = isinstance(text, Iterable) and not isinstance(text, Mapping)
        texts = list(text) if several else [text]
        for item in texts:
            if not isinstance(item, str):
                raise TypeError(f"{type(self).__name__} takes strings, not {item!r}")
        return [self._rewrite(item) for item in texts]

    def batch(self, examples: Tensor) -> Tensor:
        raise TypeError(
            f"{type(self).__name__} rewrites strings, not tensors: "
            "call it before the text is encoded, as in a Dataset's __getitem__"
        )

    def _rewrite(self, text: str) -> str:
        raise NotImplementedError


class _Substituting(_OfText):
    p: float
    _choices: dict[str, list[str]]
    _longest: int  # in words

    def _index(self, name: str, both_ways: bool) -> None:
        self._probability()
        entries, choices = getattr(self, name), defaultdict[str, list[str]](list)
        self._require(isinstance(entries, Mapping), name, "a dict from a word to its replacements")
        self._set(**{name: dict(entries)})
        for word, others in entries.items():
            listed = isinstance(others, Iterable) and not isinstance(others, str)
            # A set's order changes from one process to the next.
            for other in sorted(others, key=str) if listed else [others]:
                if not all(isinstance(side, str) and side.strip() for side in (word, other)):
                    raise ValueError(f"{name} entries must be words, not {word!r}: {others!r}")
                for old, new in [(word, other), (other, word)][: 1 + both_ways]:
                    if key(old) != key(new) and new not in choices[key(old)]:
                        choices[key(old)].append(new)
        self._require(choices, name, "a dict with at least one replacement")
        if odd := [word for word in entries if any(Words(key(word)).gaps[i] for i in (0, -1))]:
            raise ValueError(f"{odd} can never match: begin and end {name} entries with a word")
        self._set(_choices=dict(choices), _longest=max(len(Words(old).words) for old in choices))

    def _rewrite(self, text: str) -> str:
        parts, index = Words(text), 0
        while index < len(parts.words):
            for count in range(min(self._longest, len(parts.words) - index), 0, -1):
                old = parts.phrase(index, count)
                if choices := self._choices.get(key(old)):
                    new = choices[_below(len(choices))]
                    chosen = rand(()).item() < self.p
                    parts.replace(index, count, cased_like(old, new) if chosen else old)
                    break
            index += 1
        return str(parts)


@settings
class SynonymReplacement(_Substituting):
    """Replace each word or phrase of `thesaurus` by one of its synonyms, with probability `p`."""

    thesaurus: Entries = dataclasses.field(hash=False)
    p: float = 0.1

    def __post_init__(self) -> None:
        self._index("thesaurus", both_ways=False)


@settings
class CodeSwitch(_Substituting):
    """Translate each word or phrase of `lexicon` with probability `p`, as in `HINDI_ENGLISH`.

    With `both_ways`, the lexicon's translations are translated back too.
    """

    lexicon: Entries = dataclasses.field(hash=False)
    p: float = 0.3
    both_ways: bool = True

    def __post_init__(self) -> None:
        self._index("lexicon", bool(self.both_ways))


@settings
class RandomSwap(_OfText):
    """Exchange two random words, `n` times (Wei and Zou, 2019). Punctuation stays in place."""

    n: int = 1

    def __post_init__(self) -> None:
        self._numbers("n", 0, low=0, whole=True)

    def _rewrite(self, text: str) -> str:
        parts = Words(text)
        count = len(parts.words)
        for _ in range(self.n if count > 1 else 0):
            first = _below(count)
            parts.swap(first, (first + 1 + _below(count - 1)) % count)
        return str(parts)


@settings
class RandomDeletion(_OfText):
    """Delete each word with probability `p` (Wei and Zou, 2019), but never all of them."""

    p: float = 0.1

    def __post_init__(self) -> None:
        self._probability()

    def _rewrite(self, text: str) -> str:
        parts = Words(text)
        doomed = [index for index in range(len(parts.words)) if rand(()).item() < self.p]
        if doomed and len(doomed) == len(parts.words):
            del doomed[_below(len(doomed))]
        for index in reversed(doomed):
            parts.delete(index)
        return str(parts)


@settings
class BackTranslation(_OfText):
    """With probability `p`, paraphrase a text as `backward(forward(text))`.

    `cache` keeps each text's paraphrase. It can be any mapping, such as a `shelve` file, but serves
    one pair of translators. Pass None for translators that sample.
    """

    forward: Callable[[str], str]
    backward: Callable[[str], str]
    p: float = 1.0
    cache: MutableMapping[str, str] | None = dataclasses.field(
        default_factory=dict, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        self._probability()
        for name in ("forward", "backward"):
            self._require(callable(getattr(self, name)), name, "a function from text to text")
        usable = self.cache is None or hasattr(self.cache, "__setitem__")
        self._require(usable, "cache", "a mapping or None")

    def _rewrite(self, text: str) -> str:
        if not text.strip() or rand(()).item() >= self.p:
            return text
        cache = {} if self.cache is None else self.cache
        if text not in cache:
            cache[text] = self._translate("backward", self._translate("forward", text))
        return cache[text]

    def _translate(self, name: str, text: str) -> str:
        result = getattr(self, name)(text)
        if not isinstance(result, str) or not result.strip():
            raise ValueError(f"{name} must return a translation, but gave {result!r} for {text!r}")
        return result
