"""From text, names and long lists to words."""

import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from ..traits import MIN_ROWS, WORD_COLUMNS, Traits
from .account import spelling_key

#: Scripts that put no space between words: Thai and Lao, Tibetan, Myanmar, Khmer, kana and Han. Hangul joins them, as
#: its words carry their particles.
_UNSPACED = (
    "\u0e00-\u0eff\u0f40-\u0fff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003ffff"
)
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
#: So many characters of a text are read, which bounds the work for a cell that holds a book.
_MAX_LENGTH = 10_000
#: The vocabulary has at most so many words, the commonest. The sources have weights for each.
_MAX_WORDS = 200_000
#: An item of a list counts as a whole too, if it is a name of so few words and nothing like an address.
_NAME = re.compile(r"[^\s@/]+(?: [^\s@/]+){1,3}")
#: A word of at least so many letters also counts by its ending, which tells its language and its kind.
_LONG_WORD = 6
_ENDING = 3
#: The marks of all scripts lie in the first two planes of Unicode.
_END_OF_SCRIPTS = 0x1FFFF


@functools.cache
def _run_pattern() -> re.Pattern[str]:
    """Match a word, or a run of a script without spaces. Python's ``\\w`` lacks the vowel signs of Indic scripts."""
    characters = map(chr, range(_END_OF_SCRIPTS))
    all_marks = (character for character in characters if unicodedata.category(character).startswith("M"))
    marks = "".join(mark for mark in all_marks if not _IS_UNSPACED.match(mark))
    letter = rf"[^\W_{_UNSPACED}]"
    return re.compile(rf"[{_UNSPACED}]+|{letter}+(?:(?=[^\x00-\x7f])[{marks}]+{letter}*)*")


def words_in(text: str) -> set[str]:
    """Return a text's words and their endings, such as ``-ing``. Without spaces, any one or two characters are one."""
    words: set[str] = set()
    for run in _run_pattern().findall(spelling_key(text[:_MAX_LENGTH])):
        if _IS_UNSPACED.match(run):
            words.update(run)
            words.update(map("".join, itertools.pairwise(run)))
            continue
        words.add(run)
        if len(run) >= _LONG_WORD and not any(map(str.isdigit, run)):
            words.add(f"-{run[-_ENDING:]}")
    return words


def _words_of_cell(values: Iterable[str], with_names: bool) -> set[str]:
    words: set[str] = set()
    for value in values:
        words |= words_in(value)
        if with_names and _NAME.fullmatch(name := spelling_key(value)):
            words.add(name)
    return words


def _held_words(heads: Iterable[object], cells: Iterable[set[str]], places: Mapping[str, int]) -> pd.DataFrame:
    """Return a row for each head and each word of its cell that has a place in the vocabulary."""
    found = [sorted(places[word] for word in cell if word in places) for cell in cells]
    holders = np.repeat(np.fromiter(heads, object, len(found)), list(map(len, found)))
    words = list(itertools.chain.from_iterable(found))
    return pd.DataFrame({"head": holders, "word": words}).astype(WORD_COLUMNS)


def _by_column(vocabulary: Sequence[tuple[str, str]]) -> dict[str, dict[str, int]]:
    """Return the place of each word in the vocabulary, by its column."""
    places: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for place, (column, word) in enumerate(vocabulary):
        places[column][word] = place
    return places


def draw_words(texts: pd.DataFrame, lists: Collection[str]) -> Traits:
    """Find the words that several rows share, but not all.

    :param texts: facts whose ``tail`` is a text, or an item of a list.
    :param lists: the relations whose items count as a whole too.
    """
    # By column and by head, the words of a cell.
    cells: dict[str, dict[str, set[str]]] = collections.defaultdict(lambda: collections.defaultdict(set))
    for head, column, text in texts[["head", "relation", "tail"]].to_numpy().tolist():
        cells[column][head] |= _words_of_cell([text], with_names=column in lists)
    counts = {}
    for column, by_head in cells.items():
        for word, count in collections.Counter(itertools.chain.from_iterable(by_head.values())).items():
            if MIN_ROWS <= count < len(by_head):
                counts[column, word] = count
    commonest_first = sorted(counts, key=lambda entry: (-counts[entry], entry))
    vocabulary = sorted(commonest_first[:_MAX_WORDS])
    held = [
        _held_words(cells[column].keys(), cells[column].values(), places)
        for column, places in _by_column(vocabulary).items()
    ]
    words = pd.concat([Traits().words, *held]).sort_values(["head", "word"], ignore_index=True)
    return Traits(vocabulary, words)


def known_words(
    heads: Sequence[object], texts: Mapping[str, Sequence[Sequence[str]]], vocabulary: Sequence[tuple[str, str]]
) -> pd.DataFrame:
    """Return the words of some rows that a vocabulary has, as ``Traits.words`` holds them.

    :param texts: for each column, the values in each row's cell.
    """
    places = _by_column(vocabulary)
    held = [
        _held_words(heads, (_words_of_cell(cell, with_names=True) for cell in cells), places[column])
        for column, cells in texts.items()
    ]
    return pd.concat([Traits().words, *held], ignore_index=True)
