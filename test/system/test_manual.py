"""The manual's examples run as they are printed, and its links and launch arguments exist."""

import ast
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import cv2
import pytest

from helpers import ROOT, street

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```\n", re.M | re.S)
BIN = Path(sys.executable).parent
# test/system covers installing and launching, and `make test` is what runs this file.
NOT_RUN = (
    *("sudo apt ", "python3 -m venv ", "pip install ", "cd ~/ros2_ws", "rosdep ", "colcon "),
    *("ros2 launch ", "make test"),
)


def blocks(page):
    return [(kind, textwrap.dedent(code)) for kind, code in BLOCK.findall(page.read_text())]


def commands(code):
    return code.replace("\\\n", " ").splitlines()


def run(*command):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}"
    return done.stdout


def without_numbers(text):
    return {re.sub(r"\d+", "0", line) for line in text.splitlines()}


def follow(page):
    """Run a page's blocks in order. A `text` block shows what the block before it prints."""
    printed = ""
    for kind, code in blocks(page):
        if kind == "bash":
            lines = [line for line in commands(code) if not line.startswith(NOT_RUN)]
            printed = run("bash", "-ec", "\n".join(lines))
        elif kind == "python":
            printed = run(sys.executable, "-c", code)
        else:
            assert kind == "text"
            assert without_numbers(code) <= without_numbers(printed)
    return printed


@pytest.fixture
def clone():
    for name in ("docs", "tools"):
        Path(name).symlink_to(ROOT / name)


def test_the_tutorial_runs_and_makes_the_files_that_it_names(clone):
    page = ROOT / "docs/tutorial.md"
    follow(page)
    offline = page.read_text().partition("ros2 launch")[0]
    named = re.findall(r"`(out/\S+)`", offline)
    assert len(named) > 4 and [name for name in named if not Path(name).exists()] == []


def test_the_readme_runs(clone, drive):
    pytest.importorskip("rclpy")
    # The target's own commands, without the targets that install into .venv.
    demo = re.search(r"^demo:.*\n((?:\t.*\n)+)", (ROOT / "Makefile").read_text(), re.M)
    Path("Makefile").write_text(f"BIN := '{BIN}'\ndemo:\n{demo[1]}")
    # The demo plays the street that it finds there, and a short one is quicker.
    Path("out").mkdir()
    Path("out/demo-street").symlink_to(drive)
    assert "traffic light" in follow(ROOT / "README.md")
    for name in ("demo.mp4", "demo-map/map.json", "first/overlays/frame.png"):
        assert Path("out", name).stat().st_size


def test_the_page_on_signs_and_lights_runs(clone):
    assert follow(ROOT / "docs/how-to/signs.md")


def test_the_python_pages_run(capsys):
    pytest.importorskip("torch")
    rgb = street(640, 192)
    cv2.imwrite("street.jpg", rgb[..., ::-1])
    video = cv2.VideoWriter("drive.mp4", cv2.VideoWriter_fourcc(*"mp4v"), 10, (640, 192))
    for _ in range(3):
        video.write(rgb[..., ::-1].copy())
    video.release()
    for page in ("how-to", "reference"):
        names = {"rgb": rgb}
        for _, code in blocks(ROOT / f"docs/{page}/python.md"):
            exec(code, names)
    assert re.search(r"^0\.2 s: .+ #\d+$", capsys.readouterr().out, re.M)
    assert cv2.imread("overlay.jpg").shape == rgb.shape


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def test_every_link_and_anchor_exists():
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {path for path, _ in links(PAGES[0])}
    assert [page for page in PAGES[1:] if page.resolve() not in listed] == []


def test_the_pages_that_the_code_names_exist():
    folders = ("pdfnet_core", "pdfnet_ros", "tools", "benchmarks", "config", "launch")
    files = [
        path
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yaml", ".xml")
    ]
    named = {name for path in files for name in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_launch_arguments_are_the_launch_files():
    """`ros2 launch` ignores an argument that it does not know."""
    source = (ROOT / "launch/segment.launch.py").read_text()
    table = ast.parse(re.search(r"^ARGUMENTS = .*?^}", source, re.M | re.S)[0]).body[0].value
    declared = {key.value for key in table.keys}
    rows = (ROOT / "docs/reference/launch.md").read_text().partition("| Argument |")[2]
    first_cells = " ".join(re.findall(r"^\|([^|]+)", rows, re.M))
    assert set(re.findall(r"`(\w+)`", first_cells)) == declared
    for page in PAGES:
        for line in commands(page.read_text()):
            if launch := re.search(r"ros2 launch pdfnet_ros (\S+\.py)", line):
                assert (ROOT / "launch" / launch[1]).exists()
                sides = {"left", "right"} if launch[1].startswith("two_cameras") else set()
                assert set(re.findall(r"(\w+):=", line)) <= declared | sides, line
