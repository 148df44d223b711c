"""Without a profile, the domain that the frozen model reads best stands in for the source."""

import torch

from tta_ros.domains.bank import State
from tta_ros.domains.matcher import Domain
from tta_ros.domains.style import measure_style
from tta_ros.methods import evidence
from tta_ros.methods.base import Method
from tta_ros.methods.statistics import Recorder

BEHIND = (0.0, 0.05)  # nats of information below the stand-in's: from no adaptation to full
MARGIN = 0.03  # nats by which a domain must lead to take over
_INFORMATION = evidence.FINDINGS.index("information")


class StandIn:
    def __init__(self, method: Method) -> None:
        self.method = method

    def initial_state(self) -> State:
        statistics = {name: self.method.bank.state[name] for name in ("moments", "products")}
        network = self.method.network
        style = torch.ones_like(measure_style(network, network.source.new_zeros(1, 3, 64, 64)))
        return {**statistics, "style": style, "information": torch.tensor(-1.0), "id": torch.tensor(-1.0)}

    def record(self, frozen_pass: Recorder) -> None:
        """After a trial, on the device."""
        state, source = self.method.state, self.method.shared.state
        rate = 1 / state["frozen_trials"].add_(1)
        state["frozen_moments"].lerp_(frozen_pass.moments(), rate)
        state["frozen_products"].lerp_(frozen_pass.products, rate)
        behind = evidence.ramp(source["information"] - state["findings"][_INFORMATION], *BEHIND)
        state["strength"].mul_(behind * (source["id"] != state["domain_id"]))

    def elect(self, domain: Domain) -> None:
        """Before a keyframe's steps, on the host."""
        state, source = self.method.state, self.method.shared.state
        state["domain_id"].fill_(domain.id)
        information = state["findings"][_INFORMATION]
        if source["id"] == domain.id or (
            state["trials"] > evidence.TRUST and information > source["information"] + MARGIN
        ):
            source["moments"].copy_(state["frozen_moments"])
            source["products"].copy_(state["frozen_products"])
            source["style"].copy_(torch.from_numpy(domain.prototype))
            source["information"].copy_(information)
            source["id"].fill_(domain.id)
            state["strength"].zero_()
        elif state["source_id"] != source["id"]:  # what was learned led to another source: start again
            for name in ("keyframes", "observed", "trials"):
                state[name].zero_()
        state["source_id"].copy_(source["id"])
