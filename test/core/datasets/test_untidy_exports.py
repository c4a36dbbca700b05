"""Exports with gaps, repeats and other spellings give the tidy one's labels, or name the cause."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from helpers import street
from pdfnet_core import PdfnetError
from pdfnet_core.classes import VOID, LabelSet
from pdfnet_core.images import write_image, write_palette_image
from pdfnet_core.outputs.drafts import Drafts

pytest.importorskip("PIL")
pytest.importorskip("pycocotools")
from pdfnet_core.datasets import open_dataset
from pdfnet_core.datasets.boxes import boxed_frames, read_categories

CLASSES = LabelSet(("lawn", "bollard"), ((0, 200, 0), (200, 0, 0)))
TRUTH = np.zeros((32, 48), np.uint8)
TRUTH[4:20, 8:12] = 1
BOLLARD, LAWN = [8, 4, 12, 4, 12, 20, 8, 20], [0, 0, 48, 0, 48, 32, 0, 32]


def boxes_of_a(path):
    (frame,) = boxed_frames(path, [Path("a.png")])
    return frame.boxes


def opened(split="all", **options):
    return open_dataset("folder", Path("site").resolve(), split, **options)


def write_pictures(*names):
    for name in names:
        write_image(Path("site", name), street(48, 32))


def assert_true(dataset):
    assert dataset.classes.names == CLASSES.names
    assert np.array_equal(dataset.read(0)[1], TRUTH)


def coco():
    shapes = [(2, BOLLARD, [8, 4, 4, 16]), (1, LAWN, [0, 0, 48, 32])]
    return {
        "categories": [{"id": 1, "name": "lawn"}, {"id": 2, "name": "bollard"}],
        "images": [{"id": 7, "file_name": "a.png", "width": 48, "height": 32}],
        "annotations": [
            {"image_id": 7, "category_id": category, "segmentation": [corners], "bbox": box}
            for category, corners, box in shapes
        ],
    }


def write_coco(keys):
    write_pictures("images/a.png")
    (path := Path("site/boxes.json")).write_text(json.dumps(keys))
    return path


@pytest.mark.parametrize(
    ("part", "changes"),
    [
        ("annotations", {}),
        *(("annotations", {"area": empty, "iscrowd": empty}) for empty in (None, "", 0)),
        *(("annotations", {"bbox": empty}) for empty in (None, [], [0, 0, 0, 0])),
        ("annotations", {"image_id": "7", "iscrowd": "0"}),
        *(("images", {"width": empty, "height": empty}) for empty in (None, "", 0)),
        ("images", {"file_name": "", "path": "C:\\frames\\a.png"}),
        ("categories", {"supercategory": None}),
    ],
)
def test_coco_with_fields_left_empty(part, changes):
    keys = coco()
    keys[part] = [entry | changes for entry in keys[part]]
    boxes = boxes_of_a(write_coco(keys))
    assert_true(opened())
    assert [(box.name, box.in_pixels((48, 32)), box.is_crowd) for box in boxes] == [
        ("bollard", (8, 4, 4, 16), False),
        ("lawn", (0, 0, 48, 32), False),
    ]


@pytest.mark.parametrize("empty", [None, "", [], [[]], {}, {"counts": "", "size": []}])
def test_a_coco_annotation_without_a_shape_is_left_out(empty, caplog):
    keys = coco()
    keys["annotations"].append({"image_id": 7, "category_id": 2, "segmentation": empty})
    assert len(boxes_of_a(write_coco(keys))) == 2
    assert_true(opened())
    assert caplog.text.count("left out") == 2


def test_a_coco_shape_without_a_class_is_void():
    keys = coco()
    keys["annotations"][0]["category_id"] = None
    write_coco(keys)
    assert np.array_equal(opened().read(0)[1] == VOID, TRUTH == 1)


@pytest.mark.parametrize(
    ("part", "changes", "cause"),
    [
        ("annotations", {"image_id": 8}, "lacks the image '8'"),
        ("annotations", {"category_id": 3}, "lacks the category '3'"),
        ("categories", {"id": 2}, "two of its categories have the id '2'"),
        ("categories", {"name": None}, "category 1 has no name"),
    ],
)
def test_ambiguous_coco_is_refused(part, changes, cause):
    keys = coco()
    keys[part][0] |= changes
    path = write_coco(keys)
    for read in (opened, lambda: boxes_of_a(path)):
        with pytest.raises(PdfnetError, match=rf"boxes\.json: .*{cause}"):
            read()


def test_one_class_in_several_spellings():
    keys = coco()
    keys["categories"].append({"id": 3, "name": " Bollard_"})
    keys["annotations"][0]["category_id"] = 3
    assert read_categories(write_coco(keys)) == CLASSES.names
    Path("covers.yaml").write_text("BOLLARD: [Pole]")
    assert_true(dataset := opened(covers="covers.yaml"))
    assert dataset.merging(["pole", "car"]).tolist() == [1, VOID]

    write_image(
        Path("site/masks/a.png"), np.where(np.indices(TRUTH.shape)[0] < 9, TRUTH, 2 * TRUTH)
    )
    Path("site/classes.txt").write_text("lawn\nbollard\nBollard\n")
    assert_true(opened())


def write_mask_set(colors):
    write_pictures("JPEGImages/a.png")
    lines = [f"{name}:{r},{g},{b}::\n" for name, (r, g, b) in colors.items()]
    Path("site/labelmap.txt").write_text("".join(lines))
    return Path("site/SegmentationClass/a.png"), list(colors.values())


@pytest.mark.parametrize("twin", ["bollard", "background"])
def test_two_labels_of_one_colour(twin):
    colors = {"background": (0, 0, 0), "lawn": (0, 200, 0), "bollard": (200, 0, 0)}
    mask, palette = write_mask_set(colors | {"post": colors[twin]})
    ids = TRUTH + 1
    ids[0, 0], ids[0, 1] = 0, 3
    write_palette_image(mask, ids, palette)
    dataset = opened()
    assert np.array_equal(dataset.read(0)[1], ids - 1) and len(set(dataset.classes.palette)) == 3
    write_image(mask, np.array(palette, np.uint8)[ids])
    with pytest.raises(PdfnetError, match=f"could be '{twin}' or 'post'; give each class its own"):
        opened()


def test_a_shared_colour_that_no_mask_has_does_no_harm():
    mask, palette = write_mask_set(
        {"lawn": (0, 200, 0), "bollard": (200, 0, 0), "b": (9, 9, 0), "c": (9, 9, 0)}
    )
    write_image(mask, np.array(palette, np.uint8)[TRUTH])
    assert np.array_equal(opened().read(0)[1], TRUTH)


@pytest.mark.parametrize("form", ["images", "video", "coco"])
def test_a_cvat_project_whose_subsets_repeat_names(form):
    subsets = {"Train": "lawn", "Validation": "bollard", "second_visit": "kerb"}
    write_pictures(*(f"images/{subset}/frame_000000.png" for subset in subsets))
    box, parts = 'xtl="0" ytl="0" xbr="48" ybr="32"', []
    for subset, name in subsets.items():
        parts.append(
            f'<image name="frame_000000" subset="{subset}" width="48" height="32">'
            f'<box label="{name}" {box}/></image>'
            if form == "images"
            else f'<track label="{name}" subset="{subset}"><box frame="0" {box}/></track>'
        )
        keys = coco()
        keys["categories"][0]["name"], keys["images"][0]["file_name"] = name, "frame_000000.png"
        keys["annotations"].pop(0)
        if form == "coco":
            Path("site/annotations").mkdir(exist_ok=True)
            Path(f"site/annotations/instances_{subset}.json").write_text(json.dumps(keys))
    if form != "coco":
        Path("site/annotations.xml").write_text(f"<annotations>{''.join(parts)}</annotations>")
    dataset = opened()
    assert subsets == {
        image.parent.name: dataset.classes.names[dataset.read(index)[1].max()]
        for index, (image, _) in enumerate(dataset.pairs)
    }
    assert [image.parent.name for image, _ in opened("val").pairs] == ["Validation"]


def test_a_mask_set_whose_subsets_repeat_names_has_lost_a_frame():
    write_image(write_mask_set({"background": (0, 0, 0), "lawn": (0, 9, 0)})[0], TRUTH)
    (lists := Path("site/ImageSets/Segmentation")).mkdir(parents=True)
    for subset in ("Train", "Validation"):
        (lists / f"{subset}.txt").write_text("a\n")
    with pytest.raises(PdfnetError, match="Train and Validation both have 'a'"):
        opened()


def write_roboflow(table):
    write_pictures("a.png")
    write_image(Path("site/a_mask.png"), TRUTH)
    Path("site/_classes.csv").write_text(table)


@pytest.mark.parametrize(
    "table",
    [
        "Pixel Value; Class\n0; lawn\n1; bollard\n",
        'sep=;\n"Pixel Value";"Class";\n"0";"lawn";\n;;\n"1,0";"bollard";\n',
        "Our classes, 2nd try\t\nClass\tNote\tPixel value\nlawn\tcut, or not\t0\nbollard\t\t1\n",
        "0,lawn\n1.0,bollard\n",
    ],
)
def test_roboflows_table_as_spreadsheets_save_it(table):
    write_roboflow(table)
    assert_true(opened())


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("1;post\n", "value 1 has two classes"), ("two;post\n", "'two'"), ("2;\n", "'2'")],
)
def test_a_wrong_row_of_that_table_is_named(rows, cause):
    write_roboflow(f"Pixel Value;Class\n0;lawn\n1;bollard\n{rows}")
    with pytest.raises(PdfnetError, match=rf"_classes\.csv: .*{cause}"):
        opened()


def write_drafts(tool, classes=CLASSES, labels=TRUTH):
    drafts = Drafts(Path("site"), classes, tool)
    for name in "abc":
        drafts.write(name, street(48, 32), labels)
    drafts.close()


def draw_cone(path, keys, **saving):
    cone = {"label": "cone", "points": [[30, 10], [39, 19]], "shape_type": "rectangle"}
    Path(path).write_text(json.dumps(keys | {"shapes": [*keys["shapes"], cone]}, **saving))


@pytest.mark.parametrize("saved", ["over the draft", "over an unmarked draft", "beside the image"])
def test_each_frame_is_read_from_where_it_was_corrected(saved):
    write_drafts("labelme")
    keys = json.loads(Path("site/labelme/a.json").read_text())
    if saved == "over the draft":
        draw_cone("site/labelme/a.json", keys)
    elif saved == "beside the image":
        draw_cone("site/images/a.json", {"imagePath": "a.png", "shapes": []})
    else:
        del keys["pdfnet_draft"]
        draw_cone("site/labelme/a.json", keys, indent=2)
        Path("site/labelme/b.json").write_text(json.dumps(keys))
    write_image(Path("site/masks/b.png"), 1 - TRUTH)
    dataset, with_cone = opened(), TRUTH.copy()
    with_cone[10:20, 30:40] = 2
    assert dataset.classes.names == opened("val").classes.names == (*CLASSES.names, "cone")
    assert np.array_equal([dataset.read(i)[1] for i in range(3)], [with_cone, 1 - TRUTH, TRUTH])


def test_a_frame_that_was_corrected_twice_is_refused():
    write_drafts("labelme")
    draw_cone("site/labelme/a.json", json.loads(Path("site/labelme/a.json").read_text()))
    write_image(Path("site/masks/a.png"), 1 - TRUTH)
    with pytest.raises(PdfnetError, match=r"a\.json: both it and .*a\.png were corrected"):
        opened()


def test_masks_that_were_made_from_labelmes_files_are_read_as_they_are():
    write_drafts(None)
    wider = {"label": "bollard", "points": [[8, 4], [12, 20]], "shape_type": "rectangle"}
    Path("site/images/a.json").write_text(json.dumps({"imagePath": "a.png", "shapes": [wider]}))
    os.utime("site/images/a.json", (0, 0))
    assert_true(opened())


def test_corrections_are_not_dropped_since_the_masks_were_copied_after_them():
    write_drafts(None)
    draw_cone("site/images/a.json", {"imagePath": "a.png", "shapes": []})
    os.utime("site/images/a.json", (0, 0))
    with pytest.raises(PdfnetError, match=r"a\.json: .*a\.png is newer, but lacks"):
        opened()
    Path("site/images/a.json").touch()
    assert "cone" in opened().classes.names


@pytest.mark.parametrize("name", ["bollard", "post: <thin> & 'tall'"])
def test_cvat_drafts_keep_a_line_of_one_pixel(name):
    datumaro = pytest.importorskip("datumaro")
    labels = TRUTH.copy()
    labels[2:30, 40], labels[0, 0], labels[31] = 1, 1, VOID
    write_drafts("cvat", LabelSet(("lawn", name), CLASSES.palette), labels)
    raw = json.loads(Path("site/cvat-labels.json").read_text())
    assert {own["name"]: own["type"] for own in raw} == dict.fromkeys(
        ("background", "lawn", name), "any"
    )
    shutil.unpack_archive("site/cvat.zip", "upload")
    shutil.copytree("site/images", "upload/images")
    # CVAT finds a frame by these.
    document = ElementTree.parse("upload/annotations.xml")
    assert [(own.get("id"), own.get("name")) for own in document.iter("image")] == [
        (str(number), f"{frame}.png") for number, frame in enumerate("abc")
    ]
    imported = datumaro.Dataset.import_from("upload/annotations.xml", "cvat")
    names = imported.categories()[datumaro.AnnotationType.label]
    masks = {names[mask.label].name: mask.image for mask in next(iter(imported)).annotations}
    assert list(masks) == ["lawn", name]
    assert np.array_equal(list(masks.values()), [labels == 0, labels == 1])
