import os
import platform
import subprocess
import sys

import pytest

COUNT_PAGE_FAULTS = """
import resource
from tree_assets.core.allocator import reuse_freed_memory

def page_faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(50):
        b"x" * (1 << 20)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(page_faults())
reuse_freed_memory()
print(page_faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has this setting")
def test_freed_memory_is_reused_even_with_the_setting_of_a_dask_nanny():
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    printed = subprocess.check_output([sys.executable, "-c", COUNT_PAGE_FAULTS], env=environment)
    before, after = map(int, printed.split())
    assert after < before / 10
