"""Remote inputs, from real servers: nginx over HTTP and HTTPS, and MinIO, which checks every signature."""

import json
import os
import pathlib
import shutil
import signal
import socket
import subprocess
import sys

import gridfold
import gridfold.dask
import minio
import numpy as np
import pytest
import servers
import support
import trustme
from conftest import lacks_a_tool
from distributed import Client, LocalCluster

JOB = {"cell": 1, "stats": "count, max(z), last(z)"}
ODD_NAME = "tuile n°2 (a+b)=100%.laz"
NAMES = ["tiles/0.laz", "tiles/1.laz", f"tiles/{ODD_NAME}"]


def expect_same(found, expected):
    assert found.to_bytes() == expected.to_bytes()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Three tiles side by side and their list, and the first as Parquet, as text and as a terrain model."""
    root = tmp_path_factory.mktemp("site")
    (root / "tiles").mkdir()
    items = []
    for number, name in enumerate(NAMES):
        points = support.cloud(30_000, number)
        others = [] if number else [root / "a.parquet", root / "a.csv"]
        gridfold.points(points | {"x": points["x"] + 16 * number}, output=[root / name, *others], device="cpu")
        properties = {"pc:count": 30_000, "proj:bbox": [16 * number, 0, 16 * number + 15.9, 12]}
        items.append({"type": "Feature", "properties": properties, "assets": {"data": {"href": f"./{name}"}}})
    (root / "all.vpc").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    (root / "two.vpc").write_text(json.dumps({"type": "FeatureCollection", "features": items[:2]}))
    gridfold.grid(root / "tiles", cell=2, stats="min(z)", device="cpu").save(root / "ground.tif")
    return root


@pytest.fixture(scope="module")
def web(site, tmp_path_factory):
    """The two URLs of the site, and the certificate of the authority that vouches for the second."""
    if not servers.program("nginx"):
        lacks_a_tool("nginx is not installed")
    folder = tmp_path_factory.mktemp("nginx")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert(servers.HOST).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    with servers.nginx(site, folder, folder / "server.pem") as urls:
        yield *urls, folder / "authority.pem"


@pytest.fixture(scope="module")
def store(site, tmp_path_factory):
    """The site in the buckets `private` and `public`."""
    if not servers.program("minio"):
        lacks_a_tool("MinIO is not installed")
    with servers.minio(tmp_path_factory.mktemp("minio")) as address:
        client = minio.Minio(address, access_key=servers.ACCESS_KEY, secret_key=servers.SECRET_KEY, secure=False)
        for bucket in ("private", "public"):
            client.make_bucket(bucket_name=bucket)
            for path in site.rglob("*.*"):
                client.fput_object(bucket_name=bucket, object_name=str(path.relative_to(site)), file_path=str(path))
        resources = ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]
        anyone = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": ["s3:GetObject", "s3:ListBucket"],
            "Resource": resources,
        }
        client.set_bucket_policy(
            bucket_name="public", policy=json.dumps({"Version": "2012-10-17", "Statement": [anyone]})
        )
        yield address, client


@pytest.fixture
def sign_in(store, monkeypatch, tmp_path):
    """Points at the store with no credentials. Calling it gives the access key, with a secret."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{store[0]}")

    def sign_in(secret=servers.SECRET_KEY):
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", servers.ACCESS_KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)

    return sign_in


@pytest.mark.parametrize("name", ["tiles/0.laz", "a.parquet", "a.csv", "two.vpc"])
def test_nginx_gives_the_state_of_the_local_file(name, site, web, device, monkeypatch):
    plain, secure, authority = web
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    expected = gridfold.grid(site / name, device=device, **JOB)
    # `Path` makes one slash of the two.
    for url in (f"{plain}/{name}", f"{secure}/{name}", f"{plain}/moved/{name}", pathlib.Path(plain) / "whole" / name):
        expect_same(gridfold.grid(url, device=device, **JOB), expected)


def test_a_server_that_nobody_vouches_for_is_refused_at_once(web):
    with pytest.raises(gridfold.InputError, match=r"(?s)no secure connection.*SSL_CERT_FILE"):
        gridfold.Files(f"{web[1]}/a.csv")


def test_a_server_that_limits_connections_is_asked_more_gently(site, web):
    found = gridfold.grid([f"{web[0]}/busy/tiles/0.laz?{copy}" for copy in range(12)], device="cpu", **JOB)
    expect_same(found, gridfold.grid([site / "tiles/0.laz"] * 12, device="cpu", **JOB))


def test_a_file_that_is_replaced_after_it_was_opened_is_an_error(site, web):
    shutil.copy(site / "tiles/0.laz", site / "replaced")
    files = gridfold.Files(f"{web[0]}/replaced", skip_bad=True)
    os.utime(site / "replaced", (0, 0))
    with pytest.raises(gridfold.InputError, match="changed on the server"):
        gridfold.grid(files, cell=1, device="cpu")


def test_a_forked_child_reads_the_files_that_its_parent_opened(web):
    source = f"""
        import gridfold, os
        files = gridfold.Files('{web[0]}/two.vpc')
        count = lambda: gridfold.grid(files, cell=1, device='cpu').report['points']['used']
        count()
        child = os.fork()
        counts = {{count() for _ in range(10)}}
        if child == 0:
            os._exit(counts != {{60_000}})
        print(counts, os.waitpid(child, 0)[1])
    """
    assert support.python(source).split() == ["{60000}", "0"]


@pytest.mark.parametrize("inputs", ["tiles/", "all.vpc", "**/*.laz", f"tiles/{ODD_NAME}", "a.parquet"])
def test_a_bucket_gives_the_state_of_the_local_files(inputs, site, sign_in):
    expected = gridfold.grid(f"{site}/{inputs}", device="cpu", **JOB)
    expect_same(gridfold.grid(f"s3://public/{inputs}", device="cpu", **JOB), expected)
    sign_in()
    expect_same(gridfold.grid(f"s3://private/{inputs}", device="cpu", **JOB), expected)


def test_a_refusal_says_what_to_set(sign_in):
    with pytest.raises(gridfold.InputError, match=r"(?s)s3://private/a.csv.*403.*no credentials were used"):
        gridfold.Files("s3://private/a.csv")
    sign_in("wrong")
    with pytest.raises(gridfold.InputError, match="SignatureDoesNotMatch"):
        gridfold.Files("s3://private/tiles/")
    sign_in()
    with pytest.raises(gridfold.InputError, match=r"(?s)404.*NoSuchKey.*ends with /"):
        gridfold.Files("s3://private/tiles")


def test_dask_takes_signed_urls_to_its_workers_and_shows_no_signature(site, store):
    def signed(name):
        return store[1].presigned_get_object(bucket_name="private", object_name=name)

    job = {"cell": 1, "stats": "count, max(height)", "device": "cpu"}
    expected = gridfold.grid(site / "tiles", ground=site / "ground.tif", **job)
    files = gridfold.Files(map(signed, NAMES))
    options = {
        "n_workers": 2,
        "processes": False,
        "dashboard_address": f"{servers.HOST}:0",
        "host": servers.HOST,
        "protocol": "tcp://",
    }
    with LocalCluster(**options) as cluster, Client(cluster):
        merged = gridfold.dask.grid(files, ground=signed("ground.tif"), **job)
        tiled = gridfold.dask.grid(files, ground=signed("ground.tif"), tile=True, **job).compute()
    for name, band in expected.items():
        np.testing.assert_array_equal(merged[name], band)
        np.testing.assert_array_equal(tiled[name], band)
    assert "X-Amz" not in f"{files.paths} {files!r} {merged.report} {tiled.attrs}"


@pytest.mark.parametrize(
    "arguments", ["url", "'synthetic:9', clip=url", "'synthetic:9', ground=url", "'synthetic:9', kernel=url"]
)
def test_ctrl_c_ends_a_wait_for_a_server(arguments):
    with socket.create_server((servers.HOST, 0)) as silent:
        source = f"""
import gridfold, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
url = 'http://{servers.HOST}:{silent.getsockname()[1]}/a'
try:
    gridfold.grid({arguments}, cell=1, device='cpu')
except KeyboardInterrupt:
    print('stopped')
"""
        variables = os.environ | {"GRIDFOLD_HTTP_TIMEOUT": "9999"}
        with subprocess.Popen(
            [sys.executable, "-c", source], env=variables, stdout=subprocess.PIPE, text=True
        ) as child:
            try:
                silent.settimeout(60)
                with silent.accept()[0]:
                    child.send_signal(signal.SIGINT)
                    assert child.communicate(timeout=60)[0] == "stopped\n"
            finally:
                child.kill()
