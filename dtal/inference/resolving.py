"""What a user's ``model`` argument stands for, and whether it suits the data."""

from dtal.data import limits
from dtal.data.labels import LabelData
from dtal.errors import InputError, listing
from dtal.models import CATALOGUE, AnnotatorModel, CrossFitted, LabelModel

ModelLike = str | LabelModel | AnnotatorModel | None
DEFAULT_MODEL = "consensus"


def resolve_model(model: ModelLike) -> LabelModel:
    """The `LabelModel` that a user's ``model`` argument stands for."""
    if model is None or isinstance(model, str):
        if (model or DEFAULT_MODEL) not in CATALOGUE:
            raise InputError(f"There is no model {model!r}. Choose from {listing(CATALOGUE, 20)}.")
        return CATALOGUE[model or DEFAULT_MODEL]
    if isinstance(model, AnnotatorModel):
        return LabelModel(CrossFitted(), model)
    if not isinstance(model, LabelModel):
        raise InputError(
            "model must be a name, an AnnotatorModel instance or a LabelModel(truth, annotators), "
            f"not {model!r}."
        )
    return model


def model_for(data: LabelData, model: ModelLike) -> LabelModel:
    """As `resolve_model`, with the default that suits this data."""
    if not isinstance(data, LabelData):
        raise InputError("Pass the result of dtal.read_labels(votes), not the table itself.")
    default = "gaussian" if data.scores else "ordinal" if data.ordered else DEFAULT_MODEL
    return resolve_model(default if model is None else model)


def check_suits(model: LabelModel, data: LabelData) -> None:
    """Refuse data that the annotator model cannot describe."""
    annotators, name = model.annotators, type(model.annotators).__name__
    if annotators.binary and len(data.classes) != 2:
        raise InputError(f"{name} takes two classes, but the data has {len(data.classes)}.")
    limits.check_job(len(data.items), len(data.annotators), len(data.options))
    marks = getattr(data.picked, "dtype", None), getattr(data.picked, "shape", None)
    if data.picked is not None and marks != (bool, data.gold.shape):
        raise InputError("picked must be a NumPy array with True or False for each item.")
    if data.scores and data.panel is not None:
        raise InputError("A stated accuracy or a group needs votes for classes, and not scores.")
    if data.scores and not annotators.takes_scores:
        raise InputError(f"{name} cannot take real-valued scores. Use the model 'gaussian'.")
    if annotators.features not in (0, "held-out") and data.features is None:
        raise InputError(f"{name} needs item features. Give an items table, or use another model.")
