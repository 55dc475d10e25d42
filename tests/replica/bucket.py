"""What the bucket's owner, or whoever has its credentials, can see and do."""

from sentinel.config.replica import Address


def versions(weed, url, below=""):
    address = Address.parse(url)
    pages = (
        weed.client()
        .get_paginator("list_object_versions")
        .paginate(Bucket=address.bucket, Prefix=address.prefix + below)
    )
    return [(row["Key"], row["VersionId"]) for page in pages for row in page.get("Versions", ())]


def objects(weed, url, below=""):
    """Every version's bytes, by its key and id."""
    s3, bucket = weed.client(), Address.parse(url).bucket
    return {
        (key, version): s3.get_object(Bucket=bucket, Key=key, VersionId=version)["Body"].read()
        for key, version in versions(weed, url, below)
    }


def hide_everything(weed, url):
    """All that a lock allows: a newer version of each object, and a delete marker over that."""
    s3, bucket = weed.client(), Address.parse(url).bucket
    for key in {key for key, _ in versions(weed, url)}:
        s3.put_object(Bucket=bucket, Key=key, Body=b"nothing to see")
        s3.delete_object(Bucket=bucket, Key=key)
