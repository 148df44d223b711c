"""What every method is: a prediction, and steps that learn after it."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from tta_ros.config import Settings
from tta_ros.domains.bank import Bank, State
from tta_ros.domains.matcher import Domain
from tta_ros.models.card import Size
from tta_ros.models.network import Network
from tta_ros.models.profile import Profile


class Method:
    """As it stands, the frozen model.

    `predict` and the steps run inside CUDA graphs. They keep shapes fixed, never read a tensor on the host, and
    change nothing but `state`, in place. Only `expect`, `prepare` and `plan` run on the host.
    """

    steps: tuple[str, ...] = ()  # names of methods that take (image, logits), in running order
    per_domain = False  # each domain has its own `state`
    backpropagates_prediction = False  # a step takes gradients through the logits that `predict` returned
    learns_from_repeats = True  # else only from keyframes
    weights_learn = False
    default_rate = 0.0

    def __init__(self, network: Network, profile: Profile | None, settings: Settings) -> None:
        self.network, self.profile, self.settings = network, profile, settings
        self.profile_id = profile.fingerprint if profile else ""
        self.rate = settings.learning_rate or self.default_rate
        self.bank = Bank(self.initial_state(), network.source.device)
        self.shared = Bank(self.initial_shared_state(), network.source.device)
        self.state = self.bank.state
        self.cue = network.source.new_ones(())  # what `prepare` tells `predict`

    def initial_state(self) -> State:
        return {}

    def initial_shared_state(self) -> State:
        """What all domains have in common."""
        return {}

    def expect(self, size: Size) -> None:
        """Called when frames of a new size begin to come, with the size that the network sees."""

    def prepare(self, domain: Domain, style: np.ndarray) -> None:
        """Called with each frame's domain and style, before `predict`."""

    def predict(self, image: Tensor) -> Tensor:
        return self.network(image)

    def plan(self, domain: Domain) -> Sequence[str]:
        """The steps to take on this frame."""
        return self.steps

    def reconsider(self, state: State) -> None:
        """Called with each loaded state that was learned with another profile."""

    def inputs(self) -> tuple[Tensor, Tensor, Tensor]:
        """All that `predict` depends on, besides the image and constants."""
        return self.bank.working, self.shared.working, self.cue

    def rebind(self, row: Tensor, shared: Tensor, cue: Tensor) -> None:
        """Compute on other `inputs`, for tracing."""
        self.bank.working, self.shared.working, self.cue = row, shared, cue
        self.state, self.shared.state = self.bank.unpack(row), self.shared.unpack(shared)

    def report(self) -> dict[str, float]:
        """Figures about the current domain, for diagnostics."""
        return {}
