"""`points` against laspy, which writes the inputs and reads the outputs."""

import gridfold
import laspy
import numpy as np
import pandas as pd
import pytest


def survey(path, point_format=6, count=1000, extra=(), offsets=(0, 0, 0), west=0):
    """Every byte of every record varies, within 100 by 100."""
    random = np.random.default_rng([point_format, count])
    header = laspy.LasHeader(point_format=point_format)
    header.offsets = offsets
    header.add_extra_dims(list(extra))
    records = random.integers(0, 256, (count, header.point_format.size), "u1").ravel().view(header.point_format.dtype())
    cloud = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    cloud.x, cloud.y, cloud.z = random.uniform(0, 100, (3, count)) + np.array([[west], [0], [200]])
    if "gps_time" in header.point_format.dimension_names:
        cloud.gps_time = np.arange(count) / 8
    cloud.write(path)
    return laspy.read(path)


def read(path):
    """It also checks that the header is true of the points."""
    cloud = laspy.read(path, laz_backend=laspy.LazBackend.Laszip if path.suffix == ".laz" else None)
    if len(cloud):
        np.testing.assert_allclose([cloud.header.mins, cloud.header.maxs], [cloud.xyz.min(0), cloud.xyz.max(0)])
    by_return = np.bincount(np.asarray(cloud.return_number), minlength=6)[1:6]
    assert list(cloud.header.number_of_points_by_return[:5]) == list(by_return)
    return cloud


@pytest.mark.filterwarnings("ignore:.*waveform")
@pytest.mark.parametrize("point_format", [0, 3, 5, 6, 8, 10])
def test_only_the_fields_that_are_set_change(point_format, device, tmp_path):
    cloud = survey(tmp_path / "in.las", point_format)
    sets = {"classification": "intensity % 32", "intensity": "classification", "withheld": "not withheld", "z": "z + 1"}
    report = gridfold.points(tmp_path / "in.las", where="x < 50", set=sets, output=tmp_path / "out.laz", device=device)
    expected = cloud[np.asarray(cloud.x) < 50]
    expected.classification, expected.intensity = expected.intensity % 32, np.array(expected.classification)
    expected.withheld = 1 - np.asarray(expected.withheld)
    expected.Z += 100
    assert read(tmp_path / "out.laz").points.array.tobytes() == expected.points.array.tobytes()
    assert (report["kept"], report["points"]["filtered"]) == (len(expected), 1000 - len(expected))


def test_extra_bytes_keep_their_step_and_new_names_are_added(device, tmp_path):
    extra = [laspy.ExtraBytesParams("width", "u2", scales=[0.1], offsets=[5]), laspy.ExtraBytesParams("normal", "3i1")]
    cloud = survey(tmp_path / "in.laz", extra=extra)
    sets = {"width": "7.26", "normal_1": -3, "above": "z - 200"}
    gridfold.points(tmp_path / "in.laz", set=sets, output=tmp_path / "out.laz", device=device)
    found = read(tmp_path / "out.laz")
    np.testing.assert_allclose(found.width, 7.3)
    np.testing.assert_array_equal(found.normal, np.where([False, True, False], -3, cloud.normal))
    np.testing.assert_allclose(found.above, np.asarray(cloud.z) - 200, atol=1e-9)
    with pytest.raises(gridfold.OutputError, match=r"`width` to 4 for the point with index 0(.|\n)*5 to 6558.5"):
        gridfold.points(tmp_path / "in.laz", set={"width": 4}, output=tmp_path / "bad.laz", device=device)


@pytest.mark.parametrize(("old", "name", "new"), [(0, "gps_time", 1), (1, "red", 3), (6, "blue", 7), (3, "nir", 8)])
def test_a_field_that_the_format_lacks_raises_the_format(old, name, new, tmp_path):
    cloud = survey(tmp_path / "in.las", old)
    with pytest.warns(UserWarning, match=f"format {new} was written"):
        gridfold.points(tmp_path / "in.las", set={name: "index"}, crs=2154, output=tmp_path / "out.las")
    found = read(tmp_path / "out.las")
    assert (found.point_format.id, found.header.parse_crs().to_epsg()) == (new, 2154)
    np.testing.assert_array_equal(found[name], np.arange(1000))
    for kept in ("X", "Z", "intensity", "classification", "point_source_id"):
        np.testing.assert_array_equal(found[kept], cloud[kept])


def test_a_survey_is_normalised_tile_by_tile(device, tmp_path):
    (tmp_path / "raw").mkdir()
    tiles = {
        "a": survey(tmp_path / "raw/a.laz", 6, 51_000),
        "b": survey(tmp_path / "raw/b.las", 1, 700, offsets=(0, 0, 200.004), west=100),
        "c": survey(tmp_path / "raw/c.laz", 7, 300, west=1000),
    }
    level = gridfold.grid(([50, 150], [50, 50], [200, 200]), cell=100)
    output = tmp_path / "flat/{name}.laz"
    report = gridfold.points(tmp_path / "raw", ground=level, set={"z": "height"}, output=output, device=device)
    assert (report["kept"], report["points"]["invalid"], report["off_ground"]) == (51_700, 300, 300)
    for name, tile in tiles.items():
        found = read(tmp_path / f"flat/{name}.laz")
        assert (found.point_format.id, len(found)) == (tile.point_format.id, 0 if name == "c" else len(tile))
        np.testing.assert_allclose(found.z, np.asarray(tile.z)[: len(found)] - 200, atol=0.005)
        assert found.header.offsets[2] == 0


@pytest.mark.parametrize("name", ["out.csv", "out.npy", "out.laz"])
def test_a_generator_is_written_as_its_table_is(name, tmp_path):
    table = pd.DataFrame({"x": np.arange(90.0), "y": 1.5, "z": np.arange(90) % 7, "label": "tree"})
    files = []
    for points in (table, (table[start : start + 20] for start in range(0, 90, 20))):
        with pytest.warns(UserWarning, match="`label` is not numeric"):
            assert (
                gridfold.points(points, bounds=(10, 0, 50, 2), set={"n": "index"}, output=tmp_path / name)["kept"] == 40
            )
        files.append((tmp_path / name).read_bytes())
    assert files[0] == files[1]


def test_a_dry_run_and_mistakes_write_nothing(tmp_path):
    survey(tmp_path / "in.las")
    plan = gridfold.points(tmp_path / "in.las", output=tmp_path / "out/{name}.laz", dry_run=True, device="cpu")
    assert plan.passes == 1
    assert gridfold.points(tmp_path / "in.las", where="index < 5", output=[])["kept"] == 5
    mistakes = [
        ({"set": {"z": None}}, "an expression or a number"),
        ({"cell": 1}, "cell"),
        ({"set": {"z": "zz"}}, "zz"),
    ]
    for options, phrase in mistakes:
        with pytest.raises((gridfold.UsageError, TypeError), match=phrase):
            gridfold.points(tmp_path / "in.las", output=tmp_path / "out.las", **options)
    with pytest.raises(gridfold.UsageError, match="not from files"):
        gridfold.points(([1], [1], [1]), output=tmp_path / "{name}.las")
    assert [path.name for path in tmp_path.iterdir()] == ["in.las"]
