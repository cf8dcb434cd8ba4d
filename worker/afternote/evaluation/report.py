"""The tables and plots that the studies write."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

Cell = str | int | float


class Table(Struct, frozen=True):
    name: str  # of its files
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    plot: tuple[str, ...] = ()  # the columns to draw as bars

    @classmethod
    def of(cls, name: str, title: str, rows: Mapping[str, Mapping[str, float]], plot: tuple[str, ...] = ()) -> "Table":
        columns = tuple(next(iter(rows.values())))
        return cls(name, title, ("", *columns), [(label, *row.values()) for label, row in rows.items()], plot)

    def markdown(self) -> str:
        cells = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in self.rows]
        lines = [self.columns, ["---"] * len(self.columns), *cells]
        return f"## {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def draw_bars(table: Table, file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.6 + 0.22 * len(table.rows) * len(table.plot)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(table.plot)
    for place, column in enumerate(table.plot):
        values = [float(row[table.columns.index(column)]) for row in table.rows]
        bars = axes.barh([row + place * height for row in range(len(values))], values, height, label=column)
        axes.bar_label(bars, fmt="%.3f", padding=2, fontsize=8)
    axes.set_yticks([row + 0.4 - height / 2 for row in range(len(table.rows))], [str(row[0]) for row in table.rows])
    axes.invert_yaxis()
    axes.margins(x=0.1)
    figure.suptitle(table.title, fontsize=10)
    figure.legend(loc="outside lower center", ncols=len(table.plot), frameon=False)
    figure.savefig(file, dpi=110)


def draw_roc(curves: Mapping[str, Mapping[str, Sequence[tuple[float, float]]]], file: Path) -> None:
    """A panel for each standard, with a curve of (sensitivity, specificity) for each measure."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.6), layout="constrained")
    for axes, (standard, measures) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        axes.plot((0, 1), (0, 1), color="0.8", linewidth=1)
        for measure, points in measures.items():
            axes.plot(*zip(*sorted((1 - y, x) for x, y in points), strict=True), marker=".", label=measure)
        axes.set(title=standard, xlabel="1 - specificity", ylabel="sensitivity", aspect="equal")
        axes.legend(loc="lower right", frameon=False)
    figure.savefig(file, dpi=110)
