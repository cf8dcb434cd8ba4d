"""The `afternote` command. A subcommand's module is imported only when it runs, so that `--help` is instant."""

import gc
import os
from importlib import import_module
from typing import Any

import click

from afternote import __version__
from afternote.errors import AfternoteError

# name: (module in this package, summary). The module holds a click command of that name.
COMMANDS = {
    "demo": ("demo", "Run the whole system on a private Redis, with example notes."),
    "link": ("link", "Print the links for text, HL7 and FHIR files, with no server."),
    "explain": ("explain", "Show why each concept in a note was linked or dropped."),
    "handout": ("handout", "Write the patient's handout for a note, as PDF, HTML or text."),
    "library": ("library", "Download or build the full library."),
    "worker": ("worker", "Analyse and deliver the notes in the inbox."),
    "serve": ("serve", "Run the MLLP listener, subscription hook, console and metrics."),
    "submit": ("submit", "Put files in the inbox."),
    "export": ("export", "Download old notes from the FHIR server, for a backfill."),
    "status": ("status", "Show queues, rates, outcomes and workers."),
    "trace": ("operate", "Show one message's history."),
    "failed": ("operate", "List or replay failed messages."),
    "pause": ("operate", "Stop workers from taking notes."),
    "resume": ("operate", "Let workers take notes again."),
    "restored": ("operate", "Say that Redis was restored from a backup."),
    "removals": ("operate", "List the resources that a person must remove from the chart."),
    "review": ("review", "List, release or decline the links that wait for a clinician."),
    "report": ("report", "Show what was sent, held, declined and lacked a page."),
    "erase": ("operate", "Erase all that is stored about a patient."),
    "check": ("check", "Test the settings and connections, or say how a message will be read."),
    "jwks": ("jwks", "Print the FHIR login's public key as a JWK Set."),
    "stats": ("stats", "Show or refresh the document frequencies."),
    "shadow": ("shadow", "Export shadow results for clinicians to mark."),
    "train": ("train", "Fit the models on labelled notes."),
    "wikipedia": ("train", "Fetch a category's articles, for training."),
    "evaluate": ("evaluate", "Judge the links and the papers' methods on labelled notes."),
}


def tune_python() -> None:
    # Our matrices are too small to gain from NumPy's threads, which would not survive a worker's fork either.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A batch of notes makes fewer objects than this, and frees them with no help from the garbage collector.
    gc.set_threshold(50_000)
    # Once it has freed a block this large, glibc keeps twice as much between batches: see mallopt(3).
    bytes(8 * 2**20)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"{__name__}.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        tune_python()
        try:
            return super().invoke(ctx)
        except AfternoteError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="afternote")
def main() -> None:
    """Put the few right patient-education pages in the chart when a note is signed."""
