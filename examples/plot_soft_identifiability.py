r"""
Soft identifiability
====================

Unlabelled rows often cannot tell what changed: a higher mean may come from more ill patients, or
from an instrument that reads high. Knowing how much each usually varies can still make one cause
far likelier than the other. The 2020 paper calls this soft identifiability.

Appendix A2 of Zhang et al. (2020) has :math:`Y \sim N(0, \theta_Y)` and
:math:`X \mid Y \sim N(Y, \theta_X)`. A new domain reveals only the sum
:math:`\operatorname{Var} X = \theta_Y + \theta_X`. Under gamma priors of shapes 3 and 1.5, the
fraction of :math:`\theta_Y` in that sum follows a beta distribution with the same two parameters.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from skda import AugmentedDAG, AugmentedDAGClassifier

theta = np.linspace(0, 8, 400)
_, ax = plt.subplots(layout="constrained")
ax.fill_between(theta, stats.gamma(3).pdf(theta), color="0.85", label="prior")
for variance, style in [(1.5, "-"), (3, "--"), (6, ":")]:
    posterior = stats.beta(3, 1.5, scale=variance).pdf(theta)
    ax.plot(theta, posterior, style, color="#0072B2", label=f"given Var X = {variance}")
ax.set(xlabel=r"$\theta_Y$", ylabel="density")
ax.legend()
plt.show()

# %%
# skda learns such priors from the sources. In the batch below, two overlapping classes have a high
# mean. Either class 1 has become common, or the feature has shifted. The graph allows both, and
# the same batch is interpreted according to what varied among the sources.

rng = np.random.default_rng(0)


def simulate_domains(priors, shifts, n=400):
    groups = np.repeat(np.arange(len(priors)), n)
    y = (rng.random(len(groups)) < priors[groups]).astype(int)
    return rng.normal(1.5 * y + shifts[groups])[:, None], y, groups


batch, _, _ = simulate_domains(priors=np.array([0.65]), shifts=np.array([0.2]))
graph = AugmentedDAG([("y", "x0")], changing=["y", "x0"])
grid = np.linspace(-1, 1, 10)
for varied, sources in [
    ("class priors", simulate_domains(0.5 + 0.4 * grid, 0.05 * grid[::-1])),
    ("shifts", simulate_domains(0.5 + 0.03 * grid, grid[::-1])),
]:
    clf = AugmentedDAGClassifier(graph=graph, adaptation="full", random_state=0).fit(*sources)
    prior = clf.adapt(batch).class_prior_[1]
    print(f"The sources differ mostly in their {varied}: class 1 is {prior:.0%} of the batch.")
