"""Read the per-frame labels of a custom video."""

import re
from itertools import groupby
from pathlib import Path

from motionfold.data.sources import FrameLabels
from motionfold.data.transforms.preprocessing import PreprocessingConfig
from motionfold.datasets.custom.manifest import read_csv_text
from motionfold.datasets.custom.names import normalize_name
from motionfold.errors import InputError

_HEADER_PATTERN = re.compile(r"(\w*[,;\t] *)?(label|class|action)", re.IGNORECASE)
_NUMBERED_LINE_PATTERN = re.compile(r"([\d.]+)[,;\t] *(.+)")


def read_frame_labels(path: Path, cleanup: PreprocessingConfig) -> FrameLabels:
    """Read one class name per line, and return the run-length encoding (class, frame count).

    Args:
        path: text file, optionally with a header and with a column of frame numbers.
        cleanup: preprocessing of the video. The labels are resampled in the same way.
    """
    text = read_csv_text(path)
    lines = [line.replace('"', "").rstrip(",; ") for line in text.strip().splitlines()]
    if lines and _HEADER_PATTERN.fullmatch(lines[0]):
        lines = lines[1:]
    labels = [normalize_name(line) for line in _remove_frame_numbers(path, lines)]
    if not labels or "" in labels:
        raise InputError(f"{path} has an empty line. Write a class name for every frame.")
    resampled_labels = [labels[index] for index in cleanup.select_frame_indices(len(labels))]
    return tuple((label, len(list(run))) for label, run in groupby(resampled_labels))


def _remove_frame_numbers(path: Path, lines: list[str]) -> list[str]:
    """Remove the first column of `lines`, if any, which must count the frames from 0 or 1."""
    matches = [match for line in lines if (match := _NUMBERED_LINE_PATTERN.fullmatch(line))]
    if not matches:
        return lines
    valid_columns = [[str(start + index) for index in range(len(lines))] for start in (0, 1)]
    if [match[1] for match in matches] not in valid_columns:
        raise InputError(
            f"{path} has several columns, and the first is not a frame number. Write only a class "
            "name on each line."
        )
    return [match[2] for match in matches]
