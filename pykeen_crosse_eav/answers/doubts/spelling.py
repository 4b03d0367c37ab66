"""How likely a spelling is: as a new value of its column, and as a typo of another value."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from rapidfuzz import process
from rapidfuzz.distance import OSA, Levenshtein, Prefix
from scipy.special import gammaln

from .columns import best_two

#: Longer labels are judged by their start.
_MAX_LENGTH = 200
#: An edit deletes, inserts, replaces or swaps.
_KINDS_OF_EDIT = 4
#: The chance that one edit is followed by another.
_FURTHER_EDIT = 0.2
#: A slip of the hand can bring in so many characters, at least.
_MIN_ALPHABET = 10
#: Every label is compared with so many of the commonest, within so many edits. Others must be one edit away.
_COMMONEST = 100
_MAX_EDITS = 6
#: A label up to this length is indexed by each of its deletions, and a longer one by its two ends.
_SHORT = 24
#: The steps that fit the mixture of the character model.
_MIXING_STEPS = 8


class Characters:
    """A model of the next character, which mixes counts by the characters before it and by its position."""

    def __init__(self, labels: np.ndarray) -> None:
        ended = [label[:_MAX_LENGTH] + "\0" for label in labels]
        lengths = np.array(list(map(len, ended)))
        points = np.frombuffer("".join(ended).encode("utf-32-le", "surrogatepass"), dtype=np.uint32)
        characters, alphabet = pd.factorize(points)
        self.alphabet = max(len(alphabet), _MIN_ALPHABET)
        #: The label that each character belongs to.
        self.owners = np.repeat(np.arange(len(labels)), lengths)
        positions = np.arange(len(characters)) - np.repeat(lengths.cumsum() - lengths, lengths)
        last = np.roll(characters, 1)
        last_two = last * self.alphabet + np.where(positions > 0, np.roll(characters, 2), last)
        #: For each kind of history: the history of each character, and the two together.
        self.events = []
        for history in (np.zeros_like(last), last, last_two, positions, positions * self.alphabet + last):
            histories = pd.factorize(history)[0]
            events = pd.factorize(histories * self.alphabet + characters)[0]
            self.events.append((histories, events))

    def chances(self, weights: np.ndarray) -> np.ndarray:
        """Return the chance of each label under the counts of the other characters, each with its label's weight."""
        own = weights[self.owners]
        uniform = np.full(len(own), 1 / self.alphabet)
        experts = [uniform]
        for histories, events in self.events:
            hits = np.bincount(events, own)[events] - own
            trials = np.bincount(histories, own)[histories] - own
            experts.append((hits.clip(min=0) + uniform) / (trials.clip(min=0) + 1))
        predicted = np.stack(experts)
        mixture = np.full(len(experts), 1 / len(experts))
        for _ in range(_MIXING_STEPS):
            mixture = mixture * (predicted @ (own / (mixture @ predicted))) + 1
            mixture /= mixture.sum()
        return np.exp(np.bincount(self.owners, np.log(mixture @ predicted)))


def _starts(labels: np.ndarray) -> list[str]:
    return [label[:_MAX_LENGTH] for label in labels]


def count_edits(written: Sequence[str], meant: Sequence[str]) -> np.ndarray:
    """Return how many characters were deleted, inserted, replaced or swapped in each pair."""
    return process.cpdist(written, meant, scorer=OSA.distance, dtype=np.int64)


def typo_chances(written: np.ndarray, meant: np.ndarray, alphabet: int) -> np.ndarray:
    """Return the chance that a typo of each meant label gives the written one. It is 0 where half of it differs."""
    written_texts = _starts(written)
    meant_texts = _starts(meant)
    lengths = np.array(list(map(len, written_texts)), dtype=int)
    meant_lengths = np.array(list(map(len, meant_texts)), dtype=int)
    edits = count_edits(written_texts, meant_texts)
    # Levenshtein counts a swap as two edits.
    swaps = process.cpdist(written_texts, meant_texts, scorer=Levenshtein.distance, dtype=np.int64) - edits
    deletions = (meant_lengths - lengths).clip(min=0)
    typed = (edits - swaps - deletions).clip(min=0)
    of_count = np.log(1 - _FURTHER_EDIT) + (edits - 1) * np.log(_FURTHER_EDIT)
    of_places = gammaln(edits + 1) - edits * np.log(_KINDS_OF_EDIT * meant_lengths.clip(min=1))
    is_near = (edits > 0) & (2 * edits <= np.maximum(lengths, meant_lengths))
    return np.where(is_near, np.exp(of_count + of_places - typed * np.log(alphabet)), 0)


def extends(written: np.ndarray, meant: np.ndarray) -> np.ndarray:
    """Tell whether each written label is the meant one with more than one character added to its end."""
    pairs = zip(written, meant, strict=True)
    return np.array([len(long) > len(short) + 1 and long.startswith(short) for long, short in pairs], dtype=bool)


def replacements(written: np.ndarray, meant: np.ndarray) -> list[str]:
    """Return for each pair the character that was written for another, once or throughout, or else ``""``."""
    return list(map(_replacement, written, meant, strict=True))


def _replacement(written: str, meant: str) -> str:
    if len(written) != len(meant) or written == meant:
        return ""
    place = Prefix.similarity(written, meant)
    typed = written[place]
    is_once = written[place + 1 :] == meant[place + 1 :]
    return typed if is_once or written == meant.replace(meant[place], typed) else ""


def habit_chances(written: np.ndarray, meant: np.ndarray, habits: Mapping[str, float]) -> np.ndarray:
    """Return the chance that a habitual typo of each meant label gives the written one.

    :param habits: for some characters, the share of a table's typos that write it for another, as a scanner may.
    """
    typed = replacements(written, meant)
    return np.array(
        [habits[key] / len(set(label)) if key in habits else 0 for key, label in zip(typed, meant, strict=True)]
    )


def _keys(label: str) -> list[str]:
    """Two labels that are one edit apart share one of these."""
    ends = [label[: _SHORT // 2], label[-_SHORT // 2 :]] if len(label) >= _SHORT else []
    if len(label) > _SHORT:
        return ends
    return [label, *ends, *(label[:place] + label[place + 1 :] for place in range(len(label)))]


def _pairs_one_edit_apart(labels: np.ndarray, asked: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Return ``(m, 2)`` pairs of an asked label and the commonest one that shares a key with it, or else itself."""
    commonest_by_key = {key: code for code in common[::-1].tolist() for key in _keys(labels[code])}
    return np.array([(code, commonest_by_key.get(key, code)) for code in asked.tolist() for key in _keys(labels[code])])


def _pairs_with_nearest(labels: np.ndarray, counts: np.ndarray, asked: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Return ``(m, 2)`` pairs of an asked label and the nearest of some that are at least twice as common."""
    texts = (_starts(labels[asked]), _starts(labels[common]))
    edits = process.cdist(*texts, scorer=OSA.distance, score_cutoff=_MAX_EDITS, dtype=np.int8)
    edits[counts[common] < 2 * counts[asked, None]] = _MAX_EDITS + 1
    places, nearest = np.nonzero(edits <= np.minimum(_MAX_EDITS, edits.min(axis=1, keepdims=True)))
    return np.stack([asked[places], common[nearest]], axis=1)


def likely_sources(labels: np.ndarray, counts: np.ndarray, asked: np.ndarray, alphabet: int) -> np.ndarray:
    """Return for each label the two, at least twice as common, that it is most likely a typo of: ``(k, 2)``, or -1.

    :param asked: the places of the labels to look up.
    """
    common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
    asked = asked[2 * counts[asked] <= counts.max()]
    if not len(asked):
        return np.full((len(labels), 2), -1)
    near = _pairs_with_nearest(labels, counts, asked, common[:_COMMONEST])
    pairs = np.concatenate([_pairs_one_edit_apart(labels, asked, common), near])
    pairs = pairs[counts[pairs[:, 1]] >= 2 * counts[pairs[:, 0]]]
    written, meant = np.divmod(np.unique(pairs[:, 0] * len(labels) + pairs[:, 1]), len(labels))
    expected = counts[meant] * typo_chances(labels[written], labels[meant], alphabet)
    is_possible = expected > 0
    best = best_two(written[is_possible], expected[is_possible], len(labels))
    return np.append(meant[is_possible], -1)[best]
