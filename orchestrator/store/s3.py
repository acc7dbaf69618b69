"""A store on S3, or on any compatible server that ``AWS_ENDPOINT_URL`` names."""

import os

from pyarrow import fs

from orchestrator.store.files import Store
from trainables.errors import InputError

_ATTEMPTS = 13
"""The waits between them double from 50 ms, which outlasts an outage of three minutes."""


class S3Store(Store):
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self.prefix = self.url.removeprefix("s3://")
        bucket = self.prefix.split("/")[0]
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        try:
            region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
            self.filesystem = fs.S3FileSystem(region=region, endpoint_override=endpoint)
            self._check(bucket)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach {self.url}: {error}. Check the bucket, the AWS credentials and AWS_REGION."
            ) from None
        # Only now, so that a wrong address fails at once. The standard strategy has a quota that an outage uses up.
        patience = fs.AwsDefaultS3RetryStrategy(_ATTEMPTS)
        self.filesystem = fs.S3FileSystem(region=region, endpoint_override=endpoint, retry_strategy=patience)

    def _check(self, bucket: str) -> None:
        """A policy that is limited to the prefix allows the listing, and no question about the bucket itself."""
        if self.filesystem.get_file_info(fs.FileSelector(self.prefix, allow_not_found=True)):
            return
        try:
            is_missing = self.filesystem.get_file_info(bucket).type == fs.FileType.NotFound
        except OSError:
            return
        if is_missing:
            raise FileNotFoundError(f"there is no bucket '{bucket}'")

    def read(self, name: str) -> bytes | None:
        try:
            with self.filesystem.open_input_file(f"{self.prefix}/{name}") as file:
                return file.read()
        except FileNotFoundError:
            return None

    def exists(self, name: str) -> bool:
        return self.filesystem.get_file_info(f"{self.prefix}/{name}").is_file or bool(self.sizes(name))

    def write(self, name: str, content: bytes) -> None:
        with self.filesystem.open_output_stream(f"{self.prefix}/{name}", compression=None) as file:
            file.write(content)

    def move(self, source: str, target: str) -> None:
        self.filesystem.move(f"{self.prefix}/{source}", f"{self.prefix}/{target}")

    def delete(self, name: str) -> None:
        info = self.filesystem.get_file_info(f"{self.prefix}/{name}")
        if info.type == fs.FileType.File:
            self.filesystem.delete_file(info.path)
        elif info.type == fs.FileType.Directory:
            self.filesystem.delete_dir(info.path)

    def sizes(self, folder: str = "") -> dict[str, int]:
        selector = fs.FileSelector(f"{self.prefix}/{folder}".rstrip("/"), allow_not_found=True, recursive=True)
        files = (info for info in self.filesystem.get_file_info(selector) if info.is_file)
        return {info.path.removeprefix(f"{self.prefix}/"): info.size for info in files}
