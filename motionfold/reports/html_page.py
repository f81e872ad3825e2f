"""A self-contained HTML page of tables and figures, without scripts or external resources."""

import base64
import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from motionfold.plotting.charts import plot_curves, plot_seed_scores
from motionfold.reports.grids import Grid, build_grids
from motionfold.reports.tables import ResultsTable

_CURVE_TITLES = {"train/task_loss": "task loss", "train/regularizer_loss": "MotionPDE loss"}
_MAX_PLOTTED_RUNS = 10


@dataclass(frozen=True)
class _Image:
    content: bytes
    file_format: str
    caption: str

    @property
    def data_uri(self) -> str:
        return f"data:image/{self.file_format};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class _Section:
    title: str
    grids: list[Grid]
    footnotes: list[str]
    charts: list[_Image]
    run_figures: dict[str, list[_Image]]  # By entry name.


def render_html(tables: Sequence[ResultsTable], directories: Sequence[Path]) -> str:
    """Render `tables`, their charts, and the study figures under `directories` as one page."""
    environment = Environment(
        loader=PackageLoader("motionfold.reports"),
        autoescape=True,
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    return environment.get_template("report.html.jinja").render(
        sections=[_build_section(table) for table in tables],
        study_figures=_read_study_figures(directories),
    )


def _build_section(table: ResultsTable) -> _Section:
    first_runs = {
        entry.name: entry.experiment.run_directories[0]
        for entry in table.entries
        if entry.experiment
    }
    return _Section(
        title=table.title,
        grids=build_grids(table),
        footnotes=table.format_footnotes(),
        charts=_render_charts(table, first_runs),
        run_figures={name: _read_run_figures(directory) for name, directory in first_runs.items()},
    )


def _render_charts(table: ResultsTable, first_runs: Mapping[str, Path]) -> list[_Image]:
    charts = []
    scores_by_name = {
        entry.name: list(seed_scores.values())
        for entry in table.entries
        if (seed_scores := entry.get_seed_scores(table.metric_names[0]))
    }
    if scores_by_name:
        figure = plot_seed_scores(scores_by_name)
        charts.append(_encode_figure(figure, "The score of each seed, and the mean."))
    curves = {
        name: _read_loss_curves(directory)
        for name, directory in islice(first_runs.items(), _MAX_PLOTTED_RUNS)
    }
    if any(curves.values()):
        figure = plot_curves(curves)
        charts.append(_encode_figure(figure, "Training curves of each experiment's first run."))
    return charts


def _read_loss_curves(run_directory: Path) -> dict[str, dict[int, float]]:
    """Return the logged losses by title and step. A resumed run overrides the steps it repeats."""

    def get_log_version(path: Path) -> int:
        return int(path.parent.name.removeprefix("version_"))

    curves: dict[str, dict[int, float]] = {}
    for path in sorted(run_directory.glob("curves/version_*/metrics.csv"), key=get_log_version):
        for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
            for metric_key, title in _CURVE_TITLES.items():
                if row.get(metric_key) and row.get("step"):
                    curves.setdefault(title, {})[int(row["step"])] = float(row[metric_key])
    return curves


def _encode_figure(figure: Figure, caption: str) -> _Image:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return _Image(buffer.getvalue(), "png", caption)


def _read_image(path: Path, caption: str) -> _Image:
    return _Image(path.read_bytes(), path.suffix.removeprefix("."), caption)


def _read_run_figures(run_directory: Path) -> list[_Image]:
    return [
        _read_image(path, caption=f"{run_directory.name}: {path.stem}")
        for path in sorted(run_directory.glob("figures/*.png"))
    ]


def _read_study_figures(directories: Sequence[Path]) -> list[_Image]:
    # A dictionary removes the duplicates that nested directories produce.
    captions = {
        path: str(path.relative_to(directory).parent)
        for directory in directories
        for path in sorted(directory.glob("**/studies/*/*"))
        if path.suffix in (".png", ".gif")
    }
    return [_read_image(path, caption) for path, caption in captions.items()]
