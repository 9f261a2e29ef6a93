"""The policies that decide what to buy. Wherever one is taken, so is its name."""

from dtal.decision.baselines import UsCrowd, UsCrowdExpert, UsExpert
from dtal.decision.nguyen import Nguyen
from dtal.decision.voi import Voi

CATALOGUE = {policy.name: policy for policy in (Voi, Nguyen, UsCrowd, UsExpert, UsCrowdExpert)}

__all__ = ["CATALOGUE", "Nguyen", "UsCrowd", "UsCrowdExpert", "UsExpert", "Voi"]
