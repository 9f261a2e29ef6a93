"""What cells mean: numbers in any usual spelling, and labels in any case."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dtal.data import limits
from dtal.errors import InputError, listing
from dtal.io import columns as names
from dtal.io.columns import DIGITS, MISSING, label_key
from dtal.io.sheets import Sheet
from dtal.io.tables import Answers

_BOOLEANS = DIGITS | {digit: word for word, digit in DIGITS.items()}
_PAIRS = [{"0", "1"}, {"false", "true"}, {"no", "yes"}, {"n", "y"}]
_NO_VOTE_CODES = {-1, -9, -99, -999, 99, 999}
_SEVERAL = re.compile(r"""\[\s*(["'{\[\d].*)?\]|\{\s*["'].*\}""", re.DOTALL)
_COMMA_DECIMAL = r"[-+]?(?:\d{1,3}(?:\.\d{3})+|\d*)(?:,\d+)?(?:[eE][-+]?\d+)?"
_POINT_DECIMAL = r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?"
_NUMBER_LIKE = r"[-+]?(?:[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?|[Ii]nf(?:inity)?)"


def _digits(cells: pd.Series) -> pd.Series:
    text = cells.astype(object).fillna("").astype(str).str.normalize("NFKC")
    text = text.str.replace(r"[\s'’$€£%]", "", regex=True).str.replace("−", "-")
    return text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _marks(text: pd.Series) -> set[str]:
    """The decimal marks under which all of the numbers make sense."""
    grammars = {",": _COMMA_DECIMAL, ".": _POINT_DECIMAL}
    numbers = text[text.str.fullmatch("|".join(grammars.values()))]
    return {mark for mark, grammar in grammars.items() if numbers.str.fullmatch(grammar).all()}


def decimal_mark(sheet: Sheet) -> str | None:
    """The decimal mark that a table's unambiguous numbers show, if they agree on one."""
    words = sheet.frame.iloc[:200].select_dtypes(exclude="number")
    cells = pd.Series([str(cell)[:50] for cell in words.to_numpy().ravel()[:20_000]], dtype=object)
    marks = _marks(_digits(cells))
    if len(marks) == 2 and sheet.decimal_comma and cells.str.fullmatch(r"-?\d+,\d+").any():
        return ","
    return marks.pop() if len(marks) == 1 else None


def parse_numbers(cells: pd.Series, usual: str | None, where: str) -> pd.Series:
    """Floats, with NaN for what is no number. ``usual`` is the mark if the column allows both."""
    text = _digits(cells)
    commas = text[text.str.fullmatch(r"[-+]?[\d.]*,[\d.,]+(?:[eE][-+]?\d+)?")]
    if len(commas) or usual == "," or text.str.contains(r"\d\.\d{3}\.\d").any():
        marks = _marks(text)
        mark = usual if len(marks) == 2 else next(iter(marks), None)
        if mark is None:
            raise InputError(
                f"{where}: cannot tell the decimal mark of {[*commas, *text][0]!r}. Write the "
                "column's numbers with a decimal point and no thousands separator."
            )
        fits = text.str.fullmatch(_COMMA_DECIMAL if mark == "," else _POINT_DECIMAL)
        text = text.str.replace("." if mark == "," else ",", "", regex=False).where(fits)
        text = text.str.replace(",", ".", regex=False)
    return pd.to_numeric(text, errors="coerce").astype(float)


def feature_table(sheet: Sheet, chosen: Sequence[Any] | None, numeric: Any = None) -> pd.DataFrame:
    """The feature columns of an item table, each as finite numbers or as text.

    A column is numeric if most of its cells are, unless ``numeric`` lists those that must be.
    """
    frame, mark, result = sheet.frame, decimal_mark(sheet), {}
    if chosen is None:
        chosen = list(frame.columns) if sheet.features is None else sheet.features
    for wanted in [chosen] if isinstance(chosen, str) else chosen:
        column = names.match(frame.columns, wanted)
        if column is None:
            raise InputError(
                f"{sheet.name} has no feature column {str(wanted)!r}. "
                f"It has {listing(frame.columns, 12)}."
            )
        cells, where = frame[column], f"{sheet.name}, column {str(column)!r}"
        values = _numeric(cells, mark, where, None if numeric is None else wanted in numeric)
        if values is None:
            values = cells.astype(object).fillna("").astype(str)
        elif (bad := ~(abs(values.to_numpy()) < limits.MAGNITUDE)).any():
            raise InputError(
                f"{where}: no finite number for the item(s) "
                f"{listing(sorted(frame.index[bad], key=str))}. "
                f"Give each one under {limits.MAGNITUDE:g}, or leave the column out by listing the "
                "others as features."
            )
        result[str(wanted)] = values
    return pd.DataFrame(result, frame.index)


def _numeric(cells: pd.Series, mark: str | None, where: str, must: bool | None) -> pd.Series | None:
    if must is False:
        return None
    if pd.api.types.is_datetime64_any_dtype(cells):
        return (pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float) if must or cells.notna().any() else None
    if not must:
        text = cells.dropna().astype(str)
        given = text[~text.str.strip().str.lower().isin(MISSING)]
        sample = given.iloc[:: max(len(given) // 500, 1)].str[:50]
        if not len(given) or _digits(sample).str.fullmatch(_NUMBER_LIKE).mean() <= 0.5:
            return None
    return parse_numbers(cells, mark, where)


def check_classes(classes: Sequence[Any]) -> tuple[Any, ...]:
    """Declared classes, once they are known to be few and distinct."""
    if isinstance(classes, str) or not 2 <= len(classes) <= limits.CLASSES:
        raise InputError(f"The classes must be a list of 2 to {limits.CLASSES} labels.")
    keys = {label_key(label) for label in classes}
    if len(keys) < len(classes) or "" in keys:
        raise InputError(
            f"The classes {listing(classes, 12)} must differ by more than case, and not be blank."
        )
    return tuple(c.item() if isinstance(c, np.generic) else c for c in classes)


def find_classes(tables: Sequence[Answers], answers: Mapping[Any, Any]) -> tuple[Any, ...]:
    """The labels that occur, in order, each in its commonest spelling.

    Where there are ``answers``, the classes are those that they lean to, and those of the gold.
    """
    spellings: dict[str, dict[Any, int]] = {}
    spellings |= {label_key(c): {c: 0} for c in answers.values() if c is not None}
    others = MISSING | ({label_key(answer) for answer in answers} - set(spellings))
    closed = len(spellings) > 1
    for table in tables:
        column = table.label
        counts = np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:]
        if len(counts) > 5 * limits.CLASSES or len(counts) > max(20, 0.9 * counts.sum()):
            raise _too_many(table, len(counts))
        for label, count in zip(column.values.tolist(), counts.tolist(), strict=True):
            undeclared = (
                closed and len(table.annotator.values) and label_key(label) not in spellings
            )
            if count and label_key(label) not in others and not undeclared:
                if isinstance(label, str) and _SEVERAL.fullmatch(label):
                    table.refuse(
                        column.codes == column.values.get_loc(label),
                        f"the label {label[:60]!r} is a list or a record, but an item has one "
                        "class. Write a single class in each cell.",
                    )
                uses = spellings.setdefault(label_key(label), {})
                uses[label] = uses.get(label, 0) + count
    if len(spellings) > limits.CLASSES:
        raise _too_many(tables[0], len(spellings))
    if set(spellings) <= set(_BOOLEANS) and set(spellings) & {"0", "1"}:
        spellings = {d: spellings.get(d, {d: 0}) for d in {DIGITS.get(k, k) for k in spellings}}
    classes = []
    for key, uses in spellings.items():
        best = max(uses, key=lambda label: (uses[label], str(label)))
        classes.append(key if isinstance(best, str) and re.fullmatch(r"[-+]?\d+", key) else best)
    if len(classes) < 2:
        found = (
            f"Every label in {tables[0].name} is {classes[0]!r}"
            if classes
            else f"{tables[0].name} has no labels"
        )
        raise InputError(f"{found}. List all of the classes, with --classes or classes=[...].")
    if len({type(label) for label in classes}) > 1:
        classes = [str(label) for label in classes]
    numbers = pd.to_numeric(pd.Series(classes), errors="coerce")
    order = np.argsort(numbers if numbers.notna().all() else [label_key(c) for c in classes])
    return tuple(classes[i] for i in order)


def doubts(classes: Sequence[Any], name: str) -> list[str]:
    """Notes on classes that were found, and that may not be classes."""
    keys = [label_key(label) for label in classes]
    whole = {key: int(key) for key in keys if re.fullmatch(r"[-+]?\d{1,9}", key)}
    rest = [number for number in whole.values() if number not in _NO_VOTE_CODES]
    odd = []
    if len(rest) > 1 and min(rest) >= 0:
        odd = [key for key, n in whole.items() if n in _NO_VOTE_CODES and not 0 < n < 5 * max(rest)]
    if len(whole) > 1 and len(keys) - len(whole) <= min(2, len(whole)):
        odd += [key for key in keys if key not in whole and not re.search(r"\d", key)]
    if sum(bool(pair & set(keys)) for pair in _PAIRS) > 1 and set(keys) <= set.union(*_PAIRS):
        return [
            f"{name}: {listing(classes, 8)} were read as {len(keys)} classes, but look like two. "
            "Spell them one way, or mark a label that means no vote with --missing or missing=."
        ]
    return [
        f"{name}: {listing(odd)} was read as a class, but may mean no vote. If so, say "
        f"--missing {odd[0]}, or missing=[...] in Python. If not, list the classes."
        for _ in odd[:1]
    ]


def _too_many(table: Answers, count: int) -> InputError:
    return InputError(
        f"{table.name} has {count:,} different labels in {len(table.rows):,} rows, such as "
        f"{listing(table.label.values[:3])}. That looks like ids, "
        f"and the limit is {limits.CLASSES} "
        "classes. Name the right --label-column, or list the --classes."
    )


def label_index(labels: Sequence[Any]) -> dict[str, int]:
    """Each label's position by its key. True and false may stand for 1 and 0, and the reverse."""
    index = {label_key(label): k for k, label in enumerate(labels)}
    return {_BOOLEANS[key]: k for key, k in index.items() if key in _BOOLEANS} | index


def encode_labels(
    table: Answers,
    classes: Sequence[Any],
    notes: list[str],
    answers: Sequence[Any] = (),
    declining: Sequence[Any] = (),
) -> np.ndarray:
    """Each row's index among the classes, other answers and ways to decline; -1 for a blank."""
    shown, classes = (*classes, *answers), (*classes, *answers, *declining)
    index = label_index(classes)
    values, codes = table.label.values.tolist(), table.label.codes
    keys = [label_key(label) for label in values]
    strange = np.array([key not in index and key not in MISSING for key in keys] + [False])
    if strange.any() and (unknown := strange[codes]).any():
        table.refuse(
            unknown,
            f"the label {str(values[codes[unknown.argmax()]])[:60]!r} is not one of the classes "
            f"{'or answers ' * bool(answers)}{listing(shown, 12)}. Correct it.",
        )
    if absent := [label for label, key in zip(values, keys, strict=True) if key not in index]:
        notes.append(
            f"{table.name}: {listing(absent)} was read as no label. If it is a class, "
            "list the classes."
        )
    respelled = [
        f"{label!r} as {classes[index[key]]!r}"
        for label, key in zip(values, keys, strict=True)
        if key in index and str(label).swapcase() != str(label) != str(classes[index[key]])
    ]
    if respelled:
        notes.append(
            f"{table.name}: labels that differ only in case or spelling were merged: "
            f"{', '.join(respelled[:8])}."
        )
    return np.array([index.get(key, -1) for key in keys] + [-1])[codes]


def as_scores(table: Answers, declared: bool | None) -> np.ndarray | None:
    """Each row's real-valued score, with NaN for a blank; None if the labels are classes."""
    values = pd.Series(table.label.values)
    if declared is False or (declared is None and len(values) <= 10):
        return None
    given = ~values.astype(str).str.lower().isin(MISSING)
    numbers = (
        values.astype(float)
        if values.dtype.kind in "iuf"
        else parse_numbers(
            values, "," if values.astype(str).str.contains(",").any() else None, table.name
        )
    )
    bad = given & ~np.isfinite(numbers)
    if declared is None and (bad.any() or not (numbers % 1 > 0).any()):
        return None
    table.refuse(
        np.append(bad, False)[table.label.codes], "the score is not a finite number. Correct it."
    )
    return np.append(numbers.where(given), np.nan)[table.label.codes]
