import copy

import numpy as np
import pytest

from helpers import random_model, street
from pdfnet_core.architecture import find_architecture
from pdfnet_core.classes import CAMVID, CITYSCAPES, VOID

torch = pytest.importorskip("torch")
from pdfnet_core.model_file import read_model
from pdfnet_core.models.pdfnet import PDFNet, restore
from pdfnet_core.training import augment, faults
from pdfnet_core.training.batches import GROUND, SKY, Batch, Effects
from pdfnet_core.training.cpu_kernels.backend import FusedBackend
from pdfnet_core.training.crops import Crop, cut
from pdfnet_core.training.effects import apply_effects
from pdfnet_core.training.emphasis import emphasis
from pdfnet_core.training.inheritance import inherit
from pdfnet_core.training.losses import SourceLoss, sample_logits
from pdfnet_core.training.optimizers import Muon
from pdfnet_core.training.recipe import Augment, Loss, Optimizer


@pytest.mark.parametrize(
    ("name", "threads", "boxes"),
    [("pdfnet3-2s", 1, ()), ("pdfnet3", 2, ("a",)), ("pdfnet6-2s", 3, ("a", "b"))],
)
def test_the_fused_step_is_torchs(name, threads, boxes):
    torch.manual_seed(0)
    ours = restore(random_model(name, boxes=boxes)).train()
    with torch.no_grad():
        # Few values near a ReLU's kink, where rounding alone would change the gradient.
        for key, bias in ours.named_parameters():
            bias += 2 * key.endswith("bias")
    theirs, fused = copy.deepcopy(ours).double(), FusedBackend(ours, threads)
    names = [str(label) for label in range(ours.classifier.out_channels)]
    loss = SourceLoss(Loss(reduction="sum", balance=None), names, names, None)

    def box_loss(maps):
        return 10 * maps.sin().sum()

    for size in ((35, 51), (48, 33)):
        images, labels = torch.randn(3, 3, *size), torch.randint(len(names), (3, *size)).byte()
        fused.learn(images, Batch(images, labels, None, [3], (0, 0)), [loss], 1, box_loss)
        reference = theirs.stage_logits(images.double())
        expected = loss(theirs.logits(reference, size).float(), labels)
        theirs.zero_grad()
        (expected + (box_loss(reference[-1]) if boxes else 0)).backward()
        for (key, a), b in zip(ours.named_parameters(), theirs.parameters(), strict=True):
            assert (a.grad - b.grad).norm() < 0.02 * b.grad.norm() + 1e-2, key
    for key, tensor in theirs.tensors().items():
        assert np.allclose(ours.tensors()[key], tensor, atol=1e-4), key
    ours.eval(), theirs.eval()
    for a, b in zip(fused(images), theirs.stage_logits(images.double()), strict=True):
        assert torch.allclose(a.double(), b, atol=1e-2)


@pytest.mark.parametrize(
    ("name", "settings", "narrow"),
    [
        ("pdfnet3-2s", Loss(iou=1, small=8), False),
        ("pdfnet3-2s", Loss(iou=1, small=8, mistaken=40), False),
        ("pdfnet3", Loss(reduction="sum", balance=None, stride=1, learn_void=True), False),
        ("pdfnet3-2s", Loss(iou=1, stride=3), True),
    ],
)
def test_the_fused_loss_and_its_gradients_are_torchs(name, settings, narrow):
    torch.manual_seed(0)
    classes = (CITYSCAPES.with_void() if settings.learn_void else CITYSCAPES).names
    ours = PDFNet(find_architecture(name), len(classes))
    with torch.no_grad():
        for key, bias in ours.named_parameters():
            bias += 3 * key.endswith("bias")
    theirs, stride = copy.deepcopy(ours), settings.stride
    counts = [np.arange(1, len(names) + 1) for names in (CITYSCAPES.names, CAMVID.names)]
    losses = [
        SourceLoss(settings, classes, labels.names, own)
        for labels, own in zip((CITYSCAPES, CAMVID), counts, strict=True)
    ]
    images, labels = torch.randn(3, 3, 41, 171), torch.randint(11, (3, 6, 19), dtype=torch.uint8)
    labels = labels.masked_fill(labels == 4, VOID).repeat_interleave(7, 1).repeat_interleave(9, 2)
    labels, lattice = labels[:, :41].contiguous(), (stride - 1, 0)
    times = torch.randint_like(labels, 1, 1 + settings.small)
    batch = Batch(images, labels, None, [2, 1], lattice, emphasis=times)
    loss = FusedBackend(ours, 2, narrow).learn(images, batch, losses, stride)
    logits, truth, times = (
        whole[..., stride - 1 :: stride, ::stride] for whole in (theirs(images), labels, times)
    )
    expected = sum(
        of(logits[part], truth[part], times[part]) * of.share(len(truth[part]), 3)
        for of, part in zip(losses, (slice(2), slice(2, 3)), strict=True)
    )
    expected.backward()
    own, reference = (torch.cat([p.grad.ravel() for p in n.parameters()]) for n in (ours, theirs))
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)
    assert (own - reference).norm() < (0.1 if narrow else 0.005) * reference.norm()


def test_muon_steps_by_a_nearly_orthogonal_matrix():
    torch.manual_seed(0)
    kernels = [torch.zeros(*shape, 1, 1) for shape in ((32, 96), (32, 32), (40, 8), (32, 64))]
    for kernel in kernels:
        kernel.grad = torch.randn_like(kernel) * 1e-4
    kernels[-1].grad[1:] = kernels[-1].grad[:1]
    Muon(kernels, Optimizer(rate=1)).step()
    for kernel, rank in zip(kernels, (32, 28, 8, 1), strict=True):
        values = torch.linalg.svdvals(kernel.flatten(1)) / (0.2 * max(kernel.shape) ** 0.5)
        assert 0.6 < values[rank - 1] <= values[0] < 1.3 and (kernel * kernel.grad).sum() < 0


@pytest.mark.parametrize("name", ["pdfnet3-2s", "pdfnet3"])
@pytest.mark.parametrize(("first", "stride"), [((0, 0), 1), ((1, 0), 2), ((2, 1), 3)])
def test_sampled_logits_are_the_networks(name, first, stride):
    network, images = restore(random_model(name)), torch.randn(2, 3, 37, 50)
    expected = network(images)[..., first[0] :: stride, first[1] :: stride]
    assert torch.allclose(
        sample_logits(network.stage_logits(images), (37, 50), first, stride), expected, atol=1e-3
    )


def test_a_broad_label_is_scored_on_the_summed_probability():
    loss = SourceLoss(Loss(balance=None), CITYSCAPES.names, CAMVID.names, None)
    labels = torch.tensor([[[CAMVID.names.index("car"), VOID]]], dtype=torch.uint8)
    assert float(loss(torch.zeros(1, 19, 1, 2), labels)) == pytest.approx(-np.log(4 / 19))


@pytest.mark.parametrize(
    ("label", "taken_for", "times"),
    [
        ("tree", "pole", 5),
        ("pole", "traffic sign", 5),
        ("tree", "building", 1),
        ("pole", "pole", 1),
        ("sign", "traffic light", 1),
    ],
)
def test_a_pixel_mistaken_for_a_small_class_counts_more(label, taken_for, times):
    logits = torch.zeros(1, 19, 1, 1)
    logits[0, CITYSCAPES.names.index(taken_for)] = 9
    labels = torch.tensor([[[CAMVID.names.index(label)]]], dtype=torch.uint8)
    plain, raised = (
        SourceLoss(Loss("sum", mistaken=own), CITYSCAPES.names, CAMVID.names, None)(
            logits, labels, torch.ones_like(labels)
        )
        for own in (1, 5)
    )
    assert float(raised / plain) == pytest.approx(times, rel=0.01)


def test_the_papers_loss_is_summed_and_learns_void():
    settings = Loss(reduction="sum", balance=None, learn_void=True)
    loss, logits = (
        SourceLoss(settings, CAMVID.with_void().names, CAMVID.names, None),
        torch.randn(1, 12, 1, 2),
    )
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor([[[3, 11]]]), reduction="sum")
    assert float(loss(logits, torch.tensor([[[3, VOID]]], dtype=torch.uint8))) == pytest.approx(
        float(expected)
    )


@pytest.mark.parametrize("iou", [0, 1])
def test_a_batch_of_void_teaches_nothing(iou):
    logits = torch.randn(2, 11, 4, 4, requires_grad=True)
    loss = SourceLoss(Loss(iou=iou), CAMVID.names, CAMVID.names, np.ones(11))
    loss(logits, torch.full((2, 4, 4), VOID, dtype=torch.uint8)).backward()
    assert not logits.grad.any()


@pytest.mark.parametrize("settings", [Augment(), Augment(stretch=1.4, roll=5, tilt=15)])
def test_crops_keep_labels_on_their_pixels_and_hold_the_spot(settings):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(9, 12)).astype(np.uint8).repeat(16, 0).repeat(16, 1)
    labels[-4:, -4:] = 2
    frame = Crop(np.dstack([labels * 100] * 3), labels)
    for _ in range(30):
        rgb, cropped, _ = cut(frame, np.array([190, 142]), (64, 48), settings, rng)
        known = (cropped != VOID) | (not settings.roll)
        assert (np.round(rgb[..., 0] / 100) == cropped)[known].mean() > 0.97 and (
            cropped == 2
        ).any()


def test_the_gpus_camera_faults_are_like_the_real_ones():
    rgb = street(320, 96)
    images = torch.from_numpy(rgb).permute(2, 0, 1)[None].float()
    for ours, real in (
        (
            faults.through_jpeg(images, torch.full((1, 1, 1, 1), 40.0)),
            augment.through_jpeg(rgb, 40),
        ),
        (faults.through_422(images), augment.through_422(rgb)),
        (faults.through_bayer(images), augment.through_bayer(rgb)),
    ):
        ours = ours[0].permute(1, 2, 0).numpy().clip(0, 255)
        assert np.square(ours - real).mean() < 0.7 * np.square(rgb - real.astype(float)).mean()


@pytest.mark.parametrize("name", ["rain", "dark", "glare", "camera"])
def test_an_effect_changes_only_its_own_crops_and_repeats(name):
    images, labels = torch.from_numpy(np.stack([street(70, 50)] * 4)), torch.zeros(4, 50, 70).byte()
    labels[:, 25:], regions = 1, torch.tensor([[SKY, GROUND]] * 4)
    crops = {"rain": [], "dark": [], "glare": [], "camera": [], name: [1, 2, 3]}
    batch = Batch(
        images, labels, torch.eye(3, 4).expand(4, 3, 4), [4], (0, 0), Effects(1, regions, crops)
    )
    first, again = (apply_effects(batch, torch.device("cpu")).permute(0, 2, 3, 1) for _ in range(2))
    assert torch.equal(first, again) and torch.equal(first[0], images[0].float())
    assert 0.5 < (first - images)[1:].abs().mean() < 160 and not torch.equal(first[1], first[2])
    assert name != "dark" or first[1:, :20].mean() < 30


@pytest.mark.parametrize(
    "names", [("new", *CITYSCAPES.names[::-1]), ("Traffic-Sign", "tree", "road")]
)
def test_classes_are_inherited_by_name(names):
    start, images = read_model("default"), torch.randn(1, 3, 40, 40)
    network = PDFNet(start.architecture, len(names)).eval()
    assert inherit(network, start, names, {}).tolist() == [name == "new" for name in names]
    if len(names) > 19:
        assert torch.allclose(network(images)[:, 1:].flip(1), restore(start)(images), atol=1e-3)


def test_no_change_of_colour_blacks_out_a_night():
    night, rng = street(64, 64) // 8, np.random.default_rng(0)
    changes = np.array([augment.color_changes(Augment(), rng, night) for _ in range(50)])
    nights = torch.from_numpy(night).expand(50, -1, -1, -1)
    changed = augment.recolor(nights, torch.tensor(changes, dtype=torch.float32))
    assert changed.mean((1, 2, 3)).min() > night.mean() / 2


def test_another_tone_curve_hardens_a_flat_frame_and_softens_a_harsh_one():
    rng = np.random.default_rng(0)

    def spread(rgb):
        return np.log(rgb + 8.0).std()

    def retoned(darkest, brightest):
        ramp = np.geomspace(darkest + 8, brightest + 8, 256) - 8
        frame = np.broadcast_to(ramp[:, None], (32, 256, 3)).astype(np.uint8)
        return [spread(augment.retone(frame, frame, rng)) / spread(frame) for _ in range(20)]

    assert min(retoned(50, 140)) > 1.3
    assert np.mean(retoned(0, 255)) < 0.9 and max(retoned(0, 255)) < 1.05
    black = np.zeros((32, 32, 3), np.uint8)
    assert not augment.retone(black, black, rng).any()


def test_small_signs_and_their_surroundings_count_more():
    labels, index = np.zeros((100, 300), np.uint8), CITYSCAPES.names.index
    labels[:10, :10] = labels[40:60, 60:80] = labels[90:92, 10:12] = index("traffic sign")
    labels[20:70, 130:180], labels[40:50, 250:260] = index("traffic light"), index("car")
    times = emphasis(labels, CITYSCAPES.names, small=6, thin=1)
    assert (times[:17, :17] == 6).all() and (times[28:72, 48:92] == 4).all()
    assert np.count_nonzero(times != 1) == 17**2 + 44**2


def test_thin_poles_and_their_surroundings_count_more():
    labels, pole = np.zeros((100, 300), np.uint8), CITYSCAPES.names.index("pole")
    labels[10:60, 20:24] = labels[10:90, 100:112] = pole
    times = emphasis(labels, CITYSCAPES.names, small=1, thin=3)
    assert (times[10:60, 17:27] == 3).all()
    assert np.count_nonzero(times != 1) == 50 * 10
