"""Find and read recipe files, and expand their `extends` lists."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from motionfold.errors import InputError
from motionfold.utils.os_errors import convert_os_errors
from motionfold.utils.yaml_nodes import MAX_YAML_SIZE
from motionfold_experiments.installation import INSTALL_DIRECTORY
from motionfold_experiments.yaml_reader import parse_yaml

MAX_RECIPE_FILE_COUNT = 100  # Of one recipe, with those that it extends at any depth.


def expand_recipe(name: str | Path) -> list[Path]:
    """Return the files of a recipe in the order they apply: those it extends, then itself.

    Args:
        name: path of the recipe, as `find_recipe` accepts it.
    """
    file_count = 0

    def expand_file(path: Path, ancestors: tuple[Path, ...]) -> list[Path]:
        nonlocal file_count
        file_count += 1
        if path in ancestors:
            raise InputError(
                f"{path} extends itself through {ancestors[-1]}. Remove one 'extends' entry."
            )
        if file_count > MAX_RECIPE_FILE_COUNT:
            raise InputError(
                f"{ancestors[0]} exceeds the limit of {MAX_RECIPE_FILE_COUNT} files, with all that "
                "it extends. Remove repeated 'extends' entries."
            )
        paths = []
        for base_name in _read_base_names(path):
            paths += expand_file(find_recipe(base_name, path), (*ancestors, path))
        return [*paths, path]

    return expand_file(find_recipe(name), ())


def find_recipe(name: str | Path, extending_path: Path | None = None) -> Path:
    """Return the absolute path of a recipe file.

    Args:
        name: absolute or relative path. A relative path is resolved against the directory of
            `extending_path`, then the working directory, then the installation directory.
        extending_path: the file that refers to this recipe, if there is one.
    """
    directories = [Path.cwd(), INSTALL_DIRECTORY]
    if extending_path:
        directories.insert(0, extending_path.parent)
    for directory in directories:
        path = directory / Path(name).expanduser()
        if path.is_file():
            return path.resolve()
    if extending_path and (Path.cwd() / "configs") in extending_path.parents:
        # A bundled recipe that was copied to the same relative path still finds its base configs.
        relative_directory = extending_path.parent.relative_to(Path.cwd())
        path = (INSTALL_DIRECTORY / relative_directory / name).resolve()
        if path.is_file():
            return path
    raise _make_missing_recipe_error(str(name), extending_path)


def read_yaml(path: Path, *, portable_floats: bool = False) -> dict[str, Any]:
    """Return the top-level mapping of the file at `path`. `parse_yaml` has `portable_floats`."""
    with convert_os_errors(), path.open("rb") as file:
        document = file.read(MAX_YAML_SIZE + 1)
    content = parse_yaml(document, path, portable_floats=portable_floats)
    if not isinstance(content, dict):
        raise InputError(
            f"{path} does not contain a YAML mapping. Expected keys such as 'model' and 'data'."
        )
    return content


def _read_base_names(path: Path) -> list[str]:
    base_names = read_yaml(path).get("extends") or []
    if isinstance(base_names, str):
        base_names = [base_names]
    if not isinstance(base_names, list) or not all(isinstance(base, str) for base in base_names):
        raise InputError(f"{path}: 'extends' must be a list of file names, got {base_names!r}.")
    return base_names


def _make_missing_recipe_error(name: str, extending_path: Path | None) -> InputError:
    bundled_names = [
        path.relative_to(INSTALL_DIRECTORY).as_posix()
        for path in INSTALL_DIRECTORY.glob("configs/**/*.yaml")
    ]
    if close_matches := get_close_matches(name, bundled_names, n=1):
        hint = f"Did you mean {close_matches[0]}?"
    else:
        hint = f"The bundled recipes are in {INSTALL_DIRECTORY / 'configs'}."
    reference = f", which {extending_path} extends," if extending_path else ""
    return InputError(f"The recipe {name}{reference} does not exist. {hint}")
