"""The methods that the two papers compare with."""

from skda.baselines._adversarial import MDAN, PoolDANN
from skda.baselines._combination import UniformComb
from skda.baselines._density_combination import DistComb, DistWeight, SimpleAdapt
from skda.baselines._dica import DICA
from skda.baselines._marginal import LMP, MargKernel
from skda.baselines._neural import PoolNN
from skda.baselines._pool_svm import PoolSVM
from skda.baselines._weigh_sample import WeighSample

__all__ = [
    "DICA",
    "LMP",
    "MDAN",
    "DistComb",
    "DistWeight",
    "MargKernel",
    "PoolDANN",
    "PoolNN",
    "PoolSVM",
    "SimpleAdapt",
    "UniformComb",
    "WeighSample",
]
