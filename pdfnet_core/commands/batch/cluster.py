"""Connecting to a Dask cluster that the user has started."""

import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from pdfnet_core.errors import PdfnetError, one_line

_log = logging.getLogger(__name__)


@contextmanager
def cluster_executor(address: str) -> Iterator[Executor]:
    """Connect to a scheduler. Leaving the block cancels the tasks that are left."""
    from distributed import Client

    # Made in two steps, since a client that fails to connect and is not closed delays the exit.
    client = Client.__new__(Client)
    try:
        client.__init__(address, set_as_default=False)  # type: ignore[misc]
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        client.close()
        raise PdfnetError(
            f"cannot connect to a Dask scheduler at {address} ({one_line(error)}); "
            "check the address and your TLS settings (docs/how-to/many-recordings.md)"
        ) from error
    with client:
        if not client.nthreads():
            _log.warning("%s has no workers yet; waiting for `dask worker`", address)
        yield client.get_executor(pure=False)
