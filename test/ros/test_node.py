"""The real node, in its own process, over real DDS on loopback."""

import itertools
import re
import signal
import time
import weakref
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from cameras import BAYER, EXACT, GREY, YUV, file_bytes, raw_fields
from diagnostic_msgs.msg import DiagnosticArray
from helpers import frames
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.msg import Parameter as ParameterMessage
from rcl_interfaces.msg import ParameterValue
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header, String
from std_srvs.srv import SetBool, Trigger

from tta_ros import Segmenter
from tta_ros.frames.bags import BagReader
from tta_ros.frames.encodings import decode_message
from tta_ros.ros import qos, shared_memory
from tta_ros.ros.arguments import SPECS
from tta_ros.ros.client import Client, node_process
from tta_ros.ros.health import ERROR, OK, WARN
from tta_ros.ros.inputs import CameraInput
from tta_ros.ros.launching import READY
from tta_ros.ros.messages import image_message
from tta_ros.ros.node import SegmentationNode

CLEAR, NIGHT = frames("clear"), frames("night")
NAMESPACES = (f"/car{number}" for number in itertools.count())
FAULTY = """
import time
from tta_ros.methods.base import Method
from tta_ros.ros import main, memory

main.GRACE, close = 0.1, memory.Memory.close
memory.Memory.close = lambda self: (time.sleep(0.5), close(self))
memory.Memory.save_if_due = lambda *_: 1 / 0

class Faulty(Method):
    pass
"""


class Rig(Client):
    def __init__(self, namespace, process, log, **options):
        super().__init__(namespace, process, **options)
        self.namespace, self.process, self.log = namespace, process, log

    def call(self, kind, name, **fields):
        service = self.node.create_client(kind, f"segmentation/{name}")
        self.wait(service.service_is_ready)
        self.wait(lambda: self.node.count_publishers(f"{self.namespace}/segmentation/transition_event"))
        future = service.call_async(kind.Request(**fields))
        self.wait(future.done)
        return future.result()

    def set(self, name, value):
        message = Parameter(name, value=value).to_parameter_msg()
        return self.call(SetParameters, "set_parameters", parameters=[message]).results[0]

    def change_state(self, label):
        return self.call(ChangeState, "change_state", transition=Transition(label=label)).success

    def status(self, part, condition=lambda status: True):
        """The next diagnostic status of this part that meets the condition, as a dict."""
        inbox = self.listen(DiagnosticArray, "/diagnostics")

        def found():
            for status in (status for message in inbox for status in message.status):
                flat = {"level": status.level, "text": status.message, **{v.key: v.value for v in status.values}}
                if status.name == f"{self.namespace[1:]}/segmentation{part and ': '}{part}" and condition(flat):
                    return flat

        return self.wait(found, 60)

    def end(self, *signals):
        for number in signals:
            self.process.send_signal(number)
            time.sleep(0.05)
        assert self.process.wait(10) == 0
        assert "Traceback" not in self.log.read_text()


@contextmanager
def running(folder, *arguments, client=None, **parameters):
    namespace = next(NAMESPACES)
    log = folder / f"{namespace[1:]}.log"
    with (
        log.open("w") as file,
        node_process("-r", f"__ns:={namespace}", *arguments, log=file, **parameters) as process,
        Rig(namespace, process, log, **client or {}) as rig,
    ):
        yield rig


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running(tmp_path_factory.mktemp("node"), device="cpu", stale_after=1, modle="x") as rig:
        rig.connect()
        yield rig


@pytest.fixture
def rig(shared):
    shared.segment(CLEAR[0])
    assert shared.call(Trigger, "reset").success
    return shared


def test_a_bag_goes_through_and_every_answer_carries_its_frames_header(rig, cli, dataset, tmp_path):
    cli("bag", dataset, tmp_path / "bag")
    frozen, names, unchanged = Segmenter(method="frozen", device="cpu"), [], []
    steps = int(rig.status("adaptation")["steps"])
    for recorded in BagReader(tmp_path / "bag"):
        header, rgb = Header(frame_id=recorded.header.frame_id), decode_message(recorded)
        header.stamp.sec, header.stamp.nanosec = recorded.header.stamp.sec, recorded.header.stamp.nanosec
        mask, domain = rig.exchange(image_message(rgb, header))
        assert mask.header == domain.header == header
        assert (mask.encoding, mask.step, mask.height) == ("mono8", 160, 96)
        unchanged.append(np.mean(np.array(mask.data) == frozen(rgb).mask.ravel()))
        assert [pair.key for pair in domain.status[0].values] == ["id", "name", "distance", "condition"]
        names.append(domain.status[0].values[1].value)
    assert unchanged[0] > 0.99
    assert names == ["clear"] * 13 + ["fog"] * 11
    status = rig.status("adaptation", lambda status: int(status["steps"]) > steps)
    assert status["backend"] == ("openvino" if find_spec("openvino") else "eager")
    assert status["teacher"].startswith("none: ")
    latched = rig.listen(String, "segmentation/domain_name", qos.LATCHED)
    assert rig.wait(lambda: latched)[0].data == "fog"


def test_each_frame_is_graded_and_only_a_live_cameras_old_stamps_are_late(rig):
    def grade(pictures, age=0.0):
        for rgb in pictures:
            rig.exchange(frame := image_message(rgb, rig.header(time.time() - age)))
        (status,) = next(message for message in rig.grades if message.header == frame.header).status
        assert [pair.key for pair in status.values] == ["status", "reason", "expected_error"]
        return status.level, status.values[0].value, status.values[1].value

    assert grade(CLEAR[:8], age=10**7) == (OK, "ok", "")
    assert grade(CLEAR[:4], age=10) == (WARN, "degraded", "late")
    assert grade([np.full_like(CLEAR[0], 255)]) == (ERROR, "unusable", "dazzled")
    assert rig.status("camera", lambda status: "unusable: dazzled" in status["text"])["status"] == "unusable"


def test_the_real_teacher_joins_a_running_node(dinov2, tmp_path):
    with running(tmp_path, teacher=dinov2, input_size="160x96", teacher_size="224x126") as rig:
        rig.connect()
        rig.status("adaptation", lambda status: status["teacher"] == "on")
        for second, rgb in enumerate(NIGHT[:4], 1):
            rig.segment(rgb, second)
        assert 0 < float(rig.status("camera", lambda status: status["served"] == "4")["expected_error"]) < 1
        assert rig.status("adaptation", lambda status: int(status["steps"]) > 1)["adaptation"] == "on"
        rig.end(signal.SIGINT)


def test_pictures(rig):
    inboxes = {name: rig.listen(Image, f"segmentation/{name}") for name in ("confidence", "overlay", "color_mask")}
    while not all(inboxes.values()):
        rig.segment(CLEAR[0])
    mask, _ = rig.exchange(frame := image_message(CLEAR[0], rig.header()))
    rig.wait(lambda: all(inbox[-1].header == frame.header for inbox in inboxes.values()))
    assert [inbox[-1].encoding for inbox in inboxes.values()] == ["mono8", "rgb8", "rgb8"]
    road = decode_message(mask)[..., 0] == 0
    assert road.any()
    assert (decode_message(inboxes["color_mask"][-1])[road] == (128, 64, 128)).all()


def test_every_encoding_and_a_change_of_size(rig):
    for index, encoding in enumerate(EXACT + BAYER + YUV + GREY):
        rgb = frames("clear", 1, size=(160 + 2 * index, 96))[0]
        mask, _ = rig.exchange(Image(header=rig.header(), **raw_fields(rgb, encoding, padding=6, big_endian=True)))
        assert (mask.height, mask.width) == rgb.shape[:2]


def test_compressed_input(rig):
    camera = rig.node.create_publisher(CompressedImage, "image/compressed", 5)
    for kind in ("jpeg", "png"):
        frame = CompressedImage(header=rig.header(), format=kind, data=file_bytes(CLEAR[0], kind))
        assert rig.exchange(frame, camera)[0].width == 160
    rig.node.destroy_publisher(camera)


def test_bad_frames_are_counted_named_once_and_teach_nothing(rig):
    steps, before = rig.status("adaptation")["steps"], int(rig.status("camera")["bad_frames"])
    for count, fault in enumerate([{"data": b"12"}, {"encoding": "yuv9"}, {"width": 0}, {"height": 10**6}], 1):
        rig.camera.publish(Image(**raw_fields(CLEAR[0], "rgb8") | fault))
        status = rig.status("camera", lambda status, count=count: int(status["bad_frames"]) == before + count)
    assert status["level"] >= WARN
    assert "past the limit" in status["text"]
    assert rig.status("adaptation")["steps"] == steps
    assert rig.log.read_text().count("bad frame: truncated data") == 1
    assert rig.log.read_text().count("bad frame") < 4
    assert rig.segment(CLEAR[0])[0].shape == (96, 160)


def test_the_newest_frame_wins_and_drops_are_counted(rig):
    before = rig.status("camera")
    answers = rig.stream(frames("clear", 1, size=(480, 368)) * 100, rate=1000)  # returns once the last is answered
    after = rig.status("camera")
    received, served, dropped = (int(after[key]) - int(before[key]) for key in ("received", "served", "dropped"))
    assert served + dropped == received
    assert dropped > 0
    assert len(answers) == served


def test_switching_adaptation_and_live_parameters(rig):
    assert rig.call(SetBool, "set_adaptation", data=False).success
    steps = rig.status("adaptation")["steps"]
    rig.segment(NIGHT[0])
    assert rig.status("adaptation", lambda status: status["adaptation"] == "off")["steps"] == steps
    assert rig.set("adapt", True).successful
    assert rig.set("domain_names", "0=yard").successful
    assert rig.segment(NIGHT[1])[1]["name"] == "yard"
    assert rig.status("adaptation", lambda status: status["steps"] != steps)  # learning follows the mask
    assert rig.set("domain_names", "").successful
    assert "clean up" in rig.set("method", "tent").reason
    assert "start-up only" in rig.set("method", "/tmp/mine.py").reason
    assert "from 0 to 1000" in rig.set("target_rate", -1).reason
    assert "state_file" in rig.call(Trigger, "save_state").message
    descriptors = rig.call(DescribeParameters, "describe_parameters", names=list(SPECS)).descriptors
    assert [bool(descriptor.description) for descriptor in descriptors] == [True] * len(SPECS)


def test_no_request_ends_the_node_and_each_is_answered(rig):
    for name in ("adapt", "model"):
        assert "cannot be deleted" in rig.set(name, None).reason
    assert not any(map(rig.change_state, ("configure", "activate", "cleanup", "nonsense")))
    for number in (0, Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ON_CONFIGURE_SUCCESS, 255):
        assert not rig.call(ChangeState, "change_state", transition=Transition(id=number)).success
    typeless = ParameterMessage(name="adapt", value=ParameterValue(type=99))
    assert not any(
        result.successful for result in rig.call(SetParameters, "set_parameters", parameters=[typeless]).results
    )
    assert rig.call(SetBool, "set_adaptation", data=True).success
    assert rig.call(GetState, "get_state").current_state.label == "active"
    assert rig.segment(CLEAR[0])[0].shape == (96, 160)


def test_an_impossible_target_rate_postpones_learning_and_warns(rig):
    assert rig.set("target_rate", 1000).successful
    steps = rig.status("adaptation")["steps"]

    def paced(status):
        rig.camera.publish(image_message(NIGHT[0], rig.header()))
        time.sleep(0.02)
        return status["adaptation"] == "paced"

    assert rig.status("adaptation", paced)["steps"] == steps
    rig.segment(NIGHT[0])
    assert rig.status("camera", lambda status: "target rate" in status["text"])["level"] >= WARN
    assert rig.set("target_rate", 0.0).successful


def test_the_log_and_a_stale_camera(rig):
    assert rig.status("camera", lambda status: status["level"] == ERROR and "no frames arrive" in status["text"])
    log = rig.log.read_text()
    assert log.count("Cityscapes checkpoint") == 1
    assert "'modle': did you mean 'model'" in log
    assert READY in log


def test_a_remapped_best_effort_camera_under_looping_sim_time(tmp_path):
    options = {"client": {"reliable": False}, "use_sim_time": True, "stale_after": 0.5}
    with running(tmp_path, "-r", "image:=lens/raw", **options) as rig:
        text = rig.status("camera", lambda status: "set image:=" in status["text"])["text"]
        assert f"nothing publishes {rig.namespace}/lens/raw or {rig.namespace}/lens/raw/compressed" in text
        assert f"{rig.namespace}/image" in text
        camera = rig.node.create_publisher(Image, "lens/raw", qos.camera(reliable=False))
        clock = rig.node.create_publisher(Clock, "/clock", 1)
        for second in (50, 51, 1, 2):
            header = Header()
            header.stamp.sec = second
            clock.publish(Clock(clock=header.stamp))
            assert rig.exchange(image_message(CLEAR[0], header), camera)[0].header.stamp.sec == second
        rig.end(signal.SIGINT, signal.SIGINT)


def test_a_best_effort_camera_that_starts_late_draws_no_false_warning(capfd):
    with Client(next(NAMESPACES)) as rig:
        lens, log = CameraInput(rig.node, "lens", "raw", print), []
        camera = rig.node.create_publisher(Image, "lens", qos.camera(reliable=False))
        rig.wait(lambda: log.append(capfd.readouterr().err) or "incompatible" in "".join(log))  # the camera's side
        for _ in range(10):
            rig.spin(0.01)
        rig.wait(lambda: lens.follow() or camera.get_subscription_count())
    assert "No messages will be received" not in "".join(log) + capfd.readouterr().err


def test_several_cameras_and_their_memory_across_a_restart(tmp_path, cli):
    options = {"client": {"camera": "front"}, "cameras": ["front", "rear"], "state_file": str(tmp_path / "state")}
    options |= {"rear.image": "boot/lens", "background": False}  # or a late step could change the last mask
    with running(tmp_path, **options) as front, Client(front.namespace, camera="rear") as rear:
        rear.camera = rear.node.create_publisher(Image, "boot/lens", qos.camera(reliable=True))
        front.connect()
        ids = [(front.segment(a)[1]["id"], rear.segment(b)[1]["id"]) for a, b in zip(CLEAR, NIGHT, strict=True)]
        assert set(ids[1:]) == {("0", "1")}
        assert front.call(Trigger, "save_state").success
        (tmp_path / "state").unlink()
        assert front.set("save_period", 0.2).successful
        front.wait((tmp_path / "state").exists)
        assert front.set("save_period", 1000).successful
        assert front.set("domain_names", "1=cellar").successful
        front.call(SetBool, "set_adaptation", data=False)
        last = rear.segment(NIGHT[-1])[0]
        front.end(signal.SIGHUP)
    with running(tmp_path, **options) as front:
        front.connect()
        mask, domain = front.segment(NIGHT[-1])
        assert (domain["id"], domain["name"]) == ("1", "cellar")
        assert np.array_equal(mask, last)
        assert front.call(Trigger, "reset").success
        front.end(signal.SIGTERM)
    assert "No domains" in cli("state", tmp_path / "state")
    assert "cellar" in cli("state", max((tmp_path / "state.history").iterdir()))


def test_a_second_node_spares_the_state_file_and_a_killed_one_loses_neither_it_nor_memory(tmp_path, cli):
    state = tmp_path / "state"
    with running(tmp_path, state_file=str(state), save_period=3600) as first:
        first.connect()
        with running(tmp_path, state_file=str(state)) as second:
            assert first.segment(CLEAR[0])[1]["name"] == "clear"
            first.wait(state.exists)  # a new domain does not wait for the period
            second.connect()
            assert "in use" in second.status("adaptation", lambda status: status["level"] == ERROR)["text"]
            assert "in use" in cli("state", state, "--rename", "0=yard", status=1)
            held = [path.resolve() for path in Path(f"/proc/{first.process.pid}/fd").iterdir()]
            (segment,) = (Path(str(path)[:-3]) for path in held if re.fullmatch(r"fast\w+_[0-9a-f]{16}_el", path.name))
            first.process.kill()
            first.process.wait()
            assert second.segment(NIGHT[0])[0].shape == (96, 160)
            assert not second.call(Trigger, "save_state").success
            second.end(signal.SIGINT)
    assert "yard" in cli("state", state, "--rename", "0=yard")
    with shared_memory.making_room():
        assert not segment.exists()


def test_a_fault_in_a_timer_does_not_end_the_node_and_a_slow_last_save_is_waited_for(tmp_path, cli):
    """A method file runs in the node's process, and so can do the damage."""
    (method := tmp_path / "faulty.py").write_text(FAULTY)
    with running(tmp_path, method=str(method), state_file=str(tmp_path / "state"), domain_names="0=yard") as rig:
        rig.wait(lambda: "Going on after ZeroDivisionError" in rig.log.read_text())
        rig.segment(CLEAR[0])
        rig.end(signal.SIGTERM)
    assert "yard" in cli("state", tmp_path / "state")


def test_the_lifecycle_and_a_damaged_state_file(tmp_path):
    (state := tmp_path / "state").write_text("precious")
    with running(tmp_path, autostart=False, model="gone.pth", state_file=str(state)) as rig:
        assert rig.call(GetState, "get_state").current_state.label == "unconfigured"
        assert not rig.change_state("configure")
        assert "gone.pth" in rig.status("", lambda status: status["level"] == ERROR)["text"]
        for name, value in (("model", "starter"), ("method", "tent")):
            assert rig.set(name, value).successful
        assert [rig.set(*pair).successful for pair in (("cameras", "side"), ("side.image", "/lens"))] == [True, True]
        assert [rig.set(name, "").successful for name in ("cameras", "side.image", "cameras")] == [False, True, True]
        assert all(rig.change_state(label) for label in ("configure", "activate"))
        for rgb in CLEAR:
            rig.segment(rgb)
        status = rig.status("adaptation")
        assert status["level"] == ERROR
        assert "damaged" in status["text"]
        assert not rig.call(Trigger, "save_state").success
        assert rig.change_state("deactivate")
        rig.wait(lambda: not rig.camera.get_subscription_count())
        assert all(rig.change_state(label) for label in ("cleanup", "configure", "activate"))
        assert rig.segment(CLEAR[0])[0].shape == (96, 160)
        assert rig.change_state("shutdown")
        rig.end(signal.SIGINT)
    assert state.read_text() == "precious"


def test_a_failure_to_start_is_one_line_and_status_1(tmp_path):
    with running(tmp_path, device="cuda:63") as rig:
        assert rig.process.wait(120) == 1
        assert "no such GPU" in rig.log.read_text()
        assert "Traceback" not in rig.log.read_text()


def test_a_rollback_and_a_failed_learner_show_in_diagnostics_and_cleanup_frees_the_model():
    """In this process, to reach in and do the damage."""

    def run_out_of_memory(module, inputs, output):
        if output.requires_grad:
            torch.empty(2**60)

    with Rig(next(NAMESPACES), None, None) as rig:
        overrides = [Parameter("method", value="tent")]
        node = SegmentationNode(namespace=rig.namespace, context=rig.node.context, parameter_overrides=overrides)
        rig.node.executor.add_node(node)
        node.trigger_configure()
        node.trigger_activate()
        rig.segment(CLEAR[0])
        with node.engine.worker.paused():
            node.engine.segmenter.adapter.method.state["norm_set"].fill_(torch.nan)
        assert len(np.unique(rig.segment(CLEAR[1])[0])) > 3
        status = rig.status("adaptation", lambda status: status["rollbacks"] == "1")
        assert (status["level"], status["text"]) == (WARN, "rolled back: non-finite values")
        node.engine.segmenter.network.body.register_forward_hook(run_out_of_memory)
        assert all(rig.segment(rgb)[0].shape == (96, 160) for rgb in CLEAR[2:5])
        status = rig.status("adaptation", lambda status: status["adaptation"] == "failed")
        assert (status["level"], "alloc" in status["text"]) == (ERROR, True)
        network = weakref.ref(node.engine.segmenter.network)
        node.trigger_deactivate()
        node.trigger_cleanup()
        assert network() is None
        node.destroy_node()


def test_label_info(rig):
    messages = pytest.importorskip("vision_msgs.msg")
    inbox = rig.listen(messages.LabelInfo, "segmentation/label_info", qos.LATCHED)
    classes = rig.wait(lambda: inbox)[0].class_map
    assert (len(classes), classes[13].class_id, classes[13].class_name) == (19, 13, "car")
