"""An .npz past 4 GiB goes both ways with NumPy. It takes 4 GiB of disk, and as much memory."""

import numpy as np
import pytest

import dlferry

ROWS, COLUMNS = 4100, 1 << 17


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "large.npz"
    (tmp_path / "large.npz").unlink(missing_ok=True)


def arrays():
    """One member is past 4 GiB in size, and so the other is in its position."""
    rows = np.arange(ROWS, dtype="int64")[:, None]
    return {"large": np.broadcast_to(rows, (ROWS, COLUMNS)), "after": np.arange(5)}


def check(archive):
    assert list(archive) == ["large", "after"]
    assert np.from_dlpack(archive["after"]).tolist() == [0, 1, 2, 3, 4]
    large = np.from_dlpack(archive["large"])
    assert large.shape == (ROWS, COLUMNS) and large.nbytes > 1 << 32
    assert large.min(axis=1).tolist() == large.max(axis=1).tolist() == list(range(ROWS))


@pytest.mark.parametrize("compress", [False, True])
def test_numpy_and_we_read_ours(path, compress):
    dlferry.save(path, arrays(), compress=compress, sync=False)
    check(np.load(path))
    check(dlferry.open(path))


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_we_read_numpys(path, write):
    write(path, **arrays())
    check(dlferry.open(path, copy=True))
