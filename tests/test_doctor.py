from dataclasses import replace

import pytest

from common import InputError
from common.catalog import METHODS
from common.cli import doctor
from common.engine.profiles import PROFILES
from common.methods.ttdae import SCHEDULES

from .pretend import DEVICE, Pretend


def table(capsys):
    lines = capsys.readouterr().out.splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| cpu")]
    return {(device, run): rest for device, run, *rest in cells}


def with_steps(most):
    return {
        name: (bundle, start, settings | {doctor.STEPS: most.get(name, 1)})
        for name, (bundle, start, settings) in doctor.MODELS.items()
    }


def test_every_training_and_the_quick_methods_run_on_another_device_and_agree(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "MODELS", with_steps({"2D": 20}))
    monkeypatch.setattr(doctor, "RUNS", [run for run in doctor.RUNS if run[2] == "2D" and run[0] != "auto"])
    monkeypatch.setitem(PROFILES, "fast", PROFILES["fast"].with_steps(4))
    monkeypatch.setitem(SCHEDULES, "fast", replace(SCHEDULES["fast"], epochs=2))
    with Pretend() as pretend:
        doctor.doctor(str(DEVICE))
    rows = table(capsys)
    assert pretend.waits, "it used the device"
    assert len(rows) == 2 * (len(doctor.RUNS) + len(doctor.MODELS))
    assert all(float(peak) > 0.1 and result == "ok" for _, peak, *_, result in rows.values())
    assert {rows[str(DEVICE), f"{method}, 2D"][3] for method in METHODS if method != "auto"} == {"1.000"}


def test_a_device_that_fails_or_disagrees_is_named_and_the_rest_still_runs(monkeypatch, capsys):
    def faulty(name, result):
        if name == "cross_entropy":
            raise RuntimeError("no kernel image")
        if name == "conv2d":
            result.detach().neg_()
        return True

    monkeypatch.setattr(doctor, "MODELS", {"2D": with_steps({"2D": 20})["2D"]})
    monkeypatch.setattr(doctor, "RUNS", [("no_adap", "2D", "2D")])
    with Pretend(faulty), pytest.raises(InputError, match="2 of 4 checks failed"):
        doctor.doctor(str(DEVICE))
    results = [row[-1] for row in table(capsys).values()]
    assert results[:2] == ["ok", "ok"]
    assert "no kernel image" in results[2]
    assert "disagrees" in results[3]
