"""
How many rows does adaptation need?
===================================

A batch is the only evidence about its domain. One row is weak evidence, so the model then stays
close to the pooled prediction. Here ``adapt`` sees more and more rows of a new domain, and each
copy is scored on rows that it has not seen.
"""

import matplotlib.pyplot as plt
import numpy as np

from skda import AugmentedDAGClassifier

rng = np.random.default_rng(0)


def simulate_domains(n_domains, n_rows):
    """Simulate three classes in three columns, which every domain shifts in its own way."""
    groups = np.repeat(np.arange(n_domains), n_rows)
    y = rng.integers(3, size=len(groups))
    shifts = rng.normal(scale=1.5, size=(n_domains, 3))
    return rng.normal(3 * np.eye(3)[y] + shifts[groups]), y, groups


sources = simulate_domains(n_domains=9, n_rows=150)
clf = AugmentedDAGClassifier(random_state=0).fit(*sources)
pooled = AugmentedDAGClassifier(adaptation="none", random_state=0).fit(*sources)

targets = [simulate_domains(n_domains=1, n_rows=600)[:2] for _ in range(8)]
sizes = [1, 3, 10, 30, 100, 300]
scores = [np.mean([clf.adapt(X[:n]).score(X[300:], y[300:]) for X, y in targets]) for n in sizes]
baseline = np.mean([pooled.score(X[300:], y[300:]) for X, y in targets])

_, ax = plt.subplots(layout="constrained")
ax.semilogx(sizes, scores, "o-", color="#0072B2", label="adapted")
ax.axhline(baseline, color="0.4", linestyle="--", label="pooled")
ax.set_xticks(sizes, sizes)
ax.set(xlabel="unlabelled rows given to adapt", ylabel="mean accuracy in eight new domains")
ax.legend()
plt.show()
