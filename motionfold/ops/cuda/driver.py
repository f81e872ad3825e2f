"""Whether Triton can launch kernels on this machine, which is checked once, on import.

Triton builds its driver, and in 3.6 a launcher for each kernel, with a C compiler and Python.h.
"""

import atexit
import logging
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import triton

logger = logging.getLogger("motionfold.ops")


def initialize_driver() -> bool:
    """Load Triton's driver and return True, or log the cause of its failure and return False."""
    if triton.knobs.runtime.interpret:
        return True
    try:
        if triton.knobs.build.impl is None:
            _check_compiler()  # A driver that another node has cached proves nothing.
        _ensure_writable_cache()
        triton.runtime.driver.active.get_current_target()
    except Exception as error:  # Triton also raises AssertionError and CalledProcessError.
        logger.warning(
            "Triton cannot launch kernels, so the slower PyTorch operators are used: %s",
            " ".join(str(error).split()),
        )
        return False
    return True


def _check_compiler() -> None:
    """Raise `RuntimeError` unless the compiler that Triton selects can include Python.h."""
    compiler_name = os.environ.get("CC")
    compiler_path = next(
        filter(None, map(shutil.which, [compiler_name] if compiler_name else ["gcc", "clang"])),
        None,
    )
    if compiler_path is None:
        raise RuntimeError("no C compiler was found. Install gcc, or set $CC to a C compiler.")
    include_directory = sysconfig.get_path("include", "posix_prefix")
    process = subprocess.run(
        [compiler_path, "-fsyntax-only", f"-I{include_directory}", "-xc", "-"],
        input=b"#include <Python.h>\n",
        capture_output=True,
    )
    if process.returncode:
        raise RuntimeError(
            f"{compiler_path} cannot compile Python.h from {include_directory}. Install the "
            "headers of Python and of the C library, such as Debian's python3-dev."
        )


def _ensure_writable_cache() -> None:
    """Replace a read-only cache directory of Triton with a temporary one for this process."""
    try:
        Path(triton.knobs.cache.dir).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=triton.knobs.cache.dir).close()
    except OSError:
        cache_directory = tempfile.mkdtemp(prefix="triton-")
        atexit.register(shutil.rmtree, cache_directory, ignore_errors=True)
        triton.knobs.cache.dir = cache_directory


IS_AVAILABLE = initialize_driver()
