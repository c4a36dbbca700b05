"""`python -m pdfnet_core.train`, the same as `pdfnet train`."""

import sys

from pdfnet_core.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
