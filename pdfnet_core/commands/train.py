"""`pdfnet train` and `pdfnet study`."""

from argparse import Namespace

from pdfnet_core.training.recipe import read_recipe


def train(options: Namespace) -> None:
    # The recipe is read before torch is imported, so that a mistake in it shows at once.
    recipe = read_recipe(options.file, options.overrides)
    from pdfnet_core.training import loop

    loop.train(recipe)


def study(options: Namespace) -> None:
    from pdfnet_core.training.study import read_study, run_study

    run_study(*read_study(options.file, options.overrides))
