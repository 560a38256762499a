"""A satellite's swath on a grid of longitude and latitude, with the commonest class of each cell's clear pixels."""

import gridfold
import numpy as np


def swath_majority(swath, cell, south, north, device="auto"):
    """The class of each cell, `[lat, lon]`, from 180° west. The swath's arrays are scan lines × pixels.

    It may be a dictionary or an xarray Dataset. Its longitudes may run from 0 to 360, or cross the antimeridian.
    """
    return gridfold.grid(
        swath,
        axes="lon,lat",
        cell=cell,
        bounds=(-180, south, 180, north),
        wrap="lon",
        where="not cloudy",
        stats={"cover": "mode(cover)"},
        device=device,
    )["cover"]


if __name__ == "__main__":
    random = np.random.default_rng(0)
    line, pixel = np.mgrid[:400, :300]
    swath = {
        "lon": 170 + pixel * 0.06 + line * 0.01,
        "lat": -20 + line * 0.05,
        "cover": ((pixel + random.normal(0, 20, pixel.shape)) // 100 % 3).astype("uint8"),
        "cloudy": random.random(pixel.shape) < 0.2,
    }
    cover = swath_majority(swath, cell=0.5, south=-30, north=10)
    print("cells of each class:", [int((cover == each).sum()) for each in range(3)])
