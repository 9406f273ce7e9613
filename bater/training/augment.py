"""Random shifts and mirror images, for a whole batch on its device."""

import torch
from torch.nn.functional import pad


def augment(images: torch.Tensor, shift: int, flip: bool) -> torch.Tensor:
    """Move each image by up to `shift` pixels each way, repeating its edge, and mirror half if `flip`."""
    if not shift and not flip:
        return images
    count, _, height, width = images.shape
    device = images.device
    offsets = torch.randint(2 * shift + 1, (2, count, 1), device=device)
    rows = offsets[0] + torch.arange(height, device=device)
    columns = offsets[1] + torch.arange(width, device=device)
    if flip:
        columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    padded = pad(images, (shift,) * 4, mode="replicate")
    each = torch.arange(count, device=device).view(-1, 1, 1)
    return padded[each, :, rows[:, :, None], columns[:, None, :]].movedim(-1, 1).contiguous()
