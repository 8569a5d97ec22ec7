"""Reads and writes Parquet."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from tracejury.core.errors import InputError
from tracejury.formats import files
from tracejury.formats.cells import plain
from tracejury.formats.rows import BadRow, BadRows, Row, reject

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def parquet_rows(path: Path, stream: IO[bytes], bad: BadRows | None) -> Iterator[Row]:
    try:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        files.check_expansion(path, sum(group.total_byte_size for group in groups))
        for number, cells in enumerate(_records(path, file), 1):
            place = f"{path} row {number}"
            try:
                cells = files.checked_record(plain(cells))
            except BadRow as problem:
                reject(bad, place, problem)
            else:
                yield Row(place, cells)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _records(path: Path, file: Any) -> Iterator[dict[str, Any]]:
    """Sizes are counted again, because a value that repeats is declared only once."""
    if len(set(names := file.schema_arrow.names)) < len(names):
        raise InputError(f"{path}: two columns have the same name; rename one")
    size = 0
    for batch in file.iter_batches(batch_size=32, use_threads=False):
        size += batch.nbytes
        files.check_expansion(path, size)
        yield from batch.to_pylist()


def write_parquet(
    path: Path, columns: Mapping[str, Any], rows: Iterable[Mapping[str, object]]
) -> None:
    schema = pa.schema([(name, _arrow(shape)) for name, shape in columns.items()])
    rest = iter(rows)
    with pq.ParquetWriter(path, schema) as writer:
        while chunk := list(islice(rest, 1_000)):
            writer.write_table(pa.Table.from_pylist(chunk, schema))


def _arrow(shape: Any) -> Any:
    if isinstance(shape, list):
        return pa.list_(_arrow(shape[0]))
    if isinstance(shape, dict):
        return pa.struct([(name, _arrow(part)) for name, part in shape.items()])
    return _TYPES[shape]
