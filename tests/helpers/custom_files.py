"""Write tiny videos in the formats of custom data, without the libraries that read them."""

from itertools import product

import numpy as np
from PIL import Image

from tests.helpers.msr_files import back_project_video, make_depth_video

CLASSES = ("clap", "wave")
SUBJECTS = ("ann", "bo", "cy", "di")


def write_ply(path, points, text=False):
    encoding = "ascii" if text else "binary_little_endian"
    header = f"ply\nformat {encoding} 1.0\nelement vertex {len(points)}\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n"
    path.write_bytes(header.encode() + _serialize_points(points, text))


def write_pcd(path, points, text=False):
    header = "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
    header += f"WIDTH {len(points)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\n"
    header += f"DATA {'ascii' if text else 'binary'}\n"
    path.write_bytes(header.encode() + _serialize_points(points, text))


def _serialize_points(points, text):
    points = np.asarray(points, "<f4")
    lines = (" ".join(map(repr, point)) + "\n" for point in points.tolist())
    return "".join(lines).encode() if text else points.tobytes()


def write_custom_video(path, file_format, seed, frame_count=12):
    """Write depth in millimeters, or coordinates in meters, and return the video's path."""
    depth_video = make_depth_video(frame_count, seed, pixel_count=80)
    clouds = [
        cloud.astype(np.float32) * np.float32(0.001) for cloud in back_project_video(depth_video)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    if file_format == "csv":
        path = path.with_suffix(".csv")
        joints = np.stack([cloud[:5] for cloud in clouds])
        joint_columns = [f"joint{index}_{axis}" for index in range(5) for axis in "xyz"]
        table = np.column_stack([np.arange(frame_count) / 30, joints.reshape(frame_count, -1)])
        header = ",".join(["time", *joint_columns])
        np.savetxt(path, table, delimiter=",", header=header, comments="")
    elif file_format == "npy":
        path = path.with_suffix(".npy")
        np.save(path, [np.pad(cloud, ((0, 200 - len(cloud)), (0, 0))) for cloud in clouds])
    else:
        path.mkdir()
        extension = file_format.split()[0]
        for frame_index, (image, cloud) in enumerate(zip(depth_video, clouds, strict=True)):
            # The index is not zero-padded, so that the reader must sort 10 after 9.
            frame_path = path / f"frame{frame_index}.{extension}"
            if extension == "png":
                Image.fromarray(image).save(frame_path)
            elif extension == "npy":
                np.save(frame_path, cloud)
            else:
                write_cloud = write_ply if extension == "ply" else write_pcd
                write_cloud(frame_path, cloud, text="text" in file_format)
    return path


def write_custom_dataset(directory, file_format, frame_count=12):
    """Write a directory per class, and a manifest with subjects and frame labels."""
    lines = ["path,label,subject,frame_labels"]
    for seed, (label, subject) in enumerate(product(CLASSES, SUBJECTS)):
        length = frame_count + seed
        path = write_custom_video(directory / label / subject, file_format, seed, length)
        labels_path = directory / f"{label}-{subject}.labels"
        labels_path.write_text("\n".join(["rest"] * 4 + [label] * (length - 4)))
        relative_path = path.relative_to(directory).as_posix()
        lines.append(f"{relative_path},{label},{subject},{labels_path.name}")
    (directory / "manifest.csv").write_text("\n".join(lines) + "\n")
    return directory


def make_scene(frame_count=20):
    """Return frames of 6,000 points of a wall at 3 m, then 100 of a ball that moves at 1.5 m."""
    rng = np.random.default_rng(0)
    wall = np.column_stack([rng.uniform(-1.5, 1.5, (6000, 2)), np.full(6000, 3.0)])
    ball = rng.normal(scale=0.03, size=(100, 3))
    ball_centers = np.array([[x, 0, 1.5] for x in np.linspace(-0.7, 0.7, frame_count)])
    noise = rng.normal(scale=0.005, size=(frame_count, 6000, 3))
    return np.concatenate([wall + noise, ball + ball_centers[:, None]], axis=1).astype(np.float32)
