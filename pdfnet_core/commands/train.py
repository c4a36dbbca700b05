"""`pdfnet train` and `pdfnet study`."""

from argparse import Namespace

from pdfnet_core.training.reader.recipe import is_reader_recipe, read_reader_recipe
from pdfnet_core.training.recipe import read_recipe


def train(options: Namespace) -> None:
    # The recipe is read before torch is imported, so that a mistake in it shows at once.
    if is_reader_recipe(options.file):
        reader_recipe = read_reader_recipe(options.file, options.overrides)
        from pdfnet_core.training.reader.run import train_reader

        train_reader(reader_recipe)
    else:
        recipe = read_recipe(options.file, options.overrides)
        from pdfnet_core.training import loop

        loop.train(recipe)


def study(options: Namespace) -> None:
    from pdfnet_core.training.study import read_study, run_study

    run_study(*read_study(options.file, options.overrides))
