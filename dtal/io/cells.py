"""Any table's cells, as text or as codes."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dtal.data import limits
from dtal.errors import InputError, listing


@dataclass(frozen=True, eq=False)
class Column:
    """Cells as codes into their distinct, trimmed values. A blank's code is -1."""

    codes: np.ndarray
    values: pd.Index

    @classmethod
    def of(cls, cells: Any) -> "Column":
        if isinstance(cells.dtype, np.dtype):
            cells = np.asarray(cells)  # whose hash table can start small, and stay in the cache
        try:
            codes, distinct = pd.factorize(cells, size_hint=len(cells) // 4)
        except TypeError:
            raise InputError(
                "An id or label must be text or a number, not a list or dict."
            ) from None
        values = pd.Index(np.asarray(distinct), tupleize_cols=False)
        if values.dtype.kind == "f" and (abs(values) < 2**53).all() and (values % 1 == 0).all():
            values = values.astype(int)  # blanks turn a column of integers into floats
        if values.dtype.kind in "iufb":
            return cls(codes, values)
        trimmed = [(v.strip() or None) if isinstance(v, str) else v for v in values.tolist()]
        merged, distinct = pd.factorize(np.array(trimmed, dtype=object))
        return cls(np.append(merged, -1)[codes], pd.Index(distinct.tolist()))


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | dict | np.ndarray):
        return json.dumps(value.tolist() if isinstance(value, np.ndarray) else value, default=str)
    if pd.isna(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_text(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    if frame.empty:
        raise InputError(f"{name} has no rows.")
    frame = frame.astype(object).map(cell_text).rename(columns=lambda column: str(column).strip())
    check_header(list(frame.columns), name)
    for column in frame.columns:
        too_long = frame[column].str.len() > limits.CELL_CHARACTERS
        if too_long.any():
            raise InputError(
                f"{name}, row {too_long.idxmax()}: a cell is over {limits.CELL_CHARACTERS:,} "
                "characters. Shorten it."
            )
    return frame


def check_header(header: list[Any], name: str) -> None:
    if twice := [column for column, count in Counter(header).items() if count > 1]:
        raise InputError(f"{name} has more than one column named {listing(twice)}. Rename one.")
