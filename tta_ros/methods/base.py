"""What a published method, or a user's own, is: a prediction, and steps that learn after it."""

from collections.abc import Sequence

from torch import Tensor

from tta_ros.config import Settings
from tta_ros.domains.bank import Bank, State
from tta_ros.domains.matcher import Domain
from tta_ros.models.network import Network
from tta_ros.models.profile import Profile


class Method:
    """As it stands, the frozen model.

    `predict` and the steps run inside CUDA graphs. They keep shapes fixed, never read a tensor on the host, and
    change nothing but `state`, in place. Only `plan` runs on the host.
    """

    steps: tuple[str, ...] = ()  # names of methods that take (image, logits), in running order
    per_domain = False  # each domain has its own `state`
    backpropagates_prediction = False  # a step takes gradients through the logits that `predict` returned
    learns_from_repeats = True  # else only from keyframes
    weights_learn = False
    default_rate = 0.0

    def __init__(self, network: Network, profile: Profile | None, settings: Settings) -> None:
        self.network, self.profile, self.settings = network, profile, settings
        self.rate = settings.learning_rate or self.default_rate
        self.bank = Bank(self.initial_state(), network.source.device)
        self.state = self.bank.state

    def initial_state(self) -> State:
        return {}

    def predict(self, image: Tensor) -> Tensor:
        return self.network(image)

    def plan(self, domain: Domain) -> Sequence[str]:
        """The steps to take on this frame."""
        return self.steps
