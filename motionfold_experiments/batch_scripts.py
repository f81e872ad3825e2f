"""The SLURM batch scripts that are installed with the package."""

from pathlib import Path

from motionfold.errors import InputError
from motionfold_experiments.installation import INSTALL_DIRECTORY


def find_batch_scripts() -> dict[str, Path]:
    """Return the path of each installed script by its name without the suffix."""
    paths = sorted((INSTALL_DIRECTORY / "slurm").glob("*"))
    return {path.stem: path for path in paths if path.suffix in (".sbatch", ".sh")}


def get_batch_script_path(script_name: str) -> Path:
    """Return the path of an installed script.

    Args:
        script_name: name of the script, without the suffix.
    """
    scripts = find_batch_scripts()
    if script_name not in scripts:
        raise InputError(f"`script_name` must be one of {list(scripts)}, got {script_name!r}.")
    return scripts[script_name]
