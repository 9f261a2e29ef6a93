"""Run one timing case and print its figures as JSON. Memory is read from Linux's /proc."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

DATA = Path(os.environ.get("DTAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
PEERS = ["crowd-kit==1.4.2", "scikit-activeml==1.0.1", "buscarpy==0.0.2", "ppi-python==0.2.3"]
Figures = dict[str, Any]
FITS = 7  # the fewest times that a fit is timed
_WINDOW = 10  # seconds; within fewer, one burst of other work on the machine moves the median


def peer_python(home: Path) -> Path:
    """The peers' own interpreter, whose environment is made on first use."""
    python = home / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        constraints = Path(__file__).parents[1] / "constraints.txt"
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "-c", constraints, *PEERS], check=True
        )
    return python


def ask_peer(home: Path, script: str, job: Any) -> Any:
    """Run one of the peers' scripts, which take JSON and give JSON."""
    command = [peer_python(home), Path(__file__).with_name(script)]
    sent = json.dumps(job).encode()
    return json.loads(
        subprocess.run(command, input=sent, stdout=subprocess.PIPE, check=True).stdout
    )


def run_parts(description: str | None, parts: list[Callable[[Any], None]], **options: Any) -> None:
    """Run the parts that the command line names, or all, with its options."""
    named, parser = {p.__name__: p for p in parts}, argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="|".join(named))
    for name, default in (options | {"peers": Path(__file__).parents[1] / ".venv-peers"}).items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in args.parts or named:
        named[part](args)


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def timed(action: Callable[[], Any], repeats: int = 1) -> tuple[Any, Figures]:
    """The result, the median time, and the first run's peak memory.

    An action that is repeated at all is repeated for `_WINDOW` seconds or more.
    """
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, seconds, peak = _megabytes("VmRSS"), [], 0.0
    while len(seconds) < repeats or (repeats > 1 and sum(seconds) < _WINDOW):
        start = time.perf_counter()
        result = action()
        seconds.append(time.perf_counter() - start)
        peak = peak or _megabytes("VmHWM")
    return result, {
        "seconds": median(seconds),
        "added_mb": peak - before,
        "peak_mb": peak,
    }


def main(cases: dict[str, Any], packages: list[str]) -> None:
    warnings.simplefilter("ignore")
    name, *sizes = sys.argv[1:]
    if name == "versions":
        print(json.dumps({package: version(package) for package in packages}))
    else:
        print(json.dumps(cases[name](*(int(s) if s.isdigit() else s for s in sizes))))
