"""GeoTIFFs in the layouts that GDAL writes, as a `ground`, a `lookup` and a `like` behind a URL."""

import http.server
import signal
import threading

import gridfold
import gridfold.dask
import numpy as np
import pytest
import rasterio

WIDTH, HEIGHT = 1100, 900
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.integers(1, 4000, (3, HEIGHT, WIDTH))
OPACITY = (255 * (RANDOM.random((HEIGHT, WIDTH)) < 0.7)).astype("u1")
#: They lie across the corner of four tiles, and of four of the patches that a job holds.
POINTS = {"x": RANDOM.uniform(490, 540, 2000), "y": RANDOM.uniform(360, 410, 2000), "z": RANDOM.random(2000)}
TILED = {"tiled": True, "blockxsize": 128, "blockysize": 128}
JOB = {"cell": 2, "stats": "max(height), min(height), max(band_1)"}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.on_request()
        path = self.server.root / self.path[1:].partition("?")[0]
        body = b""
        if path.exists():
            content = path.read_bytes()
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            body = content[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(content)}")
        else:
            self.send_response(404)
        self.server.sent.append(len(body))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.sent, server.on_request = tmp_path, [], lambda: None
        server.url = f"http://127.0.0.1:{server.server_port}/dtm.tif?token=hush"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def write(folder, count=1, dtype="float32", driver="GTiff", mask=None, transform=None, **profile):
    transform = transform or rasterio.Affine(1, 0, 0, 0, -1, HEIGHT)
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=mask == "inside"),
        rasterio.open(folder / "dtm.tif", "w", driver, WIDTH, HEIGHT, count, None, transform, dtype, **profile) as file,
    ):
        file.write(VALUES[:count].astype(dtype))
        if mask:
            file.write_mask(OPACITY)
    return folder / "dtm.tif"


def expect_same(path, url, device="cpu", job=JOB):
    expected = gridfold.grid(POINTS, ground=path, lookup=path, device="cpu", **job)
    found = gridfold.grid(POINTS, ground=url, lookup=url, device=device, **job)
    for name, band in expected.items():
        assert np.isfinite(band).any()
        assert found[name].tobytes() == band.tobytes()
    assert found.report["off_ground"] == expected.report["off_ground"]


@pytest.mark.parametrize(
    "profile",
    [
        {},
        {"compress": "deflate"},
        {"compress": "lzw", "predictor": 2, "dtype": "uint16"},
        {"compress": "lzw", "count": 3, "endianness": "big", **TILED},
        {"compress": "zstd", "count": 3, "interleave": "band", "bigtiff": "yes", **TILED},
        {"compress": "lerc", **TILED},
        {"nbits": 16, "tiled": True, "blockxsize": 48, "blockysize": 80},
        {"compress": "deflate", "mask": "inside", **TILED},
        {"compress": "deflate", "mask": "beside", **TILED},
        {"dtype": "uint8", "count": 2, "alpha": "yes", **TILED},
        {"driver": "COG", "compress": "deflate", "blocksize": 128, "mask": "inside"},
        {"transform": rasterio.Affine(-1, 0, WIDTH, 0, 1, 0), **TILED},
    ],
    ids=str,
)
def test_any_layout_gives_the_local_bits_from_a_part_of_the_file(profile, server, device, tmp_path):
    path = write(tmp_path, **profile)
    expect_same(path, server.url, device)
    # The ground and the lookup each fetch two of seven rows of patches, and at most two of their nine columns.
    share = 2 / 7 * (2 / 8 if "blockxsize" in profile or "blocksize" in profile else 1)
    assert sum(server.sent) < 2 * (1.6 * share * path.stat().st_size + 30_000)


def test_bands_that_share_tiles_are_fetched_once(server, tmp_path):
    write(tmp_path, count=3, compress="deflate", **TILED)
    sent = []
    for stats in ["max(band_2)", "max(band_1), max(band_2), max(band_3)"]:
        server.sent.clear()
        gridfold.grid(POINTS, cell=2, lookup=server.url, stats=stats, device="cpu")
        sent.append(sum(server.sent))
    assert sent[0] == sent[1]


def test_a_sidecar_counts_and_a_change_to_it_is_seen(server, tmp_path):
    path = write(tmp_path, **TILED)
    for scale in (2, 3):
        band = f'<PAMRasterBand band="1"><Scale>{scale}</Scale></PAMRasterBand>'
        (tmp_path / "dtm.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
        found = gridfold.map(POINTS, "band_1", lookup=server.url, device="cpu")
        cells = (HEIGHT - 1 - POINTS["y"].astype(int), POINTS["x"].astype(int))
        np.testing.assert_array_equal(found, scale * VALUES[0][cells])
    expect_same(path, server.url)


def test_a_file_that_is_cut_short_is_called_damaged(server, tmp_path):
    path = write(tmp_path, compress="deflate", **TILED)
    path.write_bytes(path.read_bytes()[:200_000])
    with pytest.raises(gridfold.InputError, match=r"cannot read http://\S+/dtm\.tif\n.*out of bounds"):
        gridfold.grid(POINTS, ground=server.url, cell=2, stats="max(height)", device="cpu")


@pytest.mark.parametrize("tile", [False, 512])
def test_dask_takes_urls(tile, server, tmp_path):
    path = write(tmp_path, **TILED)
    gridfold.points(POINTS, output=tmp_path / "points.las", device="cpu")
    job = {"stats": JOB["stats"], "device": "cpu"}
    expected = gridfold.grid(tmp_path / "points.las", like=path, ground=path, lookup=path, **job)
    rasters = dict.fromkeys(["like", "ground", "lookup"], server.url)
    found = gridfold.dask.grid(tmp_path / "points.las", tile=tile, **rasters, **job)
    for name, band in expected.items():
        np.testing.assert_array_equal(found[name], band)


def test_ctrl_c_ends_the_wait_for_a_directory(server):
    is_over = threading.Event()

    def interrupt_and_stall():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        is_over.wait(60)

    server.on_request = interrupt_and_stall
    with pytest.raises(KeyboardInterrupt):
        gridfold.grid(POINTS, ground=server.url, cell=2, device="cpu")
    assert not server.sent
    is_over.set()
