import os
from array import array

import pytest
import saxpy


def test_it_was_built_with_and_loads_the_cells_cuda():
    major, minor = map(int, os.environ["KNOWNGOOD_CUDA"].split(".")[:2])
    assert saxpy.versions() == (major * 1000 + minor * 10,) * 2


def test_unequal_lengths_are_refused():
    with pytest.raises(ValueError):
        saxpy.run(2, array("f", [1]), array("f", [1, 2]))


def test_the_sum_on_gpu():
    x, y = array("f", range(1000)), array("f", [1] * 1000)
    saxpy.run(2, x, y)
    assert list(y) == [2 * value + 1 for value in x]
