"""Sources and results in a bucket of moto's S3 server, on loopback and with dummy credentials."""

import io
import logging
import os
from contextlib import contextmanager
from uuid import uuid4

import boto3
import pandas as pd
import pytest
from deltalake import write_deltalake
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from tests.delta_tables import write_with_deletion_vector, write_with_sidecar
from tests.pipeline.test_sensor import watcher
from tests.workspace import command, customers, free_port
from tree_assets import TreeAssetsError, read_table
from tree_assets.config.project import load_project
from tree_assets.core.objects import ObjectUrl
from tree_assets.pipeline.publish import staged_files
from tree_assets.store import Store


class Bucket:
    def __init__(self):
        self.port, self.name = free_port(), f"b{uuid4().hex}"
        self.endpoint, self.url = f"http://127.0.0.1:{self.port}", f"s3://{self.name}"

    def start(self):
        self.server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self.server.start()

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def contents(self):
        keys = [about["Key"] for about in self.client.list_objects_v2(Bucket=self.name).get("Contents", [])]
        return {key: self.client.get_object(Bucket=self.name, Key=key)["Body"].read() for key in keys}


@pytest.fixture(scope="module")
def client_and_server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    bucket = Bucket()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        settings = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy-secret", "DEFAULT_REGION": "us-east-1"}
        settings |= {"ENDPOINT_URL": bucket.endpoint, "EC2_METADATA_DISABLED": "true", "MAX_ATTEMPTS": "1"}
        for name, value in (settings | {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}).items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("FSSPEC_S3_ENDPOINT_URL", bucket.endpoint)
        patch.setattr(S3FileSystem, "retries", 1)
        bucket.start()
        bucket.client = boto3.Session().client("s3", endpoint_url=bucket.endpoint)
        yield bucket
        bucket.server.stop()


@pytest.fixture
def bucket(client_and_server):
    bucket = client_and_server
    bucket.name = f"b{uuid4().hex}"
    bucket.url = f"s3://{bucket.name}"
    bucket.client.create_bucket(Bucket=bucket.name)
    return bucket


def test_a_run_reads_scores_and_writes_in_a_bucket(done, bucket, monkeypatch):
    bucket.put("in/customers.csv", done.source.read_bytes())
    bucket.put("in/new.csv", customers(20, seed=1).to_csv(index=False))
    bucket.put("out/customers/share/synthetic.csv", "an earlier copy")
    source, new = f"{bucket.url}/in/customers.csv", f"{bucket.url}/in/new.csv"
    result = done.configure(source=source, predict={"apply_to": new}, project={"output": f"{bucket.url}/out/"}).run()
    assert result.exit_code == 0 and result.steps("computed") == {"raw", "scored"}, result.output
    assert f"Wrote {bucket.url}/out/customers/share/synthetic.parquet" in result.output
    written = {key.removeprefix("out/customers/"): own for key, own in bucket.contents().items() if "out/" in key}
    assert written.keys() == {*done.files(), "scored.parquet"}
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(written["share/synthetic.parquet"])), done.copy())

    bucket.put("out/customers/metrics.json", "altered")
    methods, call = [], S3FileSystem._call_s3

    async def noted(self, method, *arguments, **options):
        methods.append((method, options.get("Key")))
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_call_s3", noted)
    assert not done.run().steps("computed")
    assert [method for method, _ in methods if method in ("get_object", "put_object")] == ["put_object"]


def test_a_delta_table_is_downloaded_with_its_deletion_vectors_and_sidecars(bucket, tmp_path):
    write_with_deletion_vector(tmp_path / "marked"), write_with_sidecar(tmp_path / "parted")
    for path in (path for path in tmp_path.rglob("*") if path.is_file()):
        bucket.put(path.relative_to(tmp_path).as_posix(), path.read_bytes())
    assert read_table(f"{bucket.url}/marked")["n"].tolist() == [0, 1, 3]
    assert read_table(f"{bucket.url}/parted")["n"].tolist() == [0, 1, 2, 3]


def test_folders_globs_and_delta_tables(bucket, tmp_path, monkeypatch):
    shops = pd.DataFrame({"n": [1, 2], "zip": ["00501", "10001"]})
    shops.to_parquet(tmp_path / "hive", partition_cols=["zip"])
    for rows in (shops.assign(n=9), shops):
        write_deltalake(tmp_path / "delta", rows, mode="overwrite", partition_by=["zip"])
    for path in (path for path in tmp_path.rglob("*") if path.is_file()):
        bucket.put(path.relative_to(tmp_path).as_posix(), path.read_bytes())
    for source in ("hive", "hive/*/*.parquet", "delta/"):
        pd.testing.assert_frame_equal(read_table(f"{bucket.url}/{source}").sort_values("n", ignore_index=True), shops)
    for source, cause in {"delta/*/*.parquet": "Delta table's own folder", "hiv": "does not exist"}.items():
        with pytest.raises(TreeAssetsError, match=cause):
            read_table(f"{bucket.url}/{source}")
    monkeypatch.chdir(tmp_path)
    bucket.put("t.csv", customers(30).to_csv(index=False).encode("utf-16"))
    assert command("init", f"{bucket.url}/t.csv", "--encoding", "utf-16").exit_code == 0
    assert load_project("tables.yaml").tables["t"].source.path == ObjectUrl(f"{bucket.url}/t.csv")


def test_watch(fresh, instance, bucket):
    asks = watcher(fresh, instance, source=f"{bucket.url}/t.csv")
    assert not asks()
    for content in ("a\n1\n", "a\n2\n"):
        bucket.put("t.csv", content)
        assert [asks(), asks()] == [True, False]


@contextmanager
def stopping_after_one_part(bucket):
    """Send files in parts of 5 MiB, and stop the server once it has the first."""
    call, put_file, stops = S3FileSystem._call_s3, S3FileSystem._put_file, []

    async def call_then_stop(self, method, *arguments, **options):
        answer = await call(self, method, *arguments, **options)
        if method == "upload_part" and not stops:
            stops.append(bucket.server.stop())
        return answer

    async def in_parts(*arguments):
        await put_file(*arguments, chunksize=5 << 20, max_concurrency=1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(S3FileSystem, "_call_s3", call_then_stop)
        patch.setattr(S3FileSystem, "_put_file", in_parts)
        try:
            yield
        finally:
            assert stops
            bucket.start()


def test_a_server_that_goes_away_in_mid_write_keeps_the_last_result_whole(bucket, tmp_path):
    store, output = Store(tmp_path / "store", "t"), ObjectUrl(bucket.url)

    def export(copy, report, undo=False):
        with store.scratch() as folder:
            (share := folder / "output" / "share").mkdir(parents=True)
            (share / "synthetic.csv").write_bytes(copy)
            (share / "report.html").write_bytes(report)
            with staged_files([store.keep(folder)[0]], store, output) as files:
                files.swap()
                if undo:
                    files.undo()

    export(b"old copy", b"old report")
    with (
        stopping_after_one_part(bucket),
        pytest.raises(TreeAssetsError, match=f"Cannot write to {bucket.url}") as error,
    ):
        export(b"x" * (16 << 20), b"new report")
    assert "dummy-secret" not in str(error.value)
    assert bucket.contents() == {"share/report.html": b"old report", "share/synthetic.csv": b"old copy"}
    export(b"new copy", b"new report")
    assert bucket.contents() == {"share/report.html": b"new report", "share/synthetic.csv": b"new copy"}
    export(b"undone copy", b"undone report", undo=True)
    assert bucket.contents() == {"share/report.html": b"new report", "share/synthetic.csv": b"new copy"}


@pytest.mark.parametrize("url", ["gs://bucket/t.csv", "abfs://box@account.example/t.csv"])
def test_the_other_providers_urls_are_taken_as_they_are(fresh, url):
    """Loading a config opens nothing."""
    assert load_project(fresh.configure(source=url).config).tables["customers"].source.path == ObjectUrl(url)


@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket/t.csv", "abfs://box/t?sig=hunter2", "ftp://a:hunter2@b/t"])
def test_a_url_with_a_secret_is_refused_and_not_shown(fresh, url):
    with pytest.raises(TreeAssetsError, match="URL") as error:
        load_project(fresh.configure(source=url).config)
    assert "hunter2" not in str(error.value)
