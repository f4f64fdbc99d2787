"""The RNFL compensation as a scikit-learn transformer."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from octdx.api.model import fit
from octdx.conditions.glaucoma.columns import COLUMNS
from octdx.conditions.glaucoma.condition import Glaucoma
from octdx.conditions.glaucoma.forms import CLOCK_HOURS
from octdx.conditions.glaucoma.scorer import GlaucomaScorer
from octdx.errors import ConfigurationError
from octdx.inputs.columns.header import Header
from octdx.inputs.formats.frame import FrameParser
from octdx.inputs.layout import Layout, LayoutLike
from octdx.inputs.reader import Reader
from octdx.schema.columns import EYE
from octdx.scoring.carrying import carry_across
from octdx.scoring.measuring import reader_for


class RNFLCompensator(TransformerMixin, BaseEstimator):
    """Takes age and biometry out of RNFL thickness.

    `X` is a frame with glaucoma's input columns; `person_id` is not needed, and `eye` only for clock hours,
    unless the layout has side tables.
    `fit` learns from the rows where `y` is 0, else from those whose `label` is, else from all. `transform`
    gives µm: (rows, 768) for profiles, or a column for each sector, with clock hours numbered as in a right
    eye. A scan that fails quality control is a row of NaN.
    """

    def __init__(self, layout: LayoutLike = None) -> None:
        self.layout = layout

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        frame, layout = self._complete(X, y)
        self.model_ = fit("glaucoma", frame, method="paper", layout=layout.model_dump())
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        scorer = self._scorer()
        frame, layout = self._complete(X, None)
        compensated = np.empty((len(frame), len(self.get_feature_names_out())))
        for scans in carry_across(reader_for(self.model_.bundle, layout).read(FrameParser(frame), None)):
            compensated[scans.table["source_row"].to_numpy() - 1] = scorer.compensate(scans)
        if rejected := np.isnan(compensated[:, 0]).sum():
            warnings.warn(
                f"{rejected:,} rows failed quality control, and are NaN. `model_.score` says why.",
                stacklevel=3,
            )
        return compensated

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self._scorer().compensated_columns(), object)

    def _scorer(self) -> GlaucomaScorer:
        check_is_fitted(self)
        assert isinstance(self.model_.bundle.scorer, GlaucomaScorer)
        return self.model_.bundle.scorer

    def _complete(self, X: pd.DataFrame, y: Any) -> tuple[pd.DataFrame, Layout]:
        """Add what the reader asks of a cohort and a transformer does not: each row is a person of its own."""
        layout = Layout.of(self.layout)
        header = Header(FrameParser(X).header, layout)
        # Side tables are joined by the real ids and eyes.
        added: dict[str, Any] = {} if layout.covariates else {"person_id": np.arange(len(X))}
        joined = [name for side in Reader(Glaucoma(), layout, set).sides for name in side.table.columns]
        if y is not None:
            added["label"] = np.asarray(y)
        elif "label" not in {*layout.constants, *joined} and header.find("label") is None:
            added["label"] = 0
        hours = (column for column in COLUMNS if column.name in CLOCK_HOURS.columns)
        if not layout.covariates and not any(header.find(each.name, each.aliases) is not None for each in hours):
            added[EYE.name] = "OD"
        elif EYE.name not in layout.constants and header.find(EYE.name, EYE.aliases) is None:
            raise ConfigurationError("With clock hours or side tables, X needs a column eye, and a row for each eye.")
        own = pd.DataFrame({f"octdx {name}": values for name, values in added.items()}, index=range(len(X)))
        changes = {
            "columns": layout.columns | {name: f"octdx {name}" for name in added},
            "constants": {name: value for name, value in layout.constants.items() if name not in added},
            "ids_per_site": layout.ids_per_site and bool(layout.covariates),
            "codes": {name: codes for name, codes in layout.codes.items() if name not in added},
        }
        return pd.concat([X.reset_index(drop=True), own], axis=1), layout.model_copy(update=changes)
