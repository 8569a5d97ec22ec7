"""What a question reads, split into sentences and hashed into words once for all commands.

An entry is found by a hash of the text, so no import, undo or restore can make it wrong, and copies
of a text share one. It is only a cache, and `erase` deletes it with the rest of the index.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracejury.core.chunks import chunks_by_size
from tracejury.core.errors import TracejuryError
from tracejury.core.reading import ReadText
from tracejury.core.store.cache_file import CacheFile
from tracejury.core.store.traces import SPLITS
from tracejury.core.workspace import Workspace
from tracejury.search.folder import index_folder, writing_words
from tracejury.stats.text_features import HashedText, hashed

FILE = "words-1.db"
"""A change to how texts are split or hashed takes another number."""
_CHARACTERS_AT_ONCE = 500_000
_LEAST_SIZE = 100
"""What a text counts as at least, since many short ones take memory too."""
_NUMBER = np.dtype("<i4")


class Reading(NamedTuple):
    trace: int
    """Its key, or 0 outside a workspace."""
    read: ReadText


class SplitText(NamedTuple):
    read: ReadText
    offsets: NDArray[np.int32]
    """(2, sentence): where each starts and ends."""
    hashed: HashedText

    def sentences(self) -> list[tuple[int, int]]:
        """As `read.sentences()` gives them."""
        return list(zip(*self.offsets.tolist(), strict=True))


def split_texts(
    workspace: Workspace | None, readings: Iterable[Reading]
) -> Iterator[list[SplitText]]:
    """In order, and in chunks of about one size. Without a workspace nothing is kept."""
    for some in chunks_by_size(readings, _size, _CHARACTERS_AT_ONCE):
        names = [_name(read) for _, read in some]
        entries = _file(workspace).get(names) if workspace else {}
        new = {name: each for name, each in zip(names, some, strict=True) if name not in entries}
        entries |= {name: _packed(read) for name, (_, read) in new.items()}
        if workspace and new:
            _keep(workspace, new, entries)
        yield [_unpacked(read, entries[name]) for name, (_, read) in zip(names, some, strict=True)]


def _file(workspace: Workspace) -> CacheFile:
    return CacheFile(index_folder(workspace) / FILE)


def _keep(
    workspace: Workspace, new: Mapping[bytes, Reading], entries: Mapping[bytes, bytes]
) -> None:
    """A trace may have been erased since it was read. `erase` ends by deleting the file under this
    lock, so one that is still stored here leaves nothing behind."""
    with suppress(OSError, TracejuryError), writing_words(workspace):  # the folder may be read-only
        stored = workspace.store.traces.in_split((each.trace for each in new.values()), *SPLITS)
        if kept := {name: entries[name] for name, each in new.items() if each.trace in stored}:
            index_folder(workspace).mkdir(parents=True, exist_ok=True)
            _file(workspace).add(kept)


def _size(reading: Reading) -> int:
    return max(len(reading.read.text), _LEAST_SIZE)


def _name(read: ReadText) -> bytes:
    """No sentence crosses from step to step, so their sizes count too."""
    sizes = [len(piece.text) for piece in read.pieces]
    return hashlib.sha256(f"{sizes}{read.text}".encode(errors="surrogatepass")).digest()[:16]


def _packed(read: ReadText) -> bytes:
    """The number of sentences; their starts, their ends and their lengths; and the words."""
    bounds = read.sentences()
    text = hashed(read.text[start:end] for start, end in bounds)
    starts, ends = [start for start, _ in bounds], [end for _, end in bounds]
    numbers = [len(bounds), *starts, *ends, *text.lengths.tolist()]
    return np.array(numbers, _NUMBER).tobytes() + text.words


def _unpacked(read: ReadText, entry: bytes) -> SplitText:
    count = int.from_bytes(entry[: _NUMBER.itemsize], "little")
    table = np.ndarray((3, count), _NUMBER, entry, offset=_NUMBER.itemsize)
    words = entry[_NUMBER.itemsize + table.nbytes :]
    return SplitText(read, table[:2], HashedText(words, table[2]))
