"""Read a skeleton video from a NumPy array, or from a text table with one line per frame."""

import csv
import re
from pathlib import Path

import numpy as np
from numpy import ndarray

from motionfold.data.readers.errors import check_readable_file
from motionfold.data.readers.joint_names import find_joint_columns, is_metadata_column
from motionfold.data.readers.npz import read_array
from motionfold.data.readers.text import (
    Line,
    has_comma_separators,
    is_mostly_numeric,
    read_utf8_text,
)
from motionfold.errors import InputError

MAX_JOINTS = 256
# The last alternative matches spreadsheet errors, such as #N/A and #DIV/0!.
_MISSING_VALUE_PATTERN = re.compile(r"|na|n/a|null|none|#[a-z/0]+[!?]?", re.IGNORECASE)
_COMMENT_PATTERN = re.compile(r"#(?!n/a|[a-z/0]+[!?])", re.IGNORECASE)


def read_joint_array(path: Path) -> ndarray:
    """Return the joints (frames, joints, 3) in the NumPy file `path`.

    The stored array has that shape, or (frames, 3 × joints).
    """
    array = read_array(path)
    is_flat = array.ndim == 2 and array.shape[1] % 3 == 0
    if array.dtype.kind not in "fiu" or not (is_flat or array.shape[2:] == (3,)):
        raise InputError(
            f"{path} has shape {array.shape} and dtype {array.dtype}, expected a numeric array "
            "(frames, joints, 3)."
        )
    return _convert_to_joints(array, path)


def read_joint_table(path: Path) -> tuple[ndarray, tuple[str, ...] | None]:
    """Return the joints (frames, joints, 3) in the table `path`, and their names if it has any.

    The joints are the columns whose names contain x, y or z. Without such names, they are all
    columns except metadata, such as a frame number.
    """
    with check_readable_file(path):
        headers, rows = _split_table(read_utf8_text(path))
    if not rows:
        raise InputError(f"{path} contains no lines of numbers. Save one line per frame.")
    for header in reversed(headers):
        if joints := find_joint_columns(path, header):
            offset = _count_unnamed_columns(header, rows)
            last_named_index = max(index for index, name in enumerate(header) if name)
            table = _parse_columns(
                path,
                rows,
                column_indices=[offset + index for _, indices in joints for index in indices],
                column_count=offset + last_named_index + 1,
            )
            return _convert_to_joints(table, path), tuple(name for name, _ in joints)

    column_count = len(rows[0].fields)
    column_indices = list(range(column_count))
    if headers and len(headers[-1]) == column_count:
        column_indices = [
            index for index in column_indices if not is_metadata_column(headers[-1][index])
        ]
    table = _parse_columns(path, rows, column_indices, column_count)
    while table.shape[1] % 3 and np.isnan(table[:, -1]).all():  # Lines end with a separator.
        table = table[:, :-1]
    if table.shape[1] % 3 == 1 and (np.diff(table[:, 0]) > 0).all():  # A frame number or time.
        table = table[:, 1:]
    if table.shape[1] % 3:
        raise InputError(
            f"{path} has {table.shape[1]} columns, expected three per joint. Add a header that "
            "names them, such as time,head_x,head_y,head_z."
        )
    return _convert_to_joints(table, path), None


def _split_table(text: str) -> tuple[list[list[str]], list[Line]]:
    """Split `text` into the fields of each header line, and the data rows."""
    headers: list[list[str]] = []
    rows: list[Line] = []
    separator = ""
    for line_number, raw_line in enumerate(text.split("\n"), 1):
        line = raw_line.strip(" ")
        is_comment = bool(_COMMENT_PATTERN.match(line))
        if not line.strip(',;\t" ') or (rows and is_comment):
            continue
        if not rows:
            separator = _detect_separator(line)
        reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
        fields = [field.strip() for field in next(reader)]
        is_header = is_comment or (
            _is_range_header(fields) and not (headers and _is_range_header(headers[-1]))
        )
        if rows or (not is_header and _is_data_row(fields)):
            rows.append(Line(line_number, fields))
        elif fields[0] == "#" and separator == " ":
            headers.append(fields[1:])
        else:
            headers.append(fields)
    return headers, rows


def _detect_separator(line: str) -> str:
    for separator in ";\t":
        if separator in line:
            return separator
    return "," if has_comma_separators(line) else " "


def _is_data_row(fields: list[str]) -> bool:
    return is_mostly_numeric(
        [field.replace(",", ".") for field in fields if not _MISSING_VALUE_PATTERN.fullmatch(field)]
    )


def _is_range_header(fields: list[str]) -> bool:
    """Return whether `fields` are the default column names of pandas: 0, 1, 2 and so on."""
    names = list(filter(None, fields))
    return len(names) > 2 and names == list(map(str, range(len(names))))


def _count_unnamed_columns(header: list[str], rows: list[Line]) -> int:
    """Return 1 if `rows` start with a column that `header` omits, as R writes them, else 0."""
    has_extra_field = all(len(row.fields) == len(header) + 1 for row in rows)
    return int(has_extra_field and any(row.fields[-1] for row in rows))


def _parse_columns(
    path: Path, rows: list[Line], column_indices: list[int], column_count: int
) -> ndarray:
    """Parse `column_indices` of `rows`, which have `column_count` fields. Missing is NaN."""
    table = np.empty((len(rows), len(column_indices)))
    for (line_number, fields), table_row in zip(rows, table, strict=True):
        if len(fields) < column_count or any(fields[column_count:]):
            raise InputError(
                f"{path}, line {line_number}: expected {column_count} fields, got {len(fields)}. "
                "Fix the line."
            )
        values = [fields[index].replace(",", ".") for index in column_indices]
        try:
            table_row[:] = [
                "nan" if _MISSING_VALUE_PATTERN.fullmatch(value) else value for value in values
            ]
        except ValueError as error:
            raise InputError(f"{path}, line {line_number}: {error}. Fix the line.") from None
    return table


def _convert_to_joints(values: ndarray, path: Path) -> ndarray:
    """Reshape `values` to float32 (frames, joints, 3). A joint with a NaN becomes (0, 0, 0)."""
    if not values.size or not 3 < values[0].size <= 3 * MAX_JOINTS:
        raise InputError(
            f"{path} has shape {values.shape}, expected 2 to {MAX_JOINTS} joints per frame. Put "
            "all of a frame's joints on one line, or use a point cloud recipe for point clouds."
        )
    joints = np.array(values, np.float32).reshape(len(values), -1, 3)
    joints[np.isnan(joints).any(axis=2)] = 0
    return joints
