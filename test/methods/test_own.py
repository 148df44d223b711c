import re
from pathlib import Path

import pytest
from helpers import frames, tiny_segmenter

from tta_ros.config import Settings
from tta_ros.errors import SettingError
from tta_ros.export import open_domain

PAGE = Path(__file__).parents[2] / "docs/own-method.md"


@pytest.fixture
def example(tmp_path):
    (path := tmp_path / "anchored.py").write_text(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1])
    return path


def test_the_documented_method_learns_for_each_domain_and_its_state_moves_with_its_file(example, tmp_path):
    segmenter = tiny_segmenter(example)
    for rgb in frames("night", 5) + frames("fog", 5):
        segmenter(rgb)
    learned = segmenter.adapter.method.state["norm_set"]
    assert not learned.equal(segmenter.network.source)
    segmenter.save(tmp_path / "state")
    assert len(segmenter.adapter.method.bank.rows) == 2
    (tmp_path / "moved").mkdir()
    restarted = tiny_segmenter(example.rename(tmp_path / "moved/anchored.py"))
    restarted.load(tmp_path / "state")
    restarted.predict(rgb)
    assert restarted.adapter.method.state["norm_set"].equal(learned)


def test_it_is_compared_like_any_other(cli, example, dataset):
    assert str(example) in cli("eval", dataset, "--method", example, "--stride", 4)


def test_a_state_file_cannot_make_export_run_a_file(example, tmp_path):
    tiny_segmenter(example).save(tmp_path / "state")
    with pytest.raises(SettingError, match="not exported"):
        open_domain(Settings(), tmp_path / "state", None)


def test_a_file_without_a_method(tmp_path):
    with pytest.raises(SettingError, match="no method file"):
        tiny_segmenter(tmp_path / "mine.py")
    (tmp_path / "mine.py").write_text("from tta_ros.methods.tent import Tent")
    with pytest.raises(SettingError, match=r"one subclass .* not 0"):
        tiny_segmenter(tmp_path / "mine.py")
