"""What both families share: settings that tensors cannot tell, a card, and mmcv's blocks."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from tta_ros.errors import ModelError, unknown
from tta_ros.models.body import Body
from tta_ros.models.card import Card, with_keys
from tta_ros.models.checkpoint import Checkpoint
from tta_ros.models.mmseg.record import card_keys, config_of, section
from tta_ros.models.weights import load_strictly, shape_of, without


class MmsegModel(Body):
    classifier_names = ("decode_head.conv_seg",)

    def __init__(self, checkpoint: Checkpoint, architecture: dict[str, Any]) -> None:
        """Each setting comes from the card's `architecture`, else the checkpoint's config, else the published ones."""
        super().__init__()
        recorded, self._settings = section(config_of(checkpoint.meta), "model"), self.published(checkpoint.name)
        for key in architecture.keys() - self._settings.keys():
            raise ModelError(f"'architecture' in the card: {unknown('key', key, self._settings)}")
        for part, settings in self._settings.items():
            for key in section(architecture, part).keys() - settings.keys():
                raise ModelError(f"'{part}' in the card: {unknown('key', key, settings)}")
            stated = section(recorded, part) | section(architecture, part)
            settings.update({key: stated[key] for key in settings if key in stated})
        classes = shape_of(checkpoint.weights, "decode_head.conv_seg.weight")[0]
        try:
            self.model = nn.Sequential(OrderedDict(self.parts(checkpoint, classes, **self._settings)))
        except (TypeError, ValueError, LookupError, AssertionError) as error:
            raise ModelError(f"no model can be built with {self._settings}: {error}") from error
        load_strictly(self.model, without(checkpoint.weights, "auxiliary_head."))
        card = Card(align_corners=bool(self._settings["decode_head"]["align_corners"]))
        self.card = with_keys(card, card_keys(checkpoint.meta, classes), checkpoint.name)

    def published(self, file_name: str) -> dict[str, dict[str, Any]]:
        """The settings of the Cityscapes configs, for `backbone` and `decode_head`."""
        raise NotImplementedError

    def parts(
        self, checkpoint: Checkpoint, classes: int, backbone: dict[str, Any], decode_head: dict[str, Any]
    ) -> dict[str, nn.Module]:
        raise NotImplementedError

    def forward(self, image: Tensor) -> Tensor:
        return self.model(image)

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"architecture": self._settings}


def conv_block(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, 1, dilation * (kernel // 2), dilation, groups, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, bn=nn.BatchNorm2d(outputs), activate=nn.ReLU(inplace=True)))
