"""Opens ZIP files: workbooks and Inspect logs. Newer logs are compressed with Zstandard."""

import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import BadZipFile

from tracejury.core.errors import InputError
from tracejury.formats import limits

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

Archive = zipfile.ZipFile
# openpyxl reads through the standard library, whose BadZipFile is another class.
_DAMAGED = (
    *(BadZipFile, zipfile.BadZipFile, zlib.error, ZstdError),
    *(EOFError, OSError, RuntimeError, UnicodeDecodeError),
)


@contextmanager
def open_archive(path: Path, stream: IO[bytes]) -> Iterator[Archive]:
    """No member is read past the size that it declares, so the sizes can be checked up front."""
    try:
        with Archive(stream) as archive:
            limits.check_expansion(path, unpacked_size(archive))
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise InputError(f"{path} has a password; save it without one")
            yield archive
    except _DAMAGED as error:
        raise InputError(f"{path} is damaged or cut short ({error}); copy it again") from None


def unpacked_size(archive: Archive) -> int:
    return sum(member.file_size for member in archive.infolist())
