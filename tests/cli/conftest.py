import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("DLFERRY_URL", "DLFERRY_LOCATION"):
        monkeypatch.delenv(name, raising=False)
