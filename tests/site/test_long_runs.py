"""Resuming, memory and `torchrun`."""

import gc
import itertools
import weakref

import pytest

from common import load_model
from common.data.synthetic import TARGET, write_site
from common.site import learning, scans, work
from common.site.course import PLACES

from ..support import QUICK_SITE, rows, same_weights, torchrun

LONGER = {"rounds": 2, "epochs": 2, "train#trainer#epoch_length": 3}


def killed_after(monkeypatch, owner, name, calls):
    original, count = getattr(owner, name), itertools.count(1)

    def call(*arguments):
        result = original(*arguments)
        if next(count) == calls:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(owner, name, call)


def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(adapt, hospital, monkeypatch, unchecked):
    whole = adapt(hospital, "whole", **LONGER)
    for kill in [(work.Work, "store", 2), (learning, "keep_epoch", 1), (learning, "keep_epoch", 2)]:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            killed_after(patch, *kill)
            adapt(hospital, **LONGER)
    with pytest.raises(SystemExit, match="unfinished run with other"):
        adapt(hospital, **LONGER, seed=1)
    monkeypatch.setattr(work.Work, "store", None)  # no scan is segmented again
    resumed = adapt(hospital, **LONGER)
    assert same_weights(load_model(resumed), load_model(whole))
    assert rows(resumed / "summary.csv") == rows(whole / "summary.csv")


def test_memory_holds_no_more_scans_than_an_epoch_draws(adapt, tmp_path, monkeypatch, unchecked):
    read, alive, counts = scans.SiteScan.read, [], []

    def watched(scan):
        example = read(scan)
        alive.append(weakref.ref(example.image))
        if sum(reference() is not None for reference in alive) > PLACES:
            gc.collect()
        counts.append(sum(reference() is not None for reference in alive))
        return example

    monkeypatch.setattr(scans.SiteScan, "read", watched)
    adapt(write_site(tmp_path / "many", TARGET, subjects=30, seed=1), epochs=3)
    assert max(counts) == PLACES


def test_two_ranks_give_the_model_that_one_does(hospital, checkpoint, tmp_path):
    settings = QUICK_SITE | {"checkpoint": checkpoint, "dataset_dir": hospital, "train#trainer#check": False}
    arguments = [f"--{key}={value}" for key, value in settings.items()]
    for ranks in (1, 2):
        result = torchrun(ranks, "auto", "train", *arguments, "--output_dir", tmp_path / str(ranks))
        assert result.returncode == 0, result.stderr
    assert same_weights(load_model(tmp_path / "1"), load_model(tmp_path / "2"))
    assert not same_weights(load_model(tmp_path / "2"), load_model(checkpoint))
    assert rows(tmp_path / "1" / "summary.csv") == rows(tmp_path / "2" / "summary.csv")
