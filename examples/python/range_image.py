"""A spinning LiDAR's frame as a range image: the nearest return in each direction."""

import gridfold
import numpy as np

SPHERICAL = {
    "distance": "sqrt(x * x + y * y + z * z)",
    "azimuth": "degrees(atan2(y, x))",
    "elevation": "degrees(asin(z / distance))",
}
NEAREST = {"distance": "min(distance)", "intensity": "min_by(intensity, distance)", "point": "min_by(index, distance)"}


def range_image(frame, width, height, down, up, device="auto"):
    """A `Grid` of `[elevation, azimuth]`. Its first column looks along x, and `down` and `up` are in degrees."""
    return gridfold.grid(
        frame,
        derive=SPHERICAL,
        axes="azimuth,elevation",
        shape=(width, height),
        bounds=(0, down, 360, up),
        wrap="azimuth",
        stats=NEAREST,
        device=device,
    )


if __name__ == "__main__":
    x, y, z, intensity = np.random.default_rng(0).normal((0, 0, -2, 0.5), (15, 15, 1, 0.1), (120_000, 4)).T
    image = range_image({"x": x, "y": y, "z": z, "intensity": intensity}, width=1024, height=64, down=-25, up=3)
    print(f"{np.isfinite(image['distance']).mean():.0%} of {image['distance'].shape} pixels have a return")
