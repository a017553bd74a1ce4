"""django-storages' real backends, each on an emulator on loopback and with dummy credentials."""

import base64
import shutil
import sys
import uuid
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from tests.projects.running import free_port, listening

from .needs import need, need_module

S3_KEYS = {"access_key": "dummy", "secret_key": "dummy", "region_name": "us-east-1"}


@contextmanager
def s3():
    """Yields a function that makes an empty bucket, and returns its backend and options."""
    server = need_module("moto.server").ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"

    def make():
        name = uuid.uuid4().hex
        client.create_bucket(Bucket=name, ACL="private")
        options = {"endpoint_url": endpoint, "bucket_name": name, **S3_KEYS}
        return "storages.backends.s3.S3Storage", options

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        session = need_module("boto3").Session("dummy", "dummy", region_name=S3_KEYS["region_name"])
        client = session.client("s3", endpoint_url=endpoint)
        try:
            yield make
        finally:
            server.stop()


@contextmanager
def gcs():
    need(find_spec("gcp_storage_emulator"), "the ci dependency group")
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.storage import Client

    def make():
        name, credentials = uuid.uuid4().hex, AnonymousCredentials()
        Client("dummy", credentials).create_bucket(name)
        options = {"bucket_name": name, "project_id": "dummy", "credentials": credentials}
        return "storages.backends.gcloud.GoogleCloudStorage", options

    port = free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory"]
    command += ["-H", "127.0.0.1", "--port", str(port)]
    with listening(port, command), pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        yield make


@contextmanager
def azure(folder):
    need(find_spec("azure"), "the ci dependency group")
    azurite = need(shutil.which("azurite-blob"), "azurite-blob on PATH")
    from azure.storage.blob import BlobServiceClient

    port, key = free_port(), base64.b64encode(b"dummy").decode()
    address = f"AccountName=shop;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/shop;"

    def make():
        name = uuid.uuid4().hex
        BlobServiceClient.from_connection_string(address).create_container(name)
        options = {"azure_container": name, "connection_string": address}
        return "storages.backends.azure_storage.AzureStorage", options

    command = [azurite, "--blobHost", "127.0.0.1", "--blobPort", str(port), "--disableTelemetry"]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck"]
    with listening(port, command, folder, {"AZURITE_ACCOUNTS": f"shop:{key}"}):
        yield make
