"""The rows for one process: text to links, and commands from a cold start."""

from collections.abc import Iterator
from statistics import median

from benchmarks.bench import Bench
from benchmarks.figures import Figure, number
from benchmarks.rates import peer_rate
from benchmarks.workload import Workload

_STARTS = 7
_FILES = 900


def one_core(bench: Bench) -> Iterator[Figure]:
    for name, workload in bench.hospitals.items():
        rates = bench.rates(name)
        yield Figure(
            f"The peer, one core, {name}", rates.peer, " notes/s", detail=f"{workload.mean_words:.0f} words a note"
        )
        for how, rate, at_least in (("one core", rates.afternote, 20), ("a note at a time", rates.one_by_one, None)):
            detail = f"{number(rate)} notes/s"
            yield Figure(f"Text to links, {how}, {name}", rate / rates.peer, "× the peer", at_least, detail=detail)


def dictations(bench: Bench) -> Iterator[Figure]:
    """The dictations nearest to 450 words, each in a file."""
    texts = sorted([*bench.workload.timed, *bench.workload.warming], key=lambda text: abs(len(text.split()) - 450))
    workload = Workload(texts[:_FILES], texts[_FILES : _FILES + 200])
    files = [bench.folder / f"dictation-{at}.txt" for at in range(_FILES)]
    for file, text in zip(files, workload.timed, strict=True):
        file.write_text(text, encoding="utf-8")

    def rate() -> float:
        one, every = (bench.shell.seconds("link", "--json", *some) for some in (files[:1], files))
        return (_FILES - 1) / (every - one)

    turns = [(peer_rate(bench.shared, bench.shell, workload), rate()) for _ in range(bench.rounds)]
    peer, ours = map(median, zip(*turns, strict=True))
    path = f"Dictations, `link --json` on {_FILES} files, less start-up"
    yield Figure(path, ours / peer, "× the peer", 10, detail=f"{number(ours)} and {number(peer)} notes/s")


def cold_start(bench: Bench) -> Iterator[Figure]:
    def seconds(*arguments: object) -> float:
        return median(bench.shell.seconds(*arguments) for _ in range(_STARTS))

    note = bench.folder / "note.txt"
    note.write_text(bench.workload.text(0), encoding="utf-8")
    yield Figure("`afternote link` on one note, cold", seconds("link", note), " s", at_most=1.5)
    yield Figure("`afternote --help`", seconds("--help"), " s", at_most=0.3)


def library(bench: Bench) -> Iterator[Figure]:
    yield Figure("`library build`", bench.build_seconds, " s", at_most=30)
