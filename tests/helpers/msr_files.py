"""Write tiny depth videos in each of MSR-Action3D's four file formats."""

import numpy as np
from scipy.io import savemat

FILE_FORMATS = ["bin", "mat", "npz", "frames"]


def make_depth_video(frame_count=5, seed=0, pixel_count=40):
    """Return images (frame_count, 240, 320). Frame i has `pixel_count` + i non-zero pixels."""
    rng = np.random.default_rng(seed)
    depth_video = np.zeros((frame_count, 240 * 320), np.uint16)
    for frame_index, image in enumerate(depth_video):
        pixel_indices = rng.choice(len(image), pixel_count + frame_index, replace=False)
        image[pixel_indices] = rng.integers(300, 600, len(pixel_indices))
    return depth_video.reshape(frame_count, 240, 320)


def back_project_video(depth_video):
    """Return one point cloud per image of `depth_video`, using the published formula."""
    height, width = depth_video.shape[1:]
    clouds = []
    for image in depth_video:
        v, u = np.nonzero(image)
        z = image[v, u].astype(float)
        clouds.append(np.stack([(u - width / 2) * z / 280, (v - height / 2) * z / 280, z], axis=1))
    return clouds


def write_clouds(path, clouds):
    """Write `clouds` to the .npz file `path` as one ragged array."""
    ragged_array = np.empty(len(clouds), object)
    ragged_array[:] = clouds
    np.savez_compressed(path, point_clouds=ragged_array)


def write_video(directory, name, depth_video, file_format="mat"):
    """Write `depth_video` to `directory` as video `name` in `file_format`, and return its path."""
    directory.mkdir(parents=True, exist_ok=True)
    suffix = "" if file_format == "frames" else f".{file_format}"
    path = directory / f"{name}_sdepth{suffix}"
    if file_format == "bin":
        header = [len(depth_video), 320, 240]
        np.concatenate([header, depth_video.ravel()]).astype("<u4").tofile(path)
    elif file_format == "mat":
        savemat(path, {"depth": depth_video.transpose(1, 2, 0)}, do_compression=True)
    elif file_format == "npz":
        write_clouds(path, back_project_video(depth_video))
    else:
        path.mkdir()
        for frame_index, cloud in enumerate(back_project_video(depth_video)):
            np.savez_compressed(path / f"{frame_index}.npz", cloud)
    return path


def write_dataset(directory, file_format="mat", frame_count=6):
    """Write two actions by three training and two test subjects to `directory`, and return it.

    Every video is in `file_format` and has `frame_count` frames, except one test video with 2.
    """
    for action in (1, 2):
        for subject in (1, 2, 3, 6, 7):
            length = 2 if (action, subject) == (2, 7) else frame_count
            depth_video = make_depth_video(length, seed=10 * action + subject)
            write_video(directory, f"a{action:02}_s{subject:02}_e01", depth_video, file_format)
    return directory
