"""torchvision's DeepLabV3, FCN and LR-ASPP."""

from torch import Tensor

from tta_ros.errors import ModelError
from tta_ros.models.body import Body
from tta_ros.models.weights import OWN_FILE, Weights, has, load_strictly, resnet_name, shape_of, without


class TorchvisionModel(Body):
    def __init__(self, weights: Weights) -> None:
        from torchvision.models import get_model

        super().__init__()
        self._takes_two_maps = has(weights, "classifier.low_classifier.")
        if self._takes_two_maps:
            head, self.classifier_names = "lraspp", ("classifier.low_classifier", "classifier.high_classifier")
        else:
            head = "deeplabv3" if has(weights, "classifier.0.convs.") else "fcn"
            self.classifier_names = ("classifier.4",)
        classes = shape_of(weights, f"{self.classifier_names[0]}.weight")[0]
        backbone = resnet_name(weights, "backbone") if "backbone.conv1.weight" in weights else "mobilenet_v3_large"
        try:
            self.model = get_model(f"{head}_{backbone}", weights_backbone=None, num_classes=classes)
        except ValueError as error:
            raise ModelError(f"torchvision has no {head}_{backbone}: {OWN_FILE}") from error
        load_strictly(self.model, without(weights, "aux_"))

    def forward(self, image: Tensor) -> Tensor:
        maps = self.model.backbone(image)
        return self.model.classifier(maps if self._takes_two_maps else maps["out"])
