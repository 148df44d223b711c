"""TENT (Wang et al., ICLR 2021): one step on the mean entropy a frame, for the norm scales and shifts."""

from torch import Tensor

from tta_ros.domains.bank import State
from tta_ros.methods.base import Method
from tta_ros.methods.losses import entropy, gradient
from tta_ros.methods.optimisers import adam, adam_state


class Tent(Method):
    steps = ("learn",)
    backpropagates_prediction = True
    default_rate = 1e-4

    def initial_state(self) -> State:
        return {"norm_set": self.network.source, **adam_state(self.network.source)}

    def predict(self, image: Tensor) -> Tensor:
        self.norm_set = self.state["norm_set"].clone().requires_grad_()
        return self.network(image, self.norm_set, frame_statistics=True)

    def learn(self, image: Tensor, logits: Tensor) -> None:
        adam(self.state["norm_set"], gradient(entropy(logits).mean(), self.norm_set), self.state, self.rate)
