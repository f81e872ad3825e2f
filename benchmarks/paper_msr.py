"""Train the paper's MSR recipes on a GPU under a time limit. Repeat the command until all finish.

    python -m benchmarks.paper_msr --msr MSR_DIRECTORY

At the time limit, the run saves a checkpoint and stops. Other flags go to `motionfold fit`.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.profiling import read_median
from motionfold.runs.directory import get_run_status, read_metrics

PAPER_ACCURACIES = {"pstnet_motionpde": 94.28, "pst_transformer_motionpde": 96.63}
NTU_CLIP_COUNT = 759_137  # Cross-subject, with one clip of each short video.
NTU_EPOCH_COUNT = 20
TIMEOUT_EXIT_STATUS = 3


def main(arguments: list[str] | None = None) -> int:
    """Train with the command-line `arguments`. Return 0 if all runs finished, 3 on a timeout."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--msr", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=Path("runs/paper-msr"))
    parser.add_argument("--minutes", type=float, default=9, help="time limit (default: 9)")
    parser.add_argument(
        "--recipes", nargs="+", choices=PAPER_ACCURACIES, default=list(PAPER_ACCURACIES)
    )
    options, fit_flags = parser.parse_known_args(arguments)
    deadline = time.monotonic() + 60 * options.minutes
    for recipe in options.recipes:
        run_directory = options.output / recipe
        if get_run_status(run_directory) != "finished":
            command = [sys.executable, "-m", "motionfold_experiments", "fit"]
            command += [
                f"--config=configs/msr/{recipe}.yaml",
                f"--data.root={options.msr}",
                f"--trainer.default_root_dir={run_directory}",
            ]
            process = subprocess.Popen([*command, *fit_flags])
            try:
                if exit_status := process.wait(timeout=max(0, deadline - time.monotonic())):
                    return exit_status
            except subprocess.TimeoutExpired:
                process.terminate()
                process.wait()
                print(f"Stopped after {options.minutes} minutes. Run the same command to resume.")
                return TIMEOUT_EXIT_STATUS
        print(summarize_run(recipe, run_directory))
    print("All runs have finished.")
    return 0


def summarize_run(recipe: str, run_directory: Path) -> str:
    """Describe the score in `run_directory` beside the paper's for `recipe`, and the throughput."""
    metrics = read_metrics(run_directory)
    assert metrics is not None
    summary = (
        f"{recipe}: {metrics['test/correct_videos']} of {metrics['test/videos']} videos, "
        f"{100 * metrics['test/video_accuracy']:.2f}%; the paper has {PAPER_ACCURACIES[recipe]}."
    )
    if clips_per_second := read_median(run_directory, "speed/clips_per_second"):
        hours = NTU_CLIP_COUNT * NTU_EPOCH_COUNT / clips_per_second / 3600
        summary += (
            f" At {clips_per_second:.0f} clips per second, NTU 60 would take {hours:.1f} hours on "
            "this hardware."
        )
    return summary


if __name__ == "__main__":
    sys.exit(main())
