"""
What shifted in a new domain
============================

A simulated new site has three changes: its thermometers read high for everyone, its flu patients
have a faster pulse, and flu is more common. The model gets no labels from that site.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skda import AugmentedDAGClassifier
from skda.plotting import plot_shifts

rng = np.random.default_rng(0)
CLASSES = np.array(["cold", "flu", "well"])
MEANS = pd.DataFrame(
    {"temperature": [1, 3, 0], "pulse": [0, 2, 0], "sneezes": [4, 1, 0], "aches": [1, 4, 0]}
)


def simulate_site(class_prior, n=300):
    y = rng.choice(3, n, p=class_prior)
    offset = rng.normal(scale=0.3, size=4)
    return MEANS.iloc[y] + offset + rng.normal(size=(n, 4)), pd.Series(CLASSES[y])


tables, labels = zip(*(simulate_site(rng.dirichlet([8, 8, 8])) for _ in range(6)), strict=True)
X, y, groups = pd.concat(tables), pd.concat(labels), np.repeat(np.arange(6), 300)

X_new, y_new = simulate_site([0.25, 0.5, 0.25])
X_new["temperature"] += 1.5
X_new["pulse"] += 2 * (y_new == "flu").to_numpy()

adapted = AugmentedDAGClassifier(random_state=0).fit(X, y, groups=groups).adapt(X_new)
plot_shifts(adapted, X, y, X_new)
plt.show()

# %%
# The adapted copy holds the class proportions, and the part of each shift that all classes share.

print(pd.Series(adapted.class_prior_, adapted.classes_).round(2).to_string())
print(adapted.shifts_.round(2))
