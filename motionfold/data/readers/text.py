"""Read text files of numbers, with any common line ending, separator, decimal mark or case."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from motionfold.data.readers.errors import check_readable_file
from motionfold.errors import InputError

_COMMENT_PATTERN = re.compile(r"#.*")
# The commas of a line are separators, not decimal marks, if it has a period, a comma that is not
# between digits, or two commas in one field.
_COMMA_SEPARATOR_PATTERN = re.compile(r'\.|,(?!\d)|(?<!\d),|,[^\s;"]*,')


class Line(NamedTuple):
    """A non-empty line of a text file.

    Attributes:
        line_number: 1-based number of the line in the file.
        fields: values on the line.
    """

    line_number: int
    fields: list[str]


def read_utf8_text(path: Path) -> str:
    """Return the text of `path`. Invalid bytes are replaced, and a binary file is rejected."""
    with check_readable_file(path):
        # Only comments and names contain non-ASCII characters, so losing a Latin-1 letter is safe.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is binary or UTF-16. Save it as UTF-8 text.")
    return text


def read_lines(path: Path) -> list[Line]:
    """Return the non-empty lines of `path`, in lowercase and without `#` comments."""
    text = read_utf8_text(path).lower()
    lines = _COMMENT_PATTERN.sub("", text).split("\n")
    if any(character in text for character in ',;"'):
        lines = [_normalize_separators(line) for line in lines]
    return [
        Line(line_number, fields)
        for line_number, line in enumerate(lines, 1)
        if (fields := line.split())
    ]


def skip_header_lines(lines: list[Line]) -> list[Line]:
    """Return `lines` from the first one in which more than half of the fields are numbers."""
    for index, line in enumerate(lines):
        if is_mostly_numeric(line.fields):
            return lines[index:]
    return []


def parse_numbers(
    path: Path, lines: Sequence[Line], column_count: int, require_finite: bool = True
) -> ndarray:
    """Return the fields of `lines` as floats (len(lines), column_count).

    Args:
        path: file that contains the lines, for error messages.
        lines: lines to parse.
        column_count: expected number of fields per line.
        require_finite: if True, reject NaN and infinite values.

    Raises:
        InputError: naming the first invalid line.
    """
    for line_number, fields in lines:
        if len(fields) != column_count:
            cause = f"expected {column_count} values, got {len(fields)}"
            raise make_parse_error(path, line_number, cause)
    try:
        table = np.array([fields for _, fields in lines], dtype=float)
    except ValueError:
        line_number, field = next(
            (line.line_number, field)
            for line in lines
            for field in line.fields
            if not is_number(field)
        )
        cause = f"expected a number, got {field[:20]!r}"
        raise make_parse_error(path, line_number, cause) from None
    table = table.reshape(len(lines), column_count)
    if require_finite and not np.isfinite(table).all():
        invalid_line = lines[int(np.isfinite(table).all(axis=1).argmin())]
        raise make_parse_error(path, invalid_line.line_number, "a value is NaN or infinite")
    return table


def make_parse_error(path: Path, line_number: int, cause: str) -> InputError:
    """Return the error for line `line_number` of `path`. `cause` is a clause without a period."""
    return InputError(
        f"{path}, line {line_number}: {cause}. Fix the line, or download, extract or save the "
        "file again."
    )


def has_comma_separators(line: str) -> bool:
    """Return whether `line` contains commas that separate fields, as opposed to decimal commas."""
    return "," in line and bool(_COMMA_SEPARATOR_PATTERN.search(line))


def is_number(field: str) -> bool:
    """Return whether `field` can be parsed as a float."""
    try:
        float(field)
    except ValueError:
        return False
    return True


def is_mostly_numeric(fields: Sequence[str]) -> bool:
    """Return whether more than half of `fields` are numbers."""
    return 2 * sum(map(is_number, fields)) > len(fields)


def _normalize_separators(line: str) -> str:
    """Convert the separators of `line` to spaces, and its decimal marks to periods.

    A misinterpreted comma changes the field count, which `parse_numbers` then rejects.
    """
    line = line.replace('","', " ")
    line = line.replace(",", " " if has_comma_separators(line) else ".")
    return line.replace(";", " ").replace('"', " ")
