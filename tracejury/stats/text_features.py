"""Texts as sparse rows of hashed words. Nothing is fitted, so rows are made once for any fits."""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tracejury.core.chunks import chunks
from tracejury.core.sentences import CJK, sentences
from tracejury.stats.estimate import Ints

_BITS = 20
WIDTH = 1 << _BITS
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
_BYTES_OF_A_WORD = 2 * _BITS // 8


class HashedText(NamedTuple):
    """All that a text's rows are made from. It is about as large as the text, and they are not."""

    words: bytes
    """For each word in turn, its column and its stem's."""
    lengths: NDArray[np.int32]
    """The number of words in each sentence."""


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
    """From at least one text, each as its sentences."""
    return joined(map(features_of_hashed, chunks(map(hashed, texts))))


def joined(some: Iterable[Features]) -> Features:
    """Of at least one."""
    parts = list(some)
    if len(parts) == 1:
        return parts[0]
    before = np.cumsum([0, *map(len, parts)])
    return Features(
        whole=sparse.vstack([part.whole for part in parts], format="csr"),
        short=sparse.vstack([part.short for part in parts], format="csr"),
        sentences=sparse.vstack([part.sentences for part in parts], format="csr"),
        owner=np.concatenate([part.owner + n for part, n in zip(parts, before, strict=False)]),
    )


def hashed(text: Iterable[str]) -> HashedText:
    """From its sentences."""
    each = [b"".join(map(_hashed_words, sentence.split())) for sentence in text]
    sizes = np.fromiter(map(len, each), np.int32, len(each))
    return HashedText(b"".join(each), sizes // _BYTES_OF_A_WORD)


def features_of_hashed(texts: Sequence[HashedText]) -> Features:
    """A row marks the words that occur, their first four letters, and the pairs of neighbours."""
    lengths = np.concatenate([text.lengths for text in texts])
    owner = np.repeat(np.arange(len(texts)), [len(text.lengths) for text in texts])
    sizes = np.array([len(text.words) // _BYTES_OF_A_WORD for text in texts])
    word, stem = _columns(b"".join(text.words for text in texts))
    previous = np.roll(word, 1)
    previous[_starts(lengths)[lengths > 0]] = 0
    kinds = np.stack([word, stem, (previous + 1) * _MIX + word * 31])

    def first(most: int) -> tuple[NDArray[np.uint32], Ints]:
        taken = sizes.clip(max=most)
        places = np.arange(taken.sum()) + np.repeat(_starts(sizes) - _starts(taken), taken)
        return kinds[:, places], taken

    def as_opening(columns: NDArray[np.uint32], taken: Ints) -> Rows:
        return _rows(columns + _MIX, taken)

    short = first(SHORT)
    return Features(
        whole=_rows(kinds, sizes) + as_opening(*first(OPENING)),
        short=_rows(*short) + as_opening(*short),
        sentences=_rows(kinds, lengths),
        owner=owner,
    )


@lru_cache(2**16)
def _hashed_words(stretch: str) -> bytes:
    """Of text without white space. Negations are written out, so that one model's "can't" is
    another's "cannot"."""
    stretch = stretch.lower()
    for short, long in _SPELLINGS.items():
        stretch = stretch.replace(short, long)
    return b"".join(map(_hashed_word, _WORD.findall(stretch)))


@lru_cache(2**16)
def _hashed_word(word: str) -> bytes:
    """A short word is its own stem."""
    stem = f"{word[:_STEM]}~" if len(word) >= _STEM else word
    return (_column(stem) << _BITS | _column(word)).to_bytes(_BYTES_OF_A_WORD, "little")


def _column(word: str) -> int:
    return (zlib.crc32(word.encode(errors="surrogatepass")) >> 1) % WIDTH


def _columns(words: bytes) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Those of the words and of their stems. Each is within four of a word's five bytes."""
    ends: Any = {"names": ["low", "high"], "formats": ["<u4", "<u4"], "offsets": [0, 1]}
    packed: Any = np.frombuffer(words, np.dtype(ends))
    return packed["low"] & (WIDTH - 1), packed["high"] >> (32 - _BITS)


def _starts(sizes: NDArray[np.integer[Any]]) -> Ints:
    return np.cumsum(sizes, dtype=np.int64) - sizes


def _rows(hashes: NDArray[np.uint32], words: NDArray[np.integer[Any]]) -> Rows:
    """`hashes` is (kind, word), and each row takes so many `words`.

    Each row has length 1, and a feature counts once however often it occurs.
    """
    count = len(words)
    edges = np.arange(count + 1, dtype=np.min_scalar_type(max(count, 1) * WIDTH)) * WIDTH
    marks = (np.repeat(edges[:-1], words) | (hashes & (WIDTH - 1))).ravel()
    marks.sort()
    is_new = np.ones(len(marks), bool)
    is_new[1:] = marks[1:] != marks[:-1]
    marks = marks[is_new]
    starts = np.searchsorted(marks, edges).astype(np.int32)
    sizes = np.diff(starts)
    values = np.repeat((sizes.clip(1) ** -0.5).astype(np.float32), sizes)
    columns = (marks & (WIDTH - 1)).astype(np.int32)
    return sparse.csr_array((values, columns, starts), shape=(count, WIDTH))
