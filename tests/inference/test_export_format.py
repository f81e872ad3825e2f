"""Writing and loading of exports."""

import json
import shutil
from pathlib import Path

import pytest

import motionfold
from motionfold.errors import InputError
from motionfold_experiments.cli.main import main
from tests.helpers.commands import TINY_COMPACT, get_cli_error
from tests.helpers.distributed import TorchBatchNormBackbone
from tests.helpers.exports import assert_predictions_match_run, train_and_export

pytestmark = pytest.mark.usefixtures("empty_working_directory")


def test_export_rejects_non_empty_directory(msr_export):
    run_directory = msr_export.parent / "run"
    assert "not empty" in get_cli_error(main, ["export", str(run_directory), str(msr_export)])


def test_export_omits_regularizer_weights(msr_export):
    keys = motionfold.load(msr_export).state_dict()
    assert {key.partition(".")[0] for key in keys} == {"backbone", "head"}


def test_load_requires_instance_of_custom_backbone(tiny_msr):
    export_directory = train_and_export(
        *TINY_COMPACT,
        f"--data.root={tiny_msr}",
        "--model.backbone=tests.helpers.distributed.TorchBatchNormBackbone",
    )
    with pytest.raises(InputError, match=r"pass it to motionfold\.load as `backbone`"):
        motionfold.load(export_directory)
    arguments = ["test", f"--ckpt_path={export_directory}", f"--data.root={tiny_msr}"]
    assert "backbone" in get_cli_error(main, arguments)

    model = motionfold.load(export_directory, backbone=TorchBatchNormBackbone())
    assert_predictions_match_run(
        export_directory,
        lambda name: motionfold.classify(model, tiny_msr / f"{name}_sdepth.mat")[0],
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format": 2}, "newer motionfold"),
        ({"clips": {"unknown": 1}}, "is corrupt"),
        ({"backbone": {}}, "is corrupt"),
        ({"class_names": ["a", "b"]}, "do not match the model at head"),
    ],
)
def test_load_rejects_invalid_description(msr_export, overrides, message):
    description_path = shutil.copytree(msr_export, Path("model")) / "model.json"
    description_path.write_text(json.dumps(json.loads(description_path.read_text()) | overrides))
    with pytest.raises(InputError, match=message):
        motionfold.load("model")
