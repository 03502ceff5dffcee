"""
An age from a new scanner
=========================

Nine sites measure three markers of age, and each site's scanner reads high or low. A pooled forest
attributes the new scanner's offset to age. `AugmentedDAGRegressor` learns on held-out sources that
such offsets are independent of age, and removes it.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import root_mean_squared_error

from skda import AugmentedDAGRegressor

rng = np.random.default_rng(0)
site = np.repeat(np.arange(9), 150)
age = rng.normal(50, 10, size=len(site))
offset = np.array([-12, 8, -3, 14, 0, -9, 5, -4, 13])
X = (age + offset[site])[:, None] + rng.normal(0, 5, size=(len(site), 3))
is_source, X_new, y_new = site < 8, X[site == 8], age[site == 8]

forest = RandomForestRegressor(min_samples_leaf=3, random_state=0).fit(X[is_source], age[is_source])
regressor = AugmentedDAGRegressor(random_state=0).fit(
    X[is_source], age[is_source], groups=site[is_source]
)
low, high = regressor.predict_interval(X_new, coverage=0.9).T

figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
axes[1].vlines(y_new, low, high, color="0.8", label="90% interval")
for ax, model in zip(axes, [forest, regressor], strict=True):
    predicted = model.predict(X_new)
    error = root_mean_squared_error(y_new, predicted)
    ax.plot(y_new, predicted, ".")
    ax.axline((50, 50), slope=1, color="black", linewidth=0.8)
    ax.set(title=f"{type(model).__name__}: RMSE {error:.1f} years", xlabel="age")
axes[0].set_ylabel("predicted age")
axes[1].legend()
plt.show()

# %%
# Cross-validation over the sources shows the gain before any label of the new site is known.

print(regressor.validation_[["pooled_mae", "adapted_mae"]].round(1))
print(f"The intervals cover {np.mean((low <= y_new) & (y_new <= high)):.0%} of the new site.")
