import json
import shutil

import pytest
from helpers import Oracle, street

from tta_ros.adaptation.auto import voting
from tta_ros.frames.folders import write_png

SHOTS = street("clear", 3) + street("fog", 6)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(voting, "load_teacher", lambda *_: Oracle(SHOTS))
    for index, shot in enumerate(SHOTS):
        write_png(tmp_path / "drive/images" / f"<i>{index}.png", shot.rgb)
        write_png(tmp_path / "drive/labels" / f"<i>{index}.png", shot.label)
    return tmp_path / "drive"


def test_eval_gives_the_teachers_part_in_four_rows(cli, folder, tmp_path):
    output = cli("eval", folder, "--json", tmp_path / "r.json")
    results = json.loads((tmp_path / "r.json").read_text())["results"]
    parts = results["auto"]["parts"]
    assert results["frozen"]["miou"] < parts["network"]["miou"] < results["auto"]["miou"]
    assert parts["teacher"]["miou"] > parts["network"]["miou"] + 10
    assert all(row in output for row in ("the adapted network alone", "the teacher alone", "the mask"))


def test_without_labels_it_estimates_and_says_what_to_label(cli, folder, tmp_path):
    shutil.rmtree(folder / "labels")
    assert "estimates" in cli("eval", folder, "--json", tmp_path / "r.json")
    results, page = json.loads((tmp_path / "r.json").read_text())["results"], (tmp_path / "r.html").read_text()
    fog = results["by_condition"]["fog"]
    assert fog["agreement_after"] > fog["agreement_before"] + 1
    assert (results["frames"][0]["changed"], fog["changed"] > 0.05) == (0, True)
    worst = max(results["frames"], key=lambda frame: frame["expected_error"])
    assert results["worth_labelling"][0] == worst["frame"]
    assert "&lt;i&gt;" in page
    assert "<i>" not in page
    assert "played once" in cli("eval", folder, "--rounds", 2, status=1)
