"""All that `auto` knows about one domain, and its place in the state file."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tta_ros.adaptation.auto.constants import STRENGTHS
from tta_ros.inference.parameters import AdaptedParams
from tta_ros.models.network import Network

TEACHER, VIEWS = "teacher", "views"  # the judges


class Statistics(NamedTuple):
    moments: Tensor  # 2 x channels, of every norm layer's standardised activations
    products: Tensor  # of the first norm layer's input channels


class Source(NamedTuple):
    """What clear weather looks like."""

    name: str  # a profile's fingerprint, or the domain that stands in for one
    statistics: Statistics


@dataclass(eq=False)
class DomainState:
    """The learner changes a copy. Once the store has it, it stays as it is."""

    params: AdaptedParams  # what the masks use
    frozen: Statistics  # of the frozen network's activations
    adapted: Statistics  # of those at full strength, where each layer sees the earlier ones' corrections
    mixing: Tensor  # at full strength
    learned: Tensor  # changes to the scales and shifts, in units of the scales
    optimiser: dict[str, Tensor]  # Adam's, with the `latest` changes, of which `learned` is a moving average
    overlaps: Tensor  # the judge's counts, for each strength and then for the learned parameters
    leads: Tensor  # the moments of each strength's lead over the frozen network, from trial to trial
    unrest: Tensor  # counts for the network and the teacher: each between two views, and one against the other
    source: str = ""
    judge: str = ""  # who made those counts
    strength: float = 0.0
    uses_learned: bool = False
    keyframes: int = 0
    trials: int = 0  # with this source and this judge
    observed: int = 0  # frames in `adapted`
    best_lead: float = 0.0  # of the learned parameters over the statistics alone
    best_trial: int = 0
    best_score: float = 0.0  # theirs, at that trial

    @classmethod
    def fresh(cls, network: Network) -> "DomainState":
        width, nothing = network.norms[0].source.shape[1], torch.zeros_like(network.source)
        statistics = Statistics(nothing, torch.eye(width + 1, device=nothing.device))
        mixing, counts = statistics.products[:, :width].clone(), torch.zeros(3, len(network.classes))
        optimiser = {"latest": nothing, "momentum": nothing, "power": nothing, "steps": nothing.new_zeros(())}
        return cls(
            AdaptedParams(network.source, mixing),
            statistics,
            statistics,
            mixing,
            nothing,
            optimiser,
            overlaps=counts.expand(len(STRENGTHS) + 1, -1, -1),
            leads=torch.zeros(2, len(STRENGTHS)),
            unrest=counts.expand(3, -1, -1),
        )

    def inherited(self) -> "DomainState":
        """For a domain that grew out of this one: the same parameters, to be judged afresh."""
        return replace(self, keyframes=0, trials=0, observed=0, best_trial=0)

    def is_finite(self) -> bool:
        parts = (*self.params.tensors, *self.frozen, *self.adapted, self.learned, *self.optimiser.values())
        return bool(torch.stack([part.sum() for part in parts]).isfinite().all())

    def describe_facts(self) -> dict[str, Any]:
        return {key: getattr(self, name) for key, name in _FACTS.items()} | {"vote": self.params.vote_share}

    def describe_arrays(self) -> dict[str, np.ndarray]:
        """The keys here are the format. The names in the code may change."""
        tensors = {
            "norm_set": self.params.norm_set,
            "published_mixing": self.params.mixing,
            "frozen_moments": self.frozen.moments,
            "frozen_products": self.frozen.products,
            "moments": self.adapted.moments,
            "products": self.adapted.products,
            "mixing": self.mixing,
            "learned": self.learned,
            "latest": self.optimiser["latest"],
            "momentum": self.optimiser["momentum"],
            "power": self.optimiser["power"],
            "steps": self.optimiser["steps"],
            "overlaps": self.overlaps,
            "leads": self.leads,
            "unrest": self.unrest,
        }
        return {key: tensor.cpu().numpy() for key, tensor in tensors.items() if tensor is not None}

    def restored(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> "DomainState":
        """This state, with whatever the file holds."""
        facts, arrays = self.describe_facts() | facts, self.describe_arrays() | arrays
        tensors = {key: torch.tensor(array, device=self.learned.device) for key, array in arrays.items()}
        return replace(
            self,
            params=AdaptedParams(tensors["norm_set"], tensors["published_mixing"], facts["vote"]),
            frozen=Statistics(tensors["frozen_moments"], tensors["frozen_products"]),
            adapted=Statistics(tensors["moments"], tensors["products"]),
            mixing=tensors["mixing"],
            learned=tensors["learned"],
            optimiser={key: tensors[key] for key in ("latest", "momentum", "power", "steps")},
            overlaps=tensors["overlaps"].cpu(),
            leads=tensors["leads"].cpu(),
            unrest=tensors["unrest"].cpu(),
            **{name: facts[key] for key, name in _FACTS.items()},
        )


# The file's key, and the field.
_FACTS = {
    "source": "source",
    "judge": "judge",
    "strength": "strength",
    "uses_learned": "uses_learned",
    "keyframes": "keyframes",
    "trials": "trials",
    "observed": "observed",
    "best_lead": "best_lead",
    "best_trial": "best_trial",
    "best_score": "best_score",
}
