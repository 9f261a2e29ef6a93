"""Choose a model without ground truth, on simulated annotators who each know one region."""

from sklearn.datasets import load_breast_cancer

import dtal

x, truth = load_breast_cancer(return_X_y=True)
data = dtal.synthetic.regional_experts(x, truth).data.without_gold()

ranking = dtal.compare(data, ["majority", "dawid-skene", "input-bernoulli"], folds=3)
print(ranking.round(1))

check = dtal.check_agreement(dtal.fit(data, ranking.index[0]))
print(check.table.round(1))
print(f"p = {check.p_value:.2f}")
