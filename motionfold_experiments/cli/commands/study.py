"""The `motionfold study` command."""

from motionfold_experiments.cli.arguments import parse_arguments
from motionfold_experiments.studies import STUDY_NAMES, get_study_function

_DESCRIPTION = (
    "Analyze trained runs. Each study writes its data and a figure that compares the runs. "
    "For its options, run: motionfold study NAME --help"
)
# The flag and the metavar of each parameter of any study.
_FLAGS = {
    "run_names": "--names",
    "output_directory": "--output",
    "clips_per_video": "--clips",
    "video_names": "--videos",
    "epoch_count": "--epochs",
    "repeat_count": "--repeats",
    "fractions": "--shares",
}
_METAVARS = {
    "run_names": "NAME",
    "output_directory": "DIR",
    "clips_per_video": "N",
    "video_names": "NAME",
    "epoch_count": "N",
    "repeat_count": "N",
    "fractions": "P",
    "levels": "LAMBDA",
}


def run_command(arguments: list[str]) -> None:
    """Run the study that the first of `arguments` names, and print where its files are."""
    study_name = parse_arguments(
        "study",
        get_study_function,
        arguments[:1],
        positionals={"study_name": "NAME"},
        choices={"study_name": STUDY_NAMES},
        description=_DESCRIPTION,
    )["study_name"]
    run_study = get_study_function(study_name)
    kwargs = parse_arguments(
        f"study {study_name}",
        run_study,
        arguments[1:],
        positionals={"run_paths": "RUN"},
        flags=_FLAGS,
        metavars=_METAVARS,
    )
    result = run_study(**kwargs)
    print(f"The data and the figure are in {result.output_directory}")
