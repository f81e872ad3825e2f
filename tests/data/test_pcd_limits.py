"""A PCD header cannot make the reader allocate more than the file can contain."""

import numpy as np
import pytest

from motionfold.data.readers.point_clouds import read_point_cloud
from motionfold.errors import InputError


def write_pcd_with_descriptor(path, count, point_count=1, prefix="", data_count=1):
    header = (
        f"{prefix}VERSION 0.7\nFIELDS x y z descriptor\nSIZE 4 4 4 4\nTYPE F F F F\n"
        f"COUNT 1 1 1 {count}\nWIDTH {point_count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\n"
        f"POINTS {point_count}\nDATA binary\n"
    )
    path.write_bytes(header.encode() + np.ones(3 + data_count, "<f4").tobytes())
    return path


def test_pcd_with_largest_pcl_descriptor_is_read(tmp_path):
    path = write_pcd_with_descriptor(tmp_path / "frame.pcd", 1980, data_count=1980)
    assert read_point_cloud(path).tolist() == [[1, 1, 1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 3_000_000}, "3,000,003 values per point in COUNT, .* limit of 4,096"),
        ({"count": "5_000", "point_count": 0}, "5,003 values per point"),
        ({"count": 4000, "point_count": 10_000}, "10,000 points of 16,012 bytes"),
        ({"count": 5000, "prefix": "#\n" * 40_000}, "no DATA line"),
    ],
)
def test_oversized_pcd_header_is_rejected(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        read_point_cloud(write_pcd_with_descriptor(tmp_path / "frame.pcd", **arguments))
