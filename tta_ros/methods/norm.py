"""BatchNorm on the frame's own statistics. Nothing is learned."""

from torch import Tensor

from tta_ros.methods.base import Method


class FrameNorm(Method):
    def predict(self, image: Tensor) -> Tensor:
        return self.network(image, frame_statistics=True)
