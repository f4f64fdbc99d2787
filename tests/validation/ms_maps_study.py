"""The table in docs/methods/ms-maps.md: python -m tests.validation.ms_maps_study [METHOD...]"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.metrics import roc_auc_score

import octdx
from tests.ms_maps import aurocs_of, best_whole_map_auroc, map_cohort, shuffled

SEEDS, PEOPLE, NEW_PEOPLE = (11, 12, 13), 96, 200


def trial(method, study, others, seed):
    model = octdx.fit("ms", study, method=method)
    results = model.score(others).results
    by_chance = aurocs_of(octdx.fit("ms", shuffled(study, seed), method=method))
    return {
        **aurocs_of(model),
        **{f"shuffled {name}": auroc for name, auroc in by_chance.items()},
        "new people": roc_auc_score(results.label, results.score),
        "their whole-map mean": best_whole_map_auroc(others),
        "sensitivity": results.flagged[results.label == 1].mean(),
        "controls flagged": results.flagged[results.label == 0].mean(),
        "rejected scans": len(model.training_rejects) + len(others) - 2 * (results.eyes == "both").sum(),
    }


if __name__ == "__main__":
    rows = []
    for seed in SEEDS:
        with TemporaryDirectory() as folder:
            study = map_cohort(Path(folder, "study"), PEOPLE, seed)
            others = map_cohort(Path(folder, "others"), NEW_PEOPLE, 100 + seed)[::2]
            for method in sys.argv[1:] or ("lopez-dorado", "ortiz", "bimodal-resnet18"):
                rows.append({"method": method, **trial(method, study, others, seed)})
    print(pd.DataFrame(rows).groupby("method").agg(["mean", "min", "max"]).T.round(3).to_string())
