"""Finding the words of a text, and keeping its case when they change."""

import re
import unicodedata
from itertools import pairwise

_ADDRESS = re.compile(r"(?:\b\w+://|\bwww\.)\S+|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.]+")
# Matched against a copy of the text with "a" for each letter, "0" for each digit and "m" for each
# combining mark, because `\w` would cut Devanagari words at their vowel signs.
_WORD = re.compile(r"[a0][a0m]*(?:(?:['’-]|(?<=0)[.,:](?=0))[a0][a0m]*)*")
_SENTENCE_END = re.compile(r"[.!?…।॥\n]")
_JOINERS = "\u200c\u200d"  # zero-width joiners, which occur inside Devanagari words


def _kind(character: str) -> str:
    category = "M" if character in _JOINERS else unicodedata.category(character)[0]
    return {"L": "a", "N": "0", "M": "m"}.get(category, character)


def key(phrase: str) -> str:
    """The form under which a phrase is looked up, whatever its case and its encoding of marks."""
    plain = re.sub(f"[{_JOINERS}]", "", phrase).replace("’", "'")
    return unicodedata.normalize("NFC", " ".join(plain.casefold().split()))


def capitalized(word: str) -> str:
    """With a capital first letter, unless it has a capital already, like "iPhone"."""
    return word[:1].title() + word[1:] if word == word.lower() else word


def cased_like(model: str, word: str) -> str:
    """`word` in capitals, capitalized, or as it is, following `model`."""
    if len(model) > 1 and model.isupper():
        return word.upper()
    return capitalized(word) if model[0].isupper() else word


class Words:
    """A text as `words` and the `gaps` around them: spaces, punctuation and addresses."""

    def __init__(self, text: str) -> None:
        masked = _ADDRESS.sub(lambda address: " " * len(address[0]), text)
        spans = [found.span() for found in _WORD.finditer("".join(map(_kind, masked)))]
        edges = [0, *(edge for span in spans for edge in span), len(text)]
        pieces = [text[start:end] for start, end in pairwise(edges)]
        self.gaps, self.words = pieces[::2], pieces[1::2]

    def __str__(self) -> str:
        return "".join(g + w for g, w in zip(self.gaps, [*self.words, ""], strict=True))

    def opens_sentence(self, index: int) -> bool:
        return index == 0 or bool(_SENTENCE_END.search(self.gaps[index]))

    def phrase(self, index: int, count: int) -> str:
        """`count` words from `index` on, with what lies between them."""
        later = range(index + 1, index + count)
        return self.words[index] + "".join(self.gaps[i] + self.words[i] for i in later)

    def replace(self, index: int, count: int, phrase: str) -> None:
        self.words[index : index + count] = [phrase]
        del self.gaps[index + 1 : index + count]

    def swap(self, i: int, j: int) -> None:
        """Exchange two words. The capital that opens a sentence stays in its place."""
        first, second = self.words[i], self.words[j]
        moved = {j: self._inside_sentence(i), i: self._inside_sentence(j)}
        for index, old in ((i, first), (j, second)):
            opens = self.opens_sentence(index) and old[0].isupper()
            self.words[index] = capitalized(moved[index]) if opens else moved[index]

    def delete(self, index: int) -> None:
        """Remove a word and the space on one side of it."""
        opens = self.opens_sentence(index)
        word, before, after = self.words.pop(index), self.gaps[index], self.gaps.pop(index + 1)
        if opens and word[0].isupper() and index < len(self.words):
            self.words[index] = capitalized(self.words[index])
        if after.startswith(" "):
            needed = index > 0 and not any(map(str.isspace, before))
            self.gaps[index] = before + (after if needed else after.lstrip(" "))
        else:
            self.gaps[index] = before.rstrip(" ") + after

    def _inside_sentence(self, index: int) -> str:
        """A word as it would be spelled in mid-sentence, without an opening capital."""
        word = self.words[index]
        if not self.opens_sentence(index) or word[1:] != word[1:].lower():
            return word
        elsewhere = (w for i, w in enumerate(self.words) if not self.opens_sentence(i))
        is_name = re.match(r"I\b", word) or word in elsewhere
        return word if is_name else word.lower()
