"""Code without libtorch. Each name starts with what it is."""

import time

import numpy as np
import torch

import parity

suite = parity.Suite(cpp="buffers.h", libtorch=False)
torch.manual_seed(0)
x, out = torch.randn(32), torch.zeros(32)
audio = np.random.default_rng(0).standard_normal(16_000 * 90, dtype=np.float32)


def function(name, python, cpp, *arguments, **keywords):
    suite.function(name, python=python, cpp=cpp, inputs=[arguments], **keywords)


def scale(out, x, n, extra=0):
    return 2 * x


def emphasize(audio):
    return np.append(audio[:1], audio[1:] - 0.97 * audio[:-1])


function("right_result", scale, "raw::scale", out, x, 32, vary=True)
function("right_written", lambda out, x, n: out.copy_(2 * x), "raw::scale", out, x, 32)
function("right_array", scale, "raw::scale", out.numpy(), x.numpy(), 32)
function("right_one_buffer_twice", lambda out, x, n: out.mul_(2), "raw::scale", x, x, 32)
function("right_matrix", scale, "raw::scale", out.view(4, 8), x.view(4, 8), 32, vary="size")
function("right_span", lambda x, _: x.softmax(0), "raw::softmax", x, True, vary=True)
function("right_two_outputs", lambda x: (x.min(), x.max()), "raw::bounds", x.double().numpy())
function("right_audio", emphasize, "raw::emphasize", audio)
function("right_short_audio", emphasize, "raw::emphasize", audio[:50])
function("right_vector", lambda values: values.neg_(), "raw::negate", torch.arange(5).int())
function("right_bytes", lambda data: bytes(255 - n for n in data), "raw::flipped", b"\0a\xff")
function("right_byte_pointer", lambda data, n: sum(data), "raw::checksum", b"\x01\xff", 2)
function("wrong_bytes", lambda data: rb"\xff", "raw::flipped", b"\0")
function("wrong_audio", lambda audio: emphasize(audio) * 1.001, "raw::emphasize", audio)
function("wrong_result", lambda out, x, n: 3 * x, "raw::scale", out, x, 32)
function("wrong_untouched", scale, "raw::scale", out, x, 0)
function("wrong_idle", lambda out, x, n: x.clone(), "raw::scale", out, x, 0)
function("wrong_past_the_end", scale, "raw::scale", out, x, 32, 3)
function("wrong_guard_copied", lambda out, x, n, extra: x.clone(), "raw::copy", out, x, 32, 1)
function("wrong_not_added", lambda out, x, n: out + x, "raw::copy", torch.zeros(32), x, 32)
for name, is_in_time in (("right_early_assert", True), ("wrong_late_assert", False)):
    suite.function(
        name,
        python=lambda out, x, n, _: 2 * x,
        cpp="raw::asserted",
        inputs=lambda n=8, early=is_in_time: (torch.zeros(n), torch.randn(n), n, early),
    )
function("wrong_before_the_start", scale, "raw::early", out, x, 32)
function("wrong_tail", scale, "raw::whole_blocks", out, x, 32, vary=True)
function("wrong_overflow", lambda x, _: x.softmax(0), "raw::softmax", x, False, vary="values")
function("wrong_tapped", lambda x, n: (x.exp() + 1).log().tanh(), "raw::tapped", x, 32)
function("wrong_unset", lambda x, n: x.sum().item(), "raw::unset", x, 32)
function("absent_dtype", scale, "raw::scale", out, x.double(), 32)
function("absent_strides", scale, "raw::scale", out[:16], x[::2], 16)
function("undefined", lambda n: (2 * n + 2**31) % 2**32 - 2**31, "raw::doubled", 2**30)

for name, boxes in (("right_normalized", "3, 1, 2"), ("wrong_normalized", "3, 1, 1")):
    function(
        name,
        lambda: {"boxes": [1, 2, 3], "seconds": time.time()},
        f"[] {{ return raw::Detection{{{{{boxes}}}, 0.5}}; }}",
        normalize=lambda found: sorted(found["boxes"]),
    )


class Smoother:
    last = 0

    def step(self, x, n):
        for i in range(n):
            x[i] = self.last = 0.5 * self.last + x[i].item()


suite.trace("right_trace", python=Smoother, cpp="raw::Smoother()", calls=[("step", x, 32)] * 3)
