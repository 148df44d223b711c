import ast
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from tta_ros.adaptation.setup import BY_NAME
from tta_ros.config import METHODS, NodeSettings, Settings, parse_names, parse_size, settings_page
from tta_ros.errors import SettingError

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("values", "message"),
    [({"methd": "auto"}, "did you mean 'method'"), ({"method": "tnet"}, "did you mean 'tent'"),
     ({"method": "TENT"}, "did you mean 'tent'"), ({"device": "gpu"}, "cuda"), ({"max_domains": 0}, "from 1 to 64"),
     ({"max_domains": "3"}, "int"), ({"target_rate": float("nan")}, "from 0"), ({"input_size": (8, 8)}, "from 32")],
)  # fmt: skip
def test_a_bad_setting_names_the_way_out(values, message):
    with pytest.raises(SettingError, match=message):
        Settings.of(values)


@given(st.integers(32, 8192), st.integers(32, 8192), st.sampled_from(["{}x{}", " {} X {} ", "{}×{}"]))
def test_sizes_as_people_type_them(width, height, form):
    assert parse_size(form.format(width, height)) == (width, height)


@given(st.dictionaries(st.integers(0, 999), st.from_regex(r"\w([\w =]*\w)?", fullmatch=True)))
def test_names_read_back(names):
    assert parse_names(", ".join(f"{id_} = {name}" for id_, name in names.items())) == names


@given(st.text("0123456789x=, a", max_size=12))
def test_any_text_parses_or_is_a_setting_error(text):
    for parse, kinds in ((parse_size, tuple | None), (parse_names, dict)):
        try:
            parsed = parse(text)
        except SettingError:
            continue
        assert isinstance(parsed, kinds)


def test_parameter_files_are_valid_and_the_default_one_holds_the_defaults():
    def read(path):
        return YAML(typ="safe").load(path)["/**"]["ros__parameters"]

    assert read(ROOT / "config/default.yaml").items() <= (asdict(Settings()) | asdict(NodeSettings())).items()
    assert [Settings.of(read(path)).input_size for path in ROOT.glob("config/acdc*")] == ["960x540"] * 2


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_page(), "run `make docs`"
    assert tuple(BY_NAME) == METHODS


def test_imports_run_one_way_and_only_the_ros_package_knows_ros():
    layers = [
        {"errors", "classes", "progress", "tables"}, {"config", "files"}, {"storage", "frames"}, {"models"},
        {"domains"}, {"inference"}, {"teacher"}, {"methods"}, {"adaptation"}, {"quality"}, {"cameras"},
        {"segmenter", "calibration"}, {"offline", "export", "state_file", "run_folder"}, {"ros"}, {"evaluation"},
        {"training"}, {"cli"},
    ]  # fmt: skip
    rank = {name: index for index, names in enumerate(layers) for name in names}
    for path in (ROOT / "tta_ros").rglob("[!_]*.py"):
        own = path.relative_to(ROOT / "tta_ros").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                parts = getattr(node, "module", node.names[0].name).split(".")
                assert own == "ros" or not (parts[0] == "rclpy" or parts[0].endswith("_msgs")), path
                assert parts[0] != "tta_ros" or len(parts) == 1 or rank[parts[1]] <= rank[own], path
