"""The sweep file format: a table whose rows and columns each add recipes and overrides."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from motionfold.errors import InputError
from motionfold.reports.tables import METRIC_LABELS
from motionfold.runs.sweeps import TableCell, TableSpec
from motionfold_experiments.config import ExperimentConfig, load_config
from motionfold_experiments.recipes import find_recipe, read_yaml

FOLD_KEYS = ("data.fold", "data.init_args.fold")
_PER_RUN_KEYS = {"seed_everything", *FOLD_KEYS}
_DEFAULT_METRIC = "accuracy"
MAX_CELL_COUNT = 10_000


@dataclass(frozen=True)
class ExperimentSpec:
    """One experiment of a sweep: a table cell or a pre-training.

    Attributes:
        config: config shared by all folds and seeds of the experiment.
        dataset_name: name under which the root of its dataset is looked up.
        pretraining_directory: directory of the pre-training that it fine-tunes, relative to the
            output directory of the sweep.
    """

    config: ExperimentConfig
    dataset_name: str | None = None
    pretraining_directory: str | None = None


class _Section(BaseModel):
    """The keys that are valid at the top level, in a column, in a row and in a pre-training.

    The field names of these models are the keys of the file. The value of `data` replaces "{data}"
    in the paths of `config`, and selects the dataset root.
    """

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    config: list[str] | str = []
    set: dict[str, Any] = {}
    data: str | None = None
    note: str = ""


class _RowSection(_Section):
    paper: dict[str, float | dict[str, float]] | float = {}
    columns: list[str] | None = None
    baseline: list[str] | str = []
    pretrained: str | None = None


class _RootSection(_Section):
    title: str = "Sweep"
    seeds: list[int] | None = None
    scores: list[str] = []
    columns: dict[str, _Section] = {"": _Section()}
    rows: dict[str, _RowSection]
    grid: dict[str, list[Any]] = {}
    pretraining: dict[str, _Section] = {}


def is_sweep_file(path: str | Path) -> bool:
    """Return whether the YAML file at `path` is a sweep file rather than a recipe."""
    return "rows" in read_yaml(find_recipe(str(path)))


class SweepFile:
    """A validated sweep file.

    Args:
        path: path of the file, resolved like the path of a recipe.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = find_recipe(str(path))
        try:
            # A grid value such as 1e-3 is part of a directory name, so it keeps its spelling.
            self._root = _RootSection.model_validate(read_yaml(self.path, portable_floats=True))
        except ValidationError as error:
            first_error = error.errors()[0]
            key = ".".join(map(str, first_error["loc"]))
            raise InputError(
                f"{self.path}: {key}: {first_error['msg']}. See docs/studies.md for the format."
            ) from None
        self._check_references()
        self._check_cell_count()
        self._load_recipes = cache(load_config)  # Many cells have the same recipes.

    @property
    def seeds(self) -> list[int] | None:
        """The seeds that the file lists, or None."""
        return self._root.seeds

    def expand_table(self) -> tuple[TableSpec, dict[str, ExperimentSpec]]:
        """Return the table, and the spec of each pre-training and cell by relative directory."""
        root = self._root
        metric_names = root.scores or [_DEFAULT_METRIC]
        specs = {
            _make_directory_name("pretraining", name): self._create_spec([section], {}, None)
            for name, section in root.pretraining.items()
        }
        cells = []
        for (row_name, row), (column_name, column), (name_suffix, grid_point) in product(
            root.rows.items(), root.columns.items(), self._iterate_grid_points()
        ):
            if row.columns is not None and column_name not in row.columns:
                continue
            directory = _make_directory_name(row_name + name_suffix, column_name)
            if directory in specs:
                raise InputError(
                    f"{self.path}: two names map to the directory {directory}. Rename one of them."
                )
            specs[directory] = self._create_spec([column, row], grid_point, row.pretrained)
            cells.append(
                TableCell(
                    row=row_name + name_suffix,
                    column=column_name,
                    directory=directory,
                    paper_scores=_get_paper_scores(row, column_name, metric_names[0]),
                    note=" ".join(filter(None, [column.note, row.note])),
                    baselines=[name + name_suffix for name in _to_list(row.baseline)],
                )
            )
        table = TableSpec(title=root.title, note=root.note, metric_names=metric_names, cells=cells)
        return table, specs

    def _check_references(self) -> None:
        root = self._root
        for row_name, row in root.rows.items():
            column_names = list(row.columns or ())
            if isinstance(row.paper, dict):
                column_names.extend(row.paper)
            prefix = f"rows.{row_name}:"
            self._check_names(f"{prefix} column", column_names, root.columns)
            self._check_names(f"{prefix} baseline", _to_list(row.baseline), root.rows)
            self._check_names(f"{prefix} pre-training", _to_list(row.pretrained), root.pretraining)
        self._check_names("scores: metric", root.scores, METRIC_LABELS)

    def _check_cell_count(self) -> None:
        root = self._root
        point_count = math.prod(len(values) for values in root.grid.values())
        if len(root.rows) * len(root.columns) * point_count > MAX_CELL_COUNT:
            raise InputError(
                f"{self.path} has {len(root.rows):,} rows, {len(root.columns):,} columns and "
                f"{point_count:,} grid points, which exceeds the limit of {MAX_CELL_COUNT:,} "
                "cells. Remove grid values, or split the file."
            )

    def _check_names(self, label: str, names: Sequence[str], valid_names: Collection[str]) -> None:
        for name in names:
            if name not in valid_names:
                raise InputError(
                    f"{self.path}: {label} {name!r} is not one of {list(valid_names)}."
                )

    def _iterate_grid_points(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the row name suffix and the overrides of each combination of grid values."""
        grid = self._root.grid
        for values in product(*grid.values()):
            overrides = dict(zip(grid, values, strict=True))
            labels = (f", {key.rpartition('.')[2]} {value}" for key, value in overrides.items())
            yield "".join(labels), overrides

    def _create_spec(
        self, sections: list[_Section], grid_point: dict[str, Any], pretraining_name: str | None
    ) -> ExperimentSpec:
        """Combine the top level, then `sections`, then `grid_point`; later values override."""
        sections = [self._root, *sections]
        dataset_name = next((section.data for section in reversed(sections) if section.data), None)
        overrides = {key: value for section in sections for key, value in section.set.items()}
        overrides |= grid_point
        if reserved_keys := _PER_RUN_KEYS & overrides.keys():
            raise InputError(
                f"{self.path} sets {min(reserved_keys)}, which differs between the runs of a "
                "sweep. Use `seeds` or `folds` instead."
            )
        recipe_paths = [
            find_recipe(name.replace("{data}", dataset_name or ""), self.path)
            for section in sections
            for name in _to_list(section.config)
        ]
        pretraining_directory = None
        if pretraining_name:
            pretraining_directory = _make_directory_name("pretraining", pretraining_name)
        return ExperimentSpec(
            config=self._load_recipes(tuple(recipe_paths)).with_overrides(overrides),
            dataset_name=dataset_name,
            pretraining_directory=pretraining_directory,
        )


def _get_paper_scores(row: _RowSection, column_name: str, primary_metric: str) -> dict[str, float]:
    """Return the paper's scores of one cell; a single number is that of `primary_metric`."""
    scores = row.paper.get(column_name, {}) if isinstance(row.paper, dict) else row.paper
    return scores if isinstance(scores, dict) else {primary_metric: scores}


def _make_directory_name(*names: str) -> str:
    """Return a relative path with one lowercase, hyphenated component per non-empty name."""
    components = []
    for name in filter(None, names):
        words = re.findall(r"[^\W_]+(?:\.\d+)?", name.lower().replace("++", " pp"))
        components.append("-".join(words) or "unnamed")
    return "/".join(components)


def _to_list(value: list[str] | str | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []
