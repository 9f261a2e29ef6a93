"""Label a fixed pool of items at the lowest cost, with a crowd, an expert and a classifier."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dtal import datasets, models, plots, policies, synthetic, testing
    from dtal.campaign.campaign import Campaign
    from dtal.campaign.simulation import Simulation, simulate
    from dtal.data.labels import LabelData
    from dtal.data.reading import read_labels
    from dtal.decision.prices import Annotator, Prices
    from dtal.errors import ConvergenceWarning, DataWarning, InputError, ModelError
    from dtal.estimator import CrowdClassifier
    from dtal.inference.criticism import check_agreement, compare
    from dtal.inference.fitting import fit
    from dtal.inference.posterior import Posterior
    from dtal.inference.storage import load
    from dtal.loss import Loss

__version__ = "0.1.0"

__all__ = [
    "Annotator",
    "Campaign",
    "ConvergenceWarning",
    "CrowdClassifier",
    "DataWarning",
    "InputError",
    "LabelData",
    "Loss",
    "ModelError",
    "Posterior",
    "Prices",
    "Simulation",
    "check_agreement",
    "compare",
    "datasets",
    "fit",
    "load",
    "models",
    "plots",
    "policies",
    "read_labels",
    "simulate",
    "synthetic",
    "testing",
]

# Names load on first use, so that commands which need no model do not wait for torch.
_HOMES = {
    "campaign.campaign": ["Campaign"],
    "campaign.simulation": ["Simulation", "simulate"],
    "data.labels": ["LabelData"],
    "data.reading": ["read_labels"],
    "decision.prices": ["Annotator", "Prices"],
    "errors": ["ConvergenceWarning", "DataWarning", "InputError", "ModelError"],
    "estimator": ["CrowdClassifier"],
    "inference.criticism": ["check_agreement", "compare"],
    "inference.fitting": ["fit"],
    "inference.posterior": ["Posterior"],
    "inference.storage": ["load"],
    "loss": ["Loss"],
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dtal' has no attribute {name!r}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"dtal.{home}"), name)
    return import_module(f"dtal.{name}")


def __dir__() -> list[str]:
    return __all__
