"""HDM05's cut motion capture clips (Müller, Röder, Clausen, Eberhardt, Krüger and Weber, 2007)."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Literal, override

from motionfold.data.files import find_files_by_name
from motionfold.data.readers.acclaim import read_motion
from motionfold.data.sources import Contents, Source, Video
from motionfold.datasets.base import VideoDataset, make_limb_pairs
from motionfold.datasets.formats import DecodedVideo
from motionfold.datasets.shuffling import compute_shuffle_key
from motionfold.errors import InputError

TRAINING_ACTORS = ("bd", "mm")
_LEG_BONES = ("hipjoint", "femur", "tibia", "foot", "toes")
_SPINE_BONES = ("lowerback", "upperback", "thorax", "lowerneck", "upperneck", "head")
_ARM_BONES = ("clavicle", "humerus", "radius", "wrist", "hand", "fingers", "thumb")
JOINT_NAMES = (
    "root",
    *(side + bone for side in "lr" for bone in _LEG_BONES),
    *_SPINE_BONES,
    *(side + bone for side in "lr" for bone in _ARM_BONES),
)


def _expand_names(*alternatives: str) -> list[str]:
    """Return every concatenation of one word from each space-separated list of `alternatives`."""
    return ["".join(words) for words in product(*(words.split() for words in alternatives))]


# Cho and Chen's 65 classes ignore the step count, the repetition count and the starting limb.
CLASS_GROUPS = sorted(
    [
        *_expand_names("jog run walk", "OnPlace"),
        *_expand_names("jog walk", "LeftCircle RightCircle"),
        *_expand_names("hop", "BothLegs LLeg RLeg"),
        *_expand_names("kick punch", "L R", "Front Side"),
        *_expand_names("rotateArms", "Both L R", "Backward Forward"),
        *_expand_names("deposit grab", "Floor High Low Middle", "R"),
        *_expand_names("sitDown", "Chair Floor KneelTieShoes Table"),
        *_expand_names("standUp", "KneelToStand LieFloor SitChair SitFloor SitTable"),
        *_expand_names("staircase", "Down Up", "3Rstart"),
        *_expand_names("throw", "Sitting Standing Basketball FarR"),
        *_expand_names("turn", "Left Right"),
        *_expand_names("walk", "Backwards Left RightCrossFront"),
        "cartwheel", "clap", "clapAboveHead", "elbowToKnee", "hitRHandHead", "jumpDown",
        "jumpingJack", "lieDownFloor", "shuffle", "skier", "sneak", "squat", "walk",
    ]
)  # fmt: skip


class HDM05Dataset(VideoDataset):
    """Describe the ASF/AMC clips of five actors. The classes are those present in the files.

    Args:
        class_count: 130 for the classes in the file names, or 65 for `CLASS_GROUPS`.
        protocol: "halves" for ten fixed random halves of every class, or "actor" to train on
            `TRAINING_ACTORS`.
    """

    name = "hdm05"
    title = "HDM05"
    joint_count = len(JOINT_NAMES)
    left_right_pairs = make_limb_pairs((1, 6, 5), (17, 24, 7))

    def __init__(self, class_count: Literal[130, 65], protocol: Literal["halves", "actor"]) -> None:
        self.class_count = class_count
        self.protocol = protocol
        self.fold_count = 10 if protocol == "halves" else 1

    @override
    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        amc_paths = find_files_by_name(
            root,
            r"(hdm_[a-z]{2}_[a-z][a-z0-9]*_\d+_120)\.amc",
            "HDM_bd_walk2StepsLstart_001_120.amc",
        )
        asf_paths = find_files_by_name(root, r"hdm_([a-z]{2})\.asf", "HDM_bd.asf")
        sources = []
        for name, amc_path in amc_paths.items():
            _, actor, label, *_ = name.split("_")
            if actor not in asf_paths:
                raise InputError(
                    f"{amc_path} requires the skeleton file HDM_{actor}.asf. Put that file "
                    f"anywhere under {root}."
                )
            reader = partial(read_motion, amc_path, asf_paths[actor], JOINT_NAMES)
            sources.append(Source(Video(name, label, actor), (amc_path, asf_paths[actor]), reader))
        return Contents(sources, skeletons=True)

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        if self.protocol == "actor":
            return [video.subject not in TRAINING_ACTORS for video in videos]
        shuffled_by_class = sorted(
            videos, key=lambda video: (video.label, compute_shuffle_key(video.name, fold))
        )
        test_videos = set(shuffled_by_class[1::2])
        return [video in test_videos for video in videos]

    @override
    def get_class_name(self, video: Video) -> str:
        if self.class_count == 130:
            return video.label
        groups = [group for group in CLASS_GROUPS if video.label.startswith(group.lower())]
        if not groups:
            raise InputError(
                f"{video.name} belongs to none of HDM05's 65 classes. Remove the file, or set "
                "`data.classes` to 130."
            )
        return max(groups, key=len)


def read_single_video(amc_path: Path) -> DecodedVideo:
    """Read the joints (frames, 31, 3) from `amc_path`, using the nearest ASF file of its actor."""
    return DecodedVideo(str(amc_path), read_motion(amc_path, _find_asf_file(amc_path), JOINT_NAMES))


def _find_asf_file(amc_path: Path) -> Path:
    """Search the three directories above `amc_path`, and their children, for HDM_<actor>.asf."""
    asf_stem = "_".join(amc_path.stem.lower().split("_")[:2])
    for directory in amc_path.resolve().parents[:3]:
        for pattern in ("*.[aA][sS][fF]", "*/*.[aA][sS][fF]"):
            for path in sorted(directory.glob(pattern)):
                if path.stem.lower() == asf_stem:
                    return path
    raise InputError(
        f"{amc_path} requires the skeleton file {asf_stem}.asf. Put that file in the same "
        "directory."
    )
