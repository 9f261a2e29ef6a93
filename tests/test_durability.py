"""Killed processes, rivals and full disks, against one campaign file."""

import json
import subprocess
import sys

import pandas as pd
import pytest

import dtal

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and resource limits")

# Runs in a process of its own: telling needs no torch, so forking there is safe and quick.
PRELUDE = """
import json, os, random, resource, signal, sys, time
import pandas as pd
from dtal import Campaign

path = sys.argv[1]
def tell(name, size=400):
    with Campaign.open(path) as campaign:
        campaign.tell(pd.DataFrame({"item": range(size), "annotator": name, "label": 1}))
def in_child(action):
    if (pid := os.fork()) == 0:
        status = 1
        try:
            action()
            status = 0
        finally:
            os._exit(status)
    return pid
"""


@pytest.fixture
def run(tmp_path):
    path = tmp_path / "c.dtal"
    dtal.Campaign.create(path, pd.DataFrame(index=range(400)), [0, 1], 10).close()

    def script(body):
        done = subprocess.run(
            [sys.executable, "-c", PRELUDE + body, path], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        with dtal.Campaign.open(path) as campaign:
            return campaign.history()["annotator"].value_counts(), done.stdout

    return script


def test_a_killed_tell_stores_all_or_nothing(run):
    counts, output = run("""
random.seed(0)
hot = 0
for round in range(50):
    pid = in_child(lambda: tell(f"killed{round}"))
    # Even rounds die at any time; odd ones wait until the journal shows that writing has begun.
    while round % 2 and not os.path.exists(path + "-journal"):
        if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            break
    time.sleep(random.uniform(0, 0.004 if round % 2 else 0.3))
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    hot += os.path.exists(path + "-journal")
    tell(f"after{round}", 1)
print(hot)
assert "torch" not in sys.modules
""")
    killed = counts[counts.index.str.startswith("killed")]
    assert set(killed) <= {400}
    assert len(counts) - len(killed) == 50
    assert int(output) > 0  # some kills did land inside a write


def test_two_processes_telling_at_once_lose_nothing(run):
    counts, _ = run("""
def work(who):
    for i in range(10):
        tell(f"{who}{i}", 50)
        tell("both", 5 * i + 5)
pids = [in_child(lambda: work(who)) for who in "ab"]
assert [os.waitpid(pid, 0)[1] for pid in pids] == [0, 0]
""")
    assert counts.tolist() == [50] * 21


def test_a_full_disk_leaves_the_file_intact(run):
    counts, output = run("""
tell("before", 10)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
with Campaign.open(path) as campaign:
    answers = pd.DataFrame({"item": range(400), "annotator": "big", "label": 1})
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(path), unlimited[1]))
    try:
        campaign.tell(answers)
    except OSError as error:
        print(json.dumps([str(error), len(campaign.history())]))
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    campaign.tell(answers)
""")
    message, events = json.loads(output)
    assert "is unchanged" in message
    assert "disk" in message
    assert events == 11
    assert counts.to_dict() == {"big": 400, "before": 10}
