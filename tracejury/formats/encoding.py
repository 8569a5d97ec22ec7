"""Opens a file, gzipped or not, and finds out how its text is encoded."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.formats import limits

_CHUNK = 1 << 18
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|[\xe0-\xe8\xef\xf0][\x80-\xbf]{2}")
# What other legacy encodings look like as Windows-1252: unassigned bytes, whole words beyond
# ASCII (Cyrillic, CJK), and capitals or signs straight after a small letter (Mac Roman, DOS).
_NOT_WESTERN = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]|[\x80-\x9f\xa1-\xff]{5}|[a-z][\x82-\x84\x88\x8a\x8e\x9f\xc0-\xd6]"
)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    with file:
        if not file.seekable():
            raise InputError(f"{path} is a pipe; save it to a file first")
        try:
            gzipped = file.peek(2)[:2] == b"\x1f\x8b"
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if gzipped else file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path} is damaged or cut short ({error}); copy it again") from None


def seekable(path: Path, stream: IO[bytes]) -> IO[bytes]:
    """The stream itself, or for a gzipped file its content in memory."""
    if not isinstance(stream, gzip.GzipFile):
        return stream
    content = io.BytesIO()
    for chunk in _chunks(path, stream):
        content.write(chunk)
        limits.check_document(path, content.tell())
    content.seek(0)
    return content


def decoded(path: Path, stream: IO[bytes]) -> IO[str]:
    """The text of a file, with its line ends as they are."""
    encoding = _encoding(path, stream)
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, newline="")


def lines(path: Path, text: IO[str], most: int = 0) -> Iterator[str]:
    """The lines, of which none may be longer than a record."""
    most, number = most or limits.RECORD, 0
    while line := text.readline(most + 1):
        number += 1
        if len(line) > most:
            raise InputError(f"{path} line {number}: over {most:,} characters, which is the limit")
        yield line


def _chunks(path: Path, stream: IO[bytes]) -> Iterator[bytes]:
    stream.seek(0)
    size = 0
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        limits.check_expansion(path, size, os.lseek(stream.fileno(), 0, os.SEEK_CUR))
        yield chunk


def _encoding(path: Path, stream: IO[bytes]) -> str:
    """Checks the whole file first, so that no row is read under an encoding that later fails."""
    stream.seek(0)
    head = stream.read(64)
    encoding = next((name for mark, name in _MARKS if head.startswith(mark)), "utf-8")
    even, odd = head[::2].count(0), head[1::2].count(0)
    if encoding == "utf-8" and max(even, odd) > len(head) / 4:
        if min(even, odd) > len(head) / 8:
            raise InputError(f"{path} is not a text file, nor a table that tracejury reads")
        encoding = "utf-16-le" if odd > even else "utf-16-be"
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in _chunks(path, stream):
            decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        if encoding != "utf-8" or not _is_windows_1252(path, stream):
            stream.seek(0)
            text = io.TextIOWrapper(stream, encoding, errors="replace")
            line = next((n for n, line in enumerate(lines(path, text), 1) if "\ufffd" in line), 1)
            raise InputError(
                f"{path} line {line}: the encoding is not UTF-8, UTF-16 or Windows-1252 "
                "throughout; save the file as UTF-8"
            ) from None
        log.warning("%s is not UTF-8, so it was read as Windows-1252", path)
        return "cp1252"
    return encoding


def _is_windows_1252(path: Path, stream: IO[bytes]) -> bool:
    chunks = _chunks(path, stream)
    return not any(_UTF8_LETTER.search(chunk) or _NOT_WESTERN.search(chunk) for chunk in chunks)
