"""The data that wandb receives, read back from the file of an offline run."""

import json
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

from motionfold_experiments import dashboard
from motionfold_experiments.cli.main import main
from tests.helpers.commands import (
    REPOSITORY,
    TINY_CLIPS,
    TINY_COMPACT,
    find_free_port,
    get_cli_error,
    read_metrics,
)
from tests.helpers.custom_files import write_custom_video

pytestmark = pytest.mark.usefixtures("empty_working_directory", "isolated_wandb")

# A .wandb file is a LevelDB log: a file header, then chunks with headers, in blocks of 32 KiB.
HEADER_BYTES = 7
BLOCK_BYTES = 2**15
FULL_CHUNK = 1
LAST_CHUNK = 4


@pytest.fixture
def isolated_wandb(tmp_path, monkeypatch):
    """Give wandb empty directories, no API key, and a local port on which nothing listens."""
    for name in ("CONFIG", "DATA", "CACHE"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    local_url = f"http://127.0.0.1:{find_free_port()}"
    monkeypatch.setenv("WANDB_BASE_URL", local_url)
    monkeypatch.setenv("WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL", local_url)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "2")
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    yield
    wandb.teardown()


def run_fit(root, *flags):
    run_flags = ["--trainer.default_root_dir=run", "--trainer.log_every_n_steps=1"]
    main(["fit", *TINY_COMPACT, f"--data.root={root}", *run_flags, *flags])


def find_offline_files():
    return list(Path("run/wandb").glob("offline-run-*/*.wandb"))


def read_records(path):
    content = path.read_bytes()
    offset = HEADER_BYTES
    record_bytes = b""
    while offset + HEADER_BYTES <= len(content):
        remaining_block_bytes = -offset % BLOCK_BYTES
        if 0 < remaining_block_bytes < HEADER_BYTES:
            offset += remaining_block_bytes
            continue
        _, length, chunk_type = struct.unpack_from("<IHB", content, offset)
        offset += HEADER_BYTES
        record_bytes += content[offset : offset + length]
        offset += length
        if chunk_type in (FULL_CHUNK, LAST_CHUNK):
            yield Record.FromString(record_bytes)
            record_bytes = b""


def read_run_record(path):
    return next(record.run for record in read_records(path) if record.HasField("run"))


def read_history(path):
    history = {}
    for record in read_records(path):
        for item in record.history.item:
            key = item.key or item.nested_key[0]
            history.setdefault(key, []).append(json.loads(item.value_json))
    return history


def test_offline_run_contains_config_metrics_and_media(tiny_msr):
    run_fit(tiny_msr, "--wandb=offline", "--wandb_group=trial", "--wandb_upload_data=true")
    (path,) = find_offline_files()
    run = read_run_record(path)
    config = {item.key: json.loads(item.value_json) for item in run.config.update}
    assert (config["data"]["init_args"]["points"], run.run_group) == (64, "trial")
    assert config["data"]["init_args"]["root"] == str(tiny_msr)

    history = read_history(path)
    metrics = read_metrics("run")
    plotted_keys = {key for keys in dashboard.LINE_PLOT_KEYS.values() for key in keys}
    expected_keys = {key for key in plotted_keys if not key.startswith(("val/", "probe/"))}
    expected_keys |= {dashboard.PRIMARY_METRIC_KEY, dashboard.PER_CLASS_TABLE_KEY}
    expected_keys.update(dashboard.MEDIA_KEYS)
    assert expected_keys <= history.keys()
    assert len(history["train/task_loss"]) == len(history["speed/clips_per_second"]) == 6
    assert history["test/video_accuracy"] == [metrics["test/video_accuracy"]]
    media_directory = path.parent / "files" / "media"
    (table_path,) = media_directory.glob("table/**/*.json")
    table_rows = json.loads(table_path.read_text())["data"]
    assert [row[0] for row in table_rows] == list(metrics["test/per_class"])
    assert len(list(media_directory.glob("object3D/*"))) == 4
    assert len(list(media_directory.glob("images/**/*.png"))) == 1

    run_fit(tiny_msr, "--wandb=offline", "--trainer.max_epochs=3")
    assert [file.name for file in find_offline_files()] == [path.name] * 2
    # Without this flag, the sync of a part replaces the earlier parts.
    assert [read_run_record(file).resume for file in find_offline_files()] == [True] * 2


def test_offline_run_contains_no_data_names_or_paths(tmp_path, monkeypatch):
    subjects = ["rosalind", "tiberius", "wilhelmina"]
    lines = ["path,label,subject,frame_labels"]
    root = tmp_path / "cohort_alpha"
    for seed, subject in enumerate(subjects):
        write_custom_video(root / f"visit_{seed}", "npy", seed)
        (root / f"visit_{seed}.labels").write_text("rest\n" * 6 + "wave\n" * 6)
        lines.append(f"visit_{seed}.npy,wave,{subject},visit_{seed}.labels")
    (root / "manifest.csv").write_text("\n".join(lines))
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "remote", "add", "origin", "/srv/clinic_repository"], check=True)
    monkeypatch.setattr(socket, "gethostname", lambda: "clinic_node")
    monkeypatch.setenv("WANDB_SAVE_CODE", "true")
    arguments = ["fit", "--config=configs/custom/segmentation.yaml", f"--data.root={root}"]
    arguments += ["--data.test_subjects=[rosalind]", "--data.validation_subjects=[tiberius]"]
    arguments += [*TINY_CLIPS, "--trainer.max_epochs=1", "--trainer.default_root_dir=run"]
    monkeypatch.setattr(sys, "argv", ["motionfold", *arguments])
    main([*arguments, "--wandb=offline", "--wandb_group=sweep/gru-test-subjects-rosalind"])
    wandb.teardown()

    assert Path("run/figures/timelines.png").exists()
    (path,) = find_offline_files()
    history = read_history(path)
    assert {"test/frame_accuracy", "test/per_class", "figures/confusion"} <= history.keys()
    assert not {"clips", "figures/timelines"} & history.keys()
    assert read_run_record(path).run_group.startswith("sweep/gru-test-subjects-")
    assert not any(record.HasField("environment") for record in read_records(path))

    names = [*subjects, "visit_", "cohort_alpha", "clinic_", "--data.root"]
    paths = [tmp_path, tmp_path.parent, REPOSITORY, sys.prefix]
    contents = {file: file.read_bytes() for file in path.parent.rglob("*") if file.is_file()}
    # A record may span two blocks of the file.
    contents[path] += b"".join(record.SerializeToString() for record in read_records(path))
    for file, content in contents.items():
        # `wandb sync` does not upload wandb's debug logs, which contain the run directory.
        is_debug_log = file.parent.name == "logs"
        private_texts = names if is_debug_log else [*names, *map(str, paths), "numpy=="]
        assert not [text for text in private_texts if text.encode() in content], file


@pytest.mark.parametrize("api_key", [None, "0" * 40], ids=["no key", "no server"])
def test_logger_falls_back_to_offline_mode(tiny_msr, monkeypatch, capsys, api_key):
    if api_key:
        monkeypatch.setenv("WANDB_API_KEY", api_key)
    run_fit(tiny_msr, "--wandb=online")
    assert "so it logs offline" in capsys.readouterr().out
    (path,) = find_offline_files()
    assert len(read_history(path)["train/loss"]) == 6


def test_logging_error_does_not_stop_training(tiny_msr, monkeypatch):
    def raise_broken_pipe(run, data):
        raise BrokenPipeError

    monkeypatch.setattr(wandb.Run, "log", raise_broken_pipe)
    run_fit(tiny_msr, "--wandb=offline")
    assert not read_metrics("run")["partial"]


def test_dashboard_serializes_and_requires_login():
    workspace_json = dashboard.build_workspace("team", "motionfold")._to_model().model_dump_json()
    assert all(key in workspace_json for keys in dashboard.LINE_PLOT_KEYS.values() for key in keys)
    assert "wandb login" in get_cli_error(main, ["dashboard", "--entity=team"])
