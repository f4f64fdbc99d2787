"""What a glaucoma model stores beside its arrays."""

from typing import Any, Literal, NotRequired, TypedDict

from octdx.learning.sample import SampleSize
from octdx.stats.rarity import Tail

# What became of the eyes without a label, and why.
Unlabelled = Literal["assumed healthy", "unlike the controls", "not needed", "patients"]
CONTROLS_KEPT = "without the controls left out"  # a group of the out-of-fold results


class FormSettings(TypedDict):
    """The part of a model that scores one form of thickness."""

    protocol: dict[str, Any]  # the fields of a Protocol
    covariates: dict[str, dict[str, float]]  # the fields of each one's Range
    threshold: float | None  # None with too few controls
    compensated_threshold: float | None  # None too in a `pattern` model of format 1
    raw_threshold: float | None
    tail: NotRequired[Tail]  # of the controls' out-of-fold scores; not in a model of format 1
    flags_severe_loss: bool  # False in a model of format 1, whose scores must stay as they were
    is_approximate: bool  # whether the training scans gave this form only approximately
    figures: dict[str, Any]  # out of fold, as in the `performance` table


class GlaucomaTraining(TypedDict):
    """Counts of eyes, unless they say otherwise."""

    controls: int
    people: int  # among the controls
    cases: int
    set_aside: int  # labelled controls that are plainly not healthy
    likely_diseased: int  # further labelled controls that were left out, to allow for milder undiagnosed disease
    unlabelled: Unlabelled
    assumed_healthy: int
    unlabelled_left_out: int
    covariates_left_out: list[str]
    imputed: dict[str, float]  # the share of the controls that lacked each covariate
    sample: NotRequired[SampleSize]  # if only a sample was learnt from. The counts above are then the sample's


class GlaucomaValidation(TypedDict):
    """Out-of-fold figures of the model's first form."""

    prevalence: float
    results: list[dict[str, Any]]  # by `group` and `variant`, as in the `performance` table
    healthy_pairs: NotRequired[int]  # visits with two healthy eyes
    healthy_pairs_flagged: NotRequired[int]


class Adaptation(TypedDict):
    controls: int
    people: int
    set_aside: int
    reads_thicker_by: float
    flagged_before: int | None
    flagged_after: int | None
    sample: NotRequired[SampleSize]


class GlaucomaSettings(TypedDict):
    forms: list[FormSettings]  # the finest first; a scan is scored in the first that it gives
    specificity: float
    training: GlaucomaTraining
    validation: GlaucomaValidation
    adaptation: NotRequired[Adaptation]
    reference: NotRequired[dict[str, Any]]
