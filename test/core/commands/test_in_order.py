import itertools
import threading
from functools import partial

import pytest

from pdfnet_core.commands.in_order import in_order
from pdfnet_core.errors import PdfnetError


def test_a_job_that_ends_first_still_waits_its_turn():
    second_is_done = threading.Event()
    jobs = partial(second_is_done.wait, 30), "between", partial(second_is_done.set)
    assert list(in_order(jobs, 2)) == [True, "between", None]


@pytest.mark.parametrize("threads", [1, 2])
def test_the_results_before_a_damaged_part_come_before_its_error(threads):
    def jobs():
        yield from (partial(str, number) for number in range(3))
        raise PdfnetError("truncated")

    results = []
    with pytest.raises(PdfnetError, match="truncated"):
        results.extend(in_order(jobs(), threads))
    assert results == ["0", "1", "2"]


@pytest.mark.parametrize("job, most", [(partial(int), 10), ("a scan", 300)])
def test_an_endless_input_is_read_only_a_little_ahead(job, most):
    taken = itertools.count()
    next(in_order((job for _ in taken), 2))
    assert next(taken) < most
