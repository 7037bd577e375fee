import parity

suite = parity.Suite(
    cpp=["include/times.h", "times.c"],
    include_dirs=["include"],
    cflags="-DFACTOR=3",
    libtorch=False,
)
suite.function("whole", python=lambda n: 3 * n, cpp="times", inputs=[(5,)])
