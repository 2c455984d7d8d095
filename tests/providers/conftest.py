import os

import pytest

from tests.providers.aws import KEYS, OWN_KEY, OWN_TOKEN


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    """No test may use its machine's credentials, metadata service or a hosted address."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "DD_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "AWS_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": OWN_KEY,
        "AWS_SECRET_ACCESS_KEY": KEYS[OWN_KEY],
        "AWS_SESSION_TOKEN": OWN_TOKEN,
    }.items():
        monkeypatch.setenv(name, value)
