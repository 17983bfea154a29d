from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASES = sorted((HERE / "stored").glob("[0-9]*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request):
    """The folder of what one release stored. A test that takes it runs for every release."""
    return request.param
