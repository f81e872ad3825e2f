"""Prepare NTU-format videos, then ten times as many: `python -m benchmarks.scaling`.

Each preparation runs `motionfold prepare` in a new process. Requires Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from motionfold.datasets.synthetic.depth import write_ntu

_VIDEOS_PER_SETUP = 120


def write_archives(output_directory: Path, sample_directories: list[Path], count: int) -> None:
    """Write `count` copies of `sample_directories` to `output_directory`, one zip per setup."""
    output_directory.mkdir()
    for video_index in range(count):
        setup_index, action_index = divmod(video_index, _VIDEOS_PER_SETUP)
        name = f"S{setup_index + 1:03}C001P{video_index % 7 + 1:03}R001A{action_index + 1:03}"
        archive_path = output_directory / f"nturgbd_depth_masked_s{setup_index + 1:03}.zip"
        with zipfile.ZipFile(archive_path, "a") as archive:
            for path in sample_directories[video_index % len(sample_directories)].iterdir():
                archive.write(path, f"nturgb+d_depth_masked/{name}/{path.name}")


def measure_preparation(root: Path) -> tuple[float, float]:
    """Prepare `root`. Return the seconds and the largest process's peak resident memory in MiB."""
    command = [sys.executable, "-m", "motionfold_experiments", "prepare", f"--data.root={root}"]
    command += ["--config=configs/ntu120/pstnet.yaml", f"--data.cache_dir={root}-stores"]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        sys.exit(f"{' '.join(command)} failed with wait status {wait_status}.")
    units_per_mib = 2**20 if sys.platform == "darwin" else 2**10
    return time.perf_counter() - start_time, usage.ru_maxrss / units_per_mib


def main() -> None:
    """Print the time and memory of a first and a repeated preparation at two dataset sizes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--videos", type=int, default=_VIDEOS_PER_SETUP, help="size of the smaller dataset"
    )
    base_count = parser.parse_args().videos
    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        write_ntu(temporary_directory, num_subjects=1, num_repetitions=1)
        sample_directories = sorted(temporary_directory.glob("*/*"))
        for video_count in (base_count, 10 * base_count):
            root = temporary_directory / str(video_count)
            write_archives(root, sample_directories, video_count)
            seconds, peak_mib = measure_preparation(root)
            cached_seconds, _ = measure_preparation(root)
            print(
                f"{video_count} videos: {seconds:.1f} s, peak {peak_mib:.0f} MiB; "
                f"cached, {cached_seconds:.1f} s"
            )


if __name__ == "__main__":
    main()
