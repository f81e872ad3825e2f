"""Small synthetic datasets, each in the file layout of a real dataset.

Every writer takes an output directory, the number of subjects, and the number of repetitions of
each action by each subject.
"""

from collections.abc import Callable

from motionfold.datasets.synthetic import depth, skeletons

WRITERS: dict[str, tuple[Callable[..., None], ...]] = {
    "msr": (depth.write_msr, skeletons.write_msr),
    "ntu": (depth.write_ntu, skeletons.write_ntu),
    "utd": (depth.write_utd, skeletons.write_utd),
    "shrec": (depth.write_shrec,),
    "hoi4d": (depth.write_hoi4d,),
    "florence": (skeletons.write_florence,),
    "hdm05": (skeletons.write_hdm05,),
}
