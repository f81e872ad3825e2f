"""The readers of the skeleton datasets' files."""

import re
import tarfile

import numpy as np
import pytest
from scipy.io import loadmat

from motionfold.data.readers.acclaim import read_motion
from motionfold.datasets import florence, hdm05, msr, utd
from motionfold.datasets.ntu.skeletons import read_bodies
from motionfold.datasets.synthetic.skeletons import format_asf, format_rows, save_msr, save_ntu
from motionfold.errors import InputError
from tests.helpers.skeleton_files import (
    FLORENCE_FILE_NAME,
    make_poses,
    write_florence,
    write_msr_skeletons,
    write_utd,
)

METERS_PER_ASF_UNIT = 0.0254 / 0.45
BODY_ID = 72057594037931100  # Consecutive IDs of this magnitude round to the same float.
TEXT_VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs_and_blank_lines": lambda text: text.replace(" ", " \t").replace("\n", "  \n\n"),
    "no_final_newline": str.rstrip,
    "upper_case": str.upper,
    "commas": lambda text: text.replace(" ", ","),
    "decimal_commas": lambda text: text.replace(".", ","),
    "semicolons": lambda text: text.replace(" ", ";").replace(".", ","),
    "exponents": lambda text: re.sub(r"(\d\.\d+)\b(?![e.])", r"\1E+000", text),
    "title": lambda text: "Recorded in 2013, by the lab\n" + text,
}


def write_two_bone_motion(directory, frame="root 0 0 0 0 0 0\nupper 0 0 0\nlower 0 0 1.5\n"):
    asf_text = format_asf([("upper", "1 0 0", "0 0 0"), ("lower", "1 0 0", "90 0 0")])
    (directory / "a.asf").write_text(asf_text, "latin-1")
    amc_path = directory / "a.amc"
    amc_path.write_text(f"#!OML:ASF für Bonn\n:DEGREES\n1\n{frame}2\n{frame}", "latin-1")
    return amc_path


def read_two_bone_motion(amc_path):
    return read_motion(amc_path, amc_path.with_suffix(".asf"), ["root", "upper", "lower"])


def round_trip_ntu_bodies(directory, frames):
    """Write `frames` to a .skeleton file and read it back as (2, frames, 25, 3)."""
    path = directory / "a.skeleton"
    save_ntu(path, frames)
    return read_bodies(path).reshape(len(frames), 2, 25, 3).transpose(1, 0, 2, 3)


@pytest.fixture(params=["florence", "msr", "ntu", "amc", "asf"])
def text_file(request, tmp_path):
    """Return the path of a valid text file, and a function that reads it."""
    if request.param == "florence":
        path = write_florence(tmp_path, actor_count=1) / FLORENCE_FILE_NAME
        return path, lambda: np.concatenate([video.joints for video in florence.read_videos(path)])
    if request.param == "msr":
        path = tmp_path / "a.txt"
        save_msr(path, make_poses(2, 20))
        return path, lambda: msr.read_joints(path)
    if request.param == "ntu":
        path = tmp_path / "a"
        save_ntu(path, [{BODY_ID: pose} for pose in make_poses(2, 25)])
        return path, lambda: read_bodies(path)
    amc_path = write_two_bone_motion(tmp_path)
    return amc_path.with_suffix(f".{request.param}"), lambda: read_two_bone_motion(amc_path)


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_reader_ignores_text_formatting(text_file, variant):
    path, read_file = text_file
    expected = read_file()
    path.write_bytes(TEXT_VARIANTS[variant](path.read_text("latin-1")).encode())
    np.testing.assert_array_equal(read_file(), expected)


@pytest.mark.parametrize("defect", ["missing_field", "extra_field", "non_numeric_field"])
def test_reader_reports_line_number_of_invalid_row(text_file, defect):
    path, read_file = text_file
    lines = path.read_text("latin-1").split("\n")
    line_index = next(
        index
        for index, line in enumerate(lines)
        if index > 3 and re.search(r"( [-\d.]+){3}$", line) and not re.search("posi|orie", line)
    )
    fields = lines[line_index].split()
    invalid_fields = {
        "missing_field": fields[:-1],
        "extra_field": [*fields[:-1], "1", "1"],
        "non_numeric_field": [fields[0], "x", *fields[2:]],  # Every reader parses field 1.
    }
    lines[line_index] = " ".join(invalid_fields[defect])
    path.write_text("\n".join(lines), "latin-1")
    with pytest.raises(InputError, match=re.escape(f"{path}, line {line_index + 1}:")):
        read_file()


@pytest.mark.parametrize("size_fraction", [0, 0.7])
def test_reader_reports_truncated_file(text_file, size_fraction):
    path, read_file = text_file
    path.write_bytes(path.read_bytes()[: int(size_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=re.escape(str(path))):
        read_file()


def test_readers_return_meters(tmp_path):
    _, video = florence.read_videos(write_florence(tmp_path, actor_count=1) / FLORENCE_FILE_NAME)
    assert (video.video_number, video.actor_number, video.action_number) == (2, 1, 2)
    np.testing.assert_allclose(video.joints, make_poses(11, 15, seed=1))
    utd_joints = utd.read_joints(write_utd(tmp_path) / "a1_s1_t1_skeleton.mat")
    msr_joints = msr.read_joints(write_msr_skeletons(tmp_path) / "a01_s04_e01_skeleton3D.txt")
    np.testing.assert_allclose([utd_joints, msr_joints], [make_poses(14, 20)] * 2)


def test_florence_reader_reports_all_zero_video(tmp_path):
    path = tmp_path / FLORENCE_FILE_NAME
    path.write_text(format_rows([[1, 1, 1, *range(45)], [2, 1, 1, *[0] * 45]]))
    with pytest.raises(InputError, match="line 2: video 2 is all zeros"):
        florence.read_videos(path)


def test_forward_kinematics_matches_analytic_result(tmp_path):
    """The root rotates x to y, and the local y axis of the lower bone is the global z axis."""
    amc_path = write_two_bone_motion(tmp_path, "root 1 2 3 0 0 90\nupper 0 0 0\nlower 0 90 0\n")
    expected = np.array([[1, 2, 3], [1, 4, 3], [-1, 4, 3]]) * METERS_PER_ASF_UNIT
    np.testing.assert_allclose(read_two_bone_motion(amc_path), [expected] * 2)


def test_forward_kinematics_matches_hdm05_matlab_parser(real_data, tmp_path):
    root = real_data("hdm05")
    with tarfile.open(root / "HDM05_cut_amc.tar.xz") as archive:
        members = (
            member
            for member in archive
            if "throwBasketball" in member.name or member.name.endswith(".asf")
        )
        archive.extractall(tmp_path, members, filter="data")
    reference_paths = sorted((root / "parsed_mat").glob("*.mat"))
    assert len(reference_paths) == 5
    for path in reference_paths:
        reference = loadmat(path, simplify_cells=True)["mot"]
        assert tuple(reference["boneNames"]) == hdm05.JOINT_NAMES
        (amc_path,) = tmp_path.rglob(path.stem)
        (asf_path,) = tmp_path.rglob(f"{path.name[:6]}.asf")
        expected = np.stack(reference["jointTrajectories"]).transpose(2, 0, 1) * 0.0254
        actual = read_motion(amc_path, asf_path, hdm05.JOINT_NAMES)
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_ntu_reader_tracks_bodies_by_id_and_sorts_by_variance(tmp_path):
    main_body = make_poses(20, 25) * 2
    second_body = make_poses(20, 25, seed=1)
    frames = [{BODY_ID: second_body[index], BODY_ID + 1: main_body[index]} for index in range(20)]
    frames[7:] = [dict(reversed(bodies.items())) for bodies in frames[7:]]
    np.testing.assert_allclose(round_trip_ntu_bodies(tmp_path, frames), [main_body, second_body])


def test_ntu_reader_drops_short_tracks_and_false_detections(tmp_path):
    main_body = make_poses(20, 25)
    wide_object = make_poses(1, 25, seed=1)[0] * [2, 0.3, 1]
    frames = [{BODY_ID + 1: wide_object, BODY_ID: pose} for pose in main_body]
    for bodies in frames[:11]:
        bodies[BODY_ID + 2] = 3 * main_body[0]
    np.testing.assert_allclose(round_trip_ntu_bodies(tmp_path, frames), [main_body, 0 * main_body])


def test_ntu_reader_merges_disjoint_tracks(tmp_path):
    main_body = make_poses(30, 25)
    frames = [{BODY_ID + (index > 15): pose} for index, pose in enumerate(main_body)]
    frames[14] = {}
    frames[15] = {BODY_ID: np.full((25, 3), np.nan)}
    main_body[14:16] = 0
    np.testing.assert_allclose(round_trip_ntu_bodies(tmp_path, frames), [main_body, 0 * main_body])


def test_ntu_reader_repeats_pose_of_untracked_second_body(tmp_path):
    second_body = make_poses(20, 25, seed=1)
    frames = [{BODY_ID: pose} for pose in make_poses(20, 25) * 2]
    for frame_index in range(2, 17):
        frames[frame_index][BODY_ID + 1] = second_body[frame_index]
    expected = second_body[np.arange(20).clip(2, 16)]
    np.testing.assert_allclose(round_trip_ntu_bodies(tmp_path, frames)[1], expected)
