import torch

import parity

suite = parity.Suite(cpp="kernels.h", libtorch=False)

for name, is_wrong in (("right_total", False), ("wrong_total", True)):
    suite.function(
        name,
        python=lambda x, n, is_wrong: x.sum().item(),
        cpp="total",
        inputs=lambda n=100, is_wrong=is_wrong: (1 + torch.rand(n), n, is_wrong),
    )


def doubled(out, x, n, refusal):
    out.copy_(2 * x)
    return 0


def small_inputs(refusal):
    def inputs(n=4):
        assert n < 10
        return torch.zeros(n), torch.randn(n), n, refusal

    return inputs


for refusal, name in enumerate(["code", "exit", "assert", "abort", "code_after_writing"]):
    suite.function(name, python=doubled, cpp="doubled", inputs=small_inputs(refusal))


def shifted(out, x, n, mode):
    if mode not in (0, 1):
        message = f"There is no mode {mode}."
        raise ValueError(message)
    if mode:
        return x / 2 + 1
    return x + 1


x = torch.linspace(-1, 2, 12)
for name, modes in (("one_mode", [0]), ("both_modes", [0, 1])):
    suite.function(
        name,
        python=shifted,
        cpp="shifted",
        inputs=[(torch.zeros(12), x, 12, mode) for mode in modes],
    )

suite.function(
    "untold_scratch",
    python=lambda out, scratch, x, n, hop: x.unfold(0, hop, hop).sum(1),
    cpp="frame_sums",
    inputs=[(torch.zeros(3), torch.ones(3), x, 12, 4)],
    vary="size",
)
suite.function(
    "unfit_output",
    python=lambda out, x, n: x.unfold(0, 2, 2).sum(1),
    cpp="pair_sums",
    inputs=[(torch.zeros(5), x[:11].clone(), 11)],
    vary="size",
)


class Counter:
    count = 0

    def next(self):
        self.count = (self.count + 1) % 90
        return self.count


def counting(steps=5):
    assert steps < 200
    return [("next",)] * steps


suite.trace("right_counter", python=Counter, cpp="Counter(0)", calls=counting)
suite.trace("wrong_counter", python=Counter, cpp="Counter(1)", calls=counting)
