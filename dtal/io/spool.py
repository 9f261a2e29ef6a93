"""A Parquet file of votes, dealt into parts on disk that each hold all the votes of their items."""

import pickle
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dtal.data import limits
from dtal.data.labels import LabelData
from dtal.errors import DataWarning, InputError
from dtal.io import columns as names
from dtal.io import values
from dtal.io.cells import cell_text
from dtal.io.files import optional_module
from dtal.io.joining import add_gold, locate
from dtal.io.reading import read_labels, report
from dtal.io.tables import read_gold
from dtal.progress import counted

PART_VOTES = 1_000_000
_MOST_PARTS = 200  # files that are open at once
_MOST_NOTES = 5


class Spool:
    """Iterating reads the parts, one at a time, from a private ``folder``.

    Attributes:
        workload: each annotator's number of votes.
        items: how many items there are.
    """

    def __init__(
        self, path: Path, folder: Path, gold: Any, columns: Mapping[str, str], **reading: Any
    ) -> None:
        self._files, self.items, self.workload = list[Path](), 0, pd.Series(dtype=float)
        files, labels = _deal(path, folder, columns)
        known, notes = None if gold is None else read_gold(gold, columns), list[str]()
        used = 0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            if reading["classes"] is None:
                labels += [] if known is None else map(cell_text, known.label.values)
                each = pd.DataFrame(dict.fromkeys("ab", labels), dtype=object)
                classes = reading["classes"] = read_labels(each, scores=False, **reading).classes
                notes += values.doubts(classes, str(path))
            for file in counted(files, "reading"):
                if (part := _read(file, path, reading)) is None:
                    continue
                notes += [note.replace("the votes table", str(path)) for note in part.notes]
                if known is not None:
                    rows = locate(part.items, known.item.values)[known.item.codes]
                    label = values.encode_labels(known, part.classes, [])
                    own = replace(known, rows=known.rows[rows >= 0])
                    add_gold(part, own, rows[rows >= 0], label[rows >= 0], [])
                    used += (rows >= 0).sum()
                self._keep(part, file)
        if known is not None and used < len(known.rows):
            notes.insert(0, f"{known.name}: {len(known.rows) - used:,} row(s) have no votes.")
        if not len(self.workload):
            raise InputError(f"{path} has no votes.")
        more = [f"{path}: {len(notes) - _MOST_NOTES:,} more notes like these are not shown."]
        report(notes[:_MOST_NOTES] + more * (len(notes) > _MOST_NOTES))

    def _keep(self, part: LabelData, file: Path) -> None:
        work = pd.Series(np.bincount(part.annotator), part.annotators)
        self.workload = self.workload.add(work, fill_value=0)
        self.items += len(part.items)
        limits.check_job(self.items, len(self.workload), len(part.classes))
        file.write_bytes(pickle.dumps(part))
        self._files.append(file)

    def __iter__(self) -> Iterator[LabelData]:
        return (pickle.loads(file.read_bytes()) for file in self._files)


def _deal(path: Path, folder: Path, columns: Mapping[str, str]) -> tuple[list[Path], list[str]]:
    """Write each row to the file of its item's hash. Returns the files and the distinct labels."""
    parquet = optional_module("pyarrow.parquet", "parquet", path)
    import pyarrow as pa

    try:
        with ExitStack() as stack:
            source = stack.enter_context(parquet.ParquetFile(path, pre_buffer=False))
            header, rows = source.schema_arrow.names, source.metadata.num_rows
            if rows > limits.STREAMED_VOTES:
                raise InputError(f"{path} is past the limit of {limits.STREAMED_VOTES:,} votes.")
            found = [_column(header, role, columns, path) for role in names.ROLES]
            count = int(np.clip(-(-rows // PART_VOTES), 1, _MOST_PARTS))
            files, labels, start = [folder / str(i) for i in range(count)], set[str](), 1
            writers: list[Any] = []
            for batch in source.iter_batches(PART_VOTES, columns=found):
                cells = [batch.column(name) for name in found]
                cells = [c.dictionary_decode() if hasattr(c, "dictionary") else c for c in cells]
                table = pa.table([*cells, np.arange(len(batch)) + start], [*names.ROLES, "row"])
                labels |= set(map(cell_text, cells[2].unique().to_pylist()))
                if len(labels) > 5 * limits.CLASSES:
                    raise InputError(f"{path} has too many labels. Name the right --label-column.")
                writers = writers or [
                    stack.enter_context(pa.ipc.new_file(str(file), table.schema)) for file in files
                ]
                part, start = _hashed(cells[0]) % count, start + len(batch)
                table, sizes = table.take(part.argsort(kind="stable")), np.bincount(part)
                for writer, size, end in zip(writers, sizes, sizes.cumsum(), strict=False):
                    writer.write(table.slice(end - size, size))
    except (pa.ArrowException, FileNotFoundError) as error:
        raise InputError(f"{path} is not a readable Parquet file of votes ({error}).") from None
    return files * bool(writers), sorted(labels)


def _column(header: Sequence[str], role: str, columns: Mapping[str, str], path: Path) -> str:
    if (found := names.find(header, role, columns, str(path))) is None:
        raise names.ambiguous(str(path), role, header)
    return found


def _hashed(ids: Any) -> np.ndarray:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_integer(ids.type):
        keys = ids.fill_null(0).to_numpy()
    else:
        text = pc.utf8_trim_whitespace(ids.cast(pa.large_string()))
        keys = text.fill_null("").to_numpy(zero_copy_only=False)
    return (pd.util.hash_array(keys) >> 49).astype(np.int16)


def _read(file: Path, path: Path, reading: dict[str, Any]) -> LabelData | None:
    """Ids become text, as those of any file do."""
    frame = pd.read_feather(file, dtype_backend="numpy_nullable").set_index("row")
    if frame.empty:
        return None
    try:
        part = read_labels(frame, scores=False, **reading)
    except InputError as error:
        raise InputError(str(error).replace("the votes table", str(path))) from None
    return replace(part, items=part.items.astype(str), annotators=part.annotators.astype(str))
