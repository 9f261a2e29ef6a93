"""Open a file of any supported format as a table of text, with its row numbers."""

import importlib
import json
import os
import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dtal.data import columns as names
from dtal.data import delimited, exports, limits
from dtal.data.delimited import Rows
from dtal.errors import InputError, listing

_HEADER_ROWS = 30  # how far down a header is looked for


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table and where it came from.

    Attributes:
        frame: from a file, text cells indexed by row number; otherwise the user's DataFrame.
        decimal_comma: whether the separator suggests that 1,234 is a fraction.
        features: the columns that are features by default; None is all.
    """

    frame: pd.DataFrame
    name: str
    from_file: bool = True
    notes: list[str] = field(default_factory=list)
    decimal_comma: bool = False
    features: list[str] | None = None


def open_sheet(source: Any, what: str, columns: Mapping[str, str]) -> Sheet:
    """Read a path, or wrap a DataFrame. ``what`` names a DataFrame in messages."""
    if isinstance(source, pd.DataFrame):
        _check_header(list(source.columns), f"the {what} table")
        return Sheet(source, f"the {what} table", from_file=False)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"The {what} must be a path or a DataFrame, not a {type(source).__name__}."
        )
    path, name = Path(source), str(source)
    raw, notes = _read_bytes(path), list[str]()
    if raw.startswith(b"PAR1"):
        return Sheet(_parquet(path), name)
    if raw.startswith(b"PK\x03\x04"):
        return Sheet(_tabulate(_workbook(path, notes), name, columns, notes), name, notes=notes)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old Excel workbook. Save it as xlsx or CSV.")
    text = delimited.decode(raw, name, notes)
    if path.suffix.lower() == ".ris" or text.lstrip().startswith("TY  -"):
        frame = exports.citations(text, name, notes)
        return Sheet(frame, name, notes=notes, features=["title", "abstract", "keywords"])
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.lstrip()[:2] in ('{"', "[{"):
        rows = exports.flatten(_json_records(text, name), name, columns, notes)
        frame = pd.DataFrame([row for _, row in rows], [number for number, _ in rows], dtype=object)
        return Sheet(_as_text(frame, name), name, notes=notes)
    rows_of_text, separator = delimited.parse(text, name)
    frame = _tabulate(rows_of_text, name, columns, notes)
    return Sheet(frame, name, notes=notes, decimal_comma=separator == ";")


def _read_bytes(path: Path) -> bytes:
    try:
        _check_size(path.stat().st_size, path)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _check_size(size: int, path: Path) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(
            f"{path} holds {size / 2**30:.1f} GiB, and the limit is "
            f"{limits.FILE_BYTES / 2**30:.0f} GiB. Split it, or pass a DataFrame."
        )


def _extra(module: str, extra: str, path: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(
            f"Reading {path} needs dtal's {extra!r} extra. Install it with: pip install {package}"
        ) from None


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | dict | np.ndarray):
        return json.dumps(value.tolist() if isinstance(value, np.ndarray) else value, default=str)
    if pd.isna(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _as_text(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    if frame.empty:
        raise InputError(f"{name} has no rows.")
    frame = frame.astype(object).map(_text).rename(columns=lambda column: str(column).strip())
    _check_header(list(frame.columns), name)
    for column in frame.columns:
        too_long = frame[column].str.len() > limits.CELL_CHARACTERS
        if too_long.any():
            raise InputError(
                f"{name}, row {too_long.idxmax()}: a cell is over {limits.CELL_CHARACTERS:,} "
                "characters. Shorten it."
            )
    return frame


def _parquet(path: Path) -> pd.DataFrame:
    parquet = _extra("pyarrow.parquet", "parquet", path)
    try:
        file = parquet.ParquetFile(path)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        _check_size(sum(group.total_byte_size for group in groups), path)
        frame = file.read().to_pandas(integer_object_nulls=True)
    except InputError:
        raise
    except (ValueError, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({error}). Export it again.") from None
    frame = frame.reset_index(drop=frame.index.names == [None])
    return _as_text(frame.set_axis(range(1, len(frame) + 1)), str(path))


def _workbook(path: Path, notes: list[str]) -> Rows:
    openpyxl = _extra("openpyxl", "xlsx", path)
    try:
        with path.open("rb") as file:
            _check_size(sum(part.file_size for part in zipfile.ZipFile(file).infolist()), path)
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers declare a wrong size
                rows = [[_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True)]
                if any(map(any, rows)):
                    sheets[sheet.title] = rows
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise InputError(
            f"{path} is not a readable xlsx workbook ({error}). Save it again."
        ) from None
    tables = [title for title, rows in sheets.items() if any(sum(map(bool, r)) > 1 for r in rows)]
    title = next(iter(tables or sheets), "")
    if others := [other for other in sheets if other != title]:
        notes.append(f"{path}: the sheet {title!r} was read, and not {listing(others)}.")
    return list(enumerate(sheets.get(title, []), start=1))


def _json_records(text: str, name: str) -> list[tuple[int, dict[str, Any]]]:
    """The objects of a JSON array or of JSON Lines. Numbers keep their digits."""
    whole = text.lstrip().startswith("[")
    records: list[tuple[int, Any]] = []
    for number, part in [(1, text)] if whole else enumerate(text.split("\n"), start=1):
        try:
            value = json.loads(part, parse_int=str) if part.strip() else None
        except (json.JSONDecodeError, RecursionError) as error:
            line = number + getattr(error, "lineno", 1) - 1
            raise InputError(
                f"{name}, row {line}: this is not valid JSON "
                f"({getattr(error, 'msg', 'too deep')}). "
                "The file must be an array of objects, or one object on each line."
            ) from None
        if value is not None:
            records += enumerate(value, start=1) if whole else [(number, value)]
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{name}, row {number}: expected a JSON object with named fields.")
    return records


def _check_header(header: list[Any], name: str) -> None:
    if twice := [column for column, count in Counter(header).items() if count > 1]:
        raise InputError(f"{name} has more than one column named {listing(twice)}. Rename one.")


def _tabulate(rows: Rows, name: str, columns: Mapping[str, str], notes: list[str]) -> pd.DataFrame:
    """Find the header below any title rows, and line the other rows up under it."""
    rows = [(number, [cell.strip() for cell in row]) for number, row in rows]
    rows = [(number, row) for number, row in rows if any(row)]
    if not rows:
        raise InputError(f"{name} is empty.")
    known = names.known_names(columns)
    filled = [sum(map(bool, row)) for _, row in rows[:_HEADER_ROWS]]
    usual = Counter(filled).most_common(1)[0][0]
    hits = [sum(names.plain(cell) in known for cell in row) for _, row in rows[:_HEADER_ROWS]]
    wide_enough = [i for i, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2))]
    # A row that names usual columns is the header, unless a row just as full lies above it.
    start = next((i for i in wide_enough if hits[i]), wide_enough[0])
    start = next(
        i for i in wide_enough if i == start or (filled[i] >= filled[start] and hits[start] < 2)
    )
    if start:
        notes.append(
            f"{name}: {start} title row(s) above the header on row {rows[start][0]} were skipped."
        )
    header, body = rows[start][1], rows[start + 1 :]
    if repeats := [number for number, row in body if row == header]:
        notes.append(
            f"{name}: the header is repeated on row(s) {listing(repeats)}, which were skipped."
        )
        body = [(number, row) for number, row in body if row != header]
    width = len(header)
    for number, row in body:
        if any(row[width:]):
            raise InputError(
                f"{name}, row {number}: there are more cells than the header's {width}. "
                "Put quotes around a cell that contains the separator."
            )
    cells = [row if len(row) == width else (row + [""] * width)[:width] for _, row in body]
    frame = pd.DataFrame(cells, [number for number, _ in body], range(width), dtype=object)
    keep = [i for i, column in enumerate(header) if column or (frame[i] != "").any()]
    header = [header[i] or f"column {i + 1}" for i in keep]
    _check_header(header, name)
    return frame[keep].set_axis(header, axis=1)
