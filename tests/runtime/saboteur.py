"""The `afternote` command with faults planted: words in a note make the linker crash, hang or raise."""

import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

CRASH, HANG, RAISE = "xyzzycrash", "xyzzyhang", "xyzzyraise"
FREEZE_FILE = "freeze"  # if it exists, the next process to create a resource adds its id to the name, and stops first


def sabotage():
    from afternote.fhir.client import FhirClient
    from afternote.linking.linker import Linker

    explain_all = Linker.explain_all

    def faulty(self, cases, *arguments):
        text = " ".join(case.text for case in cases)
        if CRASH in text:
            os.kill(os.getpid(), signal.SIGKILL)
        if HANG in text:
            re.match("(a+)+b", "a" * 99)
        if RAISE in text:
            raise ValueError(text)
        return explain_all(self, cases, *arguments)

    create = FhirClient.create

    def freezing(self, resource):
        with suppress(FileNotFoundError):
            Path(FREEZE_FILE).rename(f"{FREEZE_FILE}.{os.getpid()}")
            signal.raise_signal(signal.SIGSTOP)
        return create(self, resource)

    Linker.explain_all, FhirClient.create = faulty, freezing


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from afternote.cli import main

    sabotage()
    main(sys.argv[1:])
