"""
A site column through a Pipeline and a search
=============================================

With ``domain_column``, the domains are a column of the DataFrame. They reach the splitter, ``fit``
and every prediction, with no metadata routing.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import skda
from skda.model_selection import LeaveOneDomainOut

rng = np.random.default_rng(0)


def simulate_site(site, offset, prevalence, n=150):
    """Simulate a site whose laboratory reads `offset` too high."""
    ill = rng.random(n) < prevalence
    marker = rng.normal(3 * ill + offset)
    return pd.DataFrame(
        {
            "site": site,
            "visit_id": rng.permutation(n),
            "marker": np.where(rng.random(n) < 0.05, np.nan, marker),
            "cough": np.where(rng.random(n) < 0.3 + 0.4 * ill, "yes", "no"),
            "outcome": np.where(ill, "ill", "well"),
        }
    )


sites = [("Bern", 0, 0.5), ("Basel", 2, 0.4), ("Chur", -2, 0.6), ("Sion", 1, 0.5)]
df = pd.concat(simulate_site(*site) for site in sites)
y = df.pop("outcome")

# %%
# Every step must keep the column, and return a DataFrame. Text and missing values need no step.

columns = make_column_transformer(
    ("drop", ["visit_id"]), remainder="passthrough", verbose_feature_names_out=False
).set_output(transform="pandas")
clf = skda.AugmentedDAGClassifier(domain_column="site", random_state=0)
search = GridSearchCV(
    Pipeline([("columns", columns), ("clf", clf)]),
    {"clf__adaptation": ["none", "auto"]},
    cv=LeaveOneDomainOut("site"),
).fit(df, y)

scores = pd.DataFrame(
    [search.cv_results_[f"split{i}_test_score"] for i in range(search.n_splits_)],
    index=sorted(df["site"].unique()),
    columns=search.cv_results_["param_clf__adaptation"],
)
ax = scores.plot.bar(color=["0.7", "#0072B2"], rot=0, xlabel="held-out site", ylabel="accuracy")
ax.legend(title="adaptation", loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
plt.show()

# %%
# The fitted search adapts to a new site's rows when it predicts them. :func:`skda.adapt` returns a
# copy for that site, which can then predict one row at a time.

X_new = simulate_site("Zug", offset=-1.5, prevalence=0.4)
y_new = X_new.pop("outcome")
print(search.best_params_, f"accuracy in Zug: {search.score(X_new, y_new):.1%}")
print(skda.adapt(search, X_new).predict_proba(X_new[:1]).round(3))
