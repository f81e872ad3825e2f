"""Result tables as plain text, Markdown, LaTeX and CSV. Each format escapes user-supplied text."""

import csv
import re
from collections.abc import Iterator, Sequence
from io import StringIO

from tabulate import tabulate

from motionfold.reports.grids import SCORE_HEADER, CellValue, Grid, build_grids, format_cell
from motionfold.reports.tables import ResultsTable
from motionfold.utils.spreadsheets import escape_cell
from motionfold.utils.text_tables import format_text_table

_MARKDOWN_SPECIAL_CHARACTERS = re.compile(r"[\\`*_\[\]<>|&~$#]")
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # At the start of a row, these would be parsed as options of the preceding line break.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_CSV_COMPARISON_HEADER = ["Baseline", "Difference", "Low", "High", "Pairs"]


def render_text(tables: Sequence[ResultsTable]) -> str:
    """Render `tables` as aligned plain text."""
    blocks = []
    for table in tables:
        blocks.append(table.title)
        for grid in build_grids(table):
            blocks.append(format_text_table([grid.header, *grid.rows], grid.alignments))
        blocks.append("\n".join(table.format_footnotes()))
    return "\n\n".join(blocks) + "\n"


def render_markdown(tables: Sequence[ResultsTable]) -> str:
    """Render `tables` as Markdown."""
    blocks = []
    for table in tables:
        blocks.append(f"## {_escape_markdown(table.title)}")
        blocks += map(_format_markdown_grid, build_grids(table))
        blocks += map(_escape_markdown, table.format_footnotes())
    return "\n\n".join(blocks) + "\n"


def render_latex(tables: Sequence[ResultsTable]) -> str:
    """Render `tables` as LaTeX, for a document that uses the booktabs package."""
    # Imported here, so that the other formats start faster.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("motionfold.reports"),
        # The default delimiters conflict with the braces of LaTeX.
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        finalize=_escape_latex,  # Applied to the value of every expression.
        trim_blocks=True,
        undefined=StrictUndefined,
    )
    template = environment.get_template("report.tex.jinja")
    return template.render(tables=tables, build_grids=build_grids)


def render_csv(tables: Sequence[ResultsTable]) -> str:
    """Render `tables` as one CSV table with fixed columns and a row per metric and baseline."""
    output = StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["Table", *SCORE_HEADER, *_CSV_COMPARISON_HEADER])
    for table in tables:
        for row in _generate_csv_rows(table):
            writer.writerow([format_cell(value, escape_cell) for value in row])
    return output.getvalue()


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL_CHARACTERS.sub(r"\\\g<0>", text)


def _escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX_ESCAPES))


def _format_markdown_grid(grid: Grid) -> str:
    rows = [[_escape_markdown(cell) for cell in row] for row in grid.rows]
    return tabulate(
        rows, grid.header, tablefmt="pipe", colalign=grid.alignments, disable_numparse=True
    )


def _generate_csv_rows(table: ResultsTable) -> Iterator[list[CellValue]]:
    """Yield the left join of the score rows of `table` with its comparison rows."""
    comparisons = table.compute_comparison_rows()
    for score in table.compute_score_rows():
        score_cells: list[CellValue] = [
            table.title,
            score.method,
            score.dataset,
            score.metric_label,
            score.mean,
            score.std,
            score.seed_count,
            score.denominator,
            score.paper_score,
            table.cell_notes[score.note_number - 1] if score.note_number else None,
            score.status,
        ]
        matches = [
            comparison
            for comparison in comparisons
            if comparison.method == score.method
            and comparison.dataset == score.dataset
            and comparison.metric_label == score.metric_label
        ]
        if not matches:
            yield score_cells + [None for _ in _CSV_COMPARISON_HEADER]
        for comparison in matches:
            yield [
                *score_cells,
                comparison.baseline,
                comparison.mean_difference,
                comparison.lower_bound,
                comparison.upper_bound,
                comparison.pair_count,
            ]
