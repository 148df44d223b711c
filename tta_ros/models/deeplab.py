"""DeepLabV3 through torchvision, and DeepLabV3+ through segmentation-models-pytorch."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tta_ros.errors import ModelError
from tta_ros.models.body import Body
from tta_ros.models.card import Card
from tta_ros.models.weights import Weights, load_strictly

_RESNETS = {(2, False): 18, (6, False): 34, (6, True): 50, (23, True): 101, (36, True): 152}


class DeepLabV3(Body):
    classifier_name = "classifier.4"

    def __init__(self, weights: Weights) -> None:
        from torchvision.models import get_model

        super().__init__()
        if "classifier.4.weight" not in weights:
            raise ModelError("the weights do not fit the model: classifier.4.weight is missing")
        backbone = _resnet(weights, "backbone") if "backbone.conv1.weight" in weights else "mobilenet_v3_large"
        classes = len(weights["classifier.4.weight"])
        self.model = get_model(f"deeplabv3_{backbone}", weights_backbone=None, num_classes=classes, aux_loss=False)
        load_strictly(self.model, {key: value for key, value in weights.items() if not key.startswith("aux_")})

    def forward(self, image: Tensor) -> Tensor:
        return self.model.classifier(self.model.backbone(image)["out"])


class SmpModel(Body):
    classifier_name = "segmentation_head.0"

    def __init__(self, config: dict[str, Any], weights: Weights | None = None) -> None:
        """Without `weights` they are random."""
        import segmentation_models_pytorch as smp

        super().__init__()
        options = {key: value for key, value in config.items() if not key.startswith("_")}
        options.update(encoder_weights=None, activation=None)
        try:
            self.model = smp.create_model(config["_model_class"], **options)
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"segmentation-models-pytorch cannot build this model: {str(error)[:200]}") from error
        self._config, self.card = config, Card(multiple=self.model.encoder.output_stride, align_corners=True)
        if weights is not None:
            load_strictly(self.model, weights)

    def forward(self, image: Tensor) -> Tensor:
        return self.model.segmentation_head[0](self.model.decoder(self.model.encoder(image)))

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        return {**self._config, "classes": len(classes), "encoder_weights": None}

    def take_encoder(self, weights: Weights) -> None:
        """From timm's or torchvision's ImageNet ResNet."""
        load_strictly(self.model.encoder, {key: value for key, value in weights.items() if not key.startswith("fc.")})


def infer_smp_config(weights: Weights) -> dict[str, Any]:
    """The library's defaults stand for what tensors cannot tell: output stride and atrous rates."""
    if "segmentation_head.0.weight" not in weights:
        raise ModelError("the weights do not fit the model: segmentation_head.0.weight is missing")
    classes, channels = weights["segmentation_head.0.weight"].shape[:2]
    return {
        "_model_class": "DeepLabV3Plus",
        "encoder_name": _resnet(weights, "encoder"),
        "classes": classes,
        "decoder_channels": channels,
    }


def _resnet(weights: Weights, prefix: str) -> str:
    blocks = {key.split(".")[2] for key in weights if key.startswith(f"{prefix}.layer3.")}
    depth = _RESNETS.get((len(blocks), f"{prefix}.layer1.0.conv3.weight" in weights))
    if depth is None:
        raise ModelError("the backbone is no standard ResNet: give a folder with its config.json, or an nn.Module")
    return f"resnet{depth}"
