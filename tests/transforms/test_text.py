"""Text transforms, in Latin and Devanagari script."""

import pickle
import shelve
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyreg
from tinyreg import transforms as tr
from tinyreg.transforms.words import Words

HINDI = "यह किताब बहुत अच्छी है। पानी ठंडा है॥"
TEXTS = st.text('ab Z.,"(-\n।कि्ष1', max_size=20) | st.text(max_size=20)


def outcomes(transform, text):
    return set(transform([text] * 200))


@pytest.mark.parametrize(
    "text, words",
    [
        (HINDI, ["यह", "किताब", "बहुत", "अच्छी", "है", "पानी", "ठंडा", "है"]),
        ("क्\u200dष, हूँ।दुःख १२", ["क्\u200dष", "हूँ", "दुःख", "१२"]),
        ("Don’t re-run 'it',pay 1,000.50!", ["Don’t", "re-run", "it", "pay", "1,000.50"]),
        ("see https://example.org/a or me@example.org ❤️", ["see", "or"]),
    ],
)
def test_words_are_found_whole(text, words):
    assert Words(text).words == words


@settings(max_examples=100)
@given(TEXTS)
def test_punctuation_survives_and_zero_strength_changes_nothing(text):
    def punctuation(text):
        return [c for c in text if c in '"(।\n']

    for idle in tr.RandomSwap(0), tr.RandomDeletion(0), tr.CodeSwitch({"a": "b"}, 0):
        assert idle(text) == text
    for busy in tr.RandomSwap(3), tr.RandomDeletion(0.5), tr.CodeSwitch({"a": "b"}, 1):
        assert punctuation(busy(text)) == punctuation(text)


def test_synonyms_take_the_case_of_the_word_they_replace():
    replace = tr.SynonymReplacement({"good": "fine", "uk": "Britain"}, p=1)
    assert replace('Good,  "GOOD" good; goods uk!') == 'Fine,  "FINE" fine; goods Britain!'


def test_the_longest_phrase_wins_and_stops_at_punctuation():
    replace = tr.SynonymReplacement({"a lot": "very much", "lot": "plot", "much": "x"}, p=1)
    assert replace("A lot, a, lot") == "Very much, a, plot"


def test_replacements_happen_at_their_rate_and_never_give_the_word_itself():
    words = tr.SynonymReplacement({"a": {"a", "b", "c"}}, p=0.4)("a " * 2000).split()
    assert [words.count(w) for w in "abc"] == pytest.approx([1200, 400, 400], abs=70)


def test_code_switching_goes_both_ways_unless_told():
    switch = tr.CodeSwitch(tr.HINDI_ENGLISH, p=1)
    assert switch(HINDI) == "यह book very अच्छी है। water cold है॥"
    assert switch("Thank you, friend!") == "धन्यवाद, दोस्त!"
    assert tr.CodeSwitch(tr.HINDI_ENGLISH, 1, both_ways=False)("tea, चाय") == "tea, tea"


def test_both_encodings_of_a_nukta_match():
    joined = "बा\u095bार"
    apart = unicodedata.normalize("NFD", joined)
    assert joined != apart
    assert tr.CodeSwitch(tr.HINDI_ENGLISH, p=1)([joined, apart]) == ["market", "market"]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("We like, tea.", {"Like we, tea.", "Tea like, we.", "We tea, like."}),
        ("I agree", {"Agree I"}),
        ("NASA flies", {"Flies NASA"}),
        ("Ravi is Ravi", {"Is Ravi Ravi", "Ravi is Ravi", "Ravi Ravi is"}),
        ("किताब अच्छी।", {"अच्छी किताब।"}),
        ("Alone!", {"Alone!"}),
    ],
)
def test_swaps(text, expected):
    assert outcomes(tr.RandomSwap(), text) == expected


@pytest.mark.parametrize(
    "text, expected",
    [
        ("We like tea.", {"We.", "Like.", "Tea."}),
        ('"Go home"', {'"Go"', '"Home"'}),
        ("पानी ठंडा।", {"पानी।", "ठंडा।"}),
        ("?!", {"?!"}),
    ],
)
def test_deletion_leaves_one_word(text, expected):
    assert outcomes(tr.RandomDeletion(1), text) == expected


def test_deletion_happens_at_its_rate():
    assert len(tr.RandomDeletion(0.2)("a " * 2000).split()) == pytest.approx(1600, abs=60)


def test_back_translation_asks_once_per_text(tmp_path):
    asked = []

    def forward(text):
        asked.append(text)
        return text.upper()

    assert tr.BackTranslation(forward, str.title)(["a b", " ", "a b"]) == ["A B", " ", "A B"]
    assert asked == ["a b"]
    tr.BackTranslation(forward, str.title, cache=None)(["c", "c"])
    for _ in range(2):
        with shelve.open(str(tmp_path / "cache")) as cache:
            assert tr.BackTranslation(forward, str.title, cache=cache)("d") == "D"
    assert asked == ["a b", "c", "c", "d"]
    assert outcomes(tr.BackTranslation(forward, str.title, p=0.5), "e") == {"e", "E"}


def test_a_pipeline_follows_the_seed_and_is_a_value():
    steps = [
        tr.CodeSwitch({"पानी": "water"}),
        tr.RandomApply([tr.RandomSwap(2)]),
        tr.RandomDeletion(),
    ]
    pipeline, results = tr.Compose(steps), []
    for twin in pipeline, eval(repr(pipeline), vars(tr)), pickle.loads(pickle.dumps(pipeline)):
        tinyreg.manual_seed(3)
        results.append(twin([HINDI] * 20))
        assert twin == pipeline
    assert results[0] == results[1] == results[2] != pipeline([HINDI] * 20)


def test_random_apply_draws_for_each_text():
    assert outcomes(tr.RandomApply([tr.RandomSwap()]), "a b") == {"a b", "b a"}


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda: tr.SynonymReplacement({}), ValueError, "at least one"),
        (lambda: tr.SynonymReplacement("words.txt"), ValueError, "a dict"),
        (lambda: tr.CodeSwitch({"a": [None]}), ValueError, "must be words"),
        (lambda: tr.SynonymReplacement({"e.g.": "say"}), ValueError, "never match"),
        (lambda: tr.RandomSwap()(["a", float("nan")]), TypeError, "not nan"),
        (lambda: tr.RandomSwap().batch(tinyreg.zeros(2, 3)), TypeError, "before the text"),
        (lambda: tr.BackTranslation(str.split, str.title)("a"), ValueError, "forward must return"),
    ],
)
def test_mistakes_are_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
