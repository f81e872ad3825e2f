"""Sweep files, and the reports of their tables."""

import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch

from datamodules import HDM05
from motionfold_experiments.cli.main import main
from motionfold_experiments.experiment import build_experiment
from motionfold_experiments.sweeps.sweep_file import SweepFile
from tests.helpers.commands import REPOSITORY, TINY_CLIPS, get_cli_error, read_metrics
from tests.helpers.custom_files import write_custom_dataset

pytestmark = pytest.mark.usefixtures("empty_working_directory")
BUNDLED_SWEEP_PATHS = sorted(REPOSITORY.glob("configs/sweeps/*.yaml"))
# It has the metacharacters of spreadsheets, HTML, Markdown and LaTeX.
MARKUP_NAME = "=1+<b>&_%|#{x}\\"
SWEEP_YAML = f"""
title: '{MARKUP_NAME}'
seeds: [0, 1]
config: configs/msr/compact.yaml
pretraining:
  first: {{config: configs/msr/compact_pretrain.yaml}}
rows:
  baseline: {{set: {{model.regularizer: null}}, paper: 90}}
  '{MARKUP_NAME}': {{baseline: baseline, pretrained: first, paper: 92.5, note: An assumption.}}
  diverging: {{set: {{model.optimizer.lr: 1.0e+30}}}}
  unselected:
    set: {{model.backbone: {{class_path: tests.helpers.distributed.TorchBatchNormBackbone}}}}
"""


class HTMLContentCollector(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.text_nodes = []
        self.urls = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text_nodes.append(data)


@pytest.fixture(scope="module")
def sweep_directory(tiny_msr, tmp_path_factory):
    directory = tmp_path_factory.mktemp("table")
    (directory / "table.yaml").write_text(SWEEP_YAML)
    command = ["sweep", f"--config={directory}/table.yaml", f"--output={directory}/out", "--jobs=2"]
    command += [*TINY_CLIPS, f"--data.root={tiny_msr}", "--trainer.max_epochs=2"]
    command.append("--trainer.log_every_n_steps=1")
    main([*command, "--rows", "baseline", MARKUP_NAME, "--part=0/2"])
    main([*command, "--rows", "baseline", MARKUP_NAME, "--part=1/2"])
    message = get_cli_error(main, [*command, "--rows", "diverging", "--seeds", "0"])
    assert "1 of 1 runs failed" in message
    main(["report", f"{directory}/out", f"--output={directory}/report"])
    return directory


def read_percent_accuracies(experiment_directory):
    run_directories = sorted(experiment_directory.glob("fold*"))
    return [100 * read_metrics(path)["test/video_accuracy"] for path in run_directories]


@pytest.mark.parametrize("path", BUNDLED_SWEEP_PATHS, ids=lambda path: path.stem)
def test_bundled_sweep_file_expands_to_valid_configs(path, monkeypatch):
    monkeypatch.setattr(HDM05, "class_names", ["read", "from files"])
    root = write_custom_dataset(Path("data"), "csv")
    table, specs = SweepFile(path).expand_table()
    backbone_configs = {}
    for directory, spec in specs.items():
        with torch.device("meta"):
            experiment = build_experiment(spec.config.with_overrides({"data.root": root}))
        experiment.model.check_training_config(experiment.datamodule.batch_size)
        if spec.dataset_name != "hoi4d":  # Its clip shape is read from its files.
            experiment.model.backbone.check_clip(*experiment.datamodule.clip_format.shape)
        backbone_configs[directory] = experiment.options["model.init_args.backbone"]
        if spec.pretraining_directory:
            assert backbone_configs[spec.pretraining_directory] == backbone_configs[directory]
    assert len({cell.directory for cell in table.cells}) == len(table.cells) > 1


def test_table_reports_status_and_paired_difference_of_fine_tuned_row(sweep_directory):
    rows = list(csv.DictReader((sweep_directory / "report/report.csv").read_text().splitlines()))
    assert [row["Runs"] for row in rows] == ["complete", "complete", "1 failed", "missing"]
    baseline_sum = sum(read_percent_accuracies(sweep_directory / "out/baseline"))
    fine_tuned_sum = sum(read_percent_accuracies(sweep_directory / "out/1-b-x"))
    fine_tuned_row = rows[1]
    assert fine_tuned_row["Mean"] == f"{fine_tuned_sum / 2:.2f}"
    assert fine_tuned_row["Difference"] == f"{(fine_tuned_sum - baseline_sum) / 2:.2f}"
    cells = [fine_tuned_row[key] for key in ("Seeds", "Of", "Paper", "Note", "Pairs")]
    assert cells == ["2", "4 test videos", "92.50", "An assumption.", "2"]
    pretraining_path = read_metrics(sweep_directory / "out/1-b-x/fold0-seed1")["pretrained"]["path"]
    assert pretraining_path == str(sweep_directory / "out/pretraining/first/fold0-seed1")


def test_report_escapes_names_in_every_format(sweep_directory):
    contents = {path.suffix: path.read_text() for path in (sweep_directory / "report").iterdir()}
    page = HTMLContentCollector(contents[".html"])
    assert MARKUP_NAME in page.text_nodes
    assert not page.tags & {"b", "script", "link"}
    assert len(page.urls) >= 4
    assert all(url.startswith("data:image/png") for url in page.urls)
    assert list(csv.reader(contents[".csv"].splitlines()))[2][:2] == [f"'{MARKUP_NAME}"] * 2
    expected_latex = r"=1+\textless{}b\textgreater{}\&\_\%\textbar{}\#\{x\}\textbackslash{} &"
    assert expected_latex in contents[".tex"]
    assert r"| =1+\<b\>\&\_%\|\#{x}\\ |" in contents[".md"]


def test_report_infers_baseline_of_standalone_runs(sweep_directory, capsys):
    output_directory = sweep_directory / "out"
    main(["report", f"{output_directory}/baseline", f"{output_directory}/1-b-x", "--format=csv"])
    rows = {row["Method"]: row for row in csv.DictReader(capsys.readouterr().out.splitlines())}
    assert list(rows) == ["baseline", "1-b-x"]
    assert rows["baseline"]["Baseline"] == ""
    assert (rows["1-b-x"]["Baseline"], rows["1-b-x"]["Pairs"]) == ("baseline", "2")
    main(["report", str(output_directory), "--json"])
    assert "failed" in json.loads(capsys.readouterr().out)["not_counted"].values()


def test_grid_repeats_each_row_for_each_value():
    Path("grid.yaml").write_text(
        "config: configs/demo.yaml\nrows: {a: {}, b: {baseline: a}}\ngrid: {data.points: [64, 128]}"
    )
    table, specs = SweepFile("grid.yaml").expand_table()
    assert table.cells[-1].row == "b, points 128"
    assert table.cells[-1].baselines == ["a, points 128"]
    assert specs["b-points-128"].config.overrides[-1] == ("data.points", "128")


@pytest.mark.parametrize(
    ("sweep_yaml", "expected_message"),
    [
        ("rows: {a: {confg: x}}", "rows.a.confg"),
        ("rows: {a: {baseline: b}}", "baseline 'b' is not one of ['a']"),
        ("rows: {A b: {}, a-B: {}}", "two names map to the directory a-b"),
        ("rows: {a: {data: msr}, b: {data: utd}}", "Add msr=DIR to --roots"),
    ],
)
def test_sweep_reports_cause_of_invalid_sweep_file(sweep_yaml, expected_message):
    Path("invalid.yaml").write_text(sweep_yaml)
    assert expected_message in get_cli_error(main, ["sweep", "--config=invalid.yaml"])
