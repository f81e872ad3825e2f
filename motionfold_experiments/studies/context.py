"""The setup that all studies share: loading the runs and checking the output directory."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from motionfold.errors import InputError
from motionfold.ops import use_backend
from motionfold.utils.allocator import set_malloc_thresholds
from motionfold.utils.locks import lock_directory
from motionfold.utils.os_errors import convert_os_errors
from motionfold.utils.outputs import check_output_files, replace_output_files
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.lightning_compat import suppress_lightning_noise
from motionfold_experiments.studies.trained_run import TrainedRun, is_recipe_path


@dataclass(frozen=True)
class StudyResult[Data]:
    """The `data` of a study, and the `output_directory` that contains its files."""

    data: Data
    output_directory: Path


@dataclass(frozen=True)
class StudyContext:
    """The loaded `runs` of a study, and the `filenames` that it writes to `output_directory`."""

    runs: list[TrainedRun]
    output_directory: Path
    filenames: Sequence[str]

    def replace_files(self) -> AbstractContextManager[Path]:
        """Return a context that yields the directory in which to write all `filenames`."""
        return replace_output_files(self.output_directory, self.filenames)


@contextmanager
def open_study(
    study_name: str,
    run_paths: Sequence[str | Path],
    config: ExperimentConfig | None,
    run_names: Sequence[str] | None,
    output_directory: str | Path | None,
    *,
    filenames: Sequence[str],
    allow_recipes: bool = False,
) -> Iterator[StudyContext]:
    """Load the runs, check the output directory, and select the first run's operator backend.

    Args:
        study_name: name of the study, which is the name of the default output directory.
        run_paths: run directories, checkpoints or exports.
        config: recipes and overrides to apply to each run.
        run_names: label of each run. By default its path relative to the runs' common directory.
        output_directory: by default studies/<study_name> in the runs' common directory.
        filenames: names of the files that the study writes.
        allow_recipes: whether `run_paths` may contain recipes, which have no trained weights.
    """
    if not run_paths:
        raise InputError("`run_paths` must contain at least one run, got none.")
    set_malloc_thresholds()
    paths = [Path(path) for path in run_paths]
    absolute_paths = [path.resolve() for path in paths]
    common_directory = Path(
        os.path.commonpath([path if path.is_dir() else path.parent for path in absolute_paths])
    )
    run_names = run_names or [
        path.name if path == common_directory else str(path.relative_to(common_directory))
        for path in absolute_paths
    ]
    if not len(set(run_names)) == len(run_names) == len(paths):
        raise InputError(
            f"`run_names` must have {len(paths)} distinct names, one per run, got "
            f"{list(run_names)}."
        )
    recipe_paths = [path for path in paths if is_recipe_path(path)]
    if recipe_paths and not allow_recipes:
        raise InputError(
            f"The {study_name} study requires trained runs, but {recipe_paths[0]} is a recipe."
        )
    parent_directory = Path("runs") if recipe_paths else common_directory
    output_directory = Path(output_directory or parent_directory / "studies" / study_name)
    with (
        convert_os_errors(output_directory, "output_directory"),
        lock_directory(output_directory, wait=True),  # Fails early if the directory is read-only.
    ):
        check_output_files(output_directory, filenames)
    with convert_os_errors():
        runs = [TrainedRun(name, path, config) for name, path in zip(run_names, paths, strict=True)]
        with use_backend(runs[0].experiment.options["ops_backend"]), suppress_lightning_noise():
            yield StudyContext(runs, output_directory, filenames)


def check_positive(parameter: str, value: int | None) -> None:
    """Raise `InputError` if `value`, the argument for `parameter`, is less than 1."""
    if value is not None and value < 1:
        raise InputError(f"`{parameter}` must be at least 1, got {value}.")
