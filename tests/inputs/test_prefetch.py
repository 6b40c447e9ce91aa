"""Decoding ahead takes no threads from the model."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from icswidget.data.prefetch import ahead
from icswidget.data.samples import chunks


@pytest.mark.skipif(sys.platform != "linux", reason="torch's threads are OpenMP's on Linux")
def test_the_decoder_works_alone_and_no_other_thread_is_limited():
    def load(part):
        return torch.ones(10**6).sum().item() + part[0], torch.get_num_threads()

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        seen = [(*loaded, torch.get_num_threads()) for loaded in ahead(load, chunks(6, 2), True)]
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(before)
    assert seen == [(10**6 + start, 1, 2) for start in (0, 2, 4)]
