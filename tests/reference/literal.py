"""The papers' equations, literally: loops over images and classes, with every map built.

They are the oracle of the tests and the baseline of the benchmark, and share no code with the
package. Maps are `(H, W)`, and feature maps `(C, h, w)`.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from scipy.optimize import LinearConstraint, linprog, milp


def resize_maps(maps, size):
    return F.interpolate(maps[None], size, mode='bilinear', align_corners=False)[0]


def compute_dice_loss(first, second):
    return 1 - 2 * (first * second).sum() / (first.sum() + second.sum())


def decouple_shape(m):
    """Compute Eq. 1, and its inverse projection."""
    o = torch.stack([row.max() for row in m.unbind(0)])
    v = torch.stack([column.max() for column in m.unbind(1)])
    return o[:, None] * v[None, :]


def compute_ibox_loss(m, b, decouple=True, swap=True):
    """Compute Eq. 2."""
    p = decouple_shape(m) if decouple else m
    if decouple and swap:
        c = decouple_shape(b) - b
        p = m * c + p * (1 - c)
    return compute_dice_loss(b, p)


def fuse_features(levels):
    return torch.cat([resize_maps(level, levels[0].shape[1:]) for level in levels])


def compute_polyp_anchor(f_tea, confidence):
    """Compute Eq. 3, for `(C, N)` features."""
    indices = torch.nonzero(confidence > 0.8)[:, 0]
    if len(indices) == 0:
        indices = [n for n in confidence.argsort(descending=True)[:4].tolist() if confidence[n] > 0]
    return f_tea[:, indices].mean(1, keepdim=True)


def compute_background_anchors(f_tea, background):
    """Compute Eq. 3, for `(C, N)` features."""
    f_bgd = f_tea[:, background]
    return f_bgd @ torch.softmax(f_bgd.T @ f_tea / math.sqrt(len(f_tea)), dim=0)


def compute_cla_losses(f, f_tea, m_tea, b):
    """Compute Eq. 4 and 5, for `(K, H, W)` maps: a loss for each class that has a box."""
    size, present = f.shape[1:], [k for k in range(len(b)) if b[k].any()]
    confidence = F.adaptive_avg_pool2d(b * m_tea, size).flatten(1)
    background = (confidence < 0.5).all(0)
    if not (present and background.any()):
        return []
    f, f_tea = f.flatten(1), f_tea.flatten(1)
    anchors = [compute_polyp_anchor(f_tea, confidence[k]) for k in present]
    anchors.append(compute_background_anchors(f_tea, background))
    exponentials = [torch.exp(F.cosine_similarity(f, anchor, dim=0)) for anchor in anchors]
    return [
        compute_ibox_loss(
            resize_maps((exponential / sum(exponentials)).view(1, *size), b.shape[1:])[0], b[k]
        )
        for k, exponential in zip(present, exponentials, strict=False)
    ]


def compute_losses(logits, levels, teacher_logits, teacher_levels, boxes, **ibox_options):
    """Compute the three terms of Eq. 7 from the networks' outputs and `(B, K, H, W)` boxes."""
    totals = dict.fromkeys(('ibox', 'cla', 'px'), 0 * logits.sum())
    for image, b in enumerate(boxes):
        m, m_tea = (
            resize_maps(x[image], b.shape[1:]).softmax(0)[1:] for x in (logits, teacher_logits)
        )
        f = fuse_features([level[image] for level in levels])
        f_tea = fuse_features([resize_maps(level[image], f.shape[1:]) for level in teacher_levels])
        present = [k for k in range(len(b)) if b[k].any()]
        terms = dict(
            ibox=[compute_ibox_loss(m[k], b[k], **ibox_options) for k in present],
            cla=compute_cla_losses(f, f_tea, m_tea, b),
            px=[compute_dice_loss(b[k] * m_tea[k], m[k]) for k in present],  # Eq. 6
        )
        for name, values in terms.items():
            totals[name] = totals[name] + sum(values) / max(len(values), 1) / len(boxes)
    return totals


def compute_mean_dice_and_iou(probability, truth):
    """Score one 8-bit map by the evaluation protocol, as a loop over the thresholds."""
    values = probability.astype(float)
    if values.max() > values.min():
        values = (values - values.min()) * 255 / (values.max() - values.min())
    dices, ious = [], []
    for threshold in range(256):
        predicted = values >= threshold
        intersection, total = (predicted & truth).sum(), predicted.sum() + truth.sum()
        dices.append(2 * intersection / total)
        ious.append(intersection / (total - intersection))
    return sum(dices) / 256, sum(ious) / 256


def solve_label_program(scores, constraints, integral=True):
    """Solve the poster's label step with a general solver. Return `None` if it is infeasible."""
    count, classes = scores.shape
    one_label_per_row = sparse.kron(sparse.eye(count), np.ones((1, classes)))
    required = np.zeros((len(constraints.classes), count, classes))
    for row, index, members in zip(required, constraints.classes, constraints.members, strict=True):
        row[members, index] = 1
    required = required.reshape(-1, scores.size)
    if integral:
        result = milp(
            -scores.ravel(),
            constraints=[
                LinearConstraint(one_label_per_row, 1, 1),
                LinearConstraint(required, lb=1),
            ],
            integrality=1,
            bounds=(0, constraints.allowed.ravel()),
            options=dict(mip_rel_gap=0),
        )
    else:
        bounds = np.column_stack([np.zeros(scores.size), constraints.allowed.ravel()])
        at_least_one = -required, -np.ones(len(required))
        result = linprog(-scores.ravel(), *at_least_one, one_label_per_row, np.ones(count), bounds)
    return -result.fun if result.success else None
