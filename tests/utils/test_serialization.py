import pickle

import numpy as np

from skda._utils.serialization import PrePickledList


def test_pre_pickled_list_unpickles_as_list_with_shared_arrays():
    array = np.arange(3.0)
    restored = pickle.loads(pickle.dumps(PrePickledList([{"a": array}, {"b": array}])))
    assert type(restored) is list
    assert restored[0]["a"] is restored[1]["b"]
    assert restored[0]["a"].tolist() == [0, 1, 2]
