"""Ranks sentences by the words and pairs of words that they share with examples.

Rare ones count for more, as in TF-IDF, and a trace takes its best sentence. Each segment of the
index gets a list of the sentences that have each feature when it is first asked.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import HashingVectorizer

from tracejury.core.files import new_folder
from tracejury.core.progress import progress
from tracejury.core.sentences import CJK, sentences
from tracejury.core.workspace import Workspace
from tracejury.search.folder import writing_segments
from tracejury.search.index import Index, keys_in
from tracejury.search.words import folded
from tracejury.stats.estimate import Floats, Ints

SENTENCE = np.dtype([("trace", "i8"), ("step", "i4"), ("start", "i4"), ("end", "i4")])

_PIVOT = 40
"""Added to a sentence's count of features, or a fragment of two words would beat a statement."""
_AGAINST = 0.5
"""The weight of the examples of what is not meant."""
_VECTORIZER = HashingVectorizer(
    token_pattern=rf"[{CJK}]|[^\W{CJK}]+",
    lowercase=False,
    ngram_range=(1, 2),
    n_features=2**22,
    binary=True,
    norm=None,
    alternate_sign=False,
    dtype=np.float32,
)


class _Postings:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, name: str) -> NDArray[Any]:
        """Only what is used of it comes into memory, and only while it is held."""
        return np.asarray(np.load(self._folder / f"{name}.npy", mmap_mode="r"))

    def having(self, features: Ints) -> list[NDArray[Any]]:
        """For each feature, the numbers of the sentences."""
        known, starts, holders = map(self.read, ("features", "starts", "holders"))
        low, high = (
            starts[np.searchsorted(known, features.astype(known.dtype), side)]
            for side in ("left", "right")
        )
        return [holders[a:b] for a, b in zip(low, high, strict=True)]


def _write_postings(workspace: Workspace, segment: Path, present: Ints) -> None:
    places, rows, texts = [], [], {"": 0}
    for trace in workspace.store.traces.read(present):
        for number, step in enumerate(trace.steps):
            for start, end in sentences(step.text):
                places.append((trace.key, number, start, end))
                rows.append(texts.setdefault(step.text[start:end], len(texts)))
    by_sentence = _VECTORIZER.transform(folded(texts))[rows]  # prompts repeat, and are read once
    by_feature = by_sentence.tocsc()
    features = np.flatnonzero(np.diff(by_feature.indptr))
    arrays = {
        "sentences": np.array(places, SENTENCE),
        "scales": (1 / np.sqrt(np.diff(by_sentence.indptr) + _PIVOT)).astype(np.float32),
        "features": features.astype(np.int32),
        "starts": np.append(by_feature.indptr[features], by_feature.nnz).astype(np.int32),
        "holders": by_feature.indices,
    }
    with new_folder(segment / _name(present)) as folder:
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)


def _name(present: Ints) -> str:
    """A withdrawn trace cannot be read, so a segment's lists are for the traces that it had."""
    return f"sentences-{len(present)}-{present.sum()}"


class Likeness:
    def __init__(self, workspace: Workspace, index: Index) -> None:
        held, stored = {each: keys_in(each) for each in index.segments}, index.keys
        present = {each: keys[np.isin(keys, stored)] for each, keys in held.items()}
        folders = {each: each / _name(keys) for each, keys in present.items() if len(keys)}
        with writing_segments(workspace):
            lacking = [each for each, folder in folders.items() if not folder.exists()]
            if lacking:
                total = sum(len(present[each]) for each in lacking)
                with progress("indexing sentences", total) as advance:
                    for segment in lacking:
                        _write_postings(workspace, segment, present[segment])
                        advance(len(present[segment]))
        self._segments = list(map(_Postings, folders.values()))

    def best(self, like: Sequence[str], unlike: Sequence[str]) -> tuple[NDArray[np.void], Floats]:
        """The best `SENTENCE` of each trace that shares anything with `like`, and its score."""
        examples = _VECTORIZER.transform(folded([*like, *unlike]))
        features = np.unique(examples.indices).astype(np.int64)
        counts = sum(np.array([len(x) for x in each.having(features)]) for each in self._segments)
        total = sum(len(each.read("scales")) for each in self._segments)
        rarity = np.where(counts, np.log((total + 2) / (counts + 1)), 0)
        vectors = examples[:, features].toarray() * rarity
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        weights = vectors[: len(like)].mean(0)
        if unlike:
            weights -= _AGAINST * vectors[len(like) :].mean(0)
        wanted = weights > 0
        found = [_best_in(each, features[wanted], weights[wanted]) for each in self._segments]
        return np.concatenate([x for x, _ in found]), np.concatenate([x for _, x in found])


def _best_in(
    segment: _Postings, features: Ints, weights: Floats
) -> tuple[NDArray[np.void], Floats]:
    places, scales = segment.read("sentences"), segment.read("scales")
    scores = np.zeros(len(places))
    for holders, weight in zip(segment.having(features), weights, strict=True):
        scores[holders] += weight
    if not scores.any():
        return np.zeros(0, SENTENCE), np.zeros(0)
    scores *= scales
    firsts = np.flatnonzero(np.diff(places["trace"], prepend=0))
    highest = np.repeat(np.maximum.reduceat(scores, firsts), np.diff(firsts, append=len(scores)))
    best = np.flatnonzero((scores == highest) & (scores > 0))
    best = best[np.diff(places["trace"][best], prepend=0) > 0]
    return places[best], scores[best]
