"""Accuracy and log loss of every model on six real crowds, with no gold labels."""

import numpy as np
import pandas as pd
from common import load

import dtal

CROWDS = ["appendicitis", "proton-beam", "bluebirds", "product", "dog", "music"]
MODELS = ["majority", "crowd-accuracy", "bernoulli", "mace", "dawid-skene", "item-effect"]

rows = []
for name in CROWDS:
    data = load(name)
    voted, votes = data.vote_counts > 0, data.without_gold()
    cases = {model: (votes, model) for model in MODELS}
    cases["item-effect, no features"] = votes.without_features(), "item-effect"
    for title, (seen, model) in cases.items():
        p = dtal.fit(seen, model).probabilities
        right, chance = p.argmax(axis=1) == data.gold, p[np.arange(len(p)), data.gold]
        unvoted = right[~voted].mean() if not voted.all() else np.nan
        rows.append((title, name, right[voted].mean(), -np.log(chance[voted]).mean(), unvoted))

results = pd.DataFrame(rows, columns=["model", "crowd", "accuracy", "log loss", "unvoted"])
for measure in ("accuracy", "log loss", "unvoted"):
    table = results.pivot_table(measure, "model", "crowd", sort=False)
    print(measure, table.assign(mean=table.mean(axis=1)).round(3).to_string(), sep="\n")

reviews = load("appendicitis").without_gold().without_features()
for model in ("dawid-skene", "item-effect"):
    check = dtal.check_agreement(dtal.fit(reviews, model))
    print(f"agreement check, {model}: distance {check.distance:.1f}, p = {check.p_value:.3f}")
