"""The architectures of segmentation-models-pytorch."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from tta_ros.errors import ModelError
from tta_ros.models.body import Body
from tta_ros.models.card import Card
from tta_ros.models.weights import Weights, has, load_strictly, resnet_name, shape_of, without

_CLASSIFIERS = ("segmentation_head.0", "segmentation_head.head.4")  # the second is DPT's


class SmpModel(Body):
    def __init__(self, config: dict[str, Any], weights: Weights | None = None) -> None:
        """Without `weights` they are random."""
        import segmentation_models_pytorch as smp

        super().__init__()
        options = {key: value for key, value in config.items() if not key.startswith("_")}
        options.update(encoder_weights=None, activation=None)
        if str(config["_model_class"]).lower() == "dpt":
            options["dynamic_img_size"] = True  # else its transformer takes one size only
        try:
            self.model = smp.create_model(config["_model_class"], **options)
        except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
            raise ModelError(f"segmentation-models-pytorch cannot build this model: {str(error)[:200]}") from error
        self._enlarges_last = isinstance(self.model.segmentation_head, nn.Sequential)
        self.classifier_names = (_CLASSIFIERS[0] if self._enlarges_last else _CLASSIFIERS[1],)
        self._config, self.card = config, Card(multiple=self.model.encoder.output_stride, align_corners=True)
        if weights is not None:
            load_strictly(self.model, weights)

    def forward(self, image: Tensor) -> Tensor:
        if self._enlarges_last:
            return self.model.segmentation_head[0](self.model.decoder(self.model.encoder(image)))
        return self.model.segmentation_head(self.model.decoder(*self.model.encoder(image)))

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        return {**self._config, "classes": len(classes), "encoder_weights": None}

    def take_encoder(self, weights: Weights) -> None:
        """From timm's or torchvision's ImageNet ResNet."""
        load_strictly(self.model.encoder, without(weights, "fc."))


def infer_config(weights: Weights, architecture: dict[str, Any]) -> dict[str, Any]:
    """`architecture` holds arguments of `create_model`. The library's defaults stand for what neither tells."""
    classes, width = shape_of(weights, f"{_CLASSIFIERS[has(weights, _CLASSIFIERS[1])]}.weight")[:2]
    config = {"classes": classes, "in_channels": 1 if _takes_one_channel(weights) else 3, **architecture}
    is_deeplab = has(weights, "decoder.aspp.")
    if is_deeplab:
        config = {"arch": "DeepLabV3Plus", "decoder_channels": width, **config}
    if "encoder_name" not in config and "encoder.layer1.0.conv1.weight" in weights:
        config["encoder_name"] = resnet_name(weights, "encoder")
    if not {"arch", "encoder_name"} <= config.keys():
        raise ModelError(
            "this is a checkpoint of segmentation-models-pytorch. Say which, in its card (NAME.tta_ros.json beside "
            'NAME.pth), as in {"architecture": {"arch": "Unet", "encoder_name": "resnet34"}}'
        )
    return {"_model_class": config.pop("arch"), **config}


def _takes_one_channel(weights: Weights) -> bool:
    """Nothing but a first convolution has three inputs. Its place among the keys depends on the file's format."""
    return not any(
        key.startswith("encoder.") and value.ndim == 4 and value.shape[1] == 3 for key, value in weights.items()
    )
