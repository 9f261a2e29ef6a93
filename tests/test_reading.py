import json
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtal
from dtal.data import limits
from dtal.io.delimited import guard, unguard

CLEAN = "item,annotator,label\na,ann,oui\na,bob,né\nb,ann,né\n"
VOTES = [["a", "ann", "oui"], ["a", "bob", "né"], ["b", "ann", "né"]]


def read(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dtal.DataWarning)
        return dtal.read_labels(*arguments, **options)


def rows(data):
    return data.votes().to_numpy().tolist()


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n", "\n,,\n")),
        "Screening, round 2\n\n" + CLEAN,
        "Screening,,\nExported,Monday,\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("item,annotator,label", " Task ID,WORKER,Answer "),
        CLEAN.replace("b,ann", "item,annotator,label\nb,ann"),
        CLEAN.replace("a,bob", '"a" ,"bob"'),
        CLEAN.replace("b,ann,né", "b,ann,ne\u0301"),
        "item,ann,bob\na,oui,né\nb,né,\n",
        ",ann,bob\na,oui,né\nb,né\n",
        "\n".join(
            json.dumps(dict(zip(("item", "annotator", "label"), v, strict=True))) for v in VOTES
        ),
    ],
)
def test_files_as_people_save_them(write, content):
    assert rows(read(write("votes.csv", content))) == VOTES


@pytest.mark.parametrize(
    ("suffix", "module"), [("xlsx", "openpyxl"), ("parquet", "pyarrow.parquet")]
)
def test_heavy_formats_and_their_extras(tmp_path, monkeypatch, suffix, module):
    table, path = (
        pd.DataFrame({"item": ["007", "7"], "annotator": 5, "label": [0.0, 1.0]}),
        tmp_path / f"v.{suffix}",
    )
    (table.to_excel if suffix == "xlsx" else table.to_parquet)(path, index=False)
    assert rows(read(path)) == [["007", "5", "0"], ["7", "5", "1"]]
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(dtal.InputError, match=r"damaged|not a readable"):
        read(path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(dtal.InputError, match="pip install"):
        read(path)


def test_frames_and_arrays_keep_their_own_ids():
    expected = [[0, 0, 1], [0, 1, 0], [2, 1, 1]]
    wide = np.array([[1, 0], [np.nan, np.nan], [np.nan, 1]])
    assert rows(read(wide)) == expected
    assert read(wide).items.tolist() == [0, 1, 2]
    assert rows(read(pd.DataFrame(expected, columns=["task", "worker", "label"]))) == expected
    assert rows(read(tuple(np.array(expected).T))) == expected


def test_ids_stay_text(write):
    data = read(write("v.csv", "item,annotator,label\n01,NA,a\n1,None,b\n1.0,001,a\n1e0,1,b\n"))
    assert data.items.tolist() == ["01", "1", "1.0", "1e0"]
    assert sorted(data.annotators) == ["001", "1", "NA", "None"]


def test_whatever_is_set_aside_is_reported(write):
    text = (
        "item,annotator,label\na,x,Yes\na,x,no\na,y,yes\nb,x,\nc,y,NO\nc,z,N/A\nd,x,yes\ne,x,no\n"
    )
    with pytest.warns(dtal.DataWarning) as caught:
        data = dtal.read_labels(write("v.csv", text))
    assert data.classes == ("no", "yes")
    assert rows(data)[:3] == [["a", "x", "no"], ["a", "y", "yes"], ["c", "y", "no"]]
    assert "b" in data.items
    assert [str(warning.message) for warning in caught] == list(data.notes)
    for phrase in ("'Yes' as 'yes'", "'N/A'", "2 blank label(s)", "'x on a'"):
        assert phrase in " ".join(data.notes)


def test_whole_numbers_are_one_class_however_written(write):
    data = read(write("v.csv", "item;annotator;label\na;x;1.0\na;y;1\nb;x;10\nb;y;2,00\n"))
    assert data.classes == ("1", "2", "10")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("item,annotator,label\n", "has no labels"),
        ("item,annotator,label\na,x,no\nb,x,no\n", "--classes"),
        (CLEAN + "c,,oui\n", "row 5: the annotator is blank"),
        (CLEAN + ",bob,oui\n", "row 5: the item is blank"),
        (CLEAN + "c,bob,oui,non\n", "row 5: there are more cells"),
        (CLEAN + '"c,bob,oui\nd,bob,oui\n', "row 5: a quote is not closed"),
        (CLEAN.replace("label", "item"), "more than one column"),
        (CLEAN.replace("item,annotator,label", "p,q,r"), "--item-column"),
        (CLEAN.replace("annotator,label", "q,r"), "--annotator-column"),
        ("item,worker,vote,answer\na,x,1,0\n", "'vote', 'answer'"),
        ("item,text,ann\na,one,x\nb,two,y\nc,three,x\n", "'text' does not hold"),
        (CLEAN.encode() + b"c,bob,n\x81\0\n", "not text in one"),
        ('{"item": 1}\n{"item": ', "row 2: this is not valid JSON"),
        (
            "item,annotator,label\n" + "".join(f"{i},x,id{i}\n" for i in range(5000)),
            "looks like ids",
        ),
        (CLEAN + "c,bob," + "x" * (limits.CELL_CHARACTERS + 1), "row 5: a cell is over"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_files_name_the_cause(write, text, message):
    with pytest.raises(dtal.InputError, match=message) as error:
        read(write("votes.csv", text))
    assert "votes.csv" in str(error.value)


def test_a_file_over_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10)
    with pytest.raises(dtal.InputError, match="limit"):
        read(write("v.csv", CLEAN))


def test_tables_must_agree(write):
    votes = write("v.csv", CLEAN)
    with pytest.raises(dtal.InputError, match=r"row 4: the item 'b' is not in .*i\.csv"):
        read(votes, write("i.csv", "item,x\na,1\nc,2\n"))
    with pytest.raises(dtal.InputError, match="more than once"):
        read(votes, write("i.csv", "item,x\na,1\nb,2\na,3\n"))
    with pytest.raises(dtal.InputError, match="two different gold"):
        read(votes, gold=write("g.csv", "item,label\na,oui\na,né\n"))
    with pytest.raises(dtal.InputError, match="row 3: the label 'né'"):
        read(votes, classes=["oui", "non"])


@pytest.mark.parametrize(
    "text",
    [
        "item,x\nb,2500\nc,-1.5\na,0.25\n",
        "item;x\nb;2.500,0\nc;-1,5\na;0,25\n",
        'item,x\nb,"2,500.00"\nc,−1.5\na,0.25\n',
        'item,x\nb,2500\nc,"-1,5"\na,"0,25"\n',
    ],
)
def test_numbers_are_joined_by_id_in_any_spelling(write, text):
    data = read(write("v.csv", CLEAN), write("i.csv", text))
    x = np.array([2500, -1.5, 0.25])
    assert data.items[data.item].tolist() == ["a", "a", "b"]
    assert np.allclose(data.features.matrix[:, 0], (x - x.mean()) / x.std())


@pytest.mark.parametrize(
    "text", ["item;x;n\na;0,5;1.200\nb;1;3\nc;2;4\n", 'item,x,n\na,0.5,"1,200"\nb,1,3\nc,2,4\n']
)
def test_another_column_settles_the_decimal_mark(write, text):
    transform = read(write("v.csv", CLEAN), write("i.csv", text)).features.transform
    assert np.allclose(transform.offset, [3.5 / 3, 1207 / 3])


def test_look_alikes_are_merged_as_labels_and_reported_as_ids(write):
    data = read(
        write(
            "v.csv", "item,annotator,label\na b,x,yes\na\xa0b,X,yes.\nc,x,ｙｅｓ\nd,x,no\ne,x,yes\n"
        )
    )
    assert (len(data.items), len(data.annotators), data.classes) == (5, 2, ("no", "yes"))
    assert sum("look alike" in note for note in data.notes) == 2


def test_bad_numbers_are_named(write):
    votes, items = (
        write("v.csv", CLEAN),
        write("i.csv", "item,x,y\na,1,1\nb,,2\nc,inf,3\nd,4,4\ne,5,5\n"),
    )
    with pytest.raises(dtal.InputError, match=r"column 'x'.*'b', 'c'"):
        read(votes, items)
    assert read(votes, items, features=["Y"]).features.matrix.shape == (5, 1)
    with pytest.raises(dtal.InputError, match="decimal mark"):
        read(votes, write("i.csv", 'item,x\na,"1,234"\nb,999\n'))


def test_the_transform_applies_to_new_items():
    items = pd.DataFrame({"text": ["red fox", "red hen", "old fox", "old hen"], "n": [1, 5, 2, 9]})
    features = read(items=items, classes=[0, 1]).features
    again = features.transform(items.iloc[[2], ::-1].assign(text="OLD unheard-of fox"))
    assert np.allclose(again.dense(), features.dense()[[2]])
    assert np.square(features.dense()).sum(axis=1).mean() == pytest.approx(1)


def test_components_go_by_which_words_a_text_has():
    texts = ["red fox", "red red red fox", "red hen", "old fox", "old hen", "old red hen"]
    features = read(items=pd.DataFrame({"text": texts}), classes=[0, 1]).features
    dense = features.dense()
    weighted = features.for_classifier()[:, : dense.shape[1]]
    assert np.allclose(dense[0], dense[1])
    assert (features.matrix[0] != features.matrix[1]).nnz
    shares = dense.var(axis=0) ** 2
    assert np.allclose(weighted.var(axis=0) / weighted.var(axis=0).sum(), shares / shares.sum())


def test_a_word_counts_once_for_each_text_column_that_has_it():
    items = pd.DataFrame(
        {
            "body": ["fox hen hen", "fox hen hen", "hen", "fox owl hen owl owl", "owl"],
            "title": ["", "fox fox", "fox", "", "owl"],
            "tags": ["", "fox hen", None, "", ""],
        }
    )
    features = read(items=items, classes=[0, 1]).features
    assert features.transform.terms.tolist() == ["fox", "hen", "owl"]
    columns = np.array([[1, 1, 0], [3, 2, 0], [1, 1, 0], [1, 1, 1], [0, 0, 2]])
    rows = columns * np.sqrt(features.transform.idf)
    assert np.allclose(features.reducible().toarray(), rows / np.linalg.norm(rows, axis=1)[:, None])
    for some in (features.transform(items.iloc[[1, 4], ::-1]), features.take(np.array([1, 4]))):
        assert np.allclose(some.for_classifier(), features.for_classifier()[[1, 4]])


def test_the_classifier_learns_a_class_that_lies_where_two_topics_meet():
    first, second = np.random.default_rng(0).integers(2, size=(2, 240))
    topics = np.array([["fox hen owl", "oak elm ash"], ["red tan blue", "one two six"]], object)
    items = pd.DataFrame({"text": topics[0, first] + " " + topics[1, second]})
    truth = first ^ second  # no word says anything by itself
    votes = np.where(np.arange(240) < 120, truth, np.nan)[:, None].repeat(3, axis=1)
    labels = dtal.fit(read(votes, items=items)).probabilities.argmax(axis=1)
    assert (labels == truth).all()


def test_mechanical_turk(write):
    path = write(
        "batch.csv",
        "HITId,WorkerId,AssignmentStatus,Input.ref,Input.text,Answer.kind,Approve\n"
        'h1,u,Approved,p,"two\nlines",a\nh2,v,Submitted,p,x,b\nh3,u,Rejected,q,y,a\n',
    )
    with pytest.raises(dtal.InputError, match="--item-column"):
        read(path)
    data = read(path, columns={"item": "Input.ref"})
    assert rows(data) == [["p", "u", "a"], ["p", "v", "b"]]
    assert "1 rejected" in data.notes[0]


def test_toloka(write):
    text = "INPUT:url\tOUTPUT:kind\tGOLDEN:kind\tASSIGNMENT:worker_id\tASSIGNMENT:status\n"
    data = read(
        write("r.tsv", text + "p\ta\tb\tu\tAPPROVED\nq\tb\t\tu\tAPPROVED\nq\ta\t\tv\tREJECTED\n")
    )
    assert rows(data) == [["p", "u", "a"], ["q", "u", "b"]]
    assert data.gold.tolist() == [1, -1]


def test_label_studio(write):
    def annotation(who, *choices, **more):
        result = [{"from_name": "kind", "type": "choices", "value": {"choices": choices}}]
        return {"completed_by": who, "result": result, **more}

    answers = [annotation(1, "a"), annotation({"id": 2}, "b"), annotation(3, was_cancelled=True)]
    tasks = [
        {"id": 8, "data": {}, "annotations": [*answers, annotation(4, "b", ground_truth=True)]},
        {"id": 9, "data": {}, "annotations": [], "predictions": [annotation(0, "a")]},
    ]
    data = read(write("p.json", json.dumps(tasks)))
    assert rows(data) == [["8", "1", "a"], ["8", "2", "b"]]
    assert dict(zip(data.items, data.gold, strict=True)) == {"8": 1, "9": -1}
    tasks[1]["annotations"] = [annotation(1, "a", "b")]
    with pytest.raises(dtal.InputError, match=r"task 2.*not one class"):
        read(write("p.json", json.dumps(tasks)))


def test_prodigy(write):
    def export(*lines):
        records = (
            {"_input_hash": -7, "_annotator_id": f"u{i}", **line} for i, line in enumerate(lines)
        )
        return write("p.jsonl", "\n".join(map(json.dumps, records)))

    binary = [{"label": "Q", "answer": answer} for answer in ("accept", "reject", "ignore")]
    assert rows(read(export(*binary))) == [["-7", "u0", "accept"], ["-7", "u1", "reject"]]
    choices = [{"accept": [choice], "answer": "accept"} for choice in "ab"]
    assert rows(read(export(*choices))) == [["-7", "u0", "a"], ["-7", "u1", "b"]]
    with pytest.raises(dtal.InputError, match="several yes/no questions"):
        read(export(*binary, {"label": "R", "answer": "accept"}))


def test_ris(write):
    record = "TY  - JOUR\n{}TI  - Moss\nAB  - It grows\nslowly.\n"
    record += "KW  - moss\nKW  - stone\nER  - \n\n"
    text = record.format("ID  - 12\nPY  - 2001\n") + record.format("ID  - 12\n") + record.format("")
    data = read(items=write("c.ris", text), classes=[0, 1])
    assert data.items[:2].tolist() == ["12", "12~2"]
    assert data.table.loc["12", ["abstract", "keywords", "year"]].tolist() == [
        "It grows slowly.",
        "moss; stone",
        "2001",
    ]
    with pytest.raises(dtal.InputError, match="starts 4 RIS"):
        read(items=write("c.ris", text + "TY  - JOUR\nTI  - Cut off"), classes=[0, 1])


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("'=+-@a1", max_size=5))
def test_the_formula_guard_can_be_undone(text):
    assert unguard(guard(text)) == text
    assert not guard(text).startswith(tuple("=+-@"))
