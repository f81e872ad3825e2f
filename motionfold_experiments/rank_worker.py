"""Entry point of the ranks that local rank 0 starts as subprocesses."""

import base64
import os
import pickle
import sys

from motionfold.errors import InputError
from motionfold_experiments.installation import import_top_level_packages

JOB_VARIABLE = "MOTIONFOLD_RANK_JOB"


def run_job() -> None:
    """Call the function that the parent process pickled into the variable `JOB_VARIABLE`."""
    import_top_level_packages()
    job = pickle.loads(base64.b64decode(os.environ.pop(JOB_VARIABLE)))
    try:
        job()
    except InputError as error:
        sys.exit(f"motionfold: error on local rank {os.environ['LOCAL_RANK']}: {error}")


if __name__ == "__main__":
    run_job()
