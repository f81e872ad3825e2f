"""Identify the joint columns of a skeleton table by their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from motionfold.errors import InputError

_AXES = ("x", "y", "z")
_UNIT_PATTERN = re.compile(r"[(\[][^)\]]*[)\]]\W*$")
_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_NON_POSITION_PATTERN = re.compile(
    r"q|quat.*|rot(ation)?|ori(ent.*)?|euler|angles?|vel(ocity)?|acc(el.*)?|gyro.*|colou?r|pixel"
    r"|image|screen"
)
_METADATA_PATTERN = re.compile(
    r"frame|time.*|t|id|index|label|class|action|activity|subject|unnamed"
)

Stem = tuple[str, ...]  # The words of a column name, without the axis and the unit.


def find_joint_columns(path: Path, header: Sequence[str]) -> list[tuple[str, list[int]]]:
    """Return each joint's name and the indices of its x, y and z columns, in column order.

    Args:
        path: file that contains the table, for error messages.
        header: column names. If none contains an axis, the result is empty.
    """
    columns_by_stem: dict[Stem, dict[str, list[int]]] = defaultdict(
        lambda: {axis: [] for axis in _AXES}
    )
    stems_with_axis_word = set()
    for column_index, name in enumerate(header):
        words = _split_words(name)
        axis_word_indices = [index for index, word in enumerate(words) if word in _AXES]
        suffixed_word_indices = [index for index, word in enumerate(words) if word.endswith(_AXES)]
        if axis_word_indices:
            axis = words.pop(axis_word_indices[-1])
            if len(axis_word_indices) == 1 and words[-1:] in (["m"], ["cm"], ["mm"]):
                words.pop()
            stems_with_axis_word.add(tuple(words))
        elif suffixed_word_indices:
            # For example "headx". "activity" also matches, but has no x and z columns.
            word_index = suffixed_word_indices[-1]
            axis = words[word_index][-1]
            words[word_index] = words[word_index][:-1]
        else:
            continue
        columns_by_stem[tuple(words)][axis].append(column_index)

    joints = []
    for stem, columns_by_axis in columns_by_stem.items():
        # For example head_vx, if the table also has head_x.
        is_derived = (
            stem not in stems_with_axis_word and len(stem[-1]) == 1 and stem[:-1] in columns_by_stem
        )
        if is_derived or any(map(_NON_POSITION_PATTERN.fullmatch, stem)):
            continue
        joint_name = " ".join(stem)
        column_counts = [len(columns) for columns in columns_by_axis.values()]
        if len(set(column_counts)) == 1:
            joints += [
                (joint_name, list(column_indices))
                for column_indices in zip(*columns_by_axis.values(), strict=True)
            ]
        elif sum(map(bool, column_counts)) > 1:
            raise InputError(
                f"{path}: the header must have an x, a y and a z column for "
                f"{joint_name or 'each joint'}, got {column_counts[0]}, {column_counts[1]} and "
                f"{column_counts[2]} columns. Fix the header."
            )
    return sorted(joints, key=lambda joint: joint[1])


def is_metadata_column(name: str) -> bool:
    """Return whether the column `name` is blank or denotes metadata, such as a time or a label."""
    words = _split_words(name)
    if not words:
        return True
    is_index_finger = words[0] == "index" and len(words) > 1
    return not is_index_finger and bool(_METADATA_PATTERN.fullmatch(words[0]))


def _split_words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD_PATTERN.findall(_UNIT_PATTERN.sub("", name))]
