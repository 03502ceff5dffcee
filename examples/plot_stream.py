"""
Following a drifting stream
===========================

Three classes rotate slowly, until each is where another began. Then the sensor is recalibrated, and
they jump back. No row of the stream has a label. ``partial_adapt`` follows the rotation and starts
again after the jump. A model that sees each chunk alone fails as soon as the classes change places.
"""

import matplotlib.pyplot as plt
import numpy as np

from skda import AugmentedDAGClassifier

rng = np.random.default_rng(0)


def draw_rows(n_rows, angle):
    """Simulate three classes on a circle that is rotated by `angle`."""
    y = rng.integers(3, size=n_rows)
    phase = angle + 2 * np.pi * y / 3
    return rng.normal(3.5 * np.c_[np.cos(phase), np.sin(phase)]), y


clf = AugmentedDAGClassifier(require_groups=False, random_state=0).fit(*draw_rows(500, angle=0))

chunk_size, model, streaming, separate, tracking = 50, clf, [], [], []
for angle in [*np.linspace(0, np.pi, 60), *np.zeros(20)]:
    X, y = draw_rows(chunk_size, angle)
    model = model.partial_adapt(X)
    streaming.append(model.score(X, y))
    separate.append(clf.score(X, y))
    tracking.append(model.is_tracking_)

row_counts = chunk_size * np.arange(1, len(streaming) + 1)
_, ax = plt.subplots(layout="constrained")
ax.fill_between(row_counts, 0, 1, where=tracking, color="0.92", label="is_tracking_")
ax.plot(row_counts, streaming, color="#0072B2", label="partial_adapt")
ax.plot(row_counts, separate, color="#D55E00", linestyle="--", label="each chunk alone")
ax.set(xlabel="rows seen", ylabel="accuracy on the chunk")
ax.legend(loc="lower left")
plt.show()
