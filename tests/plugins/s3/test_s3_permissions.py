"""The table of permissions in docs/s3.md: each row is enough, and holds nothing to spare."""

import json
import re
from pathlib import Path

import boto3
import pytest

from modfs import ModularFileSystem

MANUAL = (Path(__file__).parents[3] / "docs/s3.md").read_text()
TABLE = MANUAL.partition("## Permissions")[2].partition("That table")[0]
ROWS = {
    job: re.findall(r"s3:\w+", actions)
    for job, actions in re.findall(r"^\| (.+) \| (`s3:.+) \|$", TABLE, re.MULTILINE)
}


def read(fs, root, folder):
    assert fs.read_bytes(f"{root}/d/a") == b"old"
    fs.copy(f"{root}/d/a", folder / "got")


def write(fs, root, _folder):
    fs.write_bytes(f"{root}/d/new", b"new")
    fs.write_bytes(f"{root}/d/large", bytes(5 * 2**20 + 1))


def append(fs, root, _folder):
    with fs.open(f"{root}/d/a", "ab") as file:
        file.write(b"more")


JOBS = {
    "Read: `cat`, `read_bytes`, `cp` of a file from S3": read,
    "`stat` a file": lambda fs, root, _: fs.stat(f"{root}/d/a"),
    "List: `ls` of a name that ends in `/`": lambda fs, root, _: fs.listdir(f"{root}/d/"),
    "Write: `write_bytes`, `open`": write,
    "`cp` a file to S3": lambda fs, root, folder: fs.copy(folder / "a", f"{root}/d/new"),
    "`sync` from S3": lambda fs, root, folder: fs.sync(f"{root}/d", folder),
    "`sync` to S3": lambda fs, root, folder: fs.sync(folder, f"{root}/d"),
    "`sync --delete` to S3": lambda fs, root, folder: fs.sync(folder, f"{root}/d", delete=True),
    "Append": append,
    "`rm` a file": lambda fs, root, _: fs.remove(f"{root}/d/a"),
    "`rm -r`": lambda fs, root, _: fs.rmtree(f"{root}/d/"),
    "`mv` a file from S3": lambda fs, root, folder: fs.rename(f"{root}/d/a", folder / "got"),
}


@pytest.fixture(scope="module")
def sts(minio):
    return boto3.session.Session().client(
        "sts",
        endpoint_url=minio.endpoint,
        aws_access_key_id=minio.access_key_id,
        aws_secret_access_key=minio.secret_access_key,
        region_name=minio.region,
    )


@pytest.fixture
def attempt(minio, sts, tmp_path):
    def run(job, actions):
        bucket = minio.new_bucket()
        for key in ("d/a", "d/extra"):
            minio.put(bucket, key, b"old")
        (folder := tmp_path / bucket).mkdir()
        (folder / "a").write_bytes(b"new")
        resources = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
        # A policy needs some action, and modfs has no use for this one.
        allowed = {
            "Effect": "Allow",
            "Action": [*actions, "s3:GetBucketPolicy"],
            "Resource": resources,
        }
        keys = sts.assume_role(
            RoleArn="arn:aws:iam::123456789012:role/test",
            RoleSessionName="test",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": [allowed]}),
        )["Credentials"]
        options = minio.options | {
            "access_key_id": keys["AccessKeyId"],
            "secret_access_key": keys["SecretAccessKey"],
            "session_token": keys["SessionToken"],
            "part_size": 5 * 2**20,
        }
        with ModularFileSystem({"s3": options}) as fs:
            JOBS[job](fs, f"s3://{bucket}", folder)

    return run


@pytest.mark.parametrize("job", sorted({*ROWS, *JOBS}))
def test_a_job_needs_just_the_documented_actions(attempt, job):
    attempt(job, ROWS[job])
    for withheld in ROWS[job]:
        with pytest.raises(OSError, match=r"denied|fail"):
            attempt(job, [action for action in ROWS[job] if action != withheld])
