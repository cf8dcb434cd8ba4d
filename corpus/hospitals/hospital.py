"""An invented hospital: its template blocks, its labelled notes, and a seeded generator of unlabelled ones."""

import random
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

KINDS = {
    "admin",
    "assessment",
    "checklist",
    "goal",
    "history",
    "instructions",
    "legend",
    "medicines",
    "narrative",
    "questionnaire",
    "report",
    "table",
}
_DIRECTIVE = re.compile(r"<<(?:block (?P<block>[\w-]+)(?: (?P<percent>\d+)%)?|(?P<kind>\w+))>>")
_SLOT = re.compile(r"\{([^{}]*)\}")
_RANGE = re.compile(r"(\d+(?:\.(\d+))?)-(\d+(?:\.\d+)?)")

Note = dict[str, Any]


class Hospital:
    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self.blocks = _read(folder / "blocks.toml") if (folder / "blocks.toml").exists() else {}
        self.notes = [note for file in sorted(folder.glob("notes-*.toml")) for note in _read(file)["note"]]
        generator = _read(folder / "unlabelled.toml")
        self.layouts, self.lists = generator["layout"], generator["lists"]

    def labelled(self) -> Iterator[Note]:
        """Each note avoids what its blocks name, unless that is one of its own needs."""
        for source in self.notes:
            note, blocks = self._write(source, source["id"], random.Random(f"{self.name} {source['id']}"))
            needed = {page for need in source["needs"] for page in need["pages"]}
            named = [entry for block in blocks for entry in self.blocks[block].get("avoid", [])]
            true = set(source.get("also_true", []))
            inherited = [entry for entry in named if needed.isdisjoint(entry["pages"]) and entry["concept"] not in true]
            yield note | {"needs": source["needs"], "avoid": source.get("avoid", []) + inherited}

    def unlabelled(self, count: int, seed: int = 0) -> Iterator[Note]:
        dice = random.Random(f"{self.name} {seed}")
        for number, layout in enumerate(dice.choices(self.layouts, [one["weight"] for one in self.layouts], k=count)):
            yield self._write(layout, f"u{seed}-{number}", dice)[0]

    def _write(self, source: dict[str, Any], number: str, dice: random.Random) -> tuple[Note, list[str]]:
        blocks: list[str] = []
        kinds, lines = zip(*self._lines(source["text"], "narrative", dice, blocks), strict=True)
        note = {
            "id": f"{self.name}-{number}",
            "site": self.name,
            "type": source["type"],
            "text": "\n".join(lines) + "\n",
        }
        return note | {"line_kinds": kinds}, list(dict.fromkeys(blocks))

    def _lines(self, text: str, kind: str, dice: random.Random, blocks: list[str]) -> Iterator[tuple[str, str]]:
        """Each line with its kind. The blocks that were used are added to `blocks`."""
        for line in self._fill(text, dice).removesuffix("\n").split("\n"):
            directive = _DIRECTIVE.fullmatch(line.strip())
            if not directive:
                yield kind, line
            elif not directive["block"]:
                kind = directive["kind"]
                if kind not in KINDS:
                    raise ValueError(f"{self.name}: {kind} is not a kind of line")
            elif dice.randrange(100) < int(directive["percent"] or 100):
                blocks.append(directive["block"])
                block = self.blocks[directive["block"]]
                yield from self._lines(f"<<{block['kind']}>>\n{block['text']}", kind, dice, blocks)

    def _fill(self, text: str, dice: random.Random) -> str:
        while _SLOT.search(text):
            text = _SLOT.sub(lambda slot: self._value(slot[1], dice), text)
        return text

    def _value(self, slot: str, dice: random.Random) -> str:
        if slot.startswith("@") and "|" not in slot:
            return dice.choice(self.lists[slot[1:]]).removesuffix("\n")
        if bounds := _RANGE.fullmatch(slot):
            return f"{dice.uniform(float(bounds[1]), float(bounds[3])):.{len(bounds[2] or '')}f}"
        return dice.choice(slot.split("|"))


def _read(file: Path) -> dict[str, Any]:
    return tomllib.loads(file.read_text(encoding="utf-8"))
