"""Other tools' layouts as plain tables: Label Studio, Prodigy, MTurk, Toloka and RIS."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from dtal.data import columns as names
from dtal.errors import InputError, listing

Records = list[tuple[int, dict[str, Any]]]
GOLD = "_gold"  # a column of gold labels that share rows with votes


def flatten(records: Records, name: str, columns: Mapping[str, str], notes: list[str]) -> Records:
    """One flat record for each answer in a JSON file."""
    if any(isinstance(record.get("annotations"), list) for _, record in records):
        return _label_studio(records, name, columns, notes)
    if any("_input_hash" in record and "answer" in record for _, record in records):
        return _prodigy(records, name, notes)
    return records


def _label_studio(
    tasks: Records, name: str, columns: Mapping[str, str], notes: list[str]
) -> Records:
    rows: Records = []
    skipped = predictions = 0
    for number, task in tasks:
        try:
            data = task.get("data") or {}
            fields = {
                key: value for key, value in data.items() if key not in ("annotator", "label")
            }
            base = {"item": task.get("id"), **fields}
            predictions += len(task.get("predictions") or ())
            kept = [a for a in task.get("annotations") or () if not a.get("was_cancelled")]
            skipped += len(task.get("annotations") or ()) - len(kept)
            for annotation in kept:
                who = annotation.get("completed_by")
                who = who.get("id", who.get("email")) if isinstance(who, dict) else who
                label = _choice(annotation, columns.get("label"), f"{name}, task {number}")
                role = GOLD if annotation.get("ground_truth") else columns.get("label", "label")
                rows.append((number, {**base, "annotator": who, role: label}))
        except (AttributeError, TypeError, KeyError):
            raise InputError(
                f"{name}, task {number}: this is not Label Studio's layout. "
                "Export the project as JSON."
            ) from None
        if not kept:
            rows.append((number, base))
    if skipped or predictions:
        notes.append(
            f"{name}: {skipped} skipped annotation(s) and {predictions} model prediction(s) are "
            "not votes."
        )
    blank = {"annotator": None, columns.get("label", "label"): None}
    return [(number, blank | row) for number, row in rows]


def _choice(annotation: dict[str, Any], control: str | None, where: str) -> Any:
    results = annotation.get("result") or ()
    picked = {
        r.get("from_name"): r["value"]["choices"] for r in results if r.get("type") == "choices"
    }
    if results and not picked:
        raise InputError(f"{where}: the annotation has no Choices result, so it is not a vote.")
    if control is not None:
        return _single(picked.get(control, []), where)
    if len(picked) > 1:
        raise names.ambiguous(where, "label", picked)
    return _single(next(iter(picked.values()), []), where)


def _single(choices: Any, where: str) -> Any:
    if not isinstance(choices, list) or len(choices) > 1:
        raise InputError(f"{where}: {choices!r} is not one class. Allow only a single choice.")
    return choices[0] if choices else None


def _prodigy(lines: Records, name: str, notes: list[str]) -> Records:
    rows: Records = []
    questions = {names.folded(line.get("label")) for _, line in lines if "accept" not in line}
    if len(questions) > 1:
        raise InputError(
            f"{name} answers several yes/no questions: {listing(sorted(questions))}. "
            "Export one of them at a time."
        )
    ignored = 0
    for number, line in lines:
        label = line.get("answer")
        if "accept" in line and label == "accept":
            label = _single(line["accept"], f"{name}, row {number}")
        elif "accept" in line or label == "ignore":
            label, ignored = None, ignored + 1
        meta = line["meta"] if isinstance(line.get("meta"), dict) else {}
        who = line.get("_annotator_id") or line.get("_session_id") or "prodigy"
        row = {"item": line.get("_input_hash"), **meta, **line, "label": label}
        rows.append((number, row | {"annotator": None if label is None else who}))
    if ignored:
        notes.append(f"{name}: {ignored} ignored line(s) are not votes.")
    return rows


def platform_table(
    frame: pd.DataFrame, name: str, columns: Mapping[str, str], notes: list[str]
) -> pd.DataFrame | None:
    """A Mechanical Turk or Toloka result table as item, annotator and label; otherwise None."""
    layouts = [
        ("WorkerId", "AssignmentStatus", "input.", "answer."),
        ("ASSIGNMENT:worker_id", "ASSIGNMENT:status", "input:", "output:"),
    ]

    def starting(prefix: str) -> list[Any]:
        return [column for column in frame.columns if str(column).lower().startswith(prefix)]

    def chosen(role: str, candidates: list[Any]) -> Any:
        if role in columns:
            return names.find(frame.columns, role, columns, name)
        if len(candidates) != 1:
            raise names.ambiguous(name, role, candidates or frame.columns)
        return candidates[0]

    for worker, status, given, answered in layouts:
        who, state = names.match(frame.columns, worker), names.match(frame.columns, status)
        if who is None or not starting(answered):
            continue
        inputs = starting(given)
        ours = [column for column in inputs if column.lower() == f"{given}item"]
        ids = [column for column in inputs if re.search(r"[\W_](id|ID)$|Id$", column)]
        item, label = chosen("item", ours or ids or inputs), chosen("label", starting(answered))
        table = pd.DataFrame(
            {
                "item": frame[item],
                "annotator": frame[chosen("annotator", [who])],
                "label": frame[label],
            }
        )
        golden = names.match(frame.columns, "GOLDEN:" + str(label)[len(answered) :])
        if golden is not None:
            table[GOLD] = frame[golden]
        if state is not None:
            rejected = frame[state].astype(str).str.lower() == "rejected"
            if rejected.any():
                rows = listing(frame.index[rejected])
                notes.append(f"{name}: {rejected.sum()} rejected row(s) are not votes: {rows}.")
                table.loc[rejected, ["annotator", "label"]] = None
        return table
    return None


def citations(text: str, name: str, notes: list[str]) -> pd.DataFrame:
    """RIS records. An item's id is its ID, accession number or DOI, else a hash of its text."""
    import rispy

    expected = len(re.findall(r"^TY  -", text, re.MULTILINE))
    try:
        entries = rispy.loads(text.strip() + "\n", skip_unknown_tags=True)
    except Exception as error:  # rispy has no one error type
        raise InputError(f"{name} is not valid RIS ({error}). Export it again.") from None
    if not entries or len(entries) != expected:
        raise InputError(
            f"{name} starts {expected} RIS record(s) but completes {len(entries)}. "
            "Each must begin with 'TY  - ' and end with 'ER  - '."
        )

    def first(entry: dict[str, Any], *keys: str) -> str:
        value = next((entry[key] for key in keys if entry.get(key)), "")
        return "; ".join(value) if isinstance(value, list) else str(value).strip()

    rows, seen = [], dict[str, int]()
    for entry in entries:
        row = {
            "title": first(entry, "title", "primary_title"),
            "abstract": first(entry, "abstract", "notes_abstract"),
            "keywords": first(entry, "keywords"),
            "authors": first(entry, "authors", "first_authors"),
            "year": first(entry, "year", "publication_year"),
            "doi": first(entry, "doi"),
        }
        digest = hashlib.sha256("\n".join(row.values()).encode()).hexdigest()
        key = first(entry, "id", "accession_number", "doi") or f"ris-{digest[:10]}"
        seen[key] = seen.get(key, 0) + 1
        rows.append({"item": key if seen[key] == 1 else f"{key}~{seen[key]}", **row})
    if shared := [key for key, count in seen.items() if count > 1]:
        notes.append(
            f"{name}: records share the ids {listing(shared)}. All are kept, with ~2, ~3 added."
        )
    return pd.DataFrame(rows, range(1, len(rows) + 1), dtype=object)
