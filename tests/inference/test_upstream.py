"""Import of checkpoints of the upstream MotionPDE implementation."""

import json
from pathlib import Path

import pytest
import torch

import motionfold
from motionfold_experiments.cli.main import main
from tests.helpers.commands import TINY_CLIPS, get_cli_error, read_metrics
from tests.helpers.oracles import Oracle

pytestmark = pytest.mark.usefixtures("empty_working_directory")


def write_upstream_checkpoint(oracle_name, **config_overrides):
    """Write the config and weights of an oracle to ./upstream, and return the oracle."""
    oracle = Oracle(oracle_name, torch.float32)
    directory = Path("upstream")
    directory.mkdir()
    (directory / "config.json").write_text(json.dumps(oracle.config | config_overrides))
    shapes = json.loads(str(oracle.arrays["weight_shapes"])) if "weight_shapes" in oracle else None
    state_dict = {
        key: torch.from_numpy(weight).reshape(shapes[index] if shapes else weight.shape)
        for index, (key, weight) in enumerate(oracle.iterate_weights())
    }
    torch.save(state_dict, directory / "pytorch_model.bin")
    return oracle


@pytest.mark.parametrize(
    "oracle_name",
    [
        "pstnet",
        "pstnet_original_strides",
        "pst_transformer",
        "pst_transformer_seg",
        "p4transformer",
        "pptr",
        "pointlstm",
        "sequentialpointnet",
    ],
)
def test_imported_model_reproduces_oracle_logits(oracle_name):
    oracle = write_upstream_checkpoint(oracle_name)
    main(["import", "upstream", "model"])
    oracle.assert_matches("eval/logits", motionfold.load("model")(oracle["input/xyz"]))


def test_imported_model_supports_evaluation_and_fine_tuning(tiny_msr):
    write_upstream_checkpoint(
        "pstnet", dataset="MSRACTION3D", frames_per_clip=4, num_points=64, model_init="pretrained"
    )
    assert "--radius" in get_cli_error(main, ["import", "upstream", "model"])
    main(["import", "upstream", "model", "--radius=0.1"])

    root_flag = f"--data.root={tiny_msr}"
    main(["test", "--ckpt_path=model", root_flag, "--trainer.default_root_dir=evaluation"])
    metrics = read_metrics("evaluation")
    assert (metrics["test/clips"], metrics["partial"]) == (10, False)

    main(
        [
            "fit",
            "--config=configs/msr/pstnet.yaml",
            *TINY_CLIPS,
            root_flag,
            "--pretrained=model",
            "--model.backbone.radius=0.1",
            "--trainer.max_epochs=1",
            "--trainer.default_root_dir=run",
        ]
    )
    assert read_metrics("run")["pretrained"]["geometry"]["radius"] == 0.1


def test_import_rejects_config_that_mismatches_state_dict():
    write_upstream_checkpoint("pst_transformer", depths=3)
    assert "do not match its config.json" in get_cli_error(main, ["import", "upstream", "model"])
    assert not Path("model").exists()
