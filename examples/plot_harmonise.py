"""
Harmonising sites that differ in their patients
===============================================

Four sites measure two markers, each with its own offset and gain. They also differ in the
prevalence of an illness. Standardising each site removes both differences, so one site's cases
overlap another's controls. `Harmonizer` removes only the first, and has no labels from the new
site.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skda import Harmonizer

rng = np.random.default_rng(0)
MARKERS = ["glucose", "insulin"]


def simulate_site(site, prevalence, offset, gain, n=300):
    ill = rng.random(n) < prevalence
    values = rng.normal([5, 60], [0.5, 8], (n, 2)) + np.outer(ill, [2.5, 25])
    return pd.DataFrame(offset + gain * values, columns=MARKERS).assign(site=site, ill=ill)


patients = pd.concat(
    [
        simulate_site("Bern", 0.1, [1, -30], 1.0),
        simulate_site("Basel", 0.5, [-1, 35], 0.9),
        simulate_site("Chur", 0.3, [-2.5, -20], 1.2),
        simulate_site("Sion (new)", 0.85, [1.5, 20], 1.1),
    ],
    ignore_index=True,
)
X, is_source = patients.drop(columns="ill"), patients["site"] != "Sion (new)"
harmonizer = Harmonizer(domain_column="site", random_state=0).fit(
    X[is_source], patients["ill"][is_source]
)

tables = {
    "As measured": X,
    "Standardised by site": X.groupby("site").transform(lambda x: (x - x.mean()) / x.std()),
    "Harmonised": harmonizer.transform(X),
}
figure, axes = plt.subplots(1, 3, figsize=(11, 4), layout="constrained")
for ax, (title, table) in zip(axes, tables.items(), strict=True):
    for i, site in enumerate(patients["site"].unique()):
        for ill, marker in (False, "."), (True, "x"):
            rows = table.loc[(patients["site"] == site) & (patients["ill"] == ill), MARKERS]
            label = f"{site}, {'ill' if ill else 'healthy'}"
            ax.plot(*rows.to_numpy().T, marker, color=f"C{i}", ms=4, alpha=0.6, label=label)
    ax.set(title=title, xlabel=MARKERS[0], ylabel=MARKERS[1])
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4, markerscale=2)
plt.show()

# %%
# An adapted copy has the new site's estimated class prior, and its shift from the average source.

sion = harmonizer.adapt(X[~is_source])
print(sion.class_prior_.round(2).to_string())
print(sion.shifts_.round(2))
