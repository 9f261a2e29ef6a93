"""Find spammers and contrarians among simulated annotators, with no ground truth."""

import arviz
import numpy as np

import dtal

truth = np.random.default_rng(0).integers(2, size=300)
crowd = dtal.synthetic.mixed_crowd(truth, honest=6, spammers=2, contrarians=1)

posterior = dtal.fit(crowd.data.without_gold(), "bernoulli", method="svi", steps=400)

table = posterior.annotators()[["accuracy", "accuracy_low", "accuracy_high", "worse_than_chance"]]
print(table.assign(really=crowd.params["kind"]).round(2).to_string())
print(arviz.summary(posterior.to_arviz(), var_names=["crowd", "ability_spread"], kind="stats"))
