import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import dtal
from dtal import datasets

CITATIONS = (
    '"abstractId","title","abstract"\n"1","A \\"red\\" fox","den<br />fox"\n'
    '"2","A hen",\\N\n"3","Outside the pool","hen"\n'
)
ANSWERS = """WorkerId,AbstractId,Question1,Question2,Question3,Question4,Relevant,Honeypot
u,1,Yes,10,CantTell,Yes,1,0
v,1,Yes,NoInfo,Yes,Yes,1,0
w,1,Yes,9,Yes,Yes,1,0
u,2,Yes,-,Yes,Yes,0,0
v,2,Yes,50,No,-,0,0
v,3,Yes,50,Yes,Yes,1,1
"""


def test_the_studys_own_files(shared):
    data = datasets.load_review("appendicitis", shared / "data" / "ebm-upstream")
    assert (len(data.items), data.gold.sum(), len(data.item), len(data.annotators)) == (
        1664,
        242,
        8213,
        21,
    )
    truth = data.gold[data.item]
    assert round(data.label[truth == 1].mean(), 3) == 0.532
    assert round(1 - data.label[truth == 0].mean(), 3) == 0.958
    assert abs(np.corrcoef(np.arange(1664), data.gold)[0, 1]) < 0.08
    assert not data.table["abstract"].str.contains(r"<br />|^N$").any()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A small invented review on loopback."""
    for name, text in (("Data/appendicitis.csv", CITATIONS), ("Results/Appendicitis.csv", ANSWERS)):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
        monkeypatch.setitem(datasets._SHA256, name, hashlib.sha256(text.encode()).hexdigest())
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        monkeypatch.setattr(datasets, "_URL", f"http://127.0.0.1:{http.server_port}/")
        monkeypatch.setenv("DTAL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path
        http.shutdown()


def test_a_download_is_parsed_and_cached(server, cli):
    data = datasets.load_review("Appendicitis")
    assert data.votes()["label"].tolist() == [1, 1, 0, 0, 0]
    assert data.table.sort_index().to_numpy().tolist() == [
        ['A "red" fox', "den fox"],
        ["A hen", ""],
    ]
    (server / "Data/appendicitis.csv").unlink()
    assert (
        "2 items"
        in cli(
            "simulate", "appendicitis", "--policy", "us-crowd", "--jobs", 1, "--out", server
        ).output
    )


def test_a_changed_or_missing_file_is_refused(server):
    (server / "Results/Appendicitis.csv").write_text(ANSWERS + "w,2,No,-,-,-,0,0\n")
    with pytest.raises(dtal.InputError, match="SHA256"):
        datasets.load_review("appendicitis")
    with pytest.raises(dtal.InputError, match="404"):
        datasets.load_review("dst")
    with pytest.raises(dtal.InputError, match="is missing"):
        datasets.load_review("omega3", server)
