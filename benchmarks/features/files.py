"""The commands that read files, and need no Redis."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.bench import Bench, BenchSite
from benchmarks.features.formats import FORMATS
from benchmarks.features.timing import Timings, command, cpu
from benchmarks.workload import as_fhir, as_hl7
from tests.runtime.site import ASTHMA
from tests.servers.web import serve

NOTES = 60  # too few for `link` to use a second core

_NO_HANDOUT = re.compile(r"(?i)\b(died|dead|death|deceased|expired|passed|pronounced|autopsy|psychotherapy)\b")
_SHAPES: dict[str, Callable[[str], str]] = {
    "long notes": lambda text: text,
    "no line break or full stop": lambda text: re.sub(r"[.\n]", " ", text),
    "no punctuation at all": lambda text: re.sub(r"\W", " ", text),
    "one finding over and over": lambda text: ("no chest pain, asthma, " * len(text))[: len(text)],
}


def formats(bench: Bench, words: int) -> Timings:
    texts = [_text(bench, 10 * number, words) for number in range(NOTES)]
    for name, (suffix, render) in FORMATS.items():
        yield f"`link`, {name}", time_link(bench.shell, list(map(render, texts)), suffix)


def long_notes(bench: Bench, characters: int) -> Timings:
    text = "\n".join(bench.workload.timed)[:characters]
    for name, shape in _SHAPES.items():
        yield f"`link`, {name}", time_link(bench.shell, [shape(text).encode()] * 4, "txt")


def one_note(bench: Bench, words: int) -> Timings:
    text = _NO_HANDOUT.sub("", _text(bench, 0, words))
    [note] = write(bench.shell, [as_hl7(f"{text}\n{ASTHMA}", 0)], "hl7")
    for words_typed in (
        "explain",
        "explain --html out.html",
        *(f"handout --out out.{s}" for s in ("pdf", "html", "txt")),
    ):
        yield command(bench.shell, words_typed, note)


def batches(bench: Bench, count: int) -> Timings:
    batch = b"".join(bench.workload.messages(as_hl7, range(count)))
    export = b"\n".join(bench.workload.messages(as_fhir, range(count)))
    for name, content, suffix in (("an HL7 batch", batch, "hl7"), ("NDJSON", export, "ndjson")):
        yield f"`link`, {name}", time_link(bench.shell, [content], suffix)
        yield f"`check`, {name}", command(bench.shell, "check", *write(bench.shell, [content], suffix))[1]

    def answer(request):
        if "$export" in request.path or request.command == "DELETE":
            return 202, {"Content-Location": f"{url}/job"}, b""
        manifest = {"requiresAccessToken": False, "output": [{"type": "DocumentReference", "url": f"{url}/file"}] * 50}
        return 200, {}, export if request.path == "/file" else json.dumps(manifest).encode()

    with serve(answer) as url, bench.site(fhir_url=url) as site:
        yield "`export`, of 50 such files", command(site, "export", "out", expect="0050.ndjson")[1]


def training(bench: Bench, count: int) -> Timings:
    labelled = (bench.shared / "data/notes/train.jsonl").read_bytes().splitlines()
    # Taken evenly, since the file is in order of source and the sources differ in length.
    labelled = [line for first in range(10) for line in labelled[first::10]]
    [file] = write(bench.shell, [b"\n".join(labelled[:count])], "jsonl")
    yield command(bench.shell, "train", file, "--out", "model.json.gz")
    yield command(bench.shell, "evaluate", file, "--only", "links", "--only", "strategies", "--only", "frequency")


def write(site: BenchSite, contents: Sequence[bytes], suffix: str) -> list[Path]:
    files = [site.folder / f"input-{at}.{suffix}" for at in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    return files


def time_link(site: BenchSite, contents: Sequence[bytes], suffix: str) -> float:
    files, runs = write(site, contents, suffix), []
    seconds = cpu(lambda: runs.append(site.run("link", "--json", *files)))
    notes = [json.loads(line) for line in runs[0].stdout.splitlines()]
    assert len(notes) >= len(contents), runs[0].stderr
    assert not (unread := [note for note in notes if note["outcome"] != "processed"]), unread[0]
    return seconds


def _text(bench: Bench, first: int, words: int) -> str:
    """Dictations, one after another, cut to that length."""
    whole = "\n".join(map(bench.workload.text, range(first, first + words // 300 + 1)))
    return "".join(re.findall(r"\S+\s*", whole)[:words])
