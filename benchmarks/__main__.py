"""`make bench`."""

import tempfile
import time
from pathlib import Path

import click

from benchmarks import commands, hl7_output, listener, memory, pipeline, refresh, review
from benchmarks.bench import Bench
from benchmarks.features import FEATURES
from benchmarks.figures import hardware, keep_to_two_cores, table

ROWS = {
    "one-core": commands.one_core,
    "dictations": commands.dictations,
    "outbox": pipeline.outbox,
    "opensearch": pipeline.opensearch,
    "fhir-server": pipeline.fhir_server,
    "hl7-receiver": hl7_output.hl7_receiver,
    "latency": pipeline.latency,
    "mllp": listener.mllp,
    "cold-start": commands.cold_start,
    "library": commands.library,
    "refresh": refresh.refresh,
    "memory": memory.memory,
    "note-bytes": memory.redis_with_a_server,
    "review-page": review.review_page,
    "report": review.report,
    "year": memory.redis_after_a_year,
}


@click.command()
@click.option(
    "--shared",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default="../shared",
    show_default=True,
    help="The folder of third-party data, with the peer in its tools/.",
)
@click.option("--only", multiple=True, type=click.Choice([*ROWS, *FEATURES]), help="Just this row. Repeatable.")
@click.option("--features", "of_features", is_flag=True, help="Time the other features, and how they grow.")
@click.option("--quick", is_flag=True, help="A tenth of the size, for development. Its figures are rough.")
def main(shared: Path, only: tuple[str, ...], of_features: bool, quick: bool) -> None:
    """Measure Afternote against its requirements. The exit code is 1 if it falls short of any."""
    keep_to_two_cores()
    started, chosen = time.monotonic(), only or (FEATURES if of_features else ROWS)
    with tempfile.TemporaryDirectory(prefix="afternote-bench-") as folder:
        bench = Bench(shared, Path(folder), quick)
        parts = [[], []]
        for name in chosen:
            for result in (ROWS | FEATURES)[name](bench):
                click.echo(f"{time.monotonic() - started:4.0f} s  {'  '.join(result.cells())}", err=True)
                parts[name in FEATURES].append(result)
    for results in filter(None, parts):
        click.echo(f"\n{table(results)}")
    notes = f"{len(bench.workload.timed)} notes of {bench.workload.mean_words:.0f} words on average"
    click.echo(f"\n{hardware()}; {notes}; {'a quick run of ' * quick}{(time.monotonic() - started) / 60:.1f} minutes.")
    raise SystemExit(any(result.is_short for results in parts for result in results))


if __name__ == "__main__":
    main()
