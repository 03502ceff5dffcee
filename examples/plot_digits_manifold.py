"""
The manifold of rotated digits
==============================

One parameter, the angle, differs between these domains. So each class's distribution moves along a
curve, and :class:`~skda.ManifoldReconstructionClassifier` locates a new domain on it without
labels. The angles are only the domains' names, and are no input to the model.
"""

import matplotlib.pyplot as plt
import numpy as np

from skda import ManifoldReconstructionClassifier
from skda.datasets import make_rotated_digits
from skda.plotting import plot_images, plot_manifold

data = make_rotated_digits(angles=range(0, 121, 15), classes=(1, 4, 7), random_state=0)
angle = np.array([f"{degrees:.0f}°" for degrees in data.angles[data.groups]])
new = angle == "45°"

clf = ManifoldReconstructionClassifier(random_state=0)
adapted = clf.fit(data.X[~new], data.y[~new], groups=angle[~new]).adapt(data.X[new])
print(f"accuracy at 45°: {adapted.score(data.X[new], data.y[new]):.1%}")

_, axes = plt.subplots(1, 3, figsize=(11, 4.2), width_ratios=[1, 3, 3], layout="constrained")
plot_images(data.X, data.y, angle, image_shape=data.image_shape, ax=axes[0])
plot_manifold(adapted, label=1, ax=axes[1])
plot_manifold(adapted, label=7, ax=axes[2])
plt.show()
