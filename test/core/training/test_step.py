import copy

import numpy as np
import pytest

from helpers import random_model
from pdfnet_core.classes import CAMVID, CITYSCAPES, VOID

torch = pytest.importorskip("torch")
from pdfnet_core.models.pdfnet import restore
from pdfnet_core.training.augment import cut
from pdfnet_core.training.fused import FusedVotes
from pdfnet_core.training.losses import SourceLoss, sample_logits
from pdfnet_core.training.recipe import Augment, Loss


@pytest.mark.parametrize(
    ("name", "threads"), [("pdfnet3-2s", 1), ("pdfnet3", 2), ("pdfnet6-2s", 3)]
)
def test_the_fused_step_is_torchs(name, threads):
    torch.manual_seed(0)
    ours = restore(random_model(name)).train()
    with torch.no_grad():
        # Few values near a ReLU's kink, where rounding alone would change the gradient.
        for key, bias in ours.named_parameters():
            bias += 2 * key.endswith("bias")
    theirs, fused = copy.deepcopy(ours).double(), FusedVotes(ours, threads)
    for size in ((35, 51), (48, 33)):
        images = torch.randn(3, 3, *size)
        own, reference = fused(images), theirs.votes(images.double())
        grads = [torch.randn_like(vote) for vote in own]
        ours.zero_grad(), theirs.zero_grad()
        torch.autograd.backward(own, grads)
        torch.autograd.backward(reference, [grad.double() for grad in grads])
        for a, b in zip(own, reference, strict=True):
            assert torch.allclose(a.double(), b, atol=1e-3)
        for (key, a), b in zip(ours.named_parameters(), theirs.parameters(), strict=True):
            assert (a.grad - b.grad).norm() < 0.02 * b.grad.norm() + 1e-2, key
    for key, tensor in theirs.tensors().items():
        assert np.allclose(ours.tensors()[key], tensor, atol=1e-4), key
    ours.eval(), theirs.eval()
    assert torch.allclose(fused(images)[-1].double(), theirs.votes(images.double())[-1], atol=1e-2)


@pytest.mark.parametrize("name", ["pdfnet3-2s", "pdfnet3"])
@pytest.mark.parametrize(("first", "stride"), [((0, 0), 1), ((1, 0), 2), ((2, 1), 3)])
def test_sampled_logits_are_the_networks(name, first, stride):
    network, images = restore(random_model(name)), torch.randn(2, 3, 37, 50)
    expected = network(images)[..., first[0] :: stride, first[1] :: stride]
    assert torch.allclose(
        sample_logits(network.votes(images), (37, 50), first, stride), expected, atol=1e-3
    )


def test_a_broad_label_is_scored_on_the_summed_probability():
    loss = SourceLoss(Loss(balance=None), CITYSCAPES.names, CAMVID.names, None)
    labels = torch.tensor([[[CAMVID.names.index("car"), VOID]]], dtype=torch.uint8)
    assert float(loss(torch.zeros(1, 19, 1, 2), labels)) == pytest.approx(-np.log(4 / 19))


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


def test_crops_keep_labels_on_their_pixels_and_hold_the_spot():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(9, 12)).astype(np.uint8).repeat(16, 0).repeat(16, 1)
    labels[-4:, -4:] = 2
    frame = np.dstack([labels * 100] * 3), labels
    for _ in range(30):
        rgb, cropped = cut(frame, np.array([190, 142]), (64, 48), Augment(), rng)
        assert (np.round(rgb[..., 0] / 100) == cropped).mean() > 0.97 and (cropped == 2).any()
