"""Write synthetic datasets."""

from pathlib import Path

from motionfold.datasets.synthetic import WRITERS
from motionfold.errors import InputError
from motionfold.utils.outputs import fill_empty_directory

_MAX_REPETITIONS = 99


def generate_dataset(
    dataset_name: str, output_directory: str | Path, num_repetitions: int = 1
) -> None:
    """Write a small synthetic dataset in the file layout of a real one, to test its recipes.

    Args:
        dataset_name: the dataset whose layout is written.
        output_directory: a new or empty directory.
        num_repetitions: number of videos of each action by each of the ten subjects.
    """
    if dataset_name not in WRITERS:
        raise InputError(f"`dataset_name` must be one of {list(WRITERS)}, got {dataset_name!r}.")
    if not 1 <= num_repetitions <= _MAX_REPETITIONS:
        raise InputError(
            f"`num_repetitions` must be between 1 and {_MAX_REPETITIONS}, got {num_repetitions}."
        )
    with fill_empty_directory(Path(output_directory)) as staging_directory:
        for write_files in WRITERS[dataset_name]:
            write_files(staging_directory, num_repetitions=num_repetitions)
