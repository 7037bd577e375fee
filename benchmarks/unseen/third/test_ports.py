"""The third held-out set: plain C++ from outside deep learning, model-labelled against float64.

Each original has a right port and a wrong one in ports.h, where a comment names the fault.
"""

import math
import zlib
from fractions import Fraction

import numpy as np
import torch
from torch.nn import functional as F

import parity

F64 = torch.float64

suite = parity.Suite(cpp="ports.h", libtorch=False)


class Draw:
    """Seeded inputs."""

    def __init__(self, name):
        self.generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))

    def normal(self, *shape, mean=0.0, std=1.0, dtype=torch.float32):
        return torch.randn(shape, generator=self.generator, dtype=dtype) * std + mean

    def uniform(self, *shape, low=0.0, high=1.0, dtype=torch.float32):
        return torch.rand(shape, generator=self.generator, dtype=dtype) * (high - low) + low

    def integers(self, *shape, low, high, dtype=torch.int64):
        return torch.randint(low, high, shape, generator=self.generator, dtype=dtype)


def ported(arguments, sizes, **keywords):
    """Declares both ports of an original, with one call of `arguments(draw, size)` a size."""

    def declare(original):
        for label in ("right", "wrong"):
            name = f"{label}_{original.__name__}"
            draw = Draw(name)
            inputs = [arguments(draw, size) for size in sizes]
            suite.function(name, python=original, cpp=f"port::{name}", inputs=inputs, **keywords)
        return original

    return declare


# Signal processing


def low_pass(count):
    taps = torch.sinc(0.23 * (torch.arange(count) - count // 2))
    taps *= torch.hamming_window(count, periodic=False)
    return taps / taps.sum()


@ported(lambda r, n: (r.normal(n), n, low_pass(41), 41), [200, 777])
def fir(x, n, taps, count):
    return F.conv1d(F.pad(x, (count - 1, 0))[None], taps.flip(0)[None, None])[0]


def biquad_inputs(r, n):
    b, a = torch.tensor([0.0201, 0.0402, 0.0201]), torch.tensor([1.0, -1.561, 0.6414])
    return torch.zeros(n), r.normal(n), n, b, a


@ported(biquad_inputs, [60, 131])
def biquad(out, x, n, b, a):
    x = F.pad(x, (2, 0))
    fed = b[0] * x[2:] + b[1] * x[1:-1] + b[2] * x[:-2]
    y = [x.new_zeros(())] * 2
    for value in fed:
        y.append(value - a[1] * y[-1] - a[2] * y[-2])
    return torch.stack(y[2:])


@ported(lambda r, n: (torch.sin(0.4 * torch.arange(n)) + r.normal(n, std=0.05),), [512, 2048])
def spectrum(x):
    return torch.fft.rfft(x * torch.hann_window(len(x), dtype=x.dtype)).abs()


def wrapped_phase(r, n):
    phase = r.uniform(n, low=0.1, high=1.2, dtype=F64).cumsum(0)
    return (((phase + math.pi) % math.tau - math.pi).numpy(),)


@ported(wrapped_phase, [50, 400])
def unwrap(phase):
    return np.unwrap(phase)


def pcm_inputs(r, n):
    a, b = r.integers(2, n, low=-22000, high=22000, dtype=torch.int16)
    return torch.zeros_like(a), a.clone(), b.clone(), n, 23170


@ported(pcm_inputs, [480, 1024])
def pcm_mix(out, a, b, n, gain):
    scaled = torch.div(b.int() * gain, 32768, rounding_mode="floor")
    return (a + scaled).clamp(-32768, 32767).to(torch.int16)


@ported(lambda r, n: (r.integers(n, low=64, high=256, dtype=torch.uint8), n), [100, 4000, 12000])
def adler(data, n):
    low, high = 1, 0
    for byte in data.tolist():
        low = (low + byte) % 65521
        high = (high + low) % 65521
    return high * 65536 + low


# Geometry


def rotate_inputs(r, n):
    return torch.zeros(n, 3), F.normalize(r.normal(4), dim=0) * 1.0001, r.normal(n, 3, std=5), n


@ported(rotate_inputs, [10, 300])
def rotate(out, q, points, n):
    q = q / q.norm()
    axis = q[1:].expand_as(points)
    twice = 2 * torch.linalg.cross(axis, points)
    return points + q[0] * twice + torch.linalg.cross(axis, twice)


def outline(r, n):
    angle = torch.arange(n, dtype=F64) * math.tau / n + 1.5
    radius = r.normal(n, mean=40, std=0.05, dtype=F64)
    return (radius * angle.cos()).tolist(), (radius * angle.sin()).tolist()


@ported(outline, [90, 720])
def polygon_area(x, y):
    return abs(sum(x[i - 1] * y[i] - x[i] * y[i - 1] for i in range(len(x)))) / 2


def route(r, n):
    lat, lon = r.normal(2, n, std=0.4, dtype=F64).cumsum(1)
    return lat + 48, lon + 11


@ported(route, [12, 150])
def haversine(lat, lon):
    phi = lat.deg2rad()
    north = (lat.diff().deg2rad() / 2).sin() ** 2
    east = (lon.diff().deg2rad() / 2).sin() ** 2
    return 2 * 6371.0088 * (north + phi[:-1].cos() * phi[1:].cos() * east).sqrt().asin()


def segment_inputs(r, n):
    return r.normal(n, 2), n, torch.tensor([-1.1, -0.4]), torch.tensor([2.1, 0.9])


@ported(segment_inputs, [40, 500])
def segment_distance(points, n, a, b):
    along = b - a
    t = ((points - a) @ along / along.dot(along)).clamp(0, 1)
    return (points - (a + t[:, None] * along)).norm(dim=1)


@ported(lambda r, n: (r.normal(n, std=10), 1000), [4, 8])
def bezier(control, samples):
    t = torch.linspace(0, 1, samples, dtype=control.dtype)
    n = len(control) - 1
    return sum(math.comb(n, k) * t**k * (1 - t) ** (n - k) * control[k] for k in range(n + 1))


# Control


@ported(lambda r, n: (r.normal(n, mean=3, std=0.5), 0.002, 0.25), [30, 80])
def kalman(readings, q, r):
    x, p, track = readings.new_zeros(()), readings.new_ones(()), []
    for z in readings:
        p = p + q
        gain = p / (p + r)
        x = x + gain * (z - x)
        p = (1 - gain) * p
        track.append(x)
    return torch.stack(track)


def pid_inputs(r, n):
    return r.normal(n, std=0.01, dtype=F64).cumsum(0).tolist(), 2.2, 0.7, 0.003, 0.02


@ported(pid_inputs, [25, 300])
def pid(errors, kp, ki, kd, dt):
    integral, commands = 0.0, []
    for i, error in enumerate(errors):
        integral += error * dt
        slope = (error - errors[i - 1]) / dt if i else 0.0
        commands.append(kp * error + ki * integral + kd * slope)
    return commands


@ported(lambda r, n: (torch.zeros(n, n, dtype=F64), r.normal(n, n, dtype=F64), n, 0.15), [4, 7])
def discretize(out, a, n, dt):
    return torch.linalg.matrix_exp(a * dt)


# Statistics


@ported(lambda r, n: (r.normal(n, 6, mean=20, std=4), n, 6), [1500, 4000])
def deviation(x, rows, columns):
    return x.std(dim=0)


@ported(lambda r, n: (r.normal(n).exp(), torch.tensor([0.05, 0.25, 0.5, 0.75, 0.95])), [333, 2000])
def quantiles(x, levels):
    return torch.quantile(x, levels)


def histogram_inputs(r, n):
    x = r.normal(n).numpy()
    return x, np.linspace(x.min(), x.max(), 17, dtype=np.float32)


@ported(histogram_inputs, [300, 5000])
def histogram(x, edges):
    return np.histogram(x, edges)[0]


@ported(lambda r, n: (torch.zeros(n, dtype=F64), r.normal(n, std=3.5, dtype=F64), n), [50, 400])
def p_values(out, z, n):
    return torch.erfc(z.abs() / math.sqrt(2))


def related(r, n):
    x = r.normal(n, mean=0.5)
    return x, 0.6 * x + r.normal(n), n


@ported(related, [400, 1200])
def correlation(x, y, n):
    return torch.corrcoef(torch.stack([x, y]))[0, 1].item()


# Finance


@ported(lambda r, n: (r.uniform(n, low=70, high=140), 101.5, 0.04, 0.008, 0.3, 0.75), [9, 120])
def call_prices(strikes, spot, rate, dividend, vol, years):
    spread = vol * math.sqrt(years)
    d1 = (torch.log(spot / strikes) + (rate - dividend + vol**2 / 2) * years) / spread
    asset = spot * math.exp(-dividend * years) * torch.special.ndtr(d1)
    return asset - strikes * math.exp(-rate * years) * torch.special.ndtr(d1 - spread)


@ported(lambda r, n: (r.normal(n, mean=900, std=400, dtype=F64), n, 0.0043), [24, 360])
def present_value(flows, n, rate):
    return (flows / (1 + rate) ** torch.arange(n, dtype=flows.dtype)).sum().item()


@ported(lambda r, n: (r.integers(n, low=-50_000, high=900_000).tolist(), 125), [20, 600])
def fees(cents, basis_points):
    return [round(Fraction(amount * basis_points, 10000)) for amount in cents]


@ported(lambda r, n: (r.normal(n, mean=0.001, std=0.015),), [21, 63, 126, 252, 504])
def drawdown(returns):
    wealth = (1 + returns).cumprod(0)
    return 1 - wealth / wealth.cummax(0).values.clamp(min=1)


# Physics


def bodies(r, n):
    return torch.zeros(n, 3), r.normal(n, 3), r.uniform(n, low=0.2, high=3), n, 0.005


@ported(bodies, [12, 90])
def gravity(out, at, mass, n, soft):
    apart = at[None] - at[:, None]
    pull = mass * (apart.square().sum(2) + soft**2) ** -1.5
    return (apart * pull[..., None]).sum(1)


@ported(lambda r, n: (r.normal(n, std=0.5).cumsum(0) + 290, 0.1, 40), [33, 200])
def heat(u, alpha, steps):
    for _ in range(steps):
        u = u + alpha * F.pad(u[:-2] - 2 * u[1:-1] + u[2:], (1, 1))
    return u


@ported(lambda r, n: (torch.zeros(n), torch.logspace(0.05, 2, n), n, 310.0), [40, 256])
def planck(out, microns, n, kelvin):
    return 1.191043e8 / (microns**5 * torch.expm1(14387.77 / (microns * kelvin)))


@ported(lambda r, n: (r.normal(2, dtype=F64), 1.5, 0.01, n), [20, 50])
def oscillator(state, mu, dt, steps):
    def slope(s):
        return torch.stack([s[1], mu * (1 - s[0] ** 2) * s[1] - s[0]])

    for _ in range(steps):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


# Imaging


@ported(lambda r, s: (torch.zeros(s), r.uniform(*s), *s, 0.9), [(12, 17), (48, 64)])
def blur(out, image, h, w, sigma):
    offset = torch.arange(-3, 4, dtype=image.dtype)
    kernel = torch.exp(-(offset[:, None] ** 2 + offset**2) / (2 * sigma**2))
    padded = F.pad(image[None], (3, 3, 3, 3), mode="reflect")
    out.copy_(F.conv2d(padded, (kernel / kernel.sum())[None, None])[0])


@ported(lambda r, s: (torch.zeros(45, 58), r.uniform(*s), *s, 45, 58), [(20, 31), (43, 54)])
def resize(out, image, h, w, rows, columns):
    return F.interpolate(image[None, None], (rows, columns), mode="bilinear")[0, 0]


def sensor_frame(r, shape):
    image = r.integers(*shape, low=0, high=4096, dtype=torch.int16)
    return torch.zeros(shape, dtype=torch.int64), image, *shape


@ported(sensor_frame, [(16, 20), (84, 104)])
def summed_area(out, image, h, w):
    return image.long().cumsum(0).cumsum(1)


@ported(lambda r, n: (torch.zeros(n), r.integers(n, low=0, high=256) / 255, n), [96, 1200])
def srgb(out, c, n):
    return torch.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4)


# Numerics


def positive_system(r, n):
    root = r.normal(n, 2 * n, dtype=F64)
    return (root @ root.T / (2 * n)).float(), r.normal(n), n


@ported(positive_system, [6, 24])
def solve(a, b, n):
    return torch.linalg.solve(a, b)


def logged(r, n):
    t = 0.01 * torch.arange(n) + r.normal(n, std=1e-4)
    return 2 + torch.sin(3 * t) + r.normal(n, std=0.1), t, n


@ported(logged, [100, 1500])
def running_integral(y, t, n):
    return torch.cumulative_trapezoid(y, t)


# Approximate on purpose


def colour_inputs(r, n):
    matrix = torch.tensor([[1.31, -0.24, -0.07], [-0.16, 1.35, -0.19], [0.02, -0.29, 1.27]])
    return torch.zeros(n, 3), r.uniform(n, 3), n, matrix


@ported(colour_inputs, [24, 500], precision=torch.float16)
def colour_matrix(out, pixels, n, matrix):
    return pixels @ matrix.T


def sobel_inputs(r, shape):
    h, w = shape
    return torch.zeros(h - 2, w - 2), r.uniform(h, w), h, w


@ported(sobel_inputs, [(10, 14), (40, 52)], precision=torch.float16)
def sobel(out, image, h, w):
    across = image.new_tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    gradient = F.conv2d(image[None], torch.stack([across, across.T])[:, None])
    return gradient.square().sum(0).sqrt()


def covariance_inputs(r, n):
    return torch.zeros(5, 5), r.normal(n, 5, mean=0.45) + r.normal(n, 1, std=0.5), n, 5


@ported(covariance_inputs, [60, 400], precision=torch.bfloat16)
def covariance(out, x, rows, columns):
    return torch.cov(x.T)


def beam_inputs(r, n):
    return r.normal(9, n), r.uniform(9, low=0.06, high=0.16), 9, n


@ported(beam_inputs, [64, 400], precision=torch.bfloat16)
def beam(signals, weights, sensors, n):
    return weights @ signals


@ported(
    lambda r, n: (r.uniform(n, high=math.tau, dtype=F64), 0.5), [16, 200], precision=torch.float32
)
def kepler(mean_anomaly, eccentricity):
    x = mean_anomaly
    for _ in range(10):
        x = x - (x - eccentricity * x.sin() - mean_anomaly) / (1 - eccentricity * x.cos())
    return x


def bond_inputs(r, coupons):
    days = (182.6 * torch.arange(coupons, dtype=F64) + 47).round()
    flows = torch.full((coupons,), 2.125, dtype=F64)
    flows[-1] += 100
    return r.uniform(30, low=0.01, high=0.08, dtype=F64), days, flows


@ported(bond_inputs, [10, 40], precision=torch.float32)
def bond_prices(yields, days, flows):
    return torch.exp(-yields[:, None] * days / 365) @ flows


def echo(r, n):
    pulse = torch.sin(0.045 * torch.arange(31) ** 2)
    x = r.normal(n, std=0.15)
    x[n // 3 : n // 3 + 31] += pulse
    return x, n, pulse, 31


@ported(echo, [150, 600], precision=torch.int8)
def matched_filter(x, n, pulse, length):
    return x.unfold(0, length, 1) @ pulse


@ported(
    lambda r, n: (r.normal(n, 24, std=0.02), r.normal(24, std=1e4), n, 24),
    [30, 250],
    precision=torch.int8,
)
def scenarios(shocks, exposure, rows, factors):
    return shocks @ exposure


def surface(r, n):
    normals = r.normal(n, 3, std=0.5) + torch.tensor([0.0, 0.0, 2.0])
    return normals, n, torch.tensor([0.36, 0.48, 0.8])


@ported(surface, [20, 400], precision=2e-3)
def lambert(normals, n, light):
    return (normals / normals.norm(dim=1, keepdim=True) @ light).clamp(min=0)


@ported(lambda r, n: (torch.linspace(-2.5, 2.5, 61), r.normal(n), 0.35), [80, 500], precision=1e-4)
def density(grid, samples, width):
    z = (grid[:, None] - samples) / width
    return torch.exp(-0.5 * z**2).mean(1) / (width * math.sqrt(math.tau))


@ported(
    lambda r, n: (torch.zeros(n), r.normal(n, mean=2), r.normal(n), n), [64, 512], precision=1e-3
)
def iq_phase(out, real, imag, n):
    return torch.atan2(imag, real)
