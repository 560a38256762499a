"""Convolutional gridding in radio astronomy: each complex visibility is spread over 7 × 7 cells of the uv plane."""

import gridfold
import numpy as np

KERNEL = """
#pragma gridfold columns(u, v, visibility[2], weight)
#pragma gridfold table(taps)
#pragma gridfold reach(3)
#pragma gridfold plane(gridded[2], f64, add)

__device__ void fold(const Point& p, Cell cell, const Params& params) {
    const int phases = params.taps.shape(0);
    const auto phase = [&](double position, int axis) {
        const double across = (position - cell.centre(axis)) / gf::width(cell, axis) + 0.5;
        return int(fmin(across * phases, phases - 1.0));
    };
    const int phase_u = phase(p.u, 0), phase_v = phase(p.v, 1);
    for (int j = -3; j <= 3; ++j)
        for (int i = -3; i <= 3; ++i) {
            const double tap = p.weight * params.taps(phase_v, j + 3) * params.taps(phase_u, i + 3);
            cell.offset(i, j).gridded[0].add(tap * p.visibility[0]);
            cell.offset(i, j).gridded[1].add(tap * p.visibility[1]);
        }
}
"""


def kaiser_bessel(phases):
    """The weights of seven cells, for each of some places across the middle one."""
    distance = np.arange(-3, 4) - ((np.arange(phases) + 0.5) / phases - 0.5)[:, np.newaxis]
    return np.i0(16.4 * np.sqrt(1 - (distance / 3.5) ** 2)) / np.i0(16.4)


def grid_visibilities(samples, taps, longest, cells, device="auto"):
    """The complex grid, `[v, u]`, out to baselines of `longest` wavelengths."""
    plane = {"axes": "u,v", "shape": (cells, cells), "bounds": (-longest, -longest, longest, longest)}
    real, imaginary = gridfold.grid(samples, **plane, kernel=KERNEL, tables={"taps": taps}, device=device)["gridded"]
    return real + 1j * imaginary


if __name__ == "__main__":
    u, v = np.random.default_rng(0).normal(0, 300, (2, 50_000))
    samples = {"u": u, "v": v, "visibility": np.exp(-2j * np.pi * (u * 20 + v * 5) / 2000), "weight": np.ones_like(u)}
    image = np.abs(np.fft.ifft2(grid_visibilities(samples, kaiser_bessel(64), longest=1000, cells=256)))
    row, column = np.unravel_index(image.argmax(), image.shape)
    print(f"the source is at pixel {column}, {row}")
