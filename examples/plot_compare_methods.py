"""
Comparing methods on held-out domains
=====================================

:func:`skda.compare` holds out each domain in turn. Here a domain is scikit-learn's digits at one
angle. The outermost angles are the hard ones, since they need extrapolation.
"""

import matplotlib.pyplot as plt
from sklearn.ensemble import RandomForestClassifier

from skda import AugmentedDAGClassifier, compare
from skda.baselines import PoolSVM
from skda.datasets import make_rotated_digits
from skda.plotting import plot_comparison

data = make_rotated_digits(angles=(0, 25, 50, 75), classes=(2, 3, 4, 5, 7), random_state=0)
angle = [f"{degrees:.0f}°" for degrees in data.angles[data.groups]]

methods = [AugmentedDAGClassifier(), PoolSVM(), RandomForestClassifier()]
result = compare(methods, data.X, data.y, angle)
print(result)

plot_comparison(result)
plt.show()
