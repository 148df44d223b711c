import os
import subprocess
import sys
from datetime import datetime, timedelta

import pytest
from helpers import frames, tiny_segmenter
from hypothesis import given
from hypothesis import strategies as st

from tta_ros.errors import StateError
from tta_ros.state_file import RECENT, InUse, StateFile

NOON = datetime.now().replace(hour=12, minute=0, second=0, microsecond=0)


@pytest.fixture(scope="module")
def named():
    """A snapshot whose one domain has this name."""
    segmenter = tiny_segmenter("norm")
    segmenter(frames("clear", 1)[0])

    def snapshot(name):
        segmenter.rename({0: name})
        return segmenter.snapshot()

    return snapshot


def name_in(path):
    segmenter = tiny_segmenter("norm")
    segmenter.load(path)
    return segmenter.domains[0]


def save(kept, snapshot, when):
    kept.write(snapshot)
    os.utime(kept.path, (when.timestamp(),) * 2)


def test_one_writer_by_whatever_path_and_the_lock_dies_with_its_process(named, cli, tmp_path):
    (link := tmp_path / "link").symlink_to(path := tmp_path / "state")
    with StateFile(path) as kept:
        kept.write(named("yard"))
    hold = "import sys, tta_ros.state_file as s; (kept := s.StateFile(sys.argv[1])).lock(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InUse):
            StateFile(link).write(named("lost"))
        assert "domain_names" in cli("state", link, "--rename", "0=lost", status=1)
        assert "in use" in cli("state", path, "--restore", "yesterday", status=1)
        assert "yard" in cli("state", path)
        holder.kill()
    cli("state", link, "--rename", "0=depot")
    assert (link.is_symlink(), name_in(path)) == (True, "depot")


def test_going_back_to_yesterday_and_forward_again(named, cli, tmp_path):
    with StateFile(path := tmp_path / "state") as kept:
        for name, hours in (("older", 48), ("morning", 27), ("evening", 18)):
            save(kept, named(name), NOON - timedelta(hours=hours))
        for _ in range(2 * RECENT):
            kept.write(named("today"))
    assert "evening" in cli("state", path, "--restore", "yesterday")
    assert name_in(path) == "evening"
    today = kept.history()[-1]
    assert "older" in cli("state", path, "--restore", (NOON - timedelta(days=2)).date())
    assert "today" in cli("state", path, "--restore", today)
    assert today in cli("state", path, "--restore", "1999", status=1)
    assert name_in(path) == "today"


def test_a_damaged_file_can_be_restored_and_is_kept_too(named, cli, tmp_path):
    with StateFile(path := tmp_path / "state") as kept:
        save(kept, named("good"), NOON - timedelta(days=1))
        kept.write(named("new"))
    path.write_text("damaged")
    assert kept.history()[0] in cli("state", path, status=1)
    assert "good" in cli("state", path, "--restore", "yesterday")
    assert max(kept.folder.iterdir()).read_text() == "damaged"


def test_a_state_that_another_program_wrote_is_kept_and_our_own_saves_are_thinned(named, tmp_path):
    with StateFile(tmp_path / "state") as kept:
        for _ in range(5):
            kept.write(named("ours"))
        assert len(kept.history()) <= 1  # the hour may just have turned
        named("theirs").write(kept.path)
        os.utime(kept.path, (kept.path.stat().st_mtime + 1,) * 2)
        kept.write(named("ours"))
    assert name_in(max(kept.folder.iterdir())) == "theirs"


def test_a_history_that_cannot_be_written_does_not_cost_the_save(named, tmp_path, caplog):
    with StateFile(tmp_path / "state") as kept:
        kept.folder.write_text("in the way")
        save(kept, named("old"), NOON - timedelta(days=1))
        kept.write(named("new"))
    assert (name_in(kept.path), "Cannot keep the history" in caplog.text) == ("new", True)


def test_a_mistyped_path_leaves_nothing_behind(cli, tmp_path):
    assert "no state file" in cli("state", tmp_path / "no/state", "--rename", "0=a", status=1)
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    with pytest.raises(StateError, match="cannot write"):
        StateFile(tmp_path / "file/state").lock()


@given(hours=st.sets(st.integers(24, 300), min_size=1, max_size=14), days=st.integers(0, 3))
def test_the_history_is_bounded_and_holds_the_last_state_of_each_recent_day(tmp_path_factory, hours, days):
    kept = StateFile(tmp_path_factory.mktemp("history") / "state", days)
    times = [NOON - timedelta(hours=hour) for hour in sorted(hours, reverse=True)]
    for when in times:
        kept.path.write_text(str(when))
        os.utime(kept.path, (when.timestamp(),) * 2)
        kept.archive()
    held = {path.read_text() for path in kept.folder.glob("*")}
    wanted = list({when.date(): str(when) for when in times}.values())[-days - 1 :] if days else []
    assert held >= set(wanted)
    assert len(held) <= (days + RECENT if days else 0)
