"""Label-free estimates of a model's scores in a new domain."""

from skda._evaluation.assessment.assess import assess
from skda._evaluation.assessment.result import Assessment

__all__ = ["Assessment", "assess"]
