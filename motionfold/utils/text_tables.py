"""Aligned plain-text tables."""

from collections.abc import Sequence
from typing import Literal

from tabulate import tabulate

Alignment = Literal["left", "right"]


def format_text_table(rows: Sequence[Sequence[str]], alignments: Sequence[Alignment]) -> str:
    """Format `rows` as columns separated by two spaces, without a trailing newline.

    Args:
        rows: cells of each row, including the header if there is one. Cells are output verbatim:
            they are not parsed as numbers or markup.
        alignments: alignment of each column.
    """
    if not rows:
        return ""
    return tabulate(
        rows, tablefmt="plain", colalign=alignments, disable_numparse=True, preserve_whitespace=True
    )
