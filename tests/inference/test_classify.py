"""Classification of raw files with an exported model."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import motionfold
from motionfold.datasets.synthetic import WRITERS
from motionfold.errors import InputError
from motionfold_experiments.cli.main import main
from tests.helpers.commands import TINY_CLIPS, build_environment, get_cli_error, read_metrics
from tests.helpers.custom_files import write_custom_dataset, write_custom_video
from tests.helpers.exports import assert_predictions_match_run, train_and_export
from tests.helpers.skeleton_files import FLORENCE_FILE_NAME, write_florence

pytestmark = pytest.mark.usefixtures("empty_working_directory")

TINY_TRANSFORMER = [
    "--model.backbone.channels=16",
    "--model.backbone.depth=1",
    "--model.backbone.mlp_channels=8",
    "--model.backbone.head_channels=4",
    *TINY_CLIPS,
    "--data.clip_step=30",
]


def test_classify_reproduces_msr_test_predictions(msr_export, tiny_msr):
    def predict_video(name):
        return motionfold.classify(msr_export, tiny_msr / f"{name}_sdepth.mat")[0]

    assert_predictions_match_run(msr_export, predict_video)


def test_classify_reproduces_florence_predictions_and_rejects_other_inputs():
    root = write_florence(Path("data"))
    export_directory = train_and_export(
        "--config=configs/florence/f_dmtnet.yaml",
        f"--data.root={root}",
        "--data.frames=3",
        "--trainer.max_epochs=1",
    )
    predictions = {
        prediction.recording.rpartition(":")[2]: prediction
        for prediction in motionfold.classify(export_directory, [root / FLORENCE_FILE_NAME])
    }
    assert_predictions_match_run(export_directory, predictions.get)

    main(["test", "--ckpt_path=model", f"--data.root={root}", "--trainer.default_root_dir=retest"])
    assert read_metrics("retest")["test/confusion"] == read_metrics("run")["test/confusion"]

    other_skeleton = write_custom_video(Path("a"), "csv", 0)
    message = get_cli_error(main, ["classify", "model", str(other_skeleton)])
    assert "has 5 joints, expected 15" in message
    point_clouds = write_custom_video(Path("b"), "ply", 0)
    assert "not a skeleton file" in get_cli_error(main, ["classify", "model", str(point_clouds)])


@pytest.mark.parametrize(
    ("dataset_name", "recipe", "path_pattern"),
    [
        ("ntu", "ntu60/pst_transformer", "**/{}"),
        ("ntu", "ntu60/gru", "**/{}.skeleton"),
        ("utd", "utd/gru", "**/{}_skeleton.mat"),
        ("msr", "msr/gru", "{}_skeleton3D.txt"),
        ("hdm05", "hdm05/gru", "**/*.amc"),
        ("shrec", "shrec/pst_transformer", "gesture_{0[2]}/*/subject_1/essai_1"),
    ],
)
def test_classify_reproduces_predictions_of_each_dataset(dataset_name, recipe, path_pattern):
    root = Path("data")
    root.mkdir()
    uses_skeletons = "gru" in recipe
    write_dataset = WRITERS[dataset_name][-1 if uses_skeletons else 0]
    write_dataset(root, num_subjects={"msr": 6, "ntu": 3}.get(dataset_name, 2), num_repetitions=1)
    flags = [f"--config=configs/{recipe}.yaml", f"--data.root={root}", "--trainer.max_epochs=1"]
    if not uses_skeletons:
        flags += TINY_TRANSFORMER
    export_directory = train_and_export(*flags)
    model = motionfold.load(export_directory)

    def predict_video(name):
        paths = root.glob(path_pattern.format(name))
        (path,) = (path for path in paths if dataset_name != "hdm05" or path.stem.lower() == name)
        return motionfold.classify(model, path)[0]

    assert_predictions_match_run(export_directory, predict_video)


def test_classify_applies_preprocessing_of_custom_data():
    root = write_custom_dataset(Path("data"), "png")
    export_directory = train_and_export(
        "--config=configs/custom/compact.yaml",
        *TINY_CLIPS,
        f"--data.root={root}",
        "--data.camera=[280,280,160,120]",
        "--data.cleanup.fps=30",
        "--data.cleanup.resample_fps=20",
        "--data.cleanup.depth_range=[0.3,0.5]",
        "--data.whole_video=true",
        "--data.views=3",
        "--data.motion_focus=0.5",
    )
    assert_predictions_match_run(
        export_directory, lambda name: motionfold.classify(export_directory, root / name)[0]
    )
    assert list(motionfold.timeline(export_directory, root / "clap/ann"))[-1].stop == 12
    description_json = (export_directory / "model.json").read_text()
    assert not re.search("clap/|/tmp|" + re.escape(str(root.resolve())), description_json)


def test_skeleton_export_converts_units_and_detects_gaps():
    root = write_custom_dataset(Path("data"), "csv")
    export_directory = train_and_export(
        "--config=configs/custom/gru.yaml",
        f"--data.root={root}",
        "--data.test_subjects=[ann]",
        "--trainer.max_epochs=1",
    )
    assert '"ann"' not in (export_directory / "model.json").read_text()

    joints = np.loadtxt(root / "clap/ann.csv", delimiter=",", skiprows=1)[:, 1:]
    np.save("millimeters.npy", 1000 * joints)
    assert "--unit 0.001" in get_cli_error(main, ["classify", "model", "millimeters.npy"])

    def predict_video(name):
        if "clap" in name:
            return motionfold.classify(export_directory, "millimeters.npy", unit=0.001)[0]
        return motionfold.classify(export_directory, root / name)[0]

    assert_predictions_match_run(export_directory, predict_video)

    np.save("gap.npy", np.concatenate([joints, np.full((100, 15), np.nan), joints]))
    segments = motionfold.timeline(export_directory, "gap.npy", threshold=0)
    gaps = [(segment.start, segment.stop) for segment in segments if not segment.label]
    assert gaps == [(12, 112)]


@pytest.mark.parametrize("parameter_name", ["fps", "unit"])
def test_classify_rejects_override_that_model_does_not_use(msr_export, tiny_msr, parameter_name):
    with pytest.raises(InputError, match=f"Got `{parameter_name}` 30"):
        motionfold.classify(msr_export, tiny_msr / "a01_s06_e01_sdepth.mat", **{parameter_name: 30})


def test_classify_command_imports_neither_lightning_nor_dynamo(msr_export, tiny_msr):
    command = [sys.executable, "-X", "importtime", "-m", "motionfold_experiments", "classify"]
    paths = [str(tiny_msr / "a01_s06_e01_sdepth.mat"), "missing.mat"]
    process = subprocess.run(
        [*command, str(msr_export), *paths, "--json", "--top=2"],
        capture_output=True,
        text=True,
        env=build_environment(),
    )
    record = json.loads(process.stdout)
    assert list(record) == ["recording", "label", "probabilities"]
    assert len(record["probabilities"]) == 2
    assert "missing.mat does not exist" in process.stderr
    assert "lightning" not in process.stderr
    assert "torch._dynamo" not in process.stderr
