"""The page of an inference run, as data and in a real browser."""

import base64
import io
import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from selenium import webdriver

from common.reporting.cohort_page import write_cohort_page
from common.reporting.cohort_tables import SUMMARY
from common.reporting.scores import METRICS
from common.reporting.tables import Table

from ..support import FIRST, dice, mask, report, rows, save, scan_path, voxels

HOSTILE = "=<img src=x onerror=alert(1)> &amp; é"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless no-sandbox disable-gpu disable-quic no-first-run disable-background-networking disable-sync "
    for flag in (flags + "disable-component-update disable-dev-shm-usage window-size=1200,1600").split():
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('browser')}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def preview(out, name=FIRST):
    return json.loads((out / name / f"{name}_preview.json").read_text())


def points(path):
    start, steps = path.removeprefix("M").split("z")[0].split("l")
    return np.array(f"{start} {steps}".split(), float).reshape(-1, 2).cumsum(0)


def test_the_page_in_a_browser(browser, segment, site, source_site, tmp_path):
    for kind in ("images", "labels"):
        (tmp_path / kind).mkdir()
        for name, origin in (("good", source_site), (HOSTILE, site), ("broken", site)):
            shutil.copy(scan_path(origin, kind=kind), scan_path(tmp_path, name, kind))
    scan_path(tmp_path, "broken").write_bytes(b"")
    with pytest.raises(SystemExit):
        segment(tmp_path, "no_adap", labels_dir=tmp_path)
    browser.get((tmp_path / "out" / "index.html").as_uri())
    table = [
        [cell.text for cell in row.find_elements("tag name", "td")]
        for row in browser.find_elements("css selector", "#cohort tbody tr")
    ]
    assert [row[0] for row in table] == ["broken", HOSTILE, "good"]
    assert "not a readable scan" in table[0][-1]
    truth = voxels(scan_path(source_site, kind="labels"))
    assert f"synthetic wall {(mask(tmp_path / 'out', 'good') == 1).sum() * 0.032:.1f}" in table[2][3]
    assert float(table[2][2]) == pytest.approx(100 * dice(mask(tmp_path / "out", "good"), truth), abs=0.06)
    assert "contains image data" in browser.find_element("class name", "notice").text
    assert not browser.find_elements("css selector", "img, script")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]

    browser.find_element("link text", "good").click()
    after = browser.find_elements("css selector", "#s3 .view")[1]
    picture = np.array(Image.open(io.BytesIO(after.screenshot_as_png)).convert("RGB")).astype(int)
    assert (np.abs(picture - [0xE6, 0x9F, 0x00]).sum(2) < 40).sum() > 50, "no outline was drawn"
    assert ((np.ptp(picture, axis=2) < 10) & (picture[..., 0] > 60)).mean() > 0.2, "no scan was drawn"


def test_500_subjects_make_a_page_that_opens(browser, segment, site):
    out = segment(scan_path(site), steps=6)
    (row,), names = rows(out / "summary.csv"), [f"case{n}" for n in range(500)]
    for name in names:
        (out / name).mkdir()
        for end in ("report", "preview"):
            shutil.copy(out / FIRST / f"{FIRST}_{end}.json", out / name / f"{name}_{end}.json")
    (summary := Table(out / "summary.csv", SUMMARY)).write(row | {"subject": name} for name in names)
    write_cohort_page(out / "index.html", summary, Table(out / "metrics.csv", METRICS))
    assert (out / "index.html").stat().st_size < 40e6
    browser.get((out / "index.html").as_uri())
    browser.find_element("link text", "case499").click()
    assert browser.find_element("css selector", ":target h2").text == "case499"
    assert len(browser.find_elements("css selector", ":target polyline")) == 9


def test_pictures_are_upright_and_in_proportion_however_the_file_is_stored(segment, site, tmp_path):
    scan = nib.load(scan_path(site)).slicer[:, ::2]
    turned = scan.as_reoriented([[2, -1], [0, -1], [1, 1]])
    for name, image in (("plain", scan), ("turned", turned)):
        path = save(tmp_path / name / f"{FIRST}.nii.gz", np.asarray(image.dataobj), image.affine)
        shown = preview(segment(path, "ttas_r", f"{name}_out"))
        assert shown["marks"] == "ALPR"
        assert np.divide(shown["mm"], shown["pixels"]).tolist() == [2, 4]
        middle = next(drawn for drawn in shown["slices"] if drawn["index"] in (5, 6))
        cavity, side = (points(path).mean(0) for path in middle["after"][1:])
        assert side[0] > cavity[0] + 5, "the side chamber lies toward the patient's left, which is the picture's right"
        picture = np.array(Image.open(io.BytesIO(base64.b64decode(middle["scan"]))))
        assert picture[int(cavity[1]), int(cavity[0])] > 200, "the bright cavity is not inside its outline"


def test_before_is_the_source_models_own_outline(segment, source_site):
    for drawn in preview(segment(scan_path(source_site), "no_adap", profile="paper"))["slices"]:
        assert drawn["before"] == drawn["after"]


def test_the_clone_is_shown_without_being_saved(segment, site, vae_checkpoint):
    out = segment(scan_path(site), "latent_clone", checkpoint=vae_checkpoint)
    assert "Clone: a generated image" in (out / "index.html").read_text("utf-8")
    assert not list(out.glob("*/*_clone.*"))


def test_turned_off_no_picture_is_written_and_a_page_of_ones_own_is_safe(segment, site, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "index.html").write_text("mine")
    with pytest.raises(SystemExit, match="was not written by"):
        segment(scan_path(site), "no_adap")
    out = segment(scan_path(site), "no_adap", html="false")
    assert (out / "index.html").read_text() == "mine"
    assert not list(out.glob("*/*_preview.json"))
    (out / "index.html").unlink()
    first = report(out)
    assert "data:image/jpeg" in (segment(scan_path(site), "no_adap") / "index.html").read_text("utf-8")
    assert report(out) == first
    assert not (segment(scan_path(site), "no_adap", html=False, overwrite=True) / "index.html").exists()
