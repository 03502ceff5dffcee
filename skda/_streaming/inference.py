"""How the state that a stacked model infers from a stream's sample differs from a batch's."""

from dataclasses import replace

from skda._stacking.model import AdaptationState
from skda._streaming.options import OPTIONS
from skda._utils.typing import FloatArray


def compute_whole_odds(n_rows: int) -> float:
    """Return the factor on the prior odds that a stream of `n_rows` rows is representative.

    Unlike a batch, a stream is rarely the result of a query. Its later rows may differ from its
    first ones in class, so those are weak evidence of label shift.
    """
    return 1 + OPTIONS.whole_odds * OPTIONS.run_prior_rows / (OPTIONS.run_prior_rows + n_rows)


def inherit_labels(state: AdaptationState, earlier: AdaptationState) -> AdaptationState:
    """Return `state` with the correction by an `earlier` state's labels as well as its own.

    The two corrections are averaged, weighted by their numbers of labels.
    """
    inherited = earlier.residual_correction
    if state.labeled is None or state.residual_correction is None or earlier.labeled is None:
        return replace(state, residual_correction=inherited, labeled=earlier.labeled)
    weight = len(earlier.labeled.y) / (len(earlier.labeled.y) + len(state.labeled.y))
    correction = replace(state.residual_correction, inherited=inherited, inherited_weight=weight)
    return replace(state, residual_correction=correction)


def shrink_class_prior(state: AdaptationState, prior: FloatArray, n_rows: int) -> AdaptationState:
    """Return `state` with its label shift partly undone, towards the sources' `prior`.

    Streams often come in runs of one class, so the proportions of their first `n_rows` rows count
    against the classes that are yet to come. Labels, a known prior or a known source are trusted.
    """
    if any(x is not None for x in (state.labeled, state.prior_factors, state.class_factors)):
        return state
    shrinkage = state.mixture.shrinkage or {}
    label_shift_weight = sum(
        state.mixture.proba.get(shift_type, 0) * (1 - shrinkage.get(shift_type, 0))
        for shift_type in ("skewed", "one_class")
    )
    exponent = label_shift_weight * OPTIONS.run_prior_rows / (OPTIONS.run_prior_rows + n_rows)
    return replace(
        state,
        class_factors=((prior + 0.02) / (state.mean + 0.02)) ** exponent,
        converted=state.converted and shrink_class_prior(state.converted, prior, n_rows),
    )
