import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pdfnet_core import PdfnetError
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.rigid import rigid
from pdfnet_core.geometry.transforms import Odometry, Transform, TransformTree

# Parent, child, seconds (0 for static), translation and quaternion.
LINKS = [
    ("odom", "base", 10.0, (0, 0, 0), (0, 0, 0, 1)),
    ("odom", "base", 10.4, (6, 1, 0.2), (0.1, 0, 0.7, 0.7)),
    ("odom", "base", 10.2, (3, 0, 0), (0, 0, -0.28, -0.96)),
    ("base", "arm", 10.0, (1, 0, 1), (0, 0.6, 0, 0.8)),
    ("base", "arm", 10.5, (1, 0, 2), (0.6, 0, 0, 0.8)),
    ("arm", "/eye", 0, (0, 0.1, 0), (-0.5, 0.5, -0.5, 0.5)),
    ("/base", "lidar", 0, (0, 0, 2), (0, 0, 1, 0)),
]
# What BufferCore of tf2 0.7.6 answers, given those.
TF2 = [
    (
        "odom",
        "eye",
        10.05,
        (1.733435, 0.240562, 1.111341),
        (-0.707489, 0.677568, -0.091259, 0.178976),
    ),
    (
        "eye",
        "odom",
        10.33,
        (-0.471089, 5.730433, -1.289479),
        (-0.678114, 0.44036, 0.267947, -0.523879),
    ),
    (
        "eye",
        "lidar",
        10.25,
        (0.026829, 0.304878, -1.073171),
        (-0.773021, -0.441726, 0.441726, -0.110432),
    ),
]


def pose(translation, quaternion=(0, 0, 0, 1)):
    return rigid(Rotation.from_quat(quaternion).as_matrix(), translation)


def link(parent, child, seconds, *values):
    return Transform(Header(round(seconds * 1e9), parent), child, pose(*values), not seconds)


def tree_of(*items):
    tree = TransformTree()
    for item in items:
        tree.add(item)
    return tree


def driving(start, end, speed=10):
    return [link("odom", "base", t, (speed * t, 0, 0)) for t in np.arange(start, end, 0.1)]


def x_at(tree, seconds, source="base"):
    return pytest.approx(tree.lookup("odom", source, round(seconds * 1e9))[0, 3])


@pytest.mark.parametrize("answer", TF2)
def test_lookups_are_tf2s(answer):
    target, source, seconds, *expected = answer
    found = tree_of(*(link(*row) for row in LINKS)).lookup(target, source, round(seconds * 1e9))
    assert np.allclose(found, pose(*expected), atol=1e-5)


@pytest.mark.parametrize("stray", [0.001, 12.0, 14.55, 1e9])
def test_one_message_out_of_order_erases_nothing(stray):
    tree = tree_of(*driving(10, 15), *driving(stray, stray + 0.01), *driving(15, 16))
    assert [x_at(tree, t) for t in (10.55, 14.97, 15.5)] == [105.5, 149.7, 155]


def test_after_time_jumps_back_both_runs_answer_and_do_not_mix():
    tree = tree_of(*driving(10, 15), *driving(10.05, 11, speed=1))
    assert (x_at(tree, 10.5), x_at(tree, 14.85)) == (10.5, 148.5)


def test_it_reaches_a_little_past_its_samples_and_not_across_a_long_gap():
    tree = tree_of(*driving(10, 10.95), *driving(14, 15))
    assert x_at(tree, 9.99) == 99.9
    assert tree.has_reached("odom", "base", 149 * 10**8 - 9)
    assert not tree.has_reached("odom", "base", 15 * 10**9)
    for seconds in (9.5, 12, 15.5):
        with pytest.raises(PdfnetError, match="nothing for 'base'"):
            x_at(tree, seconds)


def test_odometry_of_any_frame_links_the_tree_unless_tf_does():
    mountings = [link("base", "imu", 0, (1, 0, 0)), link("base", "eye", 0, (3, 0, 0))]
    poses = [Odometry(t.header, "imu", t.matrix) for t in driving(10, 11)]
    tree = tree_of(*poses, *mountings, link("map", "odom", 0, (0, 5, 0)))
    assert x_at(tree, 10.25, "eye") == 104.5 and tree.worlds("eye") == ["odom", "map"]
    assert tree.lookup("eye", "map", 1025 * 10**7)[:2, 3] == pytest.approx((-104.5, -5))
    assert x_at(tree_of(*poses, *mountings, *driving(10, 11, speed=1)), 10.25, "eye") == 13.25


def test_a_mounting_sent_on_tf_is_no_world_and_a_circle_is_no_hang():
    mounting = [link("base", "eye", t, (1, 0, 0)) for t in (10, 11)]
    assert tree_of(*mounting).worlds("eye") == []
    assert tree_of(*mounting, *driving(10, 11, speed=0)).worlds("eye") == ["odom"]
    assert not tree_of(*mounting, link("eye", "base", 0, (1, 0, 0))).links("eye", "lidar")


@pytest.mark.parametrize("world", ["odom", "camera_init"])
@pytest.mark.parametrize("seconds", [0, 9.9, 11, 1e6], ids=["static", "first", "later", "astray"])
@pytest.mark.parametrize("stray", ["base", "eye"])
def test_a_stray_link_that_closes_a_loop_is_left_out(world, seconds, stray, caplog):
    poses = [link(world, "base", t, (10 * t, 0, 0)) for t in np.arange(10, 14, 0.1)]
    poses.insert(0 if seconds < 10 else 11, link(stray, world, seconds, (5, 0, 0)))
    tree = tree_of(link("base", "eye", 0, (1, 0, 0)), *poses)
    assert tree.lookup(world, "eye", 13 * 10**9)[0, 3] == pytest.approx(131)
    assert tree.worlds("eye") == [world] and "TF has a loop" in caplog.text
    assert bool(tree.loop) == (not seconds)


def test_a_loop_that_goes_on_is_named_and_the_poses_still_count():
    inverses = [
        Transform(Header(t.header[0], "base"), "odom", t.matrix, False) for t in driving(10, 13)
    ]
    tree = tree_of(*(own for pair in zip(inverses, driving(10, 13), strict=True) for own in pair))
    assert x_at(tree, 12) == 120 and "from 'base' to 'odom' is left out" in tree.loop


@pytest.mark.parametrize("kind", [Transform, Odometry])
def test_poses_of_an_unlinked_frame_are_named_and_serve_once_it_is_linked(kind):
    poses = [link("camera_init", "body", t, (10 * t, 0, 0)) for t in (10, 11)]
    if kind is Odometry:
        poses = [Odometry(own.header, own.child, own.matrix) for own in poses]
    tree = tree_of(link("base", "eye", 0, (1, 0, 0)), *poses)
    with pytest.raises(PdfnetError, match="static transform from 'body' to 'base'"):
        tree.lookup("camera_init", "eye", 10**10)
    tree.add(link("body", "base", 0, (1, 0, 0)))
    assert tree.lookup("camera_init", "eye", 10**10)[0, 3] == 102
