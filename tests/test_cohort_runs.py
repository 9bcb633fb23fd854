"""Whole cohorts: under `torchrun`, killed, and read ahead."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from common import LoadScand, SourceInferer
from common.catalog import BUNDLES
from common.data.synthetic import TARGET, write_site

from .support import ONE_THREAD, mask, rows, torchrun

RUN = ["-m", "monai.bundle", "run", "--config_file", BUNDLES / "ttas_rc/configs/inference.yaml"]


@pytest.fixture
def cohort(tmp_path):
    return write_site(tmp_path / "site", TARGET, subjects=5, seed=4)


def test_two_ranks_share_the_subjects_and_write_one_summary(cohort, checkpoint, tmp_path):
    (cohort / "images/synthetic_03.nii.gz").write_text("damaged")
    arguments = ["--checkpoint", checkpoint, "--dataset_dir", cohort, "--labels_dir", cohort, "--output_dir"]
    arguments = ["--steps", "4", *arguments]
    assert subprocess.run([sys.executable, *RUN, *arguments, tmp_path / "one"], env=ONE_THREAD).returncode == 1
    result = torchrun(2, "ttas_rc", "inference", *arguments, tmp_path / "two")
    assert result.returncode != 0
    assert result.stdout.count(": done") == 4, result.stderr
    assert [row["status"] for row in rows(tmp_path / "two/summary.csv")] == ["done", "done", "done", "failed", "done"]
    assert rows(tmp_path / "two/metrics.csv") == rows(tmp_path / "one/metrics.csv")
    for name in ("synthetic_00", "synthetic_01", "synthetic_02", "synthetic_04"):
        assert np.array_equal(mask(tmp_path / "two", name), mask(tmp_path / "one", name))


def test_a_rank_with_no_subject_does_not_hold_the_run_up(cohort, checkpoint, tmp_path):
    scan = cohort / "images/synthetic_00.nii.gz"
    result = torchrun(
        2, "ttas_rc", "inference", "--checkpoint", checkpoint, "--dataset_dir", scan, "--output_dir", tmp_path / "out"
    )
    assert result.returncode == 0, result.stderr
    assert len(rows(tmp_path / "out/summary.csv")) == 1


def test_after_a_kill_the_same_command_finishes_the_rest(cohort, checkpoint, segment, tmp_path):
    arguments = ["--checkpoint", checkpoint, "--dataset_dir", cohort, "--output_dir", tmp_path / "out"]
    with subprocess.Popen(
        [sys.executable, "-u", *RUN, *arguments], stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        next(line for line in process.stdout if line.startswith("[1/5]"))
        process.kill()
    statuses = [row["status"] for row in rows(segment(cohort) / "summary.csv")]
    assert statuses[0] == "skipped"
    assert set(statuses) <= {"skipped", "done"}
    assert all(mask(tmp_path / "out", f"synthetic_0{n}").any() for n in range(5))


def test_the_next_scan_is_read_while_this_one_is_segmented(site, segment, monkeypatch):
    second_read, load, infer = threading.Event(), LoadScand.__call__, SourceInferer.segment

    def note(self, data):
        if data["subject"] == "synthetic_01":
            second_read.set()
        return load(self, data)

    def wait(self, case):
        assert second_read.wait(60)  # a failure here fails the subject, and so the run
        return infer(self, case)

    monkeypatch.setattr(LoadScand, "__call__", note)
    monkeypatch.setattr(SourceInferer, "segment", wait)
    assert [row["status"] for row in rows(segment(site, "no_adap") / "summary.csv")] == ["done", "done"]


def test_progress_is_shown_per_subject_and_on_a_terminal_per_step(site, segment, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    segment(site, "tent", steps=3)
    printed = capsys.readouterr()
    assert "[2/2] synthetic_01: done" in printed.out
    assert "0/3" in printed.err
