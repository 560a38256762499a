"""The features of PointPillars: where each point is in its pillar, from the pillar's mean and from its centre."""

import gridfold
import numpy as np

PILLARS = {
    "mean_x": "mean(x)",
    "mean_y": "mean(y)",
    "mean_z": "mean(z)",
    "pillar_x": "max(centre_x)",
    "pillar_y": "max(centre_y)",
}
FEATURES = ["x", "y", "z", "intensity", "x - mean_x", "y - mean_y", "z - mean_z", "x - pillar_x", "y - pillar_y"]


def pillar_features(frame, cell, bounds, device="auto"):
    """N × 9, in float32. The last five are NaN for a point outside the bounds."""
    with gridfold.Session(device=device) as session:
        pillars = session.grid(frame, cell=cell, bounds=bounds, stats=PILLARS)
        return session.map(frame, FEATURES, lookup=pillars, dtype="float32")


if __name__ == "__main__":
    columns = np.random.default_rng(0).uniform((0, -40, -3, 0), (69, 39, 1, 1), (120_000, 4)).astype("float32").T
    frame = dict(zip(["x", "y", "z", "intensity"], columns, strict=True))
    features = pillar_features(frame, cell=0.16, bounds=(0, -40, 69.12, 40))
    print(f"{features.shape}, at most {np.abs(features[:, 7:]).max():.3f} m from a pillar's centre")
