"""The loss on the box maps."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from pdfnet_core.arrays import Array
from pdfnet_core.box_maps import EGO, PRIOR, SIZE, BoxHead
from pdfnet_core.training.box_targets import BoxTargets

# The terms' weights, beside the heat maps' 1.
_GEOMETRY, _CLASS, _EGO = 0.75, 0.4, 6.0
# Near objects are few and matter most. Past this size in `UNIT_CELLS`, their geometry counts more.
_LARGE, _MOST_FOR_LARGE = 3, 4
# A batch with few objects should not take larger steps for them.
_LEAST_OBJECTS_A_CROP = 2


def box_loss(maps: Tensor, targets: BoxTargets, head: BoxHead, group_weights: Array) -> Tensor:
    """Return the loss of `maps`, of (crops, planes, rows, columns).

    A group's heat is that of its likeliest class, and a cross-entropy tells its classes apart.
    """
    # One split has a cheaper gradient than three slices.
    shapes, ego_logits, logits = maps.float().contiguous().split([EGO, 1, len(head.classes)], 1)
    heat, heat_weight, label, geometry, object_weight, ego, ego_weight = (
        torch.from_numpy(field).to(maps.device) for field in targets
    )
    planes = logits.unbind(1)
    likeliest = [reduce(torch.maximum, (planes[k] for k in members)) for members in head.groups]
    groups = torch.stack(likeliest, 1) + PRIOR
    # The quality focal loss of Li et al., arXiv 2006.04388.
    nll = functional.binary_cross_entropy_with_logits(groups, heat, reduction="none")
    by_group = (heat_weight * (groups.sigmoid() - heat).square() * nll).sum((0, 2, 3))
    total = by_group @ maps.new_tensor(group_weights, dtype=torch.float32)

    crop, row, column = cells = object_weight.nonzero(as_tuple=True)
    wanted = geometry[crop, :, row, column]
    errors = (shapes[crop, :, row, column] - wanted).abs().sum(1)
    errors = errors * (wanted[:, SIZE].mean(1).exp() / _LARGE).clamp(1, _MOST_FOR_LARGE)
    rivals = torch.full((len(head.classes),) * 2, -torch.inf, device=maps.device)
    for members in head.groups:
        rivals[torch.tensor(members)[:, None], members] = 0
    class_loss = functional.cross_entropy(
        logits[crop, :, row, column] + rivals[label[cells]], label[cells], reduction="none"
    )
    total = total + object_weight[cells] @ (_GEOMETRY * errors + _CLASS * class_loss)
    objects = object_weight.sum().clamp(min=_LEAST_OBJECTS_A_CROP * len(maps))
    ego_loss = functional.binary_cross_entropy_with_logits(
        ego_logits[:, 0] + PRIOR, ego, ego_weight
    )
    loss: Tensor = total / objects + _EGO * ego_loss
    return loss
