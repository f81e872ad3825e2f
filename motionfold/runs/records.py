"""Reading of the versioned JSON and YAML files of runs and sweeps."""

import json
from pathlib import Path
from typing import Any

from motionfold.errors import InputError
from motionfold.utils.versioning import check_format_version
from motionfold.utils.yaml_format import parse_stored_yaml

FORMAT_VERSION = 1


def read_record(path: Path) -> dict[str, Any]:
    """Parse the JSON or YAML file at `path`, which a run or a sweep wrote.

    Raises:
        InputError: if the file is missing or corrupt, or has a newer format version.
    """
    try:
        content = path.read_bytes()
        record = json.loads(content) if path.suffix == ".json" else parse_stored_yaml(content, path)
        version = record.get("format", FORMAT_VERSION)
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is missing or corrupt. Restore the file or remove its directory."
        ) from error
    check_format_version(path, version, FORMAT_VERSION)
    return record
