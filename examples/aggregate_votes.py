"""From a table of votes to one label for each item. The annotators are simulated."""

import numpy as np

import dtal

truth = np.random.default_rng(0).choice(["cat", "dog", "fox"], size=500)
crowd = dtal.synthetic.mixed_crowd(truth, honest=5, spammers=3, votes_per_item=4)
votes = crowd.data.votes()  # item, annotator, label; a path to such a file works too

posterior = dtal.fit(dtal.read_labels(votes))
labels = posterior.labels()
majority = dtal.fit(posterior.data, "majority").labels()

print(labels.head().round(3))
print(f"accuracy {(labels['label'] == truth).mean():.3f}")
print(f"majority {(majority['label'] == truth).mean():.3f}")
