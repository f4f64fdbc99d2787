"""How much more the simulated eyes could tell: a network with 100,000 labels, on top of the default method.

python -m tests.validation.ceiling
"""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

import octdx
from octdx.conditions.glaucoma.covariates import NAMES
from octdx.conditions.glaucoma.patterns import align
from tests.validation.study import CONTROLS, TEST_EYES, anatomical, even


def describe(norms, eyes):
    values = {name: eyes[name].to_numpy() if name in eyes else np.full(len(eyes), np.nan) for name in NAMES}
    values["sex"] = (values["sex"] == "F").astype(float)
    scores, _, _, found = norms.assess(np.stack(eyes["rnfl_um"]), values)
    shape = np.log(align(found.cells, norms.pattern_model.alignment, 96).clip(1))
    return scores, shape, norms.inputs(values).design


def main():
    norms = octdx.fit("glaucoma", anatomical(CONTROLS, 1, even(0))).bundle.scorer.finest.norms
    train, test = anatomical(100_000, 2, even(0.5)), anatomical(TEST_EYES, 3, even(0.25))
    known, unseen = describe(norms, train), describe(norms, test)
    whiten = PCA(64, whiten=True).fit(known[1][train["label"] == 0])
    known, inputs = (np.column_stack([np.arcsinh(a), whiten.transform(b), c]) for a, b, c in (known, unseen))
    network = MLPClassifier((256, 64), alpha=0.1, early_stopping=True, random_state=0).fit(known, train["label"])
    is_case = test["label"] == 1
    for name, scores in ("default", unseen[0]), ("network", network.predict_proba(inputs)[:, 1]):
        sensitivity = (scores[is_case] > np.quantile(scores[~is_case], 0.95)).mean()
        print(f"Simulated, {name}: AUROC {roc_auc_score(is_case, scores):.3f}, sensitivity {sensitivity:.3f}")


if __name__ == "__main__":
    main()
