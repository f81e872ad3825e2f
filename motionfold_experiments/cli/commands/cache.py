"""The `motionfold cache` command."""

from pathlib import Path
from textwrap import indent

from rich.filesize import decimal

from motionfold.utils.text_tables import format_text_table
from motionfold_experiments.cli.arguments import parse_arguments
from motionfold_experiments.store_cache import CacheEntry, clean_cache

_DESCRIPTION = (
    "List the prepared stores, or remove some. A removed store is prepared again when needed."
)


def run_command(arguments: list[str]) -> None:
    """Remove the cache entries that `arguments` name, if any, and print the remaining ones."""
    kwargs = parse_arguments(
        "cache",
        clean_cache,
        arguments,
        flags={"cache_directory": ("--cache_dir", "--data.cache_dir"), "entry_names": "--remove"},
        metavars={"cache_directory": "DIR", "entry_names": "NAME"},
        description=_DESCRIPTION,
    )
    listing = clean_cache(**kwargs)
    print(f"{listing.directory}: {decimal(sum(entry.byte_count for entry in listing.entries))}")
    rows = [
        [entry.name, decimal(entry.byte_count), _describe_entry(entry)] for entry in listing.entries
    ]
    if rows:
        print(indent(format_text_table(rows, ["left", "right", "left"]), "  "))


def _describe_entry(entry: CacheEntry) -> str:
    manifest = entry.manifest
    if manifest is None:
        return "" if entry.status == "complete" else entry.status
    description = f"{len(manifest.videos)} videos from {manifest.root}"
    if Path(manifest.root).is_dir():
        return description
    return f"{description} (no longer exists: this store may be the only copy)"
