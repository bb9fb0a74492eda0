"""The values that some rows write to one variable."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retroscope.blockstore.writes import make_writes, value_columns
from retroscope.ingest.formats.batch import Indices
from retroscope.ingest.formats.errors import TOO_BIG, BadCell, show


class Cells(NamedTuple):
    """What one batch writes to one variable. `values` holds value columns of `blockstore.writes.SCHEMA`."""

    rows: Indices  # ascending
    values: Mapping[str, pa.Array]


def valid(column: pa.Array) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = column.is_valid().to_numpy(zero_copy_only=False)
    return mask


def python_values(values: Sequence[Any]) -> dict[str, pa.Array]:
    """Turn Python values into value columns, or raise `BadCell` for the first that cannot be stored. None unsets."""
    try:
        columns = make_writes(**value_columns(values))
    except (ValueError, OverflowError) as error:
        if len(values) == 1:
            advice = f"cannot be stored: {error}. Change it, or choose other fields with --var"
            raise BadCell(f"{show(values[0])} {TOO_BIG if type(values[0]) is int else advice}", 0) from None
        for index, value in enumerate(values):
            try:
                python_values([value])
            except BadCell as fault:
                raise BadCell(str(fault), index) from None
        raise
    return {name: columns[name].combine_chunks() for name in columns.column_names}
