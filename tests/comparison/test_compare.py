import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import bootstrap

from common import InputError
from common.cli.comparison.command import compare
from common.cli.comparison.experiment import EXPERIMENTS, read_experiment
from common.cli.comparison.results import interval
from common.cli.datasets.command import prepare
from common.methods.latent_search import SEARCHES

from ..datasets import trees
from ..support import FIRST, SECOND, dice, mask, report, rows, save, scan_path, voxels

PAPERS = [path for path in sorted(EXPERIMENTS.glob("*.yaml")) if path.stem.startswith(("mmwhs", "prostate", "brats"))]
MINIATURE = {
    "epochs": 1,
    "train#trainer#epoch_length": 1,
    "batch_size": 2,
    "network_args": {"channels": [4, 4], "strides": [2]},
}


def means(out):
    return {row["method"]: row for row in rows(out / "results.csv") if row["class"] == "mean"}


@pytest.mark.parametrize("path", PAPERS, ids=lambda path: path.stem)
def test_each_papers_experiment_runs_end_to_end_on_a_stand_in(path, tmp_path, monkeypatch):
    monkeypatch.setitem(SEARCHES, "paper", replace(SEARCHES["paper"], epochs=1))  # for the clones that SSDA⁻ trains on
    dataset = re.search(r"prepare (\w+)", path.read_text("utf-8"))[1]
    prepare(dataset, getattr(trees, dataset)(tmp_path / "raw"), tmp_path / "data")
    quick = {"steps": 2, "html": False}
    compare(path.stem, dataset_dir=tmp_path / "data", output_dir=tmp_path / "out", train=MINIATURE, inference=quick)
    experiment, found = read_experiment(path), rows(tmp_path / "out" / "results.csv")
    expected = {(row, cohort) for row in experiment.tables[0].rows for cohort in experiment.cohorts}
    assert {(row["method"], row["cohort"]) for row in found if row["dice"] and row["failed"] == "0"} == expected
    given = {row["method"]: row["given"] for row in found}
    for method, told in {
        "TTAS_RC": "true slice tags",
        "SSDA⁻, 5 subjects": "5 target labels",
        "Oracle": "target labels",
    }.items():
        assert given.get(method, told) == told
    assert "Every train run had" in (tmp_path / "out" / "results.md").read_text("utf-8")


def test_the_table_is_the_bundles_own_result_and_a_repeat_redoes_nothing(site, checkpoint, segment, tmp_path):
    out, settings = tmp_path / "compared", {"dataset_dir": site, "checkpoint": checkpoint, "oracle": checkpoint}
    compare(output_dir=out, methods="tent", **settings)
    scores = {
        method: np.array(
            [
                dice(mask(segment(site, method, method), s), voxels(scan_path(site, s, "labels")))
                for s in (FIRST, SECOND)
            ]
        )
        for method in ("no_adap", "tent")
    }
    table = means(out)
    assert [(name, row["given"]) for name, row in table.items()] == [
        ("NoAdap", "nothing"),
        ("tent", "nothing"),
        ("Oracle", "target labels"),
    ]
    assert float(table["tent"]["dice"]) == pytest.approx(100 * scores["tent"].mean(), abs=1e-3)
    assert float(table["tent"]["harmed"]) == np.mean(scores["no_adap"] - scores["tent"] > 0.03)
    masks = {path: path.stat().st_mtime_ns for path in out.rglob("*_seg.nii.gz")}
    compare(output_dir=out, methods=("tent", "ttas_r"), **settings)
    assert masks == {path: path.stat().st_mtime_ns for path in masks}
    assert means(out)["tent"] == table["tent"]
    links = re.findall(r'href="(runs/[^"]+)"', (out / "index.html").read_text("utf-8"))
    assert len(links) == 4
    assert all((out / link).exists() for link in links)


def test_harm_failures_and_names_in_an_experiment_of_ones_own(site, checkpoint, tmp_path):
    scan_path(shutil.copytree(site, tmp_path / "site"), SECOND).write_bytes(b"")
    (tmp_path / "mine.yaml").write_text(f"""
title: <script>x</script>
cohorts: {{a: {{test: site, group: G}}, b: {{test: site, group: G}}}}
tables:
  - harm: [G]
    rows:
      tent: {{bundle: tent, checkpoint: {checkpoint}}}
      "=a|<b>": {{bundle: no_adap, checkpoint: {checkpoint}}}
""")
    compare(tmp_path / "mine.yaml", dataset_dir=tmp_path, output_dir=(out := tmp_path / "out"))
    row = means(out)["'=a|<b>"]
    assert (row["failed"], row["harmed"], row["dice_low"]) == ("1", "0.5", "0")
    assert "<script>" not in (out / "index.html").read_text("utf-8")
    markdown = (out / "results.md").read_text("utf-8")
    assert r"| =a\|\<b\> | nothing | 2 of 4 |" in markdown
    assert "G mean" in markdown


def test_a_groups_mean_can_stand_for_its_cohorts_which_stay_in_the_csv(site, checkpoint, tmp_path):
    cohorts = {"A": {"test": ".", "group": "G"}, "B": {"test": ".", "group": "G"}, "C": {"test": "."}}
    tables = [{"groups": True, "detail": False, "rows": {"row": {"bundle": "no_adap", "checkpoint": str(checkpoint)}}}]
    (tmp_path / "e.yaml").write_text(json.dumps({"title": "t", "cohorts": cohorts, "tables": tables}))
    compare(tmp_path / "e.yaml", dataset_dir=site, output_dir=(out := tmp_path / "out"))
    assert "| Given | G mean | C | Harmed |" in (out / "results.md").read_text("utf-8")
    assert {row["cohort"] for row in rows(out / "results.csv")} == {"A", "B", "C"}


def test_only_the_chosen_tables_are_run_and_the_page_says_so(site, checkpoint, tmp_path):
    tables = [{"rows": {name: {"bundle": name, "checkpoint": str(checkpoint)}}} for name in ("tent", "no_adap")]
    (tmp_path / "e.yaml").write_text(json.dumps({"title": "t", "cohorts": {"A": {"test": "."}}, "tables": tables}))
    compare(tmp_path / "e.yaml", dataset_dir=site, output_dir=(out := tmp_path / "out"), tables=2)
    assert list(means(out)) == ["no_adap"]
    assert not list(out.glob("runs/*tent*"))
    assert "1 of the experiment's 2 tables" in (out / "results.md").read_text("utf-8")


def test_a_subject_that_has_left_the_cohort_leaves_the_table_and_a_bad_label_stops_it(site, checkpoint, tmp_path):
    copy = shutil.copytree(site, tmp_path / "site")
    settings = {"dataset_dir": copy, "checkpoint": checkpoint, "output_dir": tmp_path / "out", "methods": "no_adap"}
    compare(**settings)
    save(scan_path(copy, SECOND, "labels"), 9 * voxels(scan_path(copy, SECOND, "labels")))
    with pytest.raises(InputError, match="label value 9"):
        compare(**settings)
    for kind in ("images", "labels"):
        scan_path(copy, SECOND, kind).unlink()
    compare(**settings)
    assert means(tmp_path / "out")["NoAdap"]["subjects"] == "1"


def test_intervals_are_scipys():
    values = np.random.default_rng(1).normal(80, 8, 25)
    expected = bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    np.testing.assert_allclose(interval([values]), expected, atol=0.25)
    assert np.isnan(interval([values, values[:1]])).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": "tnet"}, "Did you mean 'tent'"),
        ({"experiment": "brats_from_t1"}, "Did you mean 'brats_from_t2'"),
        ({"experiment": "brats_from_t2"}, "does not exist"),
        ({"experiment": "demo", "methods": "tent"}, "names its own methods"),
        ({"experiment": "demo", "tables": 9}, "each of tables must be one of 1"),
        ({"experiment": __file__}, "not a valid experiment"),
        ({"inference": {"stpes": 1}}, "Did you mean 'steps'"),
    ],
)
def test_wrong_settings_are_refused_before_anything_runs(settings, message, site, tmp_path):
    with pytest.raises(InputError, match=message):
        compare(dataset_dir=site, output_dir=tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_workers_values_and_a_measured_priors_file(site, source_site, checkpoint, tmp_path):
    """A row skips the cohort that lacks its value, and two workers give what one does."""
    for name, folder in (("a", site), ("b", source_site)):
        (tmp_path / name).symlink_to(folder)
    row = {"bundle": "no_adap", "checkpoint": "{net}"}
    cohorts = {"A": {"test": "a", "source": "b", "values": {"net": str(checkpoint)}}, "B": {"test": "b"}}
    tables = [{"rows": {"plain": row, "measured": row | {"bundle": "ttas_r", "measure": "source", "steps": 1}}}]
    (tmp_path / "e.yaml").write_text(json.dumps({"title": "t", "cohorts": cohorts, "tables": tables}))
    found = []
    for workers in (1, 2):
        compare(tmp_path / "e.yaml", dataset_dir=tmp_path, output_dir=tmp_path / f"out{workers}", workers=workers)
        found.append([row for row in rows(tmp_path / f"out{workers}/results.csv") if row["class"] == "mean"])
    assert [(row["method"], row["cohort"]) for row in found[1]] == [("plain", "A"), ("measured", "A")]
    assert [float(row["dice"]) for row in found[1]] == pytest.approx([float(row["dice"]) for row in found[0]], abs=0.5)
    assert report(next(tmp_path.glob("out2/runs/*ttas_r*")))["priors"]["synthetic wall"]["source"] == "labels"
