"""The runs of a comparison, and their statistics."""

from collections.abc import Mapping, Sequence

import pandas as pd

from skda._comparison.statistics import adjust_holm, compute_wilcoxon_p

KEYS = ("method", "target", "repeat")
DETAILS = ("fit_time", "score_time", "n_rows", "params", "error")


class Scores:
    """The scores of a :class:`skda.Comparison`, from which its plot and its report are made."""

    def __init__(
        self,
        runs: pd.DataFrame,
        metrics: Sequence[str],
        reference: str | None = None,
        setting: Mapping[str, str] | None = None,
    ) -> None:
        self.metrics = list(metrics)
        self.setting = dict(setting or {})
        self.runs = (
            runs.reindex(columns=[*KEYS, *metrics, *DETAILS])
            .reset_index(drop=True)
            .astype(dict.fromkeys([*metrics, "fit_time", "score_time"], float))
        )
        for column in ("params", "error"):
            self.runs[column] = self.runs[column].astype(object).fillna("").astype(str)
        self.methods: list[str] = self.runs["method"].unique().tolist()
        self.reference = self.methods[0] if reference is None else reference
        if self.reference not in self.methods:
            raise ValueError(f"{reference!r} is not a method. Choose among {self.methods}.")

    def by_target(self, metric: str | None = None) -> pd.DataFrame:
        """Return the scores averaged over repeats, of shape (n_targets, n_methods).

        A score is NaN if any of its repeats has none. `metric` is the first by default.
        """
        metric = self.metrics[0] if metric is None else metric
        if metric not in self.metrics:
            raise ValueError(f"{metric!r} was not scored. Choose among {self.metrics}.")
        codes, targets = pd.factorize(self.runs["target"])
        scores = self.runs.assign(target=codes).set_index(list(KEYS))[metric].unstack("method")
        means = scores.groupby("target").mean().mask(scores.isna().groupby("target").any())
        return means[self.methods].set_axis(targets.rename("target"))

    def summary(self, metric: str | None = None) -> pd.DataFrame:
        """Return a row per method, over the targets of `by_target`.

        Returns
        -------
        summary : DataFrame of shape (n_methods, 9)
            The `mean` and `std` over targets; the `worst` score and its `worst_target`; the mean
            `difference` from the reference; the `p` of Wilcoxon's two-sided signed-rank test and
            `p_holm`, corrected over the methods; the mean `seconds` of a run; and the number of
            targets with no score, `n_failed`. Unless that is zero, the statistics are NaN.
        """
        scores = self.by_target(metric)
        differences = scores.sub(scores[self.reference], axis=0).drop(columns=self.reference)
        p = pd.Series(
            {m: compute_wilcoxon_p(d.to_numpy()) for m, d in differences.items()}, dtype=float
        )
        seconds = self.runs["fit_time"] + self.runs["score_time"]
        columns = {
            "mean": scores.mean(skipna=False),
            "std": scores.std(skipna=False),
            "worst": scores.min(skipna=False),
            "worst_target": scores.dropna(axis=1).idxmin().astype(object),
            "difference": differences.mean(skipna=False),
            "p": p,
            "p_holm": pd.Series(adjust_holm(p.to_numpy()), p.index),
            "seconds": seconds.groupby(self.runs["method"]).mean(),
            "n_failed": scores.isna().sum(),
        }
        return pd.DataFrame(columns, index=scores.columns)
