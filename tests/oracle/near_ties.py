"""Sparse attention takes the blocks with the highest scores. Where the last one taken and the next are equal to f16's
precision, either is right, and transformers is asked for the one that Ridge took."""

import torch
from comparing import mean_kl

F16_STEP = 2**-10


class Choices(torch.overrides.TorchFunctionMode):
    """Numbers the choices of blocks, lists the near ties among them, and breaks those in `swapped` the other way."""

    def __init__(self, swapped):
        super().__init__()
        self.swapped, self.count, self.near_ties = swapped, 0, []

    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if function is not torch.Tensor.topk or arguments[0].dim() != 1 or len(arguments[0]) == arguments[1]:
            return result
        self.count += 1
        scores, blocks = arguments[0].topk(arguments[1] + 1)
        if scores[-2] - scores[-1] < F16_STEP * scores[-2]:
            self.near_ties.append(self.count)
            if self.count in self.swapped:
                result.indices[result.indices == blocks[-2]] = blocks[-1]
        return result


def least_divergence(forward, found):
    """The mean KL divergence of `found` from the logits of `forward`, with each near tie broken the closer way."""

    def attempt(swapped):
        with Choices(swapped) as choices:
            return mean_kl(forward(), found), choices.near_ties

    swapped = set()
    least, near_ties = attempt(swapped)
    for tie in near_ties:
        divergence, _ = attempt(swapped | {tie})
        if divergence < least:
            least, swapped = divergence, swapped | {tie}
    return least
