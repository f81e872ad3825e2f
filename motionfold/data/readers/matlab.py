"""Read MATLAB v5 files."""

import math
from pathlib import Path

from numpy import ndarray

from motionfold.data.readers.errors import check_file_size, check_readable_file
from motionfold.errors import InputError


def read_variable(path: Path, name: str) -> ndarray:
    """Return the variable `name` of the MATLAB file `path`."""
    from scipy.io import loadmat, matlab, whosmat

    with check_readable_file(path):
        if matlab.matfile_version(path)[0] == 2:
            raise InputError(
                f"{path} is a MATLAB 7.3 file, which is not supported. Save it with `save -v7`."
            )
        shapes = {variable_name: shape for variable_name, shape, _ in whosmat(path)}
        if name not in shapes:
            raise InputError(
                f"{path} has no variable {name!r}, only {sorted(shapes)}. Use the dataset's "
                "original file."
            )
        check_file_size(path, 2 * math.prod(shapes[name]))
        return loadmat(path, variable_names=[name])[name]


def list_variable_names(path: Path) -> list[str]:
    """Return the names of the variables in the MATLAB file `path`."""
    from scipy.io import whosmat

    with check_readable_file(path):
        return [name for name, _, _ in whosmat(path)]
