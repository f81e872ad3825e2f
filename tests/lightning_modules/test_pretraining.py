import re
from pathlib import Path

import pytest
import torch
import yaml

from datamodules import Mixture, MSRAction3D, UTDDepth
from motionfold.data.clips import preprocess_batch
from motionfold.datasets.synthetic.depth import write_utd
from motionfold.utils.state_dict import extract_submodule_state
from motionfold_experiments.cli.main import main
from tests.helpers.commands import (
    REPOSITORY,
    TINY_CLIPS,
    TINY_COMPACT,
    get_cli_error,
    read_metrics,
    read_weights,
)
from tests.helpers.custom_files import write_custom_dataset

pytestmark = pytest.mark.usefixtures("empty_working_directory")


@pytest.fixture(scope="module")
def utd_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("utd")
    write_utd(root, num_subjects=2, num_repetitions=1)
    return root


@pytest.fixture(scope="module")
def pretrained_run(tiny_msr, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("pretrained")
    main(
        [
            "fit",
            "--config=configs/msr/compact_pretrain.yaml",
            *TINY_CLIPS,
            "--trainer.max_epochs=1",
            f"--data.root={tiny_msr}",
            f"--trainer.default_root_dir={run_directory}",
        ]
    )
    return run_directory


def test_pretraining_run_has_no_head_and_no_test_metrics(pretrained_run):
    metrics = read_metrics(pretrained_run)
    assert metrics["probe/videos"] == 6
    assert {"probe/linear_accuracy", "probe/knn_accuracy", "probe/effective_rank"} <= metrics.keys()
    assert not [key for key in metrics if key.startswith(("test", "monitor"))]
    assert not [name for name in read_weights(pretrained_run) if name.startswith("head")]
    assert "no head" in get_cli_error(main, ["test", f"--ckpt_path={pretrained_run}"])


def test_fine_tuning_loads_backbone_across_datasets(pretrained_run, utd_root, capsys):
    arguments = [
        "fit",
        "--config=configs/utd/compact.yaml",
        *TINY_CLIPS,
        f"--data.root={utd_root}",
        "--trainer.max_epochs=1",
        "--data.clip_step=20",
        f"--pretrained={pretrained_run}",
    ]
    main([*arguments, "--model.optimizer.lr=0", "--trainer.default_root_dir=run"])
    assert "Geometry: radius 0.3, neighbours 16, spatial_stride 16" in capsys.readouterr().out
    actual_weights = extract_submodule_state(read_weights("run"), "backbone")
    expected_weights = extract_submodule_state(read_weights(pretrained_run), "backbone")
    torch.testing.assert_close(actual_weights, expected_weights, atol=0, rtol=0)
    assert read_metrics("run")["pretrained"]["geometry"]["radius"] == 0.3

    def get_error(*flags):
        return get_cli_error(main, [*arguments, *flags])

    assert "--model.backbone.radius 0.3" in get_error("--model.backbone.radius=0.1")
    assert "backbone.depth 3" in get_error("--model.backbone.depth=2", "--new_geometry=true")
    assert "not a P4Transformer" in get_error("--model.backbone=motionfold.backbones.P4Transformer")
    main([*arguments, "--model.backbone.radius=0.1", "--new_geometry=true"])
    assert "radius 0.1 (pre-trained at 0.3)" in capsys.readouterr().out


def test_fine_tuning_rejects_changed_source_weights_or_labels(pretrained_run, capsys):
    root = write_custom_dataset(Path("data"), "npy")
    fit_arguments = [
        "fit",
        "--config=configs/custom/compact.yaml",
        *TINY_CLIPS,
        "--data.root=data",
        "--data.test_subjects=[ann]",
        "--trainer.max_epochs=1",
    ]
    main([*fit_arguments, "--trainer.max_steps=1", "--trainer.default_root_dir=short"])
    arguments = [*fit_arguments, "--trainer.default_root_dir=run"]
    resampling_flags = ["--data.cleanup.fps=30", "--data.cleanup.resample_fps=15"]
    assert "has seen 2 of these test videos" in get_cli_error(
        main, [*arguments, "--pretrained=short", "--data.test_subjects=[bo]", *resampling_flags]
    )
    main([*arguments, "--pretrained=short"])
    assert "short is incomplete" in capsys.readouterr().out
    assert "started from other weights" in get_cli_error(
        main, [*arguments, f"--pretrained={pretrained_run}"]
    )
    manifest_path = root / "manifest.csv"
    manifest_path.write_text(manifest_path.read_text().replace("clap,bo", "wave,bo"))
    assert "cannot change the labels" in get_cli_error(main, [*arguments, "--pretrained=short"])


def test_fine_tuning_rejects_evaluation_on_pretraining_videos(pretrained_run, tiny_msr):
    arguments = ["fit", *TINY_COMPACT, f"--data.root={tiny_msr}", f"--pretrained={pretrained_run}"]
    assert "has seen 2 of these val videos" in get_cli_error(
        main, [*arguments, "--data.validation_subjects=[1]"]
    )


def compute_clip_sums(datamodule):
    batches = map(preprocess_batch, datamodule.train_dataloader())
    return torch.cat([batch.clips.abs().sum(dim=(1, 2, 3)) for batch in batches])


def test_mixture_yields_each_training_clip_once_per_epoch(tiny_msr, utd_root):
    datamodules = [
        MSRAction3D(root=str(tiny_msr), frames=4, points=32),
        UTDDepth(root=str(utd_root), clip_step=9, frames=4, points=32),
    ]
    actual_sums = compute_clip_sums(Mixture(datamodules, batch_size=7))
    expected_sums = torch.cat([compute_clip_sums(datamodule) for datamodule in datamodules])
    torch.testing.assert_close(actual_sums.sort().values, expected_sums.sort().values)


def test_mixture_pretrains_from_documented_recipe(tiny_msr, utd_root):
    Path("all").mkdir()
    Path("all", "msr").symlink_to(tiny_msr)
    Path("all", "utd").symlink_to(utd_root)
    page = (REPOSITORY / "docs" / "studies.md").read_text()
    yaml_blocks = re.findall(r"```yaml(.*?)```", page, re.DOTALL)
    (config,) = (yaml.safe_load(block) for block in yaml_blocks if "Mixture" in block)
    for dataset in config["data"]["init_args"]["datasets"]:
        dataset["init_args"] |= {"frames": 4, "points": 64, "clip_step": 20}
    Path("both.yaml").write_text(yaml.safe_dump(config))
    main(["fit", "--config=both.yaml", "--data.root=all", "--trainer.max_epochs=1"])
    (run_directory,) = Path("runs").iterdir()
    checkpoint = torch.load(run_directory / "checkpoints/last.ckpt")
    assert len(checkpoint["motionfold"]["fingerprints"]) == 6 + 6
