"""The classes, video names and protocols that NTU's depth videos and skeletons share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from motionfold.data.files import get_class_name
from motionfold.data.sources import Video
from motionfold.errors import InputError

# Setup, camera, performer, repetition, action.
VIDEO_NAME_PATTERN = r"s\d{3}c\d{3}p\d{3}r\d{3}a\d{3}"
CLASS_NAMES = (
    "drink water", "eat", "brush teeth", "brush hair", "drop", "pick up", "throw", "sit down",
    "stand up", "clap", "read", "write", "tear paper", "jacket on", "jacket off", "shoe on",
    "shoe off", "glasses on", "glasses off", "hat on", "hat off", "cheer up", "wave",
    "kick something", "reach into pocket", "hop", "jump up", "phone call", "play with phone",
    "type", "point", "selfie", "check time", "rub hands", "nod or bow", "shake head",
    "wipe face", "salute", "palms together", "cross hands", "sneeze or cough", "stagger",
    "fall", "headache", "chest pain", "back pain", "neck pain", "nausea", "fan self",
    "punch person", "kick person", "push person", "pat on back", "point at person", "hug",
    "give object", "touch pocket", "shake hands", "walk towards", "walk apart", "headphones on",
    "headphones off", "shoot basket", "bounce ball", "tennis swing", "juggle table tennis ball",
    "hush", "flick hair", "thumb up", "thumb down", "OK sign", "victory sign", "staple book",
    "count money", "cut nails", "cut paper", "snap fingers", "open bottle", "sniff", "squat",
    "toss coin", "fold paper", "ball up paper", "magic cube", "cream on face", "cream on hand",
    "bag on", "bag off", "put into bag", "take from bag", "open box", "move heavy object",
    "shake fist", "throw up hat", "hands up", "cross arms", "arm circles", "arm swings",
    "run on spot", "butt kicks", "cross toe touch", "side kick", "yawn", "stretch", "blow nose",
    "hit with object", "wield knife", "knock over", "grab stuff", "shoot gun", "step on foot",
    "high-five", "cheers and drink", "carry together", "take photo", "follow", "whisper",
    "exchange things", "support person", "rock-paper-scissors",
)  # fmt: skip
TRAINING_SUBJECTS = {
    1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38,
    45, 46, 47, 49, 50, 52, 53, 54, 55, 56, 57, 58, 59, 70, 74, 78,
    80, 81, 82, 83, 84, 85, 86, 89, 91, 92, 93, 94, 95, 97, 98, 100, 103,
}  # fmt: skip
_LAST_NTU60_SETUP = 17


@dataclass(frozen=True)
class NTUProtocol:
    """Select the videos of NTU 60 or NTU 120 and their test split.

    Attributes:
        class_count: 60 or 120.
        split_by: "subject", "view" (NTU 60 only) or "setup" (NTU 120 only).
    """

    class_count: Literal[60, 120]
    split_by: Literal["subject", "view", "setup"]

    def __post_init__(self) -> None:
        alternative = "view" if self.class_count == 60 else "setup"
        if self.split_by not in ("subject", alternative):
            raise InputError(
                f"`data.protocol` must be subject or {alternative} for NTU {self.class_count}, "
                f"got {self.split_by}."
            )

    @property
    def class_names(self) -> tuple[str, ...]:
        """The class names in label order."""
        return CLASS_NAMES[: self.class_count]

    def includes_video(self, name: str) -> bool:
        """Return whether the video called `name` belongs to this version of the dataset."""
        return self.class_count == 120 or _parse_setup(name) <= _LAST_NTU60_SETUP

    def parse_video_name(self, name: str, path: Path) -> Video:
        """Return the video described by `name`. `path` is used in error messages."""
        label = get_class_name(self.class_names, int(name[17:20]), path)
        return Video(name.upper(), label, subject=int(name[9:12]), view=int(name[5:8]))

    def is_test_video(self, video: Video) -> bool:
        """Return whether `video` is in the test split."""
        if self.split_by == "subject":
            return video.subject not in TRAINING_SUBJECTS
        if self.split_by == "view":
            return video.view == 1
        return _parse_setup(video.name) % 2 == 1


def _parse_setup(name: str) -> int:
    return int(name[1:4])
