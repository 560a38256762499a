"""LASzip, the format's reference, reads what `thin` writes."""

import gridfold
import laspy
import numpy as np
import pytest


@pytest.mark.parametrize("point_format", range(11))
def test_laszip_reads_every_point_format(point_format, tmp_path):
    # More than one chunk, and every byte of every record varies.
    count, random = 51_000, np.random.default_rng(point_format)
    header = laspy.LasHeader(point_format=point_format)
    records = random.integers(0, 256, (count, header.point_format.size), "u1").ravel().view(header.point_format.dtype())
    cloud = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    cloud.X, cloud.Y = 100 * (np.arange(count) % 300), 100 * (np.arange(count) // 300)
    cloud.write(tmp_path / "in.las")
    gridfold.thin(tmp_path / "in.las", cell=1, keep="first", output=tmp_path / "out.laz")
    found = laspy.read(tmp_path / "out.laz", laz_backend=laspy.LazBackend.Laszip)
    assert found.points.array.tobytes() == laspy.read(tmp_path / "in.las").points.array.tobytes()


def test_a_scale_for_each_axis(tmp_path):
    gridfold.thin(([1.234], [5.678], [9.126]), cell=1, scale=(0.1, 0.5, 0.01), output=tmp_path / "out.laz")
    np.testing.assert_allclose(laspy.read(tmp_path / "out.laz").xyz, [[1.2, 5.5, 9.13]])
    with pytest.raises(gridfold.UsageError, match="one number, or three"):
        gridfold.thin(([1], [1], [1]), cell=1, scale=(1, 1), output=tmp_path / "out.laz")
