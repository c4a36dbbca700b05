import cv2
import numpy as np
import pytest

from helpers import as_people_save, write_site
from pdfnet_core import PdfnetError
from pdfnet_core.classes import VOID

Image = pytest.importorskip("PIL.Image")
from pdfnet_core.datasets import open_dataset

CLASSES = "grass 0 200 0\nwet mud 90 60 20\nwater 0 0 255\n"
COLORS = np.array([[0, 200, 0], [90, 60, 20], [0, 0, 255]], np.uint8)


@pytest.fixture
def masks(tmp_path):
    return write_site(tmp_path, classes=CLASSES)


def read_all(root, split="all"):
    dataset = open_dataset("folder", root, split)
    return [dataset.read(index)[1] for index in range(len(dataset))]


def with_palette(ids, palette):
    image = Image.fromarray(ids)
    image.putpalette(palette.tobytes())
    return image


FORMS = {
    "8-bit": Image.fromarray,
    "16-bit": lambda mask: Image.fromarray(mask.astype(np.uint16)),
    "grey as rgb": lambda mask: Image.fromarray(np.dstack([mask] * 3)),
    "palette": lambda mask: with_palette(mask, COLORS),
    "renumbered palette": lambda mask: with_palette(2 - mask, COLORS[::-1]),
    "another tool's palette": lambda mask: with_palette(mask, COLORS // 2),
    "colour": lambda mask: Image.fromarray(COLORS[mask]),
    "colour with alpha": lambda mask: Image.fromarray(COLORS[mask]).convert("RGBA"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_mask_gives_the_same_labels(tmp_path, masks, form):
    for index, mask in enumerate(masks):
        FORMS[form](mask).save(tmp_path / f"masks/{index}.png")
    assert np.array_equal(read_all(tmp_path), masks)


def test_a_few_stray_colours_are_void_and_many_are_refused(tmp_path, masks, caplog):
    colored = COLORS[masks[0]]
    colored[0, :9], masks[0][0, :9] = (1, 2, 3), VOID
    Image.fromarray(colored).save(tmp_path / "masks/0.png")
    assert np.array_equal(read_all(tmp_path), masks) and "0.png: 9 pixels" in caplog.text
    colored[:9] = (1, 2, 3)
    Image.fromarray(colored).save(tmp_path / "masks/0.png")
    with pytest.raises(PdfnetError, match=r"0\.png.*\(1, 2, 3\)"):
        read_all(tmp_path)


@pytest.mark.parametrize("mode", ["L", "1", "RGB"])
def test_two_classes_as_0_and_255(tmp_path, mode):
    masks = write_site(tmp_path, classes="floor\nspill\n")
    for index, mask in enumerate(masks):
        Image.fromarray(mask * 255).convert(mode).save(tmp_path / f"masks/{index}.png")
    assert np.array_equal(read_all(tmp_path), masks)


def test_255_is_void_where_1_is_the_second_class(tmp_path):
    masks = write_site(tmp_path, classes="floor\nspill\n")
    masks[0][:] = VOID
    cv2.imwrite(str(tmp_path / "masks/0.png"), masks[0])
    assert np.array_equal(read_all(tmp_path), masks)


def test_files_pair_by_name(tmp_path, masks, caplog):
    (tmp_path / "masks/1.png").rename(tmp_path / "masks/1_L.png")
    Image.open(tmp_path / "images/2.png").save(tmp_path / "images/2.JPG")
    (tmp_path / "images/2.png").unlink()
    (tmp_path / "images/0.png").unlink()
    for junk in ("images/._3.png", "masks/.DS_Store", "images/notes.txt"):
        (tmp_path / junk).write_text("junk")
    assert np.array_equal(read_all(tmp_path), masks[1:])
    assert "0.png has no image" in caplog.text
    (tmp_path / "masks/3.png").unlink()
    with pytest.raises(PdfnetError, match=r"3\.png has no mask"):
        read_all(tmp_path)


def save_turned(path, pixels, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path.with_suffix(".png").unlink()
    Image.fromarray(pixels).save(path, exif=exif, quality=100, subsampling=0)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_exif_rotation_with_a_mask_drawn_either_way(tmp_path, masks, orientation):
    stored = np.triu(masks[0])
    save_turned(tmp_path / "images/0.jpg", np.dstack([stored * 100] * 3), orientation)
    for _ in ("as stored", "upright"):
        cv2.imwrite(str(tmp_path / "masks/0.png"), stored)
        rgb, stored = open_dataset("folder", tmp_path, "all").read(0)
        assert stored.shape == (96, 64) and np.array_equal(np.round(rgb[..., 0] / 100), stored)


def test_a_half_turn_is_ambiguous(tmp_path, masks):
    save_turned(tmp_path / "images/0.jpg", COLORS[masks[0]], 3)
    with pytest.raises(PdfnetError, match=r"0\.jpg has an EXIF rotation"):
        read_all(tmp_path)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(np.full((64, 96), 26), "holds the value 26"), (np.zeros((32, 48)), "is 48x32")],
)
def test_a_wrong_mask_is_named(tmp_path, masks, mask, cause):
    cv2.imwrite(str(tmp_path / "masks/4.png"), mask.astype(np.uint8))
    with pytest.raises(PdfnetError, match=rf"4\.png {cause}"):
        read_all(tmp_path)


@as_people_save
def test_lists_read_as_the_clean_ones(tmp_path, masks, resave):
    clean = open_dataset("folder", tmp_path, "all").classes
    (tmp_path / "classes.txt").write_bytes(resave(CLASSES).encode())
    (tmp_path / "val.txt").write_bytes(resave("3\n1.png\n").encode())
    assert open_dataset("folder", tmp_path, "val").classes == clean
    assert clean.names == ("grass", "wet mud", "water")
    assert np.array_equal(read_all(tmp_path, "val"), [masks[3], masks[1]])


@pytest.mark.parametrize(
    "text",
    [
        "# our site\ngrass 0 200 0\n  #mud 1 1 1\nwet mud 90 60 20  # after rain\nwater 0 0 255\n",
        "# label:color_rgb:parts:actions\ngrass:0,200,0::\nwet mud:90,60,20:a,b:\nwater:0,0,255::",
        "__ignore__\n" + CLASSES,
    ],
    ids=["comments", "cvat", "labelme"],
)
def test_lines_that_are_no_class_shift_no_label(tmp_path, masks, text):
    clean = open_dataset("folder", tmp_path, "all").classes
    (tmp_path / "classes.txt").write_text(text)
    assert open_dataset("folder", tmp_path, "all").classes == clean


@pytest.mark.parametrize("text", ["0 grass\n1 mud\n2 water\n", "grass,0\nmud,1\nwater,2\n"])
def test_a_numbered_class_list_is_refused(tmp_path, masks, text):
    (tmp_path / "classes.txt").write_text(text)
    with pytest.raises(PdfnetError, match=r"classes\.txt.*one name a line"):
        read_all(tmp_path)


def test_the_last_fifth_is_held_out(tmp_path, masks):
    assert np.array_equal(read_all(tmp_path, "train"), masks[:4])
    assert np.array_equal(read_all(tmp_path, "val"), masks[4:])
