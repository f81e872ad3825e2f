"""Time each command in a new process: `python -m benchmarks.commands`.

It runs the compact model on generated videos, then on ten times as many.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from motionfold.datasets.synthetic.depth import write_msr
from motionfold_experiments.studies import STUDY_NAMES

_RECIPE_FLAGS = ["--config=configs/msr/compact.yaml", "--data.root=videos"]
_MINIMAL_STUDY_FLAGS = {"noise": ["--clips=1"], "reconstruction": ["--epochs=1"]}


def build_commands(video_paths: list[str]) -> dict[str, list[str]]:
    """Return each command's arguments by name, in run order. `classify` reads `video_paths`."""
    fit = ["fit", *_RECIPE_FLAGS, "--trainer.max_epochs=1", "--trainer.default_root_dir=run"]
    commands = {
        "--help": ["--help"],
        "prepare": ["prepare", *_RECIPE_FLAGS],
        "inspect": ["inspect", *_RECIPE_FLAGS],
        "fit, one epoch and the test": fit,
        "test": ["test", "--ckpt_path=run"],
        "export": ["export", "run", "model"],
        "classify, one file": ["classify", "model", video_paths[0]],
        "classify, every file": ["classify", "model", *video_paths],
        "report": ["report", "run"],
        "report, as a page": ["report", "run", "--output=report"],
    }
    for name in STUDY_NAMES:
        commands[f"study {name}"] = ["study", name, "run", *_MINIMAL_STUDY_FLAGS.get(name, [])]
    return commands


def time_command(arguments: list[str], working_directory: Path, **variables: str) -> float:
    """Return the seconds that `arguments` take in `working_directory`, with extra `variables`."""
    environment = {**os.environ, "MOTIONFOLD_CACHE": str(working_directory / "stores"), **variables}
    start_time = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "motionfold_experiments", *arguments],
        cwd=working_directory,
        env=environment,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - start_time


def main() -> None:
    """Print the time of each command at each dataset size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--takes", type=int, nargs="+", default=[1, 10], help="repetitions, of 60 videos each"
    )
    for num_repetitions in parser.parse_args().takes:
        with tempfile.TemporaryDirectory() as directory_name:
            working_directory = Path(directory_name)
            video_directory = working_directory / "videos"
            video_directory.mkdir()
            write_msr(video_directory, num_repetitions=num_repetitions)
            video_paths = sorted(map(str, video_directory.iterdir()))
            commands = build_commands(video_paths)
            for name, arguments in commands.items():
                seconds = time_command(arguments, working_directory)
                print(f"{len(video_paths)} videos, {name}: {seconds:.2f} s", flush=True)
            seconds = time_command(
                commands["classify, one file"],
                working_directory,
                NUMBA_CACHE_DIR=str(working_directory / "kernels"),
            )
            print(f"{len(video_paths)} videos, classify, compiling its kernels: {seconds:.2f} s")


if __name__ == "__main__":
    main()
