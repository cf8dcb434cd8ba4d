"""Each file here is one story of faults. `make chaos` runs them all at full size, and the test suite runs them small.

To add one, write a file with `SIZES = (small, full)`, and `run(trial)`, which returns what is wrong at the end.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from tests.servers.fhir import FhirServer

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


@dataclass(frozen=True)
class Trial:
    folder: Path  # empty
    fhir: FhirServer  # empty, and with no fault
    size: int  # one of the scenario's SIZES
    seed: int
    say: Callable[[str], None]


def run_scenario(name, folder, fhir, seed, *, short, say=print):
    scenario = import_module(f"{__name__}.{name}")
    (folder / name).mkdir()
    fhir.reset()
    return scenario.run(Trial(folder / name, fhir, scenario.SIZES[not short], seed, say))
