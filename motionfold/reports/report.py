"""The entry point of reports: load a set of runs, then render or write their results."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from motionfold.errors import InputError
from motionfold.reports.discovery import RunIndex, find_runs
from motionfold.reports.renderers import render_csv, render_latex, render_markdown, render_text
from motionfold.reports.summary import Summary, summarize_runs
from motionfold.reports.summary_text import render_summary
from motionfold.reports.tables import ResultsTable, build_tables
from motionfold.utils.os_errors import convert_os_errors
from motionfold.utils.text_encoding import escape_surrogates

ReportFormat = Literal["text", "json", "markdown", "csv", "latex", "html"]

_OUTPUT_FILES: dict[str, ReportFormat] = {
    "report.md": "markdown",
    "report.csv": "csv",
    "report.tex": "latex",
    "report.html": "html",
}


@dataclass(frozen=True)
class Report:
    """The results of the runs under a set of directories.

    Attributes:
        directories: the directories that were searched.
        run_index: the runs and tables under them.
    """

    directories: list[Path]
    run_index: RunIndex

    @cached_property
    def summary(self) -> Summary:
        """The results of each experiment, and the excluded runs."""
        return summarize_runs(self.run_index)

    @cached_property
    def tables(self) -> list[ResultsTable]:
        """A table for each sweep file, and one for all other runs."""
        return build_tables(self.run_index)

    @convert_os_errors()
    def render(self, output_format: ReportFormat = "text") -> str:
        """Return the report as text that ends in a newline.

        Args:
            output_format: "json" renders `summary`. So does "text", unless the report covers a
                sweep file. All other formats render `tables`.
        """
        match output_format:
            case "text" if self.run_index.table_directories:
                return render_text(self.tables)
            case "text":
                return render_summary(self.summary)
            case "json":
                return json.dumps(self.summary.to_dict()) + "\n"
            case "markdown":
                return render_markdown(self.tables)
            case "csv":
                return render_csv(self.tables)
            case "latex":
                return render_latex(self.tables)
            case "html":
                from motionfold.reports.html_page import render_html  # Imports matplotlib.

                return render_html(self.tables, self.directories)
        raise InputError(
            f"`output_format` must be one of {', '.join(get_args(ReportFormat))}, got "
            f"{output_format!r}."
        )

    def write(self, output_directory: Path) -> list[Path]:
        """Write report.md, .csv, .tex and .html in `output_directory`, and return their paths.

        Raises:
            InputError: if one of these files exists, and is not the unedited output of a report.
        """
        # The lock library adds a fifth to the start-up of a report that is only printed.
        from motionfold.utils.outputs import replace_output_files

        contents = {
            filename: escape_surrogates(self.render(output_format)).encode()
            for filename, output_format in _OUTPUT_FILES.items()
        }
        with replace_output_files(output_directory, list(contents)) as staging_directory:
            for filename, content in contents.items():
                (staging_directory / filename).write_bytes(content)
        return [output_directory / filename for filename in contents]


@convert_os_errors()
def load_report(directories: Sequence[Path]) -> Report:
    """Return the report of all runs and sweeps under `directories`.

    Raises:
        InputError: if one of `directories` contains no run.
    """
    return Report(list(directories), find_runs(directories))
