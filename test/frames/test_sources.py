import numpy as np
import pytest
from cameras import file_bytes
from helpers import frames
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from tta_ros.errors import DataError
from tta_ros.frames.bags import RAW, write_bag
from tta_ros.frames.sources import open_recording
from tta_ros.frames.videos import VideoWriter

FRAMES = frames("clear", 3)


def pixels(path, **options):
    return [frame.read() for frame in open_recording(path, **options).frames]


def record(path, topics):
    """A ROS 1 bag or an MCAP one, with the given encoding on each topic."""
    old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_JAZZY)
    writer = rosbag1.Writer(path) if old else rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin.MCAP)
    with writer as bag:
        for topic, encoding in topics.items():
            connection = bag.add_connection(topic, RAW, typestore=store)
            for index, rgb in enumerate(FRAMES):
                stamp = store.types["builtin_interfaces/msg/Time"](index, 7)
                header = store.types["std_msgs/msg/Header"](*[index] * old, stamp, "camera")
                message = store.types[RAW](header, *rgb.shape[:2], encoding, 0, rgb.shape[1] * 3, rgb.ravel())
                bag.write(
                    connection, index * 10**9, (store.serialize_ros1 if old else store.serialize_cdr)(message, RAW)
                )
    return path


def test_a_folder_as_people_have_it(tmp_path):
    for name in ("frame 10.PNG", "frame 2.png", "frame 1é.JPG", "._frame 2.png", ".DS_Store", "Thumbs.db", "a.txt"):
        (tmp_path / name).write_bytes(file_bytes(FRAMES[0], "PNG"))
    assert [frame.name for frame in open_recording(tmp_path).frames] == ["frame 1é", "frame 2", "frame 10"]


def test_frames_of_one_name_stay_apart(tmp_path):
    for name in ("a/1.png", "a/1.jpg", "b/1.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(file_bytes(FRAMES[0], "PNG"))
    assert len({frame.name for frame in open_recording(tmp_path).frames}) == 3


def test_a_video(tmp_path):
    video = VideoWriter(tmp_path / "é drive.mp4", 5)
    for rgb in FRAMES:
        video.write(rgb)
    video.close()
    recording = open_recording(tmp_path / "é drive.mp4")
    assert (recording.length, recording.rate) == (3, 5)
    assert np.abs(np.array([frame.read() for frame in recording.frames], int) - FRAMES).mean() < 8


@pytest.mark.parametrize("codec", ["raw", "png"])
def test_our_own_bags_read_back_even_without_metadata(tmp_path, codec):
    write_bag(tmp_path / "bag", FRAMES, "/image", 10, codec)
    assert "version: 8" in (tmp_path / "bag/metadata.yaml").read_text()
    assert np.array_equal(pixels(tmp_path / "bag"), FRAMES)
    (tmp_path / "bag/metadata.yaml").unlink()
    assert np.array_equal(pixels(tmp_path / "bag"), FRAMES)


@pytest.mark.parametrize("name", ["old.bag", "mcap"])
def test_topics(tmp_path, name):
    one = record(tmp_path / name, {"/colour": "rgb8", "/range": "16UC1"})
    assert np.array_equal(pixels(one), FRAMES)
    assert [frame.stamp_ns for frame in open_recording(one).frames] == [7, 10**9 + 7, 2 * 10**9 + 7]
    with pytest.raises(DataError, match="/range is a depth topic"):
        open_recording(one, "/range")
    two = record(tmp_path / f"two_{name}", {"/left": "rgb8", "/right": "bgr8"})
    assert np.array_equal(pixels(two, topic="right"), np.array(FRAMES)[..., ::-1])
    with pytest.raises(DataError, match="--topic: /left, /right"):
        open_recording(two)
    with pytest.raises(DataError, match="did you mean '/right'"):
        open_recording(two, "/rihgt")


def test_what_is_no_recording(tmp_path):
    with pytest.raises(DataError, match="no images"):
        open_recording(tmp_path)
    with pytest.raises(DataError, match="does not exist"):
        open_recording(tmp_path / "gone")
    (tmp_path / "notes.pdf").write_text("hello")
    with pytest.raises(DataError, match="not an image, a bag or a video"):
        open_recording(tmp_path / "notes.pdf")


def test_a_bag_under_any_name(tmp_path):
    (folder := tmp_path / "why?#1 100%41").mkdir()
    write_bag(folder / "a?b", FRAMES, "/image", 10)
    assert np.array_equal(pixels(folder / "a?b"), FRAMES)
    assert list(tmp_path.iterdir()) == [folder]
