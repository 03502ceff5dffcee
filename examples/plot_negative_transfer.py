"""
Avoiding negative transfer
==========================

Each domain samples another region of one fixed chequerboard. This is covariate shift, so aligning
the domains moves rows to the wrong squares. The default, ``adaptation="auto"``, detects that on
held-out sources and stays close to the pooled prediction.
"""

import matplotlib.pyplot as plt
import numpy as np

from skda import AugmentedDAGClassifier

rng = np.random.default_rng(0)
groups = np.repeat(np.arange(6), 250)
X = rng.uniform(-1.5, 1.5, size=(6, 2))[groups] + rng.normal(size=(len(groups), 2))
y = np.sin(2 * X).prod(axis=1) > 0
new = groups == 5

_, axes = plt.subplots(1, 3, figsize=(10, 3.8), sharey=True, layout="constrained")
for adaptation, ax in zip(["none", "full", "auto"], axes, strict=True):
    clf = AugmentedDAGClassifier(adaptation=adaptation, random_state=0)
    is_correct = clf.fit(X[~new], y[~new], groups=groups[~new]).predict(X[new]) == y[new]
    ax.scatter(*X[new][is_correct].T, s=10, color="#0072B2", label="correct")
    ax.scatter(*X[new][~is_correct].T, s=25, color="#D55E00", marker="x", label="wrong")
    ax.set_title(f'adaptation="{adaptation}": {is_correct.mean():.0%}')
axes[0].legend()
plt.show()

# %%
# ``validation_`` estimates the gain from adaptation on the sources alone.

print(clf.validation_[["pooled_accuracy", "adapted_accuracy"]].round(3))
