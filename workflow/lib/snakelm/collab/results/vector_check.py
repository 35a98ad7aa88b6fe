"""Whether `rag_vector` gives like vectors to users who enforced like preferences."""

from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np

from snakelm.collab.inputs.sample import Sample
from snakelm.collab.sessions.session_log import read_sessions
from snakelm.report.tables import Row

PERMUTATIONS = 999


def _users(sample: Path, sessions: Path) -> list[tuple[list[float], set[str]]]:
    """Each user's last vector and enforced preferences, where there are both."""
    rules = {profile.id: profile.preferences for profile in Sample.load(sample).profiles}
    vectors, enforced = {}, defaultdict[str, set[str]](set)
    for session in read_sessions(sessions):
        who = session.profile
        for numbers, enforces in zip(session.violated, session.enforced, strict=True):
            enforced[who].update(rules[who][number - 1] for number in numbers if enforces)
        if session.learnt:
            vectors[who] = session.learnt["vector"]["long"]
    return [(own, enforced[who]) for who, own in vectors.items() if any(own) and enforced[who]]


def check_vectors(sample: Path, sessions: Path) -> Row:
    """Spearman's rho over user pairs. Pairs share users, so its p-value permutes users."""
    from scipy.stats import rankdata

    users = _users(sample, sessions)
    count = len(users)
    unknown = {"users": count, "rho": None, "p": None}
    if count < 3:
        return unknown
    vectors, pairs = np.array([vector for vector, _ in users]), np.triu_indices(count, 1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    overlaps = rankdata([len(a & b) / len(a | b) for (_, a), (_, b) in combinations(users, 2)])
    cosines = np.zeros((count, count))
    cosines[pairs] = rankdata((vectors @ vectors.T)[pairs])
    if not (overlaps.std() and cosines[pairs].std()):
        return unknown
    cosines += cosines.T
    draws = np.random.default_rng(0)
    orders = [np.arange(count), *(draws.permutation(count) for _ in range(PERMUTATIONS))]
    rhos = np.array(
        [np.corrcoef(overlaps, cosines[order[pairs[0]], order[pairs[1]]])[0, 1] for order in orders]
    )
    return {"users": count, "rho": float(rhos[0]), "p": float(np.mean(abs(rhos) >= abs(rhos[0])))}
