"""The conditions that octdx scores. Each has a folder here, and one line in the registry."""

from pkgutil import resolve_name

from octdx.conditions.condition import Condition, FitOptions, ImageFile
from octdx.conditions.scorer import Decision, Fit, Scorer, TrainingPlan
from octdx.errors import ConfigurationError, suggest

__all__ = [
    "REGISTRY",
    "Condition",
    "Decision",
    "Fit",
    "FitOptions",
    "ImageFile",
    "Scorer",
    "TrainingPlan",
    "find_condition",
]

# By name, so that a condition's libraries load only when it is used.
REGISTRY = {
    "glaucoma": "octdx.conditions.glaucoma.condition:Glaucoma",
    "ms": "octdx.conditions.ms.condition:MultipleSclerosis",
    "keratoconus": "octdx.conditions.keratoconus.condition:Keratoconus",
    "dementia": "octdx.conditions.dementia.condition:Dementia",
}


def find_condition(name: str) -> Condition:
    if name not in REGISTRY:
        raise ConfigurationError(f"There is no condition {name!r}. {suggest(name, REGISTRY)}")
    condition: Condition = resolve_name(REGISTRY[name])()
    return condition
