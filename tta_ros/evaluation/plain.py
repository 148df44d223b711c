"""The yardsticks for speed, as one would write them: eager float32 PyTorch, and the frozen network in other engines."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from tta_ros.config import Settings, parse_size
from tta_ros.export import export_onnx, open_domain
from tta_ros.inference import onnxruntime, openvino
from tta_ros.inference.device import choose_device, place_network
from tta_ros.methods.losses import entropy
from tta_ros.models.card import Card, Size
from tta_ros.models.loading import read_model
from tta_ros.models.network import Network, logits_of
from tta_ros.segmenter import Segmenter


def plain_version(settings: Settings, engine: str, camera: Size) -> "Plain | Frozen | Segmenter":
    """Other methods than frozen and TENT are timed against themselves, in eager float32."""
    if engine != "plain":
        return Frozen(settings, engine, camera)
    if settings.method in ("frozen", "tent"):
        return Plain(settings)
    return Segmenter(**asdict(replace(settings, precision="float32", backend="torch", graphs=False, compile="off")))


class Plain:
    """The library's own model, frozen or with TENT."""

    def __init__(self, settings: Settings) -> None:
        body, self._card, _ = read_model(settings.model)
        self.device, self._input_size = choose_device(settings.device), parse_size(settings.input_size)
        self._model = body.get_submodule("model").to(self.device).eval().requires_grad_(False)
        self._learns = settings.method == "tent"
        self.steps = 0
        if self._learns:
            norms = [layer for layer in self._model.modules() if isinstance(layer, nn.BatchNorm2d | nn.LayerNorm)]
            for norm in norms:
                norm.requires_grad_(True)
                norm.register_forward_pre_hook(_use_frame_statistics)
            self._optimiser = torch.optim.Adam([p for norm in norms for p in norm.parameters()], 1e-4)

    def predict(self, rgb: np.ndarray, camera: str = "", stamp: float = 0.0) -> np.ndarray:
        size = (rgb.shape[1], rgb.shape[0])
        input_size = self._card.fit(size, self._input_size)
        self._logits = logits_of(self._model(_prepared(rgb, input_size, self._card, self.device).contiguous()))
        mask = F.interpolate(self._logits.detach(), input_size[::-1], mode="bilinear").max(1).indices[0]
        return cv2.resize(mask.byte().cpu().numpy(), size, interpolation=cv2.INTER_NEAREST)

    def learn(self) -> None:
        if self._learns:
            entropy(self._logits).mean().backward()
            self._optimiser.step()
            self._optimiser.zero_grad()
            self.steps += 1


class Frozen:
    """On the CPU. Each engine gets the network at its fastest, so that the comparison does not flatter us."""

    device, steps = torch.device("cpu"), 0

    def __init__(self, settings: Settings, engine: str, camera: Size) -> None:
        network, _ = place_network(settings.model, replace(settings, device="cpu"))
        self._card, self._input_size = network.card, network.card.fit(camera, parse_size(settings.input_size))
        self._mask_of = (
            _in_openvino(network, self._input_size)
            if engine == "openvino"
            else _in_onnxruntime(settings, self._input_size)
        )

    def predict(self, rgb: np.ndarray, camera: str = "", stamp: float = 0.0) -> np.ndarray:
        mask = self._mask_of(_prepared(rgb, self._input_size, self._card, self.device))
        return cv2.resize(mask.astype(np.uint8), (rgb.shape[1], rgb.shape[0]), interpolation=cv2.INTER_NEAREST)

    def learn(self) -> None:
        pass


def _in_openvino(network: Network, size: Size) -> Callable[[torch.Tensor], np.ndarray]:
    compiled = openvino.compile_for(network, Network.__call__, [torch.zeros(1, 3, *size[::-1])])

    def mask_of(image: torch.Tensor) -> np.ndarray:
        logits = compiled(image).contiguous(memory_format=torch.channels_last)
        return network.upsample(logits, size[::-1]).max(1).indices[0].numpy()

    return mask_of


def _in_onnxruntime(settings: Settings, size: Size) -> Callable[[torch.Tensor], np.ndarray]:
    """The file that `tta-ros export` writes, in float32."""
    library = onnxruntime.library()
    options = library.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as scratch:
        export_onnx(*open_domain(settings, None, None), size, path := Path(scratch, "frozen.onnx"))
        session = library.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return lambda image: session.run(["mask"], {"image": image.contiguous().numpy()})[0][0]


def _prepared(rgb: np.ndarray, size: Size, card: Card, device: torch.device) -> torch.Tensor:
    pixels = torch.from_numpy(cv2.resize(rgb, size)).to(device) / 255
    return ((pixels - pixels.new_tensor(card.mean)) / pixels.new_tensor(card.std))[None].permute(0, 3, 1, 2)


def _use_frame_statistics(norm: nn.Module, inputs: tuple[torch.Tensor]) -> None:
    norm.train(inputs[0].shape[2:].numel() > 1)
