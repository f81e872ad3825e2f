"""Escaping of user-supplied text in CSV files."""

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_cell(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_PREFIXES) else cell
