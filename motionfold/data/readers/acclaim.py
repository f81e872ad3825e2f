"""Read Acclaim motion capture: an ASF file defines the bones, and an AMC file their angles."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import ndarray

from motionfold.data.readers.errors import CORRUPT_FILE_HINT
from motionfold.data.readers.text import Line, make_parse_error, parse_numbers, read_lines
from motionfold.errors import InputError

_METERS_PER_INCH = 0.0254
_TRANSLATION_CHANNELS = ("tx", "ty", "tz")
_ROTATION_CHANNELS = ("rx", "ry", "rz")


@dataclass(frozen=True)
class Bone:
    """One bone of a skeleton.

    Attributes:
        offset: (3,), the vector from the start to the end of the bone in the rest pose.
        axes: (3, 3), the matrix C of the coordinate frame in which the bone rotates.
        channels: names of the bone's degrees of freedom, in the order of the AMC file.
    """

    offset: ndarray
    axes: ndarray
    channels: list[str]


@dataclass(frozen=True)
class Skeleton:
    """The contents of an ASF file.

    Attributes:
        bones: bones by name.
        parents: parent name of each bone except the root, in topological order.
        meters_per_unit: length of the file's unit.
        uses_degrees: True if angles are in degrees, False if they are in radians.
    """

    bones: dict[str, Bone]
    parents: dict[str, str]
    meters_per_unit: float
    uses_degrees: bool


def read_motion(amc_path: Path, asf_path: Path, joint_names: Sequence[str]) -> ndarray:
    """Return joint positions (frames, joints, 3) in meters, computed by forward kinematics.

    A bone with local rotation M has the global rotation R = R_parent C M C⁻¹, and ends at
    R · offset from the end of its parent.

    Args:
        amc_path: file with the channel values of each frame.
        asf_path: file that defines the skeleton.
        joint_names: bones whose end points are returned.
    """
    skeleton = read_skeleton(asf_path)
    if missing_names := [name for name in joint_names if name not in skeleton.bones]:
        raise InputError(
            f"{asf_path} has no bone {missing_names[0]}. Use the dataset's original file."
        )
    motion, uses_degrees = _read_channels(amc_path, skeleton)
    frame_count = len(motion["root"]["tx"])

    def stack_channels(name: str, channels: Sequence[str]) -> ndarray:
        columns = [motion[name].get(channel, np.zeros(frame_count)) for channel in channels]
        return np.stack(columns, axis=1)

    def compute_local_rotations(name: str) -> ndarray:
        axes = skeleton.bones[name].axes
        angles = stack_channels(name, _ROTATION_CHANNELS)
        return axes @ _compute_rotation_matrices(angles, uses_degrees) @ axes.T

    rotations = {"root": compute_local_rotations("root")}
    positions = {"root": stack_channels("root", _TRANSLATION_CHANNELS)}
    for name, parent_name in skeleton.parents.items():
        rotations[name] = rotations[parent_name] @ compute_local_rotations(name)
        positions[name] = positions[parent_name] + rotations[name] @ skeleton.bones[name].offset
    return np.stack([positions[name] for name in joint_names], axis=1) * skeleton.meters_per_unit


def read_skeleton(path: Path) -> Skeleton:
    """Parse the ASF file `path`."""
    sections: dict[str, list[Line]] = defaultdict(list)
    section_name = ""
    for line in read_lines(path):
        if line.fields[0].startswith(":"):
            section_name = line.fields[0]
        else:
            sections[section_name].append(line)
    units = _index_by_keyword(sections[":units"])
    root = _index_by_keyword(sections[":root"])
    if "order" not in root or not set(_TRANSLATION_CHANNELS) <= set(root["order"].fields):
        raise InputError(
            f"{path} has no :root section whose order includes TX, TY and TZ. {CORRUPT_FILE_HINT}"
        )
    uses_degrees = "angle" not in units or units["angle"].fields != ["rad"]
    scale = parse_numbers(path, [units["length"]], 1).item() if "length" in units else 1.0
    if scale <= 0:
        cause = f"the length unit must be positive, got {scale}"
        raise make_parse_error(path, units["length"].line_number, cause)

    bones = {"root": Bone(np.zeros(3), np.eye(3), _parse_channel_names(path, root["order"]))}
    bone_lines: list[Line] = []
    for line in sections[":bonedata"]:
        bone_lines.append(line)
        if line.fields == ["end"]:
            name, bone = _parse_bone(path, bone_lines, uses_degrees)
            bones[name] = bone
            bone_lines = []
    return Skeleton(
        bones=bones,
        parents=_parse_hierarchy(path, sections[":hierarchy"], bones),
        meters_per_unit=_METERS_PER_INCH / scale,
        uses_degrees=uses_degrees,
    )


def _compute_rotation_matrices(angles: ndarray, uses_degrees: bool) -> ndarray:
    """Convert `angles` (n, 3) about the fixed axes x, then y, then z, to matrices (n, 3, 3)."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_euler("xyz", angles, degrees=uses_degrees).as_matrix()


def _index_by_keyword(lines: list[Line]) -> dict[str, Line]:
    return {fields[0]: Line(line_number, fields[1:]) for line_number, fields in lines}


def _parse_channel_names(path: Path, line: Line) -> list[str]:
    rotations = [channel for channel in line.fields if channel not in _TRANSLATION_CHANNELS]
    if rotations != [channel for channel in _ROTATION_CHANNELS if channel in rotations]:
        cause = f"expected rotation channels in the order rx, ry, rz, got {', '.join(rotations)}"
        raise make_parse_error(path, line.line_number, cause)
    return line.fields


def _parse_bone(path: Path, lines: list[Line], uses_degrees: bool) -> tuple[str, Bone]:
    entries = _index_by_keyword(lines)
    for keyword in ("name", "direction", "length", "axis"):
        if keyword not in entries or not entries[keyword].fields:
            cause = f"the bone that starts here has no {keyword}"
            raise make_parse_error(path, lines[0].line_number, cause)
    axis_line = entries["axis"]
    *angle_fields, axis_order = axis_line.fields
    if axis_order != "xyz":
        cause = f"expected the axis order XYZ, got {axis_order.upper()}"
        raise make_parse_error(path, axis_line.line_number, cause)
    direction = parse_numbers(path, [entries["direction"]], 3)
    offset = direction * parse_numbers(path, [entries["length"]], 1)
    angles = parse_numbers(path, [Line(axis_line.line_number, angle_fields)], 3)
    axes = _compute_rotation_matrices(angles, uses_degrees)
    channels = _parse_channel_names(path, entries["dof"]) if "dof" in entries else []
    return entries["name"].fields[0], Bone(offset[0], axes[0], channels)


def _parse_hierarchy(path: Path, lines: list[Line], bones: dict[str, Bone]) -> dict[str, str]:
    """Return the parent name of each of `bones`, in topological order."""
    children = {fields[0]: fields[1:] for _, fields in lines}
    parents = {}
    stack = ["root"]
    while stack:
        parent_name = stack.pop()
        for child_name in children.pop(parent_name, []):
            parents[child_name] = parent_name
            stack.append(child_name)
    if unmatched_names := set(parents) ^ (set(bones) - {"root"}):
        raise InputError(
            f"{path} has the bone {min(unmatched_names)} in only one of :bonedata and :hierarchy. "
            f"{CORRUPT_FILE_HINT}"
        )
    return parents


def _read_channels(path: Path, skeleton: Skeleton) -> tuple[dict[str, dict[str, ndarray]], bool]:
    """Return the values (frames,) by bone and channel, and whether angles are in degrees."""
    lines_by_bone: dict[str, list[Line]] = {
        name: [] for name, bone in skeleton.bones.items() if bone.channels
    }
    frame_line_numbers: list[int] = []
    uses_degrees = skeleton.uses_degrees

    def check_frame_is_complete() -> None:
        for name, lines in lines_by_bone.items():
            if len(lines) != len(frame_line_numbers):
                cause = f"the frame that starts here must have exactly one {name} line"
                raise make_parse_error(path, frame_line_numbers[-1], cause)

    for line_number, (keyword, *fields) in read_lines(path):
        if keyword in lines_by_bone and frame_line_numbers:
            lines_by_bone[keyword].append(Line(line_number, fields))
        elif keyword.isdecimal() and not fields:
            check_frame_is_complete()
            frame_line_numbers.append(line_number)
        elif keyword in (":degrees", ":radians"):
            uses_degrees = keyword == ":degrees"
        elif frame_line_numbers or keyword in lines_by_bone:
            cause = f"expected a frame number, or a bone within a frame, got {keyword[:20]!r}"
            raise make_parse_error(path, line_number, cause)
    if not frame_line_numbers:
        raise InputError(f"{path} contains no frames. {CORRUPT_FILE_HINT}")
    check_frame_is_complete()

    motion: dict[str, dict[str, ndarray]] = defaultdict(dict)
    for name, lines in lines_by_bone.items():
        channels = skeleton.bones[name].channels
        motion[name] = dict(zip(channels, parse_numbers(path, lines, len(channels)).T, strict=True))
    if not any(values.any() for bone in motion.values() for values in bone.values()):
        raise InputError(
            f"{path} is all zeros. Remove it, or download, extract or save the file again."
        )
    return motion, uses_degrees
