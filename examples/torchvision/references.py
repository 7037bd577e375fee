"""Three operators of torchvision in plain Python, written from its documentation."""

import math

import torch
import torch.nn.functional as F


def nms(boxes, scores, iou_threshold):
    if len(boxes) != len(scores) or boxes.shape[1] != 4:
        raise ValueError("each box has four coordinates and one score")
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    waiting, kept = scores.argsort(descending=True, stable=True), []
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        low = torch.maximum(boxes[best, :2], boxes[waiting, :2])
        high = torch.minimum(boxes[best, 2:], boxes[waiting, 2:])
        shared = (high - low).clamp_min(0).prod(1)
        waiting = waiting[~(shared / (areas[best] + areas[waiting] - shared) > iou_threshold)]
    return torch.tensor(kept, dtype=torch.int64)


def _interpolation(start, end, bins, samples, size):
    """The matrix that takes one axis of an image to the mean of each bin."""
    points = start + (end - start) * (torch.arange(bins * samples) + 0.5) / (bins * samples)
    weights = (1 - (points.clamp(0, size - 1)[:, None] - torch.arange(size)).abs()).clamp_min(0)
    is_near = (points >= -1) & (points <= size)
    return (weights * is_near[:, None]).view(bins, samples, size).mean(1)


def roi_align(images, boxes, output_size, spatial_scale, sampling_ratio, aligned):
    if (
        boxes.shape[1] != 5
        or not boxes.isfinite().all()
        or (boxes[:, 0] != boxes[:, 0].int()).any()
    ):
        raise ValueError("each box is the index of an image and four coordinates")
    if (boxes[:, 0] < 0).any() or not math.prod(images.shape[2:]):
        raise IndexError("there is no such image")
    pooled = [images.new_zeros(0, images.shape[1], output_size, output_size)]
    for box in boxes.detach().to(torch.promote_types(boxes.dtype, torch.float32)):
        left, top, right, bottom = box[1:] * spatial_scale - 0.5 * aligned
        rows, columns = (
            _interpolation(start, end, output_size, sampling_ratio, size).to(images.dtype)
            for start, end, size in zip((top, left), (bottom, right), images.shape[2:], strict=True)
        )
        pooled.append((rows @ images[int(box[0])] @ columns.t())[None])
    return torch.cat(pooled)


def deform_conv2d(images, offsets, weight, bias):
    (count, _, height, width), (_, _, rows, columns) = images.shape, weight.shape
    out = height - rows + 1, width - columns + 1
    offsets = offsets.reshape(count, rows, columns, 2, *offsets.shape[2:])
    if offsets.shape[-2:] != out or len(bias) != len(weight) or not (weight.numel() and min(out)):
        raise ValueError("the sizes do not fit together")
    total = bias[:, None, None]
    for i in range(rows):
        for j in range(columns):
            y = torch.arange(out[0])[:, None] + i + offsets[:, i, j, 0]
            x = torch.arange(out[1]) + j + offsets[:, i, j, 1]
            grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], -1)
            sampled = F.grid_sample(images, grid, align_corners=False)
            total = total + torch.einsum("nchw,oc->nohw", sampled, weight[:, :, i, j])
    return total.contiguous()
