"""Parquet files. Only the needed columns are read."""

from typing import Any

import pyarrow
import pyarrow.compute
import pyarrow.parquet

from autotune.core.errors import InputError
from autotune.workload.readers.columns import find_columns, require_columns, stated_time_unit
from autotune.workload.readers.rows import CHUNK_ROWS, Reading, RowCollector, Rows
from autotune.workload.readers.source import Source


def read_parquet(source: Source, reading: Reading) -> Rows:
    try:
        return _collect(source.name, pyarrow.parquet.ParquetFile(source.stream), reading)
    except pyarrow.ArrowException as error:
        raise InputError(
            f"The Parquet file {source.name} is cut off or damaged.", "Copy it again."
        ) from error


def _flat(table: Any) -> Any:
    """Structs become columns with dotted names, such as usage.prompt_tokens."""
    while (flatter := table.flatten()).column_names != table.column_names:
        table = flatter
    return table


def _collect(source: str, file: Any, reading: Reading) -> Rows:
    schema = _flat(file.schema_arrow.empty_table()).schema
    columns = find_columns(schema.names, reading.choices)
    require_columns(source, schema.names, columns, reading.choices)
    names = {role: schema.names[position] for role, position in columns.items()}
    unit = None
    if "time" in names:
        own_unit = getattr(schema.types[columns["time"]], "unit", None)
        unit = own_unit or stated_time_unit(schema.names, names["time"])
    collector = RowCollector(source, names, reading, unit)
    for batch in file.iter_batches(CHUNK_ROWS, columns=list(set(names.values()))):
        table = _flat(pyarrow.Table.from_batches([batch]))
        collector.add({role: _cells(table[name], role) for role, name in names.items()})
    return collector.finish()


def _cells(column: Any, role: str) -> Any:
    is_list = pyarrow.types.is_list(column.type) or pyarrow.types.is_large_list(column.type)
    if is_list and role in ("prompt", "output") and pyarrow.types.is_integer(column.type.value_type):
        column = pyarrow.compute.list_value_length(column)  # token ids
    if pyarrow.types.is_timestamp(column.type) or pyarrow.types.is_duration(column.type):
        column = column.cast(pyarrow.int64())
    return column.to_pylist()
