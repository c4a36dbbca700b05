"""Exports that CVAT's library, LabelMe and pycocotools wrote, and drafts that they read."""

import json
import shutil
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import as_people_save, fuzz, pdfnet, read_labels, street
from pdfnet_core import PdfnetError
from pdfnet_core.classes import CITYSCAPES, VOID
from pdfnet_core.images import write_image
from pdfnet_core.outputs.drafts import Drafts
from tools.sim.street import Street

pytest.importorskip("PIL")
pytest.importorskip("pycocotools")
from pdfnet_core.datasets import open_dataset

NAMES = ("traffic cone", "barrier")
TRUTH = np.zeros((48, 80), np.uint8)
TRUTH[8:30, 10:24], TRUTH[20:40, 40:70] = 1, 2
CORNERS = ([10, 8, 24, 8, 24, 30, 10, 30], [40, 20, 70, 20, 70, 40, 40, 40])


def with_datumaro(form, polygons, subsets=("default",) * 2, **options):
    dm = pytest.importorskip("datumaro")
    shapes = [
        dm.Polygon(points, label=label + 1)
        if polygons
        else dm.Mask(np.equal(TRUTH, label + 1), label=label + 1)
        for label, points in enumerate(CORNERS)
    ]
    media = dm.Image.from_numpy(street(80, 48)[..., ::-1], ext=".png")
    items = [
        dm.DatasetItem(f"ride 1/frame.{n}", subset=own, media=media, annotations=shapes)
        for n, own in enumerate(subsets)
    ]
    dm.Dataset.from_iterable(items, categories=["background", *NAMES]).export(
        "export", form, save_media=True, **options
    )
    return Path("export")


def with_labelme(embedded=False, shapes=None):
    labelme = pytest.importorskip("labelme")
    inside = labelme.utils.img_arr_to_b64(np.ones((20, 30), np.uint8))
    shapes = shapes or [
        {"label": NAMES[0], "points": [[23, 29], [10, 8]], "shape_type": "rectangle"},
        {"label": NAMES[1], "points": [[40, 20], [69, 39]], "shape_type": "mask", "mask": inside},
        {"label": NAMES[1], "points": [[1, 1]], "shape_type": "point"},
    ]
    Path("export").mkdir()
    for name in ("a", "b"):
        write_image(image := Path(f"export/{name}.png"), street(80, 48))
        data = image.read_bytes() if embedded else None
        labelme.LabelFile().save(f"export/{name}.json", shapes, f"..\\x\\{name}.png", 48, 80, data)
        if embedded:
            image.unlink()
    return Path("export")


def as_labelme_voc():
    imgviz = pytest.importorskip("imgviz")
    for name in ("a", "b"):
        write_image(Path(f"export/JPEGImages/{name}.jpg"), street(80, 48))
        write_image(Path(f"export/SegmentationClassVisualization/{name}.jpg"), street(80, 48))
        Path("export/SegmentationClass").mkdir(exist_ok=True)
        imgviz.io.lblsave(f"export/SegmentationClass/{name}.png", TRUTH)
    Path("export/class_names.txt").write_text("\n".join(["_background_", *NAMES]))
    return Path("export")


def as_roboflow_masks():
    for split in ("train", "valid"):
        write_image(Path(f"export/{split}/a_png.rf.0{split}.jpg"), street(80, 48))
        write_image(Path(f"export/{split}/a_png.rf.0{split}_mask.png"), TRUTH)
        Path(f"export/{split}/_classes.csv").write_text(
            f"Pixel Value, Class\n0, background\n1, {NAMES[0]}\n2, {NAMES[1]}\n"
        )
    return Path("export")


def as_roboflow_coco():
    from pycocotools import mask

    packed = mask.encode(np.asfortranarray(TRUTH == 2).astype(np.uint8))
    shapes = [[CORNERS[0]], packed | {"counts": packed["counts"].decode()}]
    categories = [
        {"id": n, "name": name, "supercategory": "site" if n else "none"}
        for n, name in enumerate(["site", *NAMES])
    ]
    coco = {
        "categories": categories,
        "images": [{"id": 0, "file_name": "a.jpg", "width": 80, "height": 48}],
        "annotations": [
            {"image_id": 0, "category_id": n, "segmentation": own}
            for n, own in enumerate(shapes, 1)
        ],
    }
    for split in ("train", "valid"):
        write_image(Path(f"export/{split}/a.jpg"), street(80, 48))
        Path(f"export/{split}/_annotations.coco.json").write_text(json.dumps(coco))
    return Path("export")


FORMS = {
    "cvat masks": lambda: with_datumaro("voc_segmentation", False, label_map="source"),
    "cvat xml polygons": lambda: with_datumaro("cvat", True),
    "coco polygons": lambda: with_datumaro("coco_instances", True, ("train", "val")),
    "coco runs": lambda: with_datumaro("coco_instances", False),
    "labelme": with_labelme,
    "labelme with its images inside": lambda: with_labelme(embedded=True),
    "labelme voc": as_labelme_voc,
    "roboflow masks": as_roboflow_masks,
    "roboflow coco": as_roboflow_coco,
}


def assert_true(root):
    dataset = open_dataset("folder", root, "all")
    assert len(dataset) == 2 and dataset.classes.names == ("background", *NAMES)
    assert np.array_equal(dataset.read(1)[1], TRUTH)
    assert [len(open_dataset("folder", root, split)) for split in ("train", "val")] == [1, 1]


@pytest.mark.parametrize("write", FORMS.values(), ids=FORMS)
def test_an_export_loads_zipped_or_not(write):
    assert_true(write().resolve())
    assert_true(Path(shutil.make_archive("my export", "zip", ".", "export")))
    void = open_dataset("folder", Path("export").resolve(), "all", unpainted="void")
    assert void.classes.names == NAMES and np.array_equal(void.read(0)[1], TRUTH - 1)


def test_cvats_own_masks_and_tracks():
    write_image(Path("export/images/frame_000003.PNG"), street(80, 48))
    Path("export/annotations.xml").write_text("""<annotations><meta><task><labels>
      <label><name>cone</name><color>#fa3253</color></label></labels></task>
      <original_size><width>80</width><height>48</height></original_size></meta>
      <track label="cone"><mask frame="3" outside="0" z_order="1"
          rle="1, 4, 1" left="2" top="1" width="3" height="2"/>
        <mask frame="4" outside="1"/></track>
      <track label="kerb"><box frame="3" outside="0" xtl="0" ytl="0" xbr="80" ybr="9"/></track>
      </annotations>""")
    dataset = open_dataset("folder", Path("export").resolve(), "all")
    assert dataset.classes.palette[1] == (250, 50, 83)
    assert dataset.read(0)[1][1:3, 2:5].tolist() == [[2, 1, 1], [1, 1, 2]]


@as_people_save
@pytest.mark.parametrize("form", ["cvat masks", "labelme", "labelme voc", "roboflow masks"])
def test_its_text_as_people_save_it(form, resave):
    for path in FORMS[form]().rglob("*"):
        if path.suffix in (".txt", ".csv", ".json"):
            path.write_bytes(resave(path.read_text()).encode())
    assert_true(Path("export").resolve())


def test_it_is_trained_on_and_scored_with_a_users_covers(capsys):
    pytest.importorskip("torch")
    root = shutil.make_archive("site", "zip", as_roboflow_coco())
    sources = [f"{kind}.0.root={root}" for kind in ("train", "validate")]
    assert (
        pdfnet("train", "fine-tune", *sources, "steps=2", "output=run", "augment.final_crop=null")
        == 0
    )
    arguments = ["evaluate", "--dataset", "folder", "--root", root]
    assert pdfnet(*arguments, "--model", "run/model.safetensors") == 0
    assert pdfnet(*arguments) == 1 and "are none of" in capsys.readouterr().err
    Path("covers.yaml").write_text(json.dumps({"background": CITYSCAPES.names}))
    assert pdfnet(*arguments, "--covers", "covers.yaml", "--json", "s.json") == 0
    assert json.loads(Path("s.json").read_text())["class_iou"]["background"] == pytest.approx(
        100 * (TRUTH == 0).mean()
    )


def test_what_is_wrong_is_named():
    root = as_roboflow_coco().resolve()
    (root / "valid/a.jpg").unlink(), (root / "train/a.jpg").unlink()
    with pytest.raises(
        PdfnetError, match=r"coco\.json: it names the image 'a\.jpg'.*with the images"
    ):
        open_dataset("folder", root, "all")
    for name in ("../evil.txt", "/tmp/evil.txt", "a\\..\\..\\evil.txt"):
        with zipfile.ZipFile(archive := Path(f"{len(name)}.zip"), "w") as opened:
            opened.writestr(name, "x")
        with pytest.raises(PdfnetError, match="outside its folder"):
            open_dataset("folder", archive, "all")
    with zipfile.ZipFile("bomb.zip", "w") as opened:
        opened.writestr("a", "x")
        opened.infolist()[0].file_size = 17 << 30
    with pytest.raises(PdfnetError, match="over 16 GiB"):
        open_dataset("folder", Path("bomb.zip"), "all")


def test_damaged_exports_give_our_error(tmp_path):
    files = {"json export": [], "export": []}
    for form, name in (
        ("labelme", "a.json"),
        ("roboflow coco", "*.json"),
        ("cvat xml polygons", "*.xml"),
        ("cvat masks", "labelmap.txt"),
        ("roboflow masks", "*.csv"),
    ):
        found = next(FORMS[form]().rename(tmp_path / form).rglob(name))
        files["json export" if name.endswith("json") else "export"].append(found)
    files["export"].append(shutil.make_archive("zipped", "zip", tmp_path / "roboflow coco"))
    for reader, own in files.items():
        fuzz(reader, own, refused=0.1)


@pytest.mark.parametrize(
    ("tool", "form"), [("cvat", "cvat"), ("cvat", "voc_segmentation"), ("labelme", None)]
)
@pytest.mark.parametrize("kind", ["rendered", "real"])
def test_drafts_come_back_through_the_tool(tool, form, kind, request):
    library = pytest.importorskip({"cvat": "datumaro"}.get(tool, tool))
    if kind == "real":
        frames = list(
            map(
                open_dataset(
                    "kitti", request.getfixturevalue("data") / "kitti_semantics", "val"
                ).read,
                range(12),
            )
        )
    else:
        frames = [((view := Street(0).view(0)).rgb, view.labels)]
    drafts = Drafts(Path("site"), CITYSCAPES, tool)
    for number, frame in enumerate(frames):
        drafts.write(f"{number:02}", *frame)
    drafts.close()
    if tool == "cvat":
        shutil.unpack_archive("site/cvat.zip", "imported")
        shutil.copytree("site/images", "imported/images")
        library.Dataset.import_from("imported", form).export(
            "site/back", "voc_segmentation", label_map="source"
        )
        shutil.copytree("site/images", "site/back/JPEGImages", dirs_exist_ok=True)
    else:
        Path("site/back").mkdir()
        for path in Path("site/labelme").iterdir():
            opened = library.LabelFile(str(path))
            shapes = [
                {key: own[key] for key in ("label", "points", "shape_type")}
                for own in opened.shapes
            ]
            opened.save(
                f"site/back/{path.name}",
                shapes,
                opened.image_path,
                *frames[int(path.stem)][1].shape,
            )
    back = open_dataset("folder", Path("site/back").resolve(), "all")
    table = np.full(256, VOID)
    table[: len(back.classes.names)] = [CITYSCAPES.names.index(name) for name in back.classes.names]
    truth = np.concatenate([labels.ravel() for _, labels in frames])
    kept = truth == np.concatenate(
        [table[back.read(index)[1]].ravel() for index in range(len(back))]
    )
    print(f"{kept.mean():.3%} of pixels, and {kept[truth == 5].mean():.3%} of poles'")
    assert kept.mean() >= 0.99 and kept[truth == 5].mean() >= 0.95


def test_the_most_varied_frames_are_picked():
    for index in range(40):
        odd = {7: street(160, 48)[::-1], 30: 255 - street(160, 48)}
        write_image(Path(f"in/{index}.png"), np.ascontiguousarray(odd.get(index, street(160, 48))))
    assert (
        pdfnet("segment", "in", "--out", "out", "--no-bag", "--pick", 3, "--draft-for", "cvat") == 0
    )
    picked = {path.stem for path in Path("out/images").iterdir()}
    assert len(picked) == 3 and picked > {"7", "30"} and len(read_labels(Path("out"))) == 40
    assert cv2.imread("out/masks/7.png") is not None and Path("out/cvat.zip").exists()
