"""Write tiny skeleton datasets in each real file layout."""

import numpy as np
from scipy.io import savemat

from motionfold.datasets.hdm05 import JOINT_NAMES
from motionfold.datasets.synthetic.skeletons import format_asf, format_rows, save_msr, save_ntu

FLORENCE_FILE_NAME = "Florence_dataset_WorldCoordinates.txt"


def make_poses(frame_count, joint_count, seed=0):
    """Return an upright body (frame_count, joint_count, 3) in meters, exact in a text file."""
    rng = np.random.default_rng(seed)
    body = rng.uniform([-0.25, -0.9, 2.9], [0.25, 0.9, 3.1], (joint_count, 3))
    return (body + rng.normal(0, 0.02, (frame_count, joint_count, 3))).round(4)


def write_florence(directory, actor_count=10):
    """Write two actions by each of `actor_count` actors to `directory`, and return it."""
    rows = []
    for video_index in range(2 * actor_count):
        frame_count = 8 + 3 * (video_index % 3)
        poses = 1000 * make_poses(frame_count, 15, video_index).reshape(-1, 45)
        ids = [video_index + 1, video_index // 2 + 1, video_index % 2 + 1]
        rows += [[*ids, *pose] for pose in poses]
    directory.mkdir(exist_ok=True)
    (directory / FLORENCE_FILE_NAME).write_text(format_rows(rows))
    return directory


def write_utd(directory):
    """Write two actions by subjects 1 to 4 to `directory`, and return it."""
    for action, subject in np.ndindex(2, 4):
        poses = make_poses(14, 20, 4 * action + subject).transpose(1, 2, 0)
        savemat(directory / f"a{action + 1}_s{subject + 1}_t1_skeleton.mat", {"d_skel": poses})
    return directory


def write_msr_skeletons(directory):
    """Write two actions by subjects 4 to 7 to `directory`, and return it."""
    for action, subject in np.ndindex(2, 4):
        name = f"a{action + 1:02}_s{subject + 4:02}_e01_skeleton3D.txt"
        save_msr(directory / name, make_poses(14, 20, 4 * action + subject))
    return directory


def write_ntu_skeletons(directory):
    """Write two single-person actions by subjects 1 to 4 to `directory`, and return it."""
    for action, subject in np.ndindex(2, 4):
        name = f"S00{subject + 1}C00{subject % 3 + 1}P00{subject + 1}R001A00{action + 1}.skeleton"
        poses = make_poses(13, 25, 4 * action + subject)
        save_ntu(directory / name, [{72057594037931101: pose} for pose in poses])
    return directory


def write_hdm05(directory):
    """Write three walking classes by actors bd, bk and mm to `directory`, and return it."""
    rng = np.random.default_rng(0)
    bone_names = JOINT_NAMES[1:]
    asf_text = format_asf([(name, "0 1 0", "0 0 0") for name in bone_names])
    for actor in ("bd", "bk", "mm"):
        (directory / f"HDM_{actor}.asf").write_text(asf_text, encoding="latin-1")
        for label in ("walk2StepsLstart", "walk4StepsRstart", "walkLeft2Steps"):
            text = ":FULLY-SPECIFIED\n:DEGREES\n"
            for frame_number in range(1, 6):
                text += f"{frame_number}\nroot {format_rows(rng.uniform(-9, 9, (1, 6)))}"
                for name in bone_names:
                    text += f"{name} {format_rows(rng.uniform(-40, 40, (1, 3)))}"
            (directory / label).mkdir(exist_ok=True)
            (directory / label / f"HDM_{actor}_{label}_001_120.amc").write_text(text)
    return directory
