from dataclasses import replace

import pytest

from skda.baselines import _density_combination, _embeddings, _marginal, _svm


@pytest.fixture
def set_options(monkeypatch):
    def set_options(**changes):
        for module in _density_combination, _embeddings, _marginal, _svm:
            monkeypatch.setattr(module, "OPTIONS", replace(module.OPTIONS, **changes))

    return set_options
