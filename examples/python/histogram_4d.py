"""A histogram of particles over x, y, momentum and energy, with logarithmic edges for the last two.

A grid has up to three axes. The fourth is a vector of counts in each cell.
"""

import gridfold
import numpy as np

KERNEL = """
#pragma gridfold columns(energy_bin)
#pragma gridfold plane(counts[8], u64, add)

__device__ void fold(const Point& p, Cell cell, const Params&) { cell.counts[int(p.energy_bin)].add(1); }
"""


def histogram_4d(particles, side, cells, momentum_edges, energy_edges, device="auto"):
    """The counts, `[energy, momentum, y, x]`. There are nine edges of energy, and any number of momentum."""
    momenta = len(momentum_edges) - 1
    return gridfold.grid(
        particles,
        tables={"momentum_edges": momentum_edges, "energy_edges": energy_edges},
        derive={"momentum_bin": "bin(momentum, momentum_edges) - 1", "energy_bin": "bin(energy, energy_edges) - 1"},
        axes="x,y,momentum_bin",
        cell=(side / cells, side / cells, 1),
        bounds=(0, 0, 0, side, side, momenta),
        where="0 <= energy_bin < 8",
        kernel=KERNEL,
        device=device,
    )["counts"]


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, y = random.uniform(0, 10, (2, 100_000))
    momentum, energy = random.lognormal(2, 2, (2, 100_000))
    particles = {"x": x, "y": y, "momentum": momentum, "energy": energy}
    counts = histogram_4d(particles, 10, 20, np.geomspace(0.1, 1000, 13), np.geomspace(0.1, 1000, 9))
    print(f"{counts.shape}, and by energy {counts.sum(axis=(1, 2, 3)).astype(int)}")
