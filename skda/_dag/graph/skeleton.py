"""Step 1 of Appendix A3: the undirected graph around the label, with the domain as a variable."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.stats import binom

from skda._dag.graph.independence import Test
from skda._dag.graph.options import OPTIONS
from skda._dag.graph.variables import DOMAIN, LABEL
from skda._utils.typing import FloatArray

type UndirectedEdge = frozenset[int]
type Strengths = dict[int, dict[int, float]]


class Skeleton:
    """Undirected edges among variables and, for a missing edge, the set that separates its ends."""

    def __init__(self, test: Test, alpha: float, max_conditions: int) -> None:
        self.test, self.threshold, self.max_conditions = test, -np.log(alpha), max_conditions
        self.neighbours: defaultdict[int, set[int]] = defaultdict(set)
        self.separators: dict[UndirectedEdge, frozenset[int]] = {}
        self._evidence = cache(lambda a, b, given: test([a], [b], given)[0, 0])

    def add_edge(self, a: int, b: int) -> None:
        self.neighbours[a].add(b)
        self.neighbours[b].add(a)

    def remove_edge(self, a: int, b: int) -> None:
        self.neighbours[a].discard(b)
        self.neighbours[b].discard(a)

    def separate(self, a: int, b: int, given: Iterable[int]) -> None:
        self.remove_edge(a, b)
        self.separators[frozenset((a, b))] = frozenset(given)

    def get_evidence(self, a: int, b: int, given: Iterable[int]) -> float:
        # The first variable's features are multiplied, and the domain has the most.
        a, b = sorted((a, b), key=lambda v: (v == DOMAIN, v))
        return self._evidence(a, b, frozenset(given))

    def is_independent(self, a: int, b: int, given: Iterable[int]) -> bool:
        return bool(self.get_evidence(a, b, given) < self.threshold)

    def get_degree(self, a: int) -> int:
        """Return the number of features that are linked to a variable."""
        return len(self.neighbours[a] - {LABEL, DOMAIN})

    def try_separate(self, a: int, b: int, pool: Sequence[int], base: Collection[int]) -> bool:
        """Search `base` plus the first variables of `pool` for a separating set. Return success.

        Each variable is tried alone, and then cumulatively in order of increasing evidence. If it
        and `b` each make the other redundant for `a`, as duplicates do, the neighbour of `a` is
        not identifiable, so it does not count as a separator.
        """
        conditions = []
        for other in pool[: self.max_conditions]:
            if not self.is_independent(a, b, {*base, other}):
                conditions.append(other)
            elif not self.is_independent(a, other, {*base, b}):
                self.separate(a, b, {*base, other})
                return True
        conditions.sort(key=lambda other: self.get_evidence(a, b, {*base, other}))
        for size in range(2, len(conditions) + 1):
            if self.is_independent(a, b, {*base, *conditions[:size]}):
                self.separate(a, b, {*base, *conditions[:size]})
                return True
        return False


def screen_features(
    test: Test, features: Sequence[int], alpha: float, given: frozenset[int]
) -> list[int]:
    """Return the features that depend on the label, strongest first.

    The level is Bonferroni-corrected. But if far more of the other features pass `alpha` than the
    null explains, the signal is dense and weak, and the level is `alpha`.
    """
    if not (n_features := len(features)):
        return []
    evidence = test([LABEL], features, given)[0]
    n_strong, n_passed = (np.sum(evidence > -np.log(p)) for p in (alpha / n_features, alpha))
    p_value = binom.sf(n_passed - n_strong - 1, n_features - n_strong, alpha)
    count = n_passed if p_value < OPTIONS.dense_signal_alpha else n_strong
    return [features[i] for i in np.argsort(-evidence, kind="stable")[:count]]


def screen_pairs(test: Test, candidates: Sequence[int], alpha: float) -> list[int]:
    """Return features that depend on the label only in pairs, as in exclusive or.

    Two such features depend on each other within classes, which finds them without a regression.
    """
    candidates = candidates[: OPTIONS.max_paired]
    if len(candidates) < 2:
        return []
    strengths = np.triu(test(candidates, candidates, frozenset({LABEL, DOMAIN})), 1)
    cutoff = -np.log(alpha / strengths.size)
    selected = []
    for flat_index in _find_strongest(strengths.ravel(), cutoff):
        a, b = (candidates[i] for i in divmod(flat_index, len(strengths)))
        if test([LABEL], [a], frozenset({DOMAIN, b})) > 2 * cutoff:
            selected += [a, b]
    return list(dict.fromkeys(selected))


def search_skeleton(
    skeleton: Skeleton,
    relevant: Sequence[int],
    features: Sequence[int],
    required: Iterable[tuple[int, int]],
) -> None:
    """Find the neighbours of the label, their neighbours, and which of these depend on the domain.

    Every test that is not about the domain conditions on it. That loses no independence, since the
    domain has no parents, and it removes the dependence that shared changes would induce.

    Parameters
    ----------
    skeleton : Skeleton
        Empty, and filled in place.
    relevant : sequence of int
        The result of `screen_features`.
    features : sequence of int
        Those among which to look for further parents of the label's children.
    required : iterable of pairs
        Edges that no test removes.
    """
    for edge in required:
        skeleton.add_edge(*edge)
    inner = list(dict.fromkeys([*relevant, *sorted(skeleton.neighbours.keys() - {LABEL})]))
    strengths = _measure_strengths(skeleton, inner, features) if inner else {}
    _link_label(skeleton, relevant, strengths)
    _link_features(skeleton, strengths)
    _link_domain(skeleton, strengths)


def _measure_strengths(skeleton: Skeleton, inner: list[int], features: Sequence[int]) -> Strengths:
    """Return the dependence within cells among `inner` and the features most dependent on them."""
    cells = frozenset({LABEL, DOMAIN})
    candidates = list(dict.fromkeys([*inner, *features]))
    evidence = skeleton.test(inner, candidates, cells)
    strengths = evidence.max(axis=0)
    strengths[: len(inner)] = 0
    best = _find_strongest(strengths, skeleton.threshold + np.log(evidence.size))
    outer = [candidates[i] for i in best]
    nodes = inner + outer
    matrix = evidence[:, [*range(len(inner)), *best]]
    if outer:
        matrix = np.vstack([matrix, skeleton.test(outer, nodes, cells)])
    return {
        a: {b: value for b, value in zip(nodes, row, strict=True) if b != a}
        for a, row in zip(nodes, matrix.tolist(), strict=True)
    }


def _link_label(skeleton: Skeleton, relevant: Sequence[int], strengths: Strengths) -> None:
    """Try to separate each relevant feature from the label by other features, weakest first.

    A separated feature is not used as a condition, so redundant features cannot remove each other.
    """
    removed = set()
    for a in strengths.keys() - {*relevant} - skeleton.neighbours[LABEL]:
        skeleton.separate(LABEL, a, {DOMAIN})
    for a in reversed(relevant):
        pool = [b for b in _sort_by_strength(strengths[a], skeleton.threshold) if b not in removed]
        if a not in skeleton.neighbours[LABEL] and skeleton.try_separate(LABEL, a, pool, {DOMAIN}):
            removed.add(a)
        else:
            skeleton.add_edge(LABEL, a)


def _link_features(skeleton: Skeleton, strengths: Strengths) -> None:
    """Test the edges at the label's neighbours, strongest first.

    An edge at a feature with `OPTIONS.max_degree` stronger ones is skipped, unless it could add a
    feature to the blanket. It gets no separating set, so its absence orients no other edge.
    """
    adjacent = skeleton.neighbours[LABEL]
    pairs = [
        (a, b)
        for a, b in combinations(strengths, 2)
        if {a, b} & adjacent and a not in skeleton.neighbours[b]
    ]
    for a, b in sorted(pairs, key=lambda pair: -strengths[pair[0]][pair[1]]):
        is_saturated = max(map(skeleton.get_degree, (a, b))) >= OPTIONS.max_degree
        if strengths[a][b] < skeleton.threshold + np.log(len(pairs)):
            skeleton.separate(a, b, {LABEL, DOMAIN})
        elif is_saturated and all(v in adjacent or skeleton.get_degree(v) for v in (a, b)):
            continue
        elif skeleton.is_independent(a, b, {DOMAIN}):
            skeleton.separate(a, b, {DOMAIN})
        else:
            shared = {v: min(strengths[a][v], strengths[b][v]) for v in strengths[a] if v != b}
            pool = _sort_by_strength(shared, strengths[a][b] / 2)[: skeleton.max_conditions - 1]
            if not skeleton.try_separate(a, b, pool, {LABEL, DOMAIN}):
                skeleton.add_edge(a, b)


def _link_domain(skeleton: Skeleton, strengths: Strengths) -> None:
    """Link the domain to each variable whose change its neighbours do not explain."""
    for a in [LABEL, *strengths]:
        adjacent = skeleton.neighbours[a]
        ranked = strengths if a == LABEL else [LABEL, *_sort_by_strength(strengths[a], -np.inf)]
        if not adjacent and a != LABEL:
            continue
        if skeleton.is_independent(DOMAIN, a, ()):
            skeleton.separate(DOMAIN, a, ())
        elif not skeleton.try_separate(DOMAIN, a, [b for b in ranked if b in adjacent], ()):
            skeleton.add_edge(DOMAIN, a)


def _find_strongest(evidence: FloatArray, cutoff: float) -> list[int]:
    """Return the indices of the `OPTIONS.max_spouses` largest values that exceed `cutoff`."""
    indices = np.argsort(-evidence, kind="stable")[: OPTIONS.max_spouses]
    return indices[evidence[indices] > cutoff].tolist()


def _sort_by_strength(strengths: dict[int, float], minimum: float) -> list[int]:
    return sorted((v for v in strengths if strengths[v] > minimum), key=lambda v: -strengths[v])
