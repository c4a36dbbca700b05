"""Train the reader of signs and lights, or add kinds to it."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from pdfnet_core.errors import run_command


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m pdfnet_core.training.reader", description=__doc__)
    parser.add_argument("recipe", type=Path, help="a YAML file, or reader-add-kinds")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    options = parser.parse_args(arguments)

    def train() -> None:
        # Imported here, so that a missing torch is explained.
        from pdfnet_core.training.reader.recipe import read_reader_recipe
        from pdfnet_core.training.reader.run import train_reader

        train_reader(read_reader_recipe(options.recipe, options.overrides))

    return run_command(train)


if __name__ == "__main__":
    sys.exit(main())
