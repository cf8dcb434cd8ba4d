"""Write an invented hospital's notes as JSON lines. README.md, beside this file, has the format of its folder."""

import argparse
import json
from pathlib import Path

from .hospital import Hospital

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", help="a folder beside this file")
parser.add_argument("--unlabelled", type=int, metavar="N", help="write N unlabelled notes, not the labelled ones")
parser.add_argument("--seed", type=int, default=0, help="another seed gives other unlabelled notes")
arguments = parser.parse_args()

hospital = Hospital(Path(__file__).parent / arguments.name)
for note in hospital.unlabelled(arguments.unlabelled, arguments.seed) if arguments.unlabelled else hospital.labelled():
    print(json.dumps(note, ensure_ascii=False))
