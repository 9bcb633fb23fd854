"""The ways in which a site's scans and labels arrive."""

import json
import shutil

import numpy as np
import pytest

from common import load_model
from common.data.synthetic import TARGET, write_site

from ..support import FIRST, SECOND, contents, dice, mask, rows, same_weights, save, scan_path, voxels


def roles(out):
    return {row["subject"]: row["role"] for row in rows(out / "summary.csv")}


def labelled(out):
    return {row["subject"] for row in rows(out / "summary.csv") if row["source_dice"]}


def test_a_partial_label_is_read_and_counts_for_most(adapt, hospital, labelled_site, unchecked):
    label = voxels(scan_path(labelled_site, kind="labels"))
    label[:, :, 8:] = 9
    save(scan_path(hospital, kind="labels"), label)
    (hospital / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "ignore": 9}}))
    out = adapt(hospital)
    shares = {row["subject"]: float(row["share"] or 0) for row in rows(out / "summary.csv")}
    assert max(shares, key=shares.get) == FIRST
    assert sum(shares.values()) == pytest.approx(1, abs=1e-4)
    assert roles(out)[FIRST] == "labelled"
    assert [row["label_next"] for row in rows(out / "summary.csv")] == ["1", "2", "3", ""]


def test_true_labels_alone_repair_the_shift_and_one_judges_it(adapt, labelled_site, segment, site):
    out = adapt(labelled_site, **{"train#trainer#epoch_length": 60})
    record = load_model(out).card.training["site"]
    assert (record["judged_by"], record["kept_back"], record["adapted"]) == ("dice", 1, True)
    (kept,) = (row for row in rows(out / "summary.csv") if row["role"] == "kept back")
    found = mask(segment(scan_path(labelled_site, kept["subject"]), "no_adap", checkpoint=out), kept["subject"])
    truth = voxels(scan_path(labelled_site, kept["subject"], "labels"))
    assert dice(found, truth) == pytest.approx(float(kept["adapted_dice"]), abs=0.02)
    assert dice(found, truth) > 0.75


def test_a_label_that_was_kept_back_does_not_reach_the_weights(adapt, labelled_site, tmp_path, unchecked):
    first = adapt(labelled_site)
    (kept,) = (name for name, role in roles(first).items() if role == "kept back")
    other = scan_path(shutil.copytree(labelled_site, tmp_path / "other"), kept, "labels")
    save(other, np.roll(voxels(other), 7, 0))
    assert same_weights(load_model(first), load_model(adapt(tmp_path / "other", "second")))


def test_only_corrected_masks_of_an_output_folder_count_and_it_stays_as_it_is(
    adapt, hospital, labelled_site, segment, unchecked
):
    masks = segment(hospital, "no_adap", html=False)
    with pytest.raises(SystemExit, match="holds no label or corrected mask"):
        adapt(hospital, labels_dir=masks)
    save(masks / FIRST / f"{FIRST}_seg.nii.gz", voxels(scan_path(labelled_site, kind="labels")))
    segment(hospital, "no_adap", html=False, overwrite=True)  # which sets that one aside
    save(masks / SECOND / f"{SECOND}_seg.nii.gz", voxels(scan_path(labelled_site, SECOND, "labels")))
    before, out = contents(masks), adapt(hospital, labels_dir=masks)
    assert labelled(out) == {FIRST, SECOND}
    assert contents(masks) == before
    for name in (FIRST, SECOND):
        shutil.copy(scan_path(labelled_site, name, "labels"), hospital / "labels")
    assert same_weights(load_model(out), load_model(adapt(hospital, "from labels")))


def test_a_datalist_a_plain_folder_and_labels_beside_their_scans(adapt, hospital, labelled_site):
    entries = [{"image": str(path)} for path in sorted(hospital.glob("images/*"))]
    entries[1]["label"] = str(scan_path(labelled_site, SECOND, "labels"))
    (hospital / "list.json").write_text(json.dumps({"training": entries[:2], "test": entries[2:]}))
    listed = adapt(hospital / "list.json")
    shutil.copy(entries[1]["label"], hospital / "images" / f"{SECOND}_seg.nii.gz")
    assert roles(adapt(hospital / "images", "beside")) == roles(listed)
    assert labelled(listed) == {SECOND}


def test_a_damaged_scan_is_named_and_left_out_but_a_wrong_label_stops_the_run(adapt, hospital, capsys):
    (hospital / "images" / "=broken.nii.gz").write_bytes(b"x")
    assert roles(adapt(hospital))["'=broken"] == "failed"
    assert "1 of 5 scans were left out" in capsys.readouterr().out
    for name, value, message in [
        (FIRST, 7, "label value 7"),
        (FIRST, 0, "is empty"),
        ("nobody", 1, "no scan is named"),
    ]:
        path = save(scan_path(hospital, name, "labels"), np.full((64, 64, 12), value, np.uint8))
        with pytest.raises(SystemExit, match=message):
            adapt(hospital, "refused")
        path.unlink()
        assert not (hospital.parent / "refused").exists()


def test_a_run_that_a_wrong_label_stopped_does_not_stand_in_the_way_of_the_next(adapt, hospital, labelled_site):
    shutil.copy(scan_path(labelled_site, kind="labels"), hospital / "labels")
    wrong = save(scan_path(hospital, SECOND, "labels"), np.full((64, 64, 12), 7, np.uint8))
    with pytest.raises(SystemExit, match="label value 7"):
        adapt(hospital)
    wrong.unlink()
    assert labelled(adapt(hospital)) == {FIRST}


def test_one_scan_is_too_few_and_so_are_copies_of_it(adapt, tmp_path):
    site = write_site(tmp_path / "one", TARGET, subjects=1, seed=0)
    shutil.copy(scan_path(site), scan_path(site, "copy"))
    with pytest.raises(SystemExit, match="two scans or more"):
        adapt(site / "images")


def test_a_cine_is_learnt_from_and_its_frames_stay_on_one_side(adapt, labelled_site, tmp_path):
    for kind in ("images", "labels"):
        for n, names in enumerate([(FIRST, SECOND), ("synthetic_02", "synthetic_03")]):
            frames = np.stack([voxels(scan_path(labelled_site, name, kind)) for name in names], 3)
            save(scan_path(tmp_path / "cine", f"cine{n}", kind), frames)
    found = roles(adapt(tmp_path / "cine"))
    assert found["cine0, frame 0"] == found["cine0, frame 1"] != found["cine1, frame 0"] == found["cine1, frame 1"]
    assert len(roles(adapt(tmp_path / "cine" / "images", "unlabelled"))) == 2
