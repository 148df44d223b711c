"""The stages of a frame's way through the device, each with the back ends that the settings allow it."""

import platform
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from tta_ros.config import Settings, parse_size
from tta_ros.domains.style import measure_style
from tta_ros.errors import SettingError
from tta_ros.inference import aoti, graphs, openvino
from tta_ros.inference.parameters import AdaptedParams, adapted_logits
from tta_ros.inference.stage import GRAPHS, Backend, Stage
from tta_ros.inference.winograd import with_winograd
from tta_ros.models.card import Size
from tta_ros.models.network import Network

OPENVINO_IS_FASTER = platform.machine() == "x86_64"


class Predictor:
    """For the camera's thread. With `background`, slow builds leave that thread free, and eager serves meanwhile."""

    def __init__(
        self, network: Network, settings: Settings, *, frame_statistics: bool = False, background: bool = False
    ) -> None:
        self.network, self.device = network, network.source.device
        self._chosen_size = parse_size(settings.input_size)
        on_gpu, logits = graphs.possible_on(self.device), partial(adapted_logits, frame_statistics=frame_statistics)
        self.graphs = [Backend(GRAPHS, captured=True)] if on_gpu and settings.graphs else []
        self.batches = on_gpu and not frame_statistics  # one frame already fills a CPU's cores
        for_style, for_network = list(self.graphs), list(self.graphs)
        self.fastest_network = network  # the same function, for eager passes that no back end can serve
        if _wants_openvino(settings, self.device):
            if network.precision == torch.float32:  # 16 bits would round its transforms too coarsely
                self.fastest_network = with_winograd(network)
            for backends, function in ((for_style, measure_style), (for_network, logits)):
                build = partial(openvino.compile_for, self.fastest_network, function)
                backends.append(Backend("openvino", build, background=background))
        if settings.compile == "on":
            build = partial(aoti.compile_for, network, settings, frame_statistics)
            for_network.append(Backend("aotinductor", build, bool(self.graphs), background=True))
        self.style = Stage("style", partial(measure_style, network), for_style)
        self.logits = Stage("network", partial(logits, network), for_network)

    def __call__(self, images: Tensor, params: AdaptedParams, *, real: bool = True) -> Tensor:
        return self.logits(images, *params.tensors, real=real)

    def input_size(self, camera: Size) -> Size:
        return self.network.card.fit(camera, self._chosen_size)

    def upload(self, rgb: np.ndarray) -> Tensor:
        """The network's input."""
        frame = torch.from_numpy(np.require(rgb, requirements=["C", "W"]))
        if self.device.type == "cuda":  # PyTorch recycles pinned buffers, each once its copy has ended
            frame = frame.pin_memory().to(self.device, non_blocking=True)
        image = self.network.preprocess(frame, self.input_size((rgb.shape[1], rgb.shape[0])))
        return image.contiguous(memory_format=torch.channels_last)


def _wants_openvino(settings: Settings, device: torch.device) -> bool:
    possible = device.type == "cpu" and find_spec("openvino") is not None
    if settings.backend == "openvino" and not possible:
        raise SettingError("backend 'openvino' needs device 'cpu', and the library: pip install openvino")
    by_default = possible and OPENVINO_IS_FASTER and settings.compile != "on"
    return settings.backend == "openvino" or (settings.backend == "auto" and by_default)
