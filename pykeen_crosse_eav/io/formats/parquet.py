"""Read a Parquet file, or a folder of parts."""

import pathlib

import pyarrow
lazy from pyarrow import parquet

from ...errors import InputError
from ..frames import from_arrow
from ..paths import PARQUET_SUFFIXES, naming_faults
from ..sheets import Sheet, check_size


def parquet_parts(folder: pathlib.Path) -> list[pathlib.Path]:
    """Return the Parquet files of a folder that stands for one table, as Spark and Arrow write them."""
    return sorted(file for suffix in PARQUET_SUFFIXES for file in folder.rglob(f"*{suffix}") if file.is_file())


def _check_unpacked_size(path: pathlib.Path, files: list[pathlib.Path]) -> None:
    num_bytes = 0
    num_cells = 0
    for metadata in map(parquet.read_metadata, files):
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            num_bytes += group.total_byte_size
            num_cells += sum(group.column(place).num_values for place in range(group.num_columns))
    check_size(path, num_bytes, num_cells)


def read_arrow(path: pathlib.Path) -> pyarrow.Table:
    """Read a file or a folder as it is typed, unless it is too large."""
    with naming_faults(path):
        files = parquet_parts(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} is a folder with no Parquet file in it. Name a file.")
        _check_unpacked_size(path, files)
        return parquet.read_table(path)


def read_parquet(path: pathlib.Path) -> Sheet:
    """Read a file or a folder as text."""
    with naming_faults(path):
        return Sheet.of_frame(str(path), from_arrow(read_arrow(path)))
