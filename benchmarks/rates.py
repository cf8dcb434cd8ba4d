"""Text to ranked links on one core: the peer and Afternote in turn, each time in a fresh process."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from afternote.linking.linker import BATCH
from afternote.programs import cache_folder
from benchmarks.workload import Workload
from tests.runtime.site import Site

PEER_PACKAGES = ("medspacy==1.3.1", "spacy==3.7.5", "numpy==1.26.4")
_HERE = Path(__file__).parent
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Rates:
    """Notes a CPU second."""

    peer: float
    afternote: float  # in batches, as the peer takes them
    one_by_one: float


def one_core_rates(shared: Path, site: Site, workload: Workload, rounds: int) -> Rates:
    files = _files(site, workload)
    ours = [[sys.executable, "-m", "benchmarks.time_afternote", str(at_once), *files] for at_once in (BATCH, 1)]
    commands = [_peer_command(shared, files), *ours]
    seconds = [[_cpu_seconds(command, site) for command in commands] for _ in range(rounds)]
    return Rates(*(len(workload.timed) / median(column) for column in zip(*seconds, strict=True)))


def peer_rate(shared: Path, shell: Site, workload: Workload) -> float:
    return len(workload.timed) / _cpu_seconds(_peer_command(shared, _files(shell, workload)), shell)


def _files(site: Site, workload: Workload) -> list[Path]:
    return [_write(site.folder / f"{name}.jsonl", getattr(workload, name)) for name in ("warming", "timed")]


def _peer_command(shared: Path, files: list[Path]) -> list[str | Path]:
    return [_peer_python(), "-I", _HERE / "time_peer.py", shared / "tools/peer_medspacy.py", *files]


def _write(file: Path, texts: list[str]) -> Path:
    file.write_text("".join(json.dumps({"id": str(at), "text": text}) + "\n" for at, text in enumerate(texts)))
    return file


def _cpu_seconds(command: list[str | Path], shell: Site) -> float:
    environment = shell.environment | _ONE_THREAD
    done = subprocess.run(command, env=environment, cwd=shell.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.splitlines()[-1])


def _peer_python() -> Path:
    """The peer needs an older NumPy than ours, so it has an environment of its own, made on first use."""
    venv = cache_folder() / "peer-medspacy"
    if not (venv / ".installed").exists():
        python = sys.executable if sys.version_info[:2] == (3, 11) else "python3.11"
        subprocess.run([python, "-m", "venv", "--clear", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", *PEER_PACKAGES], check=True)
        (venv / ".installed").touch()
    return venv / "bin/python"
