"""Lays out the commands' tables as plain text, with no control characters."""

from collections.abc import Iterable, Sequence

from afternote.cli.terminal import printable


def columns(rows: Iterable[Sequence[object]], align: str = "", indent: str = "") -> str:
    """`align` has a < or > for each column, left by default. Nothing is cut or wrapped, so that ids can be copied."""
    cells = [[_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    specs = [f"{side}{width}" for side, width in zip(align.ljust(len(widths), "<"), widths, strict=False)]
    return "\n".join((indent + "  ".join(map(format, row, specs))).rstrip() for row in cells)


def _text(cell: object) -> str:
    return f"{cell:,}" if isinstance(cell, int) else printable(str(cell)).replace("\n", " ")
