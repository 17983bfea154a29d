"""What IPython shows and completes."""

import base64
import re
import struct
import subprocess
import sys
import zlib
from html.parser import HTMLParser

import numpy as np
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import dlferry
from handmade import Producer

pytestmark = pytest.mark.frameworks
HOSTILE = "<img src=x onerror=alert(1)>&amp;\"'</td>"


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    config = Config(HistoryManager={"enabled": False})
    main = sys.modules["__main__"]
    yield InteractiveShell(config=config, ipython_dir=str(tmp_path_factory.mktemp("ipython")))
    sys.modules["__main__"] = main


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.text, self.tags, self.rows, self._in_cell = "", [], [], False
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._in_cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])

    def handle_endtag(self, tag):
        self._in_cell = False

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1].append(data)

    @property
    def bars(self):
        titles = [attributes["title"] for _, attributes in self.tags if "title" in attributes]
        return [int(title.split(": ")[1].replace(",", "")) for title in titles]

    @property
    def picture(self):
        for tag, attributes in self.tags:
            if tag == "img":
                png = base64.b64decode(attributes["src"].removeprefix("data:image/png;base64,"))
                width, height = struct.unpack(">II", png[16:24])
                rows = np.frombuffer(zlib.decompress(png[41:-16]), "uint8").reshape(height, -1)
                return rows[:, 1:].reshape(height, width, -1)
        return None


@pytest.fixture
def show(shell):
    def page(value):
        value = dlferry.from_dlpack(value) if isinstance(value, np.ndarray) else value
        return Page(shell.display_formatter.format(value)[0]["text/html"])

    return page


@pytest.fixture
def store():
    with dlferry.Store(capacity=1 << 22) as store:
        yield store


def test_a_tensor_shows_exact_statistics_and_a_histogram(show):
    page = show(np.array([*range(100), np.nan, np.inf]))
    expected = {"min": "0", "max": "99", "mean": "49.5", "std": "28.8661", "zeros": "1"}
    assert dict(page.rows) == expected | {"NaN": "1", "infinite": "1"}
    assert sum(page.bars) == 100 and page.picture is None
    assert "float64 · (102,) · 816 B" in page.text and "sample" not in page.text


@pytest.mark.parametrize(
    "dtype",
    ["bool", "int4", "uint64", "bfloat16", "float8_e5m2", "complex64", (2, 32, 4), (3, 64, 1)],
)
@pytest.mark.parametrize("shape", [(), (0, 20), (3,), (17, 19), (17, 19, 3), (2049, 2049)])
def test_every_kind_of_tensor_shows(show, dtype, shape):
    t = dlferry.zeros(shape, dtype)
    assert f"{t.dtype} · {shape}" in show(t).text


@pytest.mark.parametrize("device", [2, 13])
def test_a_devices_memory_is_not_read(device):
    t = dlferry.from_dlpack(Producer(shape=(64, 64), device_type=device, data=4096))
    assert Page(t._repr_html_()).text.endswith(f"{t.device} · imported")


def test_a_picture_has_the_tensors_pixels_in_any_usual_layout(show):
    image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), "uint8")
    planes = image.transpose(2, 0, 1)
    for form in (image, planes, planes[None] / 255, np.stack([image, ~image])):
        assert (show(form).picture == image).all()
    assert "First of 2" in show(form).text
    assert (show(image[..., 0]).picture == image[..., :1]).all()
    assert show(np.zeros((1000, 500), "uint8")).picture.shape == (250, 125, 1)


@pytest.mark.parametrize("most", [5, 1e308])
def test_other_values_are_stretched(show, most):
    image = np.zeros((16, 16))
    image[0, :3] = -most, most, np.nan
    assert show(image).picture[0, :3, 0].tolist() == [0, 255, 0]


@pytest.mark.parametrize("shape", [(100,), (8, 8), (1000, 16), (20, 20, 20)])
def test_other_shapes_have_no_picture(show, shape):
    assert show(np.ones(shape)).picture is None


def test_a_sample_covers_the_whole_tensor_and_says_so(show):
    ramp = np.broadcast_to(np.arange(4096.0)[:, None], (4096, 4096))
    for array in (ramp, ramp.T, ramp.copy(), ramp.copy()[::-1].T):
        page = show(array)
        assert f"a sample: {sum(page.bars):,} of 16,777,216" in page.text
        assert float(dict(page.rows)["mean"]) == pytest.approx(2047.5, rel=0.1)


@pytest.mark.linux("sparse files and /proc")
@pytest.mark.parametrize(
    "view", ["t", "t.T", "t[:, 5]", "t[::200, ::200]", "t.reshape(-1, 4)[:, :3]"]
)
def test_little_of_a_huge_mapped_tensor_is_read(tmp_path, view):
    with open(path := tmp_path / "huge", "wb") as file:
        file.truncate(160_000**2 * 4)
    code = f"""if True:
        import dlferry
        t = dlferry.map({str(path)!r}, "float32", (160_000, 160_000), readonly=True)
        print(({view})._repr_html_(), open("/proc/self/smaps_rollup").read())
    """
    printed = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], encoding="utf-8")
    assert "Statistics of a sample" in printed
    assert (Page(printed).picture is not None) == (view in ("t", "t.T", "t[::200, ::200]"))
    # A fault may map as much as a huge page.
    assert int(re.search(r"Rss: +(\d+) kB", printed)[1]) < 1_500_000


def test_a_bundle_is_a_table_in_which_names_stay_text(show):
    tensors = {HOSTILE: np.zeros((2, 512), "float16"), "a\u202eb\n": np.zeros(1), "x" * 500: b"1"}
    page = show(
        dlferry.open_bytes(dlferry.save_bytes(tensors, "safetensors", metadata={HOSTILE: HOSTILE}))
    )
    assert [HOSTILE, "float16", "(2, 512)", "2.0 KiB"] in page.rows
    assert {"a\\u202eb\\n", "x" * 120 + "…"} < {row[0] for row in page.rows}
    assert [HOSTILE, HOSTILE] in page.rows and page.picture is None


def test_a_store_is_a_table_and_nothing_is_pinned_or_taken(show, store):
    store.put(HOSTILE, np.zeros(3, "int8"), evictable=True)
    store.put("pair", {"a": b"12", "b": b"3"})
    page = show(store)
    assert page.rows[1:] == [
        [HOSTILE, "int8", "(3,)", "3 B", "evictable"],
        ["pair", "bundle", "2 members", "3 B"],
    ]
    assert page.picture is None and "2 objects" in page.text
    assert (len(store), store.stats().pinned_bytes) == (2, 0)


def test_long_tables_show_their_ends(show, store):
    members = {f"k{number}": b"1" for number in range(1000)}
    for key, value in members.items():
        store[key] = value
    for value in (store, dlferry.open_bytes(dlferry.save_bytes(members, "npz"))):
        names = [row[0] for row in show(value).rows[1:]]
        assert (len(names), names[0], names[20], names[-1]) == (41, "k0", "… 960 more", "k999")


def test_keys_complete_until_it_is_closed(shell, store):
    store["layer/1"] = store["other"] = {"weight": b"1", "bias": b"2"}
    shell.user_ns.update(store=store, bundle=(bundle := store["other"]))

    def completed(line):
        with provisionalcompleter():
            found = shell.Completer.completions(line, len(line))
            return [line[: each.start] + each.text for each in found if each.type == "dict key"]

    assert completed("store['la") == ["store['layer/1"]
    assert completed('bundle["w') == ['bundle["weight']
    for value in (store, bundle):
        value.close()
        assert shell.display_formatter.format(value)[0] == {"text/plain": repr(value)}
    assert completed("store['la") == completed("bundle['w") == []
