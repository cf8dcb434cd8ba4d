"""Run with AT_ONCE WARMING TIMED. It prints the CPU seconds that the first pass over the timed notes took."""

import gc
import sys
import time
from pathlib import Path

from afternote.cli import tune_python
from afternote.cli.site_counts import published_counts
from afternote.linking.linker import Case, Linker
from afternote.settings import load_settings
from afternote.store.transaction import chunks
from afternote.training.corpus import read_notes

at_once = int(sys.argv[1])
warming, timed = ([Case(note.text) for note in read_notes([Path(name)])] for name in sys.argv[2:])
linker = Linker.open(load_settings())
snapshot = published_counts(linker.settings)
assert snapshot.lines
assert not linker.library.built_in
tune_python()
gc.freeze()  # as a worker does
for cases in chunks(warming, at_once):
    linker.explain_all(cases, snapshot)
started = time.process_time()
found = [each.analysis.links for cases in chunks(timed, at_once) for each in linker.explain_all(cases, snapshot)]
seconds = time.process_time() - started
assert sum(map(bool, found)) > 0.8 * len(timed)
print(seconds)
