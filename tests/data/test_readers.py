"""Readers of joint tables and point cloud files."""

import numpy as np
import pytest

from motionfold.data.readers.joint_tables import read_joint_table
from motionfold.data.readers.point_clouds import read_point_cloud
from motionfold.errors import InputError
from tests.helpers.custom_files import write_pcd, write_ply


def parse_joint_table(directory, text):
    path = directory / "video.csv"
    path.write_text(text)
    joints, _ = read_joint_table(path)
    return joints


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3,4,5,6\n7,8,9,10,11,12",
        "0,1,2,3,4,5\n1,2,3,4,5,6\n7,8,9,10,11,12",
        ",0,1,2,3,4,5\n0,1,2,3,4,5,6\n1,7,8,9,10,11,12",
        "Take 1\n\nFrame;Time;Id;Head X;Head Y;Head Z;Hand X;Hand Y;Hand Z\n"
        "1;0,1;5;1,0;2;3;4;5;6\n2;0,2;5;7;8;9;10;11;12",
        "x0,x1,y0,y1,z0,z1,index\n1,4,2,5,3,6,0\n7,10,8,11,9,12,1",
        "note,a_x,a_y,a_z,a_c,b_x,b_y,b_z,b_c\n,1,2,3,.9,4,5,6,.9\nfast,7,8,9,.9,10,11,12,",
        "# a_x a_y a_z a_c b_x b_y b_z b_c\n1 2 3 0 4 5 6 0\n7  8  9 0 10 11 12 0",
        '"a_x" "a_y" "a_z" "b_x" "b_y" "b_z"\n"1" 1 2 3 4 5 6\n"2" 7 8 9 10 11 12',
        "index_tip_x,index_tip_y,index_tip_z,x_body,y_body,z_body\n1,2,3,4,5,6\n7,8,9,10,11,12",
        "a_x,a_y,a_z,a_qx,a_qy,a_qz,a_vx,a_vy,a_vz,bx,by,bz,activity\n"
        "1,2,3,0,0,0,0,0,0,4,5,6,1\n7,8,9,0,0,0,0,0,0,10,11,12,1",
        "frame,time,id,xHead,yHead,zHead,xHand,yHand,zHand\n1,.1,5,1,2,3,4,5,6\n2,.2,5,7,8,9,10,11,12",
        "frame,time,id,c1,c2,c3,c4,c5,c6\n1,.1,5,1,2,3,4,5,6\n2,.2,5,7,8,9,10,11,12",
        "X (m),Y (m),Z (m),X (m),Y (m),Z (m),\r\n1,2,3,4,5,6,\r\n,,,,,,\r\n7,8,9,10,11,12,",
        '"1,0","2,0",3,4,5,6\n7,8,9,10,11,12',
        "1,0 2,0 3,0 4,0 5,0 6,0\n7,0 8,0 9,0 10,0 11,0 12,0",
    ],
)
def test_read_joint_table_accepts_common_layouts(tmp_path, text):
    assert parse_joint_table(tmp_path, text).ravel().tolist() == list(range(1, 13))


@pytest.mark.parametrize("missing_value", ["", "NA", "nan", "#N/A", "#DIV/0!"])
def test_read_joint_table_zeroes_joint_with_missing_value(tmp_path, missing_value):
    text = f"a_x,a_y,a_z,b_x,b_y,b_z\n{missing_value},2,3,4,5,6\n{missing_value},8,9,10,11,12"
    assert parse_joint_table(tmp_path, text)[..., 1].tolist() == [[0, 5], [0, 11]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,joint,x,y,z\n0,0,1,2,3\n0,1,4,5,6", "joints on one line"),
        ("a_x,a_y,b_x,b_y\n1,2,3,4", "an x, a y and a z column for a"),
        ("a_x,a_y,a_z,b_x,b_y,b_z\n1,2,3,4,5,6\n1,2,3", "line 3: expected 6 fields, got 3"),
        ("a_x,a_y,a_z,b_x,b_y,b_z\n1,2,3,4,5,6\n1,2,3,4,five,6", "line 3.*five"),
    ],
)
def test_read_joint_table_reports_cause_of_invalid_table(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse_joint_table(tmp_path, text)


def test_read_point_cloud_accepts_nonstandard_headers_and_whitespace(tmp_path):
    points = np.arange(1.0, 7).reshape(2, 3)
    ply_path = tmp_path / "frame.ply"
    write_ply(ply_path, points)
    header_suffix = b"element face 0\ncomment \xe9\nend_header"
    ply_path.write_bytes(ply_path.read_bytes().replace(b"end_header", header_suffix))
    assert read_point_cloud(ply_path).tolist() == points.tolist()

    pcd_path = tmp_path / "frame.pcd"
    write_pcd(pcd_path, points, text=True)
    pcd_path.write_bytes(pcd_path.read_bytes().replace(b".0\n", b".0 \t\n"))
    assert read_point_cloud(pcd_path).tolist() == points.tolist()


def test_read_point_cloud_rejects_depth_image_array(tmp_path):
    np.save(tmp_path / "depth.npy", np.ones((240, 320)))
    with pytest.raises(InputError, match="16-bit PNG"):
        read_point_cloud(tmp_path / "depth.npy")


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    ("write_cloud", "name", "count_field"),
    [(write_ply, "frame.ply", b"vertex 10"), (write_pcd, "frame.pcd", b"POINTS 10")],
)
def test_read_point_cloud_rejects_truncated_file_and_implausible_count(
    tmp_path, write_cloud, name, count_field, text
):
    path = tmp_path / name
    write_cloud(path, np.ones((10, 3)), text)
    intact_bytes = path.read_bytes()
    path.write_bytes(intact_bytes[:-36])
    with pytest.raises(InputError, match="is truncated or corrupt"):
        read_point_cloud(path)
    path.write_bytes(intact_bytes.replace(count_field, count_field + b"0000000000"))
    with pytest.raises(InputError, match="declares 100,000,000,000 points"):
        read_point_cloud(path)


def test_read_point_cloud_rejects_oversized_npy_header(tmp_path):
    path = tmp_path / "frame.npy"
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**11, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="exceeds the limit"):
        read_point_cloud(path)
