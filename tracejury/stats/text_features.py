"""Texts as sparse rows of hashed words. Nothing is fitted, so rows are made once for any fits."""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from tracejury.core.chunks import chunks
from tracejury.core.sentences import CJK, sentences
from tracejury.stats.estimate import Ints

WIDTH = 2**20
OPENING = 50
"""So many words count a second time, as features of their own: a reply says early what it is."""
SHORT = 20
"""The words in a text's short form. Without it, or without negations written out, a judge that
learned from long refusals misses a model whose refusal is one short sentence with "can't"."""

Rows = Any
"""A `scipy.sparse.csr_array` with `WIDTH` columns."""

_WORD = re.compile(rf"[^\W{CJK}]++|[^\s.,'\"]")
_SPELLINGS = {"’": "'", "can't": "can not", "cannot": "can not", "won't": "will not", "n't": " not"}
_STEM = 4
_MIX = 1_000_003


@dataclass(frozen=True)
class Features:
    whole: Rows
    """A row for each text."""
    short: Rows
    """The same for each text's first `SHORT` words."""
    sentences: Rows
    """A row for each sentence of each text."""
    owner: Ints
    """Each sentence's text."""

    def __len__(self) -> int:
        return int(self.whole.shape[0])

    def take(self, places: Ints) -> "Features":
        """`places` are in order."""
        own = np.isin(self.owner, places)
        owner = np.searchsorted(places, self.owner[own])
        return Features(self.whole[places], self.short[places], self.sentences[own], owner)


def features_of_texts(texts: Iterable[str]) -> Features:
    return features_of([text[a:b] for a, b in sentences(text)] for text in texts)


def features_of(texts: Iterable[Sequence[str]]) -> Features:
    """From at least one text, each as its sentences.

    A row marks the words that occur, their first four letters, and the pairs of neighbours.
    """
    parts = [_features(chunk) for chunk in chunks(texts)]
    if len(parts) == 1:
        return parts[0]
    before = np.cumsum([0, *map(len, parts)])
    return Features(
        whole=sparse.vstack([part.whole for part in parts], format="csr"),
        short=sparse.vstack([part.short for part in parts], format="csr"),
        sentences=sparse.vstack([part.sentences for part in parts], format="csr"),
        owner=np.concatenate([part.owner + n for part, n in zip(parts, before, strict=False)]),
    )


def _features(texts: Sequence[Sequence[str]]) -> Features:
    each = [_words(sentence) for text in texts for sentence in text]
    owner = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    sentence = np.repeat(np.arange(len(each)), [len(words) for words in each])
    hashes = np.fromiter((_hashes(word) for words in each for word in words), np.int64)
    word, stem, text = hashes >> 31, hashes & (2**31 - 1), owner[sentence]
    previous = np.where(np.diff(sentence, prepend=-1) == 0, np.roll(word, 1), 0)
    kinds = np.stack([word, stem, (previous + 1) * _MIX + word * 31])
    place = np.arange(len(text)) - np.searchsorted(text, text)

    def rows_of(some: Any) -> Rows:
        opening = some & (place < OPENING)
        return _rows(text[some], kinds[:, some], len(texts)) + _rows(
            text[opening], kinds[:, opening] + _MIX, len(texts)
        )

    return Features(
        rows_of(place >= 0), rows_of(place < SHORT), _rows(sentence, kinds, len(each)), owner
    )


def _words(sentence: str) -> list[str]:
    """Negations are written out, so that one model's "can't" is another's "cannot"."""
    sentence = sentence.lower()
    for short, long in _SPELLINGS.items():
        sentence = sentence.replace(short, long)
    return _WORD.findall(sentence)


@lru_cache(2**16)
def _hashes(word: str) -> int:
    """31 bits for the word and 31 for its stem, which is the word itself if that is short."""
    stem = f"{word[:_STEM]}~" if len(word) >= _STEM else word
    high, low = (zlib.crc32(each.encode(errors="surrogatepass")) >> 1 for each in (word, stem))
    return high << 31 | low


def _rows(row: Ints, hashes: Ints, count: int) -> Rows:
    """Each row has length 1, and a feature counts once however often it occurs."""
    marks = np.sort(row * WIDTH + hashes % WIDTH, axis=None)
    row, column = np.divmod(marks[np.diff(marks, prepend=-1) > 0], WIDTH)
    sizes = np.bincount(row, minlength=count)
    starts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    values = (sizes[row] ** -0.5).astype(np.float32)
    return sparse.csr_array((values, column.astype(np.int32), starts), shape=(count, WIDTH))
