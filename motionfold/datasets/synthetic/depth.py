"""Write synthetic depth videos and point clouds."""

from pathlib import Path

import numpy as np
from numpy import ndarray

from motionfold.data.readers.depth import extract_foreground_pixels
from motionfold.datasets import hoi4d, msr, shrec, utd
from motionfold.datasets.kinect import KINECT_320_240, KINECT_V2_IMAGE_SHAPE
from motionfold.datasets.synthetic.body_model import (
    ACTIONS,
    generate_motion,
    generate_videos,
    render_depth,
)


def write_msr(directory: Path, num_subjects: int = 10, num_repetitions: int = 2) -> None:
    """Write MSR .mat files to `directory`, `num_repetitions` per action for `num_subjects`."""
    for video in generate_videos(num_subjects, num_repetitions):
        _save_mat(directory / f"{video.msr_name}_sdepth.mat", msr.DEPTH_VARIABLE, video.joints)


def write_utd(directory: Path, num_subjects: int = 10, num_repetitions: int = 2) -> None:
    """Write UTD .mat files to `directory`, `num_repetitions` per action for `num_subjects`."""
    for video in generate_videos(num_subjects, num_repetitions):
        path = directory / "Depth" / f"{video.utd_name}_depth.mat"
        _save_mat(path, utd.DEPTH_VARIABLE, video.joints)


def write_ntu(directory: Path, num_subjects: int = 10, num_repetitions: int = 2) -> None:
    """Write NTU PNG videos to `directory`, `num_repetitions` per action for `num_subjects`."""
    for video in generate_videos(num_subjects, num_repetitions):
        video_directory = directory / "nturgb+d_depth_masked" / video.ntu_name
        images = render_depth(video.joints, KINECT_V2_IMAGE_SHAPE)
        for frame_number, image in enumerate(images, start=1):
            _save_png(video_directory / f"MDepth-{frame_number:08}.png", image)


def write_shrec(directory: Path, num_subjects: int = 10, num_repetitions: int = 2) -> None:
    """Write raw SHREC videos to `directory`, `num_repetitions` per action for `num_subjects`.

    The hand box encloses the entire body, and each frame has a patch of background outside it.
    """
    for action, subject, repetition, joints in generate_videos(num_subjects, num_repetitions):
        video_directory = (
            directory / f"gesture_{action}/finger_1/subject_{subject}/essai_{repetition}"
        )
        boxes = []
        for frame_index, image in enumerate(render_depth(joints[::2], shrec.IMAGE_SHAPE)):
            rows, columns = image.nonzero()
            width = np.ptp(columns) + 1
            height = np.ptp(rows) + 1
            boxes.append([frame_index, columns.min(), rows.min(), width, height])
            image[:40, :40] = 5000
            _save_png(video_directory / f"{frame_index}_depth.png", image)
        np.savetxt(video_directory / shrec.BOXES_FILE_NAME, boxes, "%d")


def write_hoi4d(
    directory: Path,
    num_subjects: int = 10,
    num_repetitions: int = 2,
    num_frames: int = 150,
    num_points: int = 2048,
) -> None:
    """Write four labeled HOI4D files and one unlabeled file, with videos of consecutive actions.

    Args:
        directory: existing output directory.
        num_subjects: number of subjects per file.
        num_repetitions: number of videos per subject.
        num_frames: number of frames per video.
        num_points: number of points per frame.
    """
    import h5py

    rng = np.random.default_rng(0)
    stems = ["train1", "train2", "train3", "train4", hoi4d.TEST_FILE_STEM]
    for file_index, stem in enumerate(stems):
        first_subject = file_index * num_subjects
        videos = [
            _generate_action_sequence(rng, subject, num_frames, num_points)
            for subject in range(first_subject, first_subject + num_subjects)
            for _ in range(num_repetitions)
        ]
        clouds, labels = (np.stack(arrays) for arrays in zip(*videos, strict=True))
        with h5py.File(directory / f"{stem}.h5", "w") as file:
            file["pcd"] = clouds
            file["center"] = clouds.mean(axis=2)
            if stem != hoi4d.TEST_FILE_STEM:
                file["label"] = labels


def _generate_action_sequence(
    rng: np.random.Generator, subject: int, num_frames: int, num_points: int
) -> tuple[ndarray, ndarray]:
    """Return points (num_frames, num_points, 3) in meters, and the label of each frame."""
    poses: list[ndarray] = []
    labels: list[int] = []
    while len(labels) < num_frames:
        action_index = int(rng.integers(len(ACTIONS)))
        joints = generate_motion(ACTIONS[action_index], subject, int(rng.integers(2**31)))
        poses.extend(joints - joints[0, 0] + [0, 0, 3200])
        labels += [action_index] * len(joints)
    clouds = []
    for image in render_depth(np.stack(poses[:num_frames])):
        pixels = rng.choice(extract_foreground_pixels(image, "a synthetic frame"), num_points)
        clouds.append(KINECT_320_240.back_project(pixels) / 1000)
    return np.stack(clouds), np.array(labels[:num_frames])


def _save_mat(path: Path, variable: str, joints: ndarray) -> None:
    from scipy.io import savemat

    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, {variable: np.moveaxis(render_depth(joints), 0, -1)}, do_compression=True)


def _save_png(path: Path, image: ndarray) -> None:
    from PIL import Image

    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, compress_level=1)
