"""The script that a user would write: max z per cell from LAS to a GeoTIFF, with laspy, NumPy and rasterio."""

import sys

import laspy
import numpy as np
import rasterio


def main(source: str, cell: float, target: str, creation_options: str) -> None:
    with laspy.open(source) as file:
        header = file.header
        (left, bottom), (right, top) = (
            np.floor(corner[:2] / cell).astype(int) for corner in (header.mins, header.maxs)
        )
        width, height = right - left + 1, top - bottom + 1
        grid = np.full(width * height, -np.inf, np.float32)
        for points in file.chunk_iterator(250_000):
            column = np.floor(np.asarray(points.x) / cell).astype(int) - left
            row = top - np.floor(np.asarray(points.y) / cell).astype(int)
            np.maximum.at(grid, row * width + column, np.asarray(points.z, np.float32))
    grid[np.isinf(grid)] = np.nan
    place = rasterio.Affine(cell, 0, left * cell, 0, -cell, (top + 1) * cell)
    layout = {"dtype": "float32", "nodata": np.nan, "transform": place}
    options = dict(option.split("=") for option in creation_options.split(","))
    with rasterio.open(target, "w", "GTiff", width, height, 1, **layout, **options) as out:
        out.write(grid.reshape(height, width), 1)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), sys.argv[3], sys.argv[4])
