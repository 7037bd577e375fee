import torch
import torch.nn.functional as F

CPP = "embedding_bag_mean"


def original(out, table, indices, offsets, bags, count, dim):
    return F.embedding_bag(indices, table, offsets, mode="mean")


def inputs(bags=4, count=16, dim=16, vocab=32):
    if min(bags, count, dim, vocab) < 1:
        raise ValueError("sizes must be positive")
    cuts = torch.randint(0, count + 1, (bags - 1,)).sort().values
    offsets = F.pad(cuts, (1, 0))
    table, indices = torch.randn(vocab, dim), torch.randint(0, vocab, (count,))
    return torch.zeros(bags, dim), table, indices, offsets, bags, count, dim
