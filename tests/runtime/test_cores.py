import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from afternote.parallel import on_one_core


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux lets a thread choose its cores")
def test_threads_share_one_core_until_the_block_ends():
    allowed = os.sched_getaffinity(0)
    with on_one_core(), ThreadPoolExecutor(4) as pool:
        [core] = set().union(*pool.map(os.sched_getaffinity, [0] * 8))
    assert core in allowed
    assert os.sched_getaffinity(0) == allowed
