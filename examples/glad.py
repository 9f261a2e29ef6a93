"""Write a model: GLAD (Whitehill et al. 2009), tried on simulated annotators."""

import pyro
import pyro.distributions as dist
from torch import Tensor

import dtal
from dtal.models import AnnotatorModel, Params, Space, noisy_label


class Glad(AnnotatorModel):
    """p(right) = sigmoid(α_t β_i), for ability α_t and easiness β_i = exp(spread · u_i)."""

    item_effect = True  # asks for u_i ~ N(0, 1), which dtal sums out

    def prior(self, space: Space) -> Params:
        spread = pyro.sample("spread", dist.HalfNormal(0.5))
        with space.plate("annotator"):
            ability = pyro.sample("ability", dist.Normal(1.0, 1.0))
        return {"ability": ability, "spread": spread}

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> dist.Distribution:
        easiness = (params["spread"] * effect).exp()
        return noisy_label(truth, params["ability"][annotator] * easiness)


if __name__ == "__main__":
    dtal.testing.check_model(Glad())
    crowd = dtal.synthetic.from_prior(Glad(), 500, annotators=8)
    posterior = dtal.fit(crowd.data.without_gold(), Glad())
    print(posterior.annotators()[["accuracy"]].assign(true=crowd.accuracy).round(2))
