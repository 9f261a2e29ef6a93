"""Let your own model decide between the crowd and the expert. Both are simulated here."""

from glad import Glad
from sklearn.datasets import load_wine

import dtal

x, truth = load_wine(return_X_y=True)
votes = dtal.synthetic.mixed_crowd(truth, accuracy=0.7, honest=8, votes_per_item=8).data.votes()
recorded = {item: rows.to_numpy().tolist() for item, rows in votes.groupby("item")}

prices = dtal.Prices(vote=1, expert=10, max_votes=8)
campaign = dtal.Campaign.create(None, x, [0, 1, 2], budget=400, prices=prices, model=Glad())
while len(todo := campaign.ask(50)):
    for row, item, tier in zip(todo.index, todo["item"], todo["tier"], strict=True):
        answer = ("expert", truth[item]) if tier == "expert" else recorded[item].pop()[1:]
        todo.loc[row, ["annotator", "label"]] = answer
    campaign.tell(todo)

status, errors = campaign.status(), (campaign.labels()["label"] != truth).sum()
print(f"{status['votes']} votes and {status['expert_labels']} expert labels")
print(f"{status['expected_loss']:.1f} errors expected, {errors} made")
