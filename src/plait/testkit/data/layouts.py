"""Lays a tensor out in memory. Only `broadcast` changes its values."""

import torch

from plait.testkit.cases.layouts import has_effect


def laid_out(tensor: torch.Tensor, layout: str) -> torch.Tensor:
    if not has_effect(layout, tensor.shape):
        return tensor
    tensor = tensor.detach()
    if layout == "offset":  # by one element, so that no vector load is aligned
        return tensor.new_zeros(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor).detach()
    if layout == "channels_last":
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1).detach()
    axes = [axis for axis, extent in enumerate(tensor.shape) if extent > 1]
    if layout == "transposed":
        return tensor.transpose(*axes[-2:]).contiguous().transpose(*axes[-2:]).detach()
    if layout == "broadcast":
        return tensor.narrow(axes[0], 0, 1).clone().expand(tensor.shape).detach()
    shape = [2 * extent if at == axes[0] else extent for at, extent in enumerate(tensor.shape)]
    view = tensor.new_zeros(shape)[(slice(None),) * axes[0] + (slice(None, None, 2),)]
    return view.copy_(tensor).detach()
