"""Recordings as power cuts and bad sectors leave them. Each frame's pixels tell which one it is."""

import shutil
import sqlite3
import struct
from contextlib import closing

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from tta_ros.errors import DataError, FrameError
from tta_ros.frames.bags import RAW
from tta_ros.frames.sources import open_recording, readable

COUNT = 40
NOISE = np.random.default_rng(0).integers(256, size=(COUNT, 120, 160, 3), dtype=np.uint8)
NOISE[:, 0, 0, 0] = range(COUNT)
KINDS = ["sqlite3", "sqlite3 file", "sqlite3 message", "mcap", "mcap storage", "mcap file", "ros1", "ros1 lz4"]


def record(folder, kind, order=range(COUNT), frames=NOISE, encoding="rgb8"):
    """Returns the file that holds the messages."""
    storage, _, compression = kind.upper().partition(" ")
    old = storage == "ROS1"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    if old:
        folder.mkdir()
        writer = rosbag1.Writer(folder / "drive.bag")
        writer.chunk_threshold = 200_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(folder, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer as bag:
        connection = bag.add_connection("/image", RAW, typestore=store)
        for index in order:
            stamp, rgb = store.types["builtin_interfaces/msg/Time"](index, 0), frames[index]
            header = store.types["std_msgs/msg/Header"](*[index] * old, stamp, "camera")
            message = store.types[RAW](header, *rgb.shape[:2], encoding, 0, rgb[0].nbytes, rgb.ravel().view(np.uint8))
            bag.write(connection, index * 10**9, (store.serialize_ros1 if old else store.serialize_cdr)(message, RAW))
    return max(folder.iterdir(), key=lambda path: path.stat().st_size)


def read(path):
    """The numbers of the frames, and whether any loss was told."""
    recording = open_recording(path)
    numbers = [int(rgb[0, 0, 0]) for rgb in readable(recording.frames)]
    return numbers, bool(recording.losses) or len(numbers) < recording.length


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    return {kind: record(tmp_path_factory.mktemp("bags") / "drive", kind) for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_a_sound_bag_or_its_bare_part_is_read_whole(bags, kind):
    assert read(bags[kind].parent) == read(bags[kind]) == (list(range(COUNT)), False)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_bag_gives_what_came_before_and_says_so(bags, kind, tmp_path):
    content = bags[kind].read_bytes()
    (cut := tmp_path / bags[kind].name).write_bytes(content[: len(content) * 2 // 3])
    numbers, told = read(cut)
    assert told
    assert numbers == list(range(len(numbers)))
    assert len(numbers) >= 22


@pytest.mark.parametrize("kind", ["sqlite3", "mcap", "ros1", "ros1 lz4"])
def test_frames_after_a_hole_are_read(bags, kind, tmp_path):
    content = bytearray(bags[kind].read_bytes())
    content[len(content) // 3 : len(content) // 3 + 100_000] = bytes(100_000)
    (holed := tmp_path / bags[kind].name).write_bytes(content)
    numbers, told = read(holed)
    assert told
    assert (numbers[0], numbers[-1]) == (0, COUNT - 1)
    assert len(numbers) >= 32
    if kind in ("mcap", "ros1"):
        assert np.array_equal(list(readable(open_recording(holed).frames)), NOISE[numbers])


@given(kind=st.sampled_from(KINDS), place=st.integers(0, 9000), junk=st.binary(min_size=1, max_size=40))
def test_any_damage_gives_frames_or_a_data_error(bags, tmp_path_factory, kind, place, junk):
    content = bags[kind].read_bytes()[:300_000]
    path = tmp_path_factory.getbasetemp() / bags[kind].name
    path.write_bytes(content[:place] + junk + content[place + len(junk) :])
    try:
        numbers, told = read(path)
    except DataError:
        return
    assert told
    assert len(numbers) <= 6


@pytest.mark.parametrize("kind", ["ros1", "ros1 lz4"])
def test_a_ros_1_bag_that_is_still_active(bags, kind, tmp_path):
    content = bytearray(bags[kind].read_bytes())
    index = content.index(b"index_pos=") + 10
    del content[struct.unpack_from("<Q", content, index)[0] :]
    content[index : index + 8] = bytes(8)
    size = content.rindex(b"\x09\0\0\0size=") + 9
    content[size : size + 8] = bytes(8)  # the open chunk's two lengths
    (tmp_path / "drive.bag.active").write_bytes(content)
    assert read(tmp_path / "drive.bag.active") == (list(range(COUNT)), True)


def test_parts_play_in_the_order_of_time_and_a_lost_one_is_named(tmp_path):
    (bag := tmp_path / "bag").mkdir()
    for name, order in {"a": [4, 3], "b": [0, 2, 1]}.items():
        record(tmp_path / name, "mcap", order).rename(bag / f"{name}.mcap")
    (bag / "c.mcap").touch()
    (bag / "metadata.yaml").write_text("relative_file_paths:\n" + "".join(f"  - {name}.mcap\n" for name in "abcd"))
    assert read(bag)[0] == [0, 1, 2, 3, 4]
    assert [loss.removeprefix(f"{bag}/")[:6] for loss in open_recording(bag).losses] == ["d.mcap", "c.mcap"]


def test_blank_qos_and_messages_that_only_the_write_ahead_log_holds(bags, tmp_path):
    with closing(sqlite3.connect(shutil.copy(bags["sqlite3"], tmp_path / "live.db3"))) as recorder:
        recorder.executescript(
            "PRAGMA journal_mode = WAL; UPDATE topics SET offered_qos_profiles = ' ';"
            "INSERT INTO messages SELECT 99, topic_id, 1e12, data FROM messages WHERE id = 8"
        )
        for suffix in ("", "-wal"):
            shutil.copy(tmp_path / f"live.db3{suffix}", tmp_path / f"left.db3{suffix}")
    assert read(tmp_path / "left.db3") == ([*range(COUNT), 7], False)


def test_a_12_bit_bag_that_begins_in_the_dark(tmp_path):
    scenes = np.stack([NOISE[0] // 20, NOISE[1]])
    bag = record(tmp_path / "bag", "mcap", [0, 1], (scenes * (4095 / 255)).round().astype(np.uint16), "rgb16")
    assert np.array_equal(list(readable(open_recording(bag).frames)), scenes)


def film(path, **options):
    """Frame n has a corner of grey 4n."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream("libx264", 30, {"g": "10"})
        stream.codec_context.width, stream.codec_context.height = 160, 120
        for index in range(60):
            rgb = NOISE[index % COUNT] // 3
            rgb[:32, :32] = 4 * index
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode())
    return path


def corners(recording):
    frames = ((frame, frame.try_read()) for frame in recording.frames)
    return {int(f.name): round(rgb[4:28, 4:28].mean() / 4) for f, rgb in frames if not isinstance(rgb, FrameError)}


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts", "a.h264"])
def test_a_sound_video_is_counted_even_if_it_states_no_count(tmp_path, name):
    recording = open_recording(film(tmp_path / name))
    assert (recording.length, recording.losses) == (60, [])
    assert corners(recording) == {index: index for index in range(60)}
    assert list(corners(open_recording(tmp_path / name).spread(3))) == [0, 20, 40]


def test_a_hole_in_a_video_costs_its_own_frames_and_the_rest_keep_their_numbers(tmp_path):
    content = bytearray(film(path := tmp_path / "a.mp4").read_bytes())
    content[len(content) // 4 : len(content) // 4 + 20_000] = bytes(20_000)
    path.write_bytes(content)
    found = corners(recording := open_recording(path))
    assert 50 < len(found) < recording.length == 60
    assert all(found[index] == index for index in range(30, 60))


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"}), ("a.avi", {})])
def test_a_cut_video_says_so(tmp_path, name, options):
    content = film(path := tmp_path / name, **options).read_bytes()
    path.write_bytes(content[: len(content) // 2])
    assert len(corners(recording := open_recording(path))) > 20
    assert "cut short" in recording.losses[0]
