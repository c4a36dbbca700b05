import dataclasses
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT, as_people_save
from pdfnet_core import PdfnetError
from pdfnet_core.model_file import read_model
from pdfnet_core.training.reader.recipe import is_reader_recipe, read_reader_recipe
from pdfnet_core.training.recipe import Recipe, read_recipe

OURS = ROOT / "tools/weights/recipes"
RECIPE = ROOT / "config/recipes/fine-tune.yaml"
KEYS = [field.name for field in dataclasses.fields(Recipe)]
KEYS += ["train.0", "train.0.size", "train.9.root", "augment.crop", "optimizer.name", "seed.x", ""]


def test_every_shipped_recipe_reads():
    paths = [*RECIPE.parent.glob("*.yaml"), *OURS.rglob("*.yaml")]
    readers = [path for path in paths if is_reader_recipe(path)]
    assert readers == [path for path in paths if "reader" in f"{path.parent.name}/{path.name}"]
    recipes = [(read_reader_recipe if path in readers else read_recipe)(path) for path in paths]
    assert len({recipe.output for recipe in recipes}) == len(recipes) > 8


@pytest.mark.parametrize("model", ["default", "fast"])
def test_a_shipped_models_recipes_follow_each_other(model):
    recipes = [read_recipe(path) for path in sorted(OURS.glob(f"{model}/*.yaml"))]
    earlier = [None, *(f"{recipe.output}/model.safetensors" for recipe in recipes[:-1])]
    assert [recipe.start_from for recipe in recipes] == earlier
    assert recipes[0].architecture == read_model(model).network


@as_people_save
def test_a_recipe_reads_as_the_clean_one(tmp_path, resave):
    (tmp_path / "my recipe.yaml").write_bytes(resave(RECIPE.read_text()).encode())
    assert read_recipe(tmp_path / "my recipe.yaml") == read_recipe(RECIPE)


def test_overrides_reach_any_value_and_text_stays_text():
    changes = ["optimizer.rate=1e-6", "train.0.root=a: b #2", "output=007", "augment.crop=[64, 32]"]
    recipe = read_recipe(RECIPE, [*changes, "validate=[]", "start_from=null", "architecture=unet"])
    assert (recipe.optimizer.rate, recipe.train[0].root, recipe.output) == (1e-6, "a: b #2", "007")
    assert (recipe.augment.crop, recipe.validate, recipe.start_from) == ((64, 32), (), None)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("optimiser.rate=1", "unknown key 'optimiser'; did you mean 'optimizer'"),
        ("train.0.per_bach=1", "unknown key 'train.0.per_bach'; did you mean 'per_batch'"),
        ("steps=many", "steps must be a whole number"),
        ("augment.flip=2", "augment.flip is 2.0; keep it from 0 to 1"),
        ("optimizer.name=adam", "did you mean 'adamw'"),
        ("architecture=pdfnet3", "architecture or start_from"),
        ("version=2", "format 2.*update"),
        ("steps", "key=value"),
    ],
)
def test_a_slip_is_named(override, cause):
    with pytest.raises(PdfnetError, match=rf"fine-tune\.yaml: .*{cause}"):
        read_recipe(RECIPE, [override])


def test_a_key_given_twice_is_refused(tmp_path):
    (tmp_path / "r.yaml").write_text(RECIPE.read_text() + "steps: 5\n")
    with pytest.raises(PdfnetError, match="'steps' twice"):
        read_recipe(tmp_path / "r.yaml")


def reads_or_is_refused(path, overrides):
    try:
        assert read_recipe(path, overrides).train
    except PdfnetError as error:
        assert path.name in str(error) and "\n" not in str(error)


@given(
    at=st.integers(0, 500),
    junk=st.binary(max_size=3) | st.text("[]{}:,-&*!\n 0", max_size=4).map(str.encode),
)
def test_any_text_gives_a_recipe_or_our_error(tmp_path, at, junk):
    text = RECIPE.read_bytes()
    (tmp_path / "r.yaml").write_bytes(text[:at] + junk + text[at + 1 :])
    reads_or_is_refused(tmp_path / "r.yaml", [])


@given(
    st.lists(st.tuples(st.sampled_from(KEYS), st.text("[]{}:,-.e 019anul", max_size=7)), max_size=3)
)
def test_any_override_gives_a_recipe_or_our_error(changes):
    reads_or_is_refused(RECIPE, [f"{key}={value}" for key, value in changes])


@pytest.mark.parametrize("name", ["fine-tune", "fine-tune.yaml", "config/recipes/fine-tune.yaml"])
def test_a_shipped_recipe_is_found_from_any_folder(name):
    assert read_recipe(Path(name)) == read_recipe(RECIPE)
    with pytest.raises(PdfnetError, match=r"one of: .*fine-tune"):
        read_recipe(Path("fine-tuning"))
