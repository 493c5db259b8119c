"""`gs` is anonymous only when asked. Finding a login sends no request in any of these."""

import json

import pytest

from modfs import ConfigError
from modfs_gcs.credentials import find_credentials


@pytest.fixture(autouse=True)
def no_login(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    monkeypatch.setattr("google.auth._default._get_gce_credentials", lambda *_, **__: (None, None))
    monkeypatch.setattr("gcsfs.credentials.GoogleCredentials.tokens", {}, raising=False)


def test_a_project_other_than_the_login_s_keeps_the_login(tmp_path, monkeypatch):
    made_up = dict.fromkeys(["client_id", "client_secret", "refresh_token"], "made-up")
    (tmp_path / "key").write_text(json.dumps({"type": "authorized_user", **made_up}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "mine")
    assert find_credentials(None, "another").credentials.refresh_token == "made-up"


def test_a_misspelt_key_file_in_the_environment_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "kye.json"))
    with pytest.raises(ConfigError, match="GOOGLE_APPLICATION_CREDENTIALS"):
        find_credentials(None, None)


@pytest.mark.parametrize("token", ["keys/sa.jsno", "KEY.JSON", "~/nonesuch"])
def test_a_misspelt_key_file_is_not_sent_as_a_token(token):
    with pytest.raises(ConfigError, match="does not exist"):
        find_credentials(token, None)


def test_no_login_says_how_to_ask_for_anonymous_access():
    with pytest.raises(ConfigError, match='token = "anon"'):
        find_credentials(None, None)
