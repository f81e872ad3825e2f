"""Write synthetic skeletons, which have each dataset's joint count but not its anatomy."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from motionfold.datasets import florence, hdm05, utd
from motionfold.datasets.kinect import KINECT_V1_JOINT_COUNT
from motionfold.datasets.ntu import skeletons as ntu_skeletons
from motionfold.datasets.synthetic.body_model import generate_videos

_NTU_BODY_ID = 72057594037931101
_HDM05_ACTORS = ("bd", "bk", "dg", "mm", "tr")
_HDM05_CLASS_NAMES = (
    "grabHighR",
    "depositLowR",
    "clap1Reps",
    "punchRFront1Reps",
    "kickRFront1Reps",
    "squat1Reps",
)


def write_florence(directory: Path, num_subjects: int = 10, num_repetitions: int = 2) -> None:
    """Write Florence's file to `directory`, `num_repetitions` per action for `num_subjects`."""
    videos = generate_videos(num_subjects, num_repetitions)
    rows = [
        [video_number, video.subject, video.action, *pose.ravel()]
        for video_number, video in enumerate(videos, start=1)
        for pose in 1000 * _resample_joints(video.joints, florence.JOINT_COUNT)
    ]
    (directory / florence.FILE_NAME).write_text(format_rows(rows))


def write_utd(directory: Path, num_subjects: int = 10, num_repetitions: int = 2) -> None:
    """Write UTD skeletons to `directory`, `num_repetitions` per action for `num_subjects`."""
    from scipy.io import savemat

    (directory / "Skeleton").mkdir(exist_ok=True)
    for video in generate_videos(num_subjects, num_repetitions):
        poses = _resample_joints(video.joints, KINECT_V1_JOINT_COUNT)
        path = directory / "Skeleton" / f"{video.utd_name}_skeleton.mat"
        savemat(path, {utd.SKELETON_VARIABLE: poses.transpose(1, 2, 0)})


def write_msr(directory: Path, num_subjects: int = 10, num_repetitions: int = 2) -> None:
    """Write MSR skeletons to `directory`, `num_repetitions` per action for `num_subjects`."""
    for video in generate_videos(num_subjects, num_repetitions):
        poses = _resample_joints(video.joints, KINECT_V1_JOINT_COUNT)
        save_msr(directory / f"{video.msr_name}_skeleton3D.txt", poses)


def write_ntu(directory: Path, num_subjects: int = 10, num_repetitions: int = 2) -> None:
    """Write NTU skeletons to `directory`, `num_repetitions` per action for `num_subjects`."""
    (directory / "nturgb+d_skeletons").mkdir(exist_ok=True)
    for video in generate_videos(num_subjects, num_repetitions):
        poses = _resample_joints(video.joints, ntu_skeletons.JOINT_COUNT)
        path = directory / "nturgb+d_skeletons" / f"{video.ntu_name}.skeleton"
        save_ntu(path, [{_NTU_BODY_ID: pose} for pose in poses])


def write_hdm05(directory: Path, num_subjects: int = 10, num_repetitions: int = 2) -> None:
    """Write HDM05 files to `directory`, `num_repetitions` per action for `num_subjects` (≤ 5).

    The skeleton is a chain of bones whose angles are derived from the body model's joints.
    """
    bone_names = hdm05.JOINT_NAMES[1:]
    asf_text = format_asf([(name, "0 1 0", "0 0 0") for name in bone_names])
    for video in generate_videos(min(num_subjects, len(_HDM05_ACTORS)), num_repetitions):
        actor = _HDM05_ACTORS[video.subject - 1]
        label = _HDM05_CLASS_NAMES[video.action - 1]
        (directory / f"HDM_{actor}.asf").write_text(asf_text, encoding="latin-1")
        angles = 40 * _resample_joints(video.joints - video.joints[:, :1], len(bone_names))
        (directory / label).mkdir(exist_ok=True)
        amc_path = directory / label / f"HDM_{actor}_{label}_{video.repetition:03}_120.amc"
        amc_path.write_text(_format_amc(bone_names, angles))


def save_msr(path: Path, poses: ndarray) -> None:
    """Write `poses` (frames, 20, 3) to `path` as an MSR-Action3D skeleton file."""
    path.write_text(format_rows([*joint, 1] for joint in poses.reshape(-1, 3)), newline="\r\n")


def save_ntu(path: Path, frames: Sequence[Mapping[int, ndarray]]) -> None:
    """Write a .skeleton file to `path`. Each of `frames` maps body IDs to joints (25, 3)."""
    text = f"{len(frames)}\n"
    for bodies in frames:
        text += f"{len(bodies)}\n"
        for body_id, joints in bodies.items():
            text += f"{body_id} 0 1 1 1 1 0 0.02 0.05 2\n25\n"
            text += format_rows(
                [*joint, 277.4, 191.8, 1036.2, 519.1, 0, 0, 0, 0, 2] for joint in joints
            )
    path.write_text(text)


def format_asf(bones: Sequence[tuple[str, str, str]]) -> str:
    """Return the ASF text of a chain of `bones`, each given as (name, direction, axis angles).

    Every bone has length 2 and three rotational degrees of freedom.
    """
    bone_data = "".join(
        f"begin\n id {bone_id}\n name {name}\n direction {direction}\n length 2\n axis {axis} XYZ\n"
        " dof rx ry rz\n limits (-180.0 180.0)\n  (-180.0 180.0)\n  (-180.0 180.0)\nend\n"
        for bone_id, (name, direction, axis) in enumerate(bones, start=1)
    )
    names = ["root", *(name for name, *_ in bones)]
    hierarchy = "".join(f" {parent} {child}\n" for parent, child in pairwise(names))
    return (
        "# Generiert für motionfold\n:version 1.10\n:units\n mass 1.0\n length 0.45\n angle deg\n"
        ":root\n order TX TY TZ RX RY RZ\n axis XYZ\n position 0 0 0\n orientation 0 0 0\n"
        f":bonedata\n{bone_data}:hierarchy\nbegin\n{hierarchy}end\n"
    )


def format_rows(rows: Iterable[Any]) -> str:
    """Return one line of space-separated numbers for each of `rows`."""
    return "".join(" ".join(f"{value:.10g}" for value in row) + "\n" for row in rows)


def _format_amc(bone_names: Sequence[str], angles: ndarray) -> str:
    """Return the AMC text for `angles` (frames, bones, 3) in degrees."""
    text = ":FULLY-SPECIFIED\n:DEGREES\n"
    for frame_number, frame_angles in enumerate(angles, start=1):
        text += f"{frame_number}\nroot 0 16 0 0 0 0\n"
        for name, bone_angles in zip(bone_names, frame_angles, strict=True):
            text += f"{name} {format_rows([bone_angles])}"
    return text


def _resample_joints(joints: ndarray, joint_count: int) -> ndarray:
    """Repeat the body model's `joints` up to `joint_count`, and convert to meters with y up."""
    joint_indices = np.arange(joint_count) * joints.shape[1] // joint_count
    return (joints[:, joint_indices] * [1, -1, 1] / 1000).round(4)
