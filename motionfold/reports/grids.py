"""Conversion of result tables to grids of formatted cells, for all tabular output formats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from motionfold.reports.tables import ResultsTable
from motionfold.utils.text_tables import Alignment

CellValue = str | int | float | None

# Column titles of ScoreRow and ComparisonRow.
SCORE_HEADER = ["Method", "Data", "Score", "Mean", "SD", "Seeds", "Of", "Paper", "Note", "Runs"]
COMPARISON_HEADER = [
    "Method",
    "Baseline",
    "Data",
    "Score",
    "Difference",
    "Low",
    "High",
    "Pairs",
    "Paper",
]


def format_cell(value: CellValue, escape: Callable[[str], str] = str) -> str:
    """Format `value` on one line: None as empty, a float with two decimals, text with `escape`."""
    if value is None:
        return ""
    if isinstance(value, str):
        return escape(" ".join(value.split()))
    return f"{value:.2f}" if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Grid:
    """Formatted, unescaped cells.

    Attributes:
        header: title of each column.
        rows: cells of each row.
        alignments: "right" for each numeric column, and "left" for the others.
    """

    header: list[str]
    rows: list[list[str]]
    alignments: list[Alignment]

    @classmethod
    def from_values(cls, header: Sequence[str], rows: Sequence[Sequence[CellValue]]) -> Self:
        """Format `rows`, which have the columns in `header`, omitting columns without values."""
        column_indices = [
            index
            for index in range(len(header))
            if any(row[index] not in (None, "") for row in rows)
        ]
        return cls(
            header=[header[index] for index in column_indices],
            rows=[[format_cell(row[index]) for index in column_indices] for row in rows],
            alignments=[
                "left" if any(isinstance(row[index], str) for row in rows) else "right"
                for index in column_indices
            ],
        )


def build_grids(table: ResultsTable) -> list[Grid]:
    """Return the score grid and the comparison grid of `table`, omitting one that has no rows."""
    grids = [
        Grid.from_values(SCORE_HEADER, table.compute_score_rows()),
        Grid.from_values(COMPARISON_HEADER, table.compute_comparison_rows()),
    ]
    return [grid for grid in grids if grid.rows]
