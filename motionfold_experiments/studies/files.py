"""Writers for the data files of studies."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from motionfold.utils.spreadsheets import escape_cell
from motionfold.utils.text_encoding import escape_surrogates


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write `header` and `rows` to `path`, escaping strings that a spreadsheet would evaluate."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for row in [header, *rows]:
            writer.writerow(map(_escape_text, row))


def write_npz(path: Path, records: Sequence[Any], field_names: Sequence[str]) -> None:
    """Write the attributes `field_names` of `records` to `path`, with keys <field>_<index>."""
    arrays = {
        f"{field_name}_{index}": getattr(record, field_name)
        for index, record in enumerate(records)
        for field_name in field_names
    }
    np.savez_compressed(path, **arrays)


def _escape_text(cell: Any) -> Any:
    return escape_cell(escape_surrogates(cell)) if isinstance(cell, str) else cell
