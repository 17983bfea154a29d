"""Held tensors: what their owner allows runs, and nothing else does, whatever the server says."""

import hashlib
import uuid

import numpy as np
import pytest
import redis

import dlferry
from servers import PATIENCE, until, valkey

if "remote" not in dlferry._native.FEATURES:
    pytest.skip("dlferry was built without the remote feature", allow_module_level=True)

from dlferry.remote import Allowance

ROWS = np.array([1234567, 7654321, 5555555, 3], "int64")
VECTOR = ("int64", (None,))
total = dlferry.plan(inputs=[VECTOR])(lambda x: x.sum())
leak = dlferry.plan(inputs=[VECTOR])(lambda x: x * 1)
# With the rows as `weights`, it would give them back.
weigh = dlferry.plan(inputs=[VECTOR, VECTOR])(lambda x, weights: weights * x.sum())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with valkey(tmp_path_factory.mktemp("valkey")) as (url, _, client):
        yield url, client


@pytest.fixture(params=["in-process", "valkey"])
def here(request):
    url = request.getfixturevalue("server")[0] if request.param == "valkey" else None
    with dlferry.Location(uuid.uuid4().hex, url) as location:
        yield location


on_a_server = pytest.mark.parametrize("here", ["valkey"], indirect=True)


@pytest.fixture
def log():
    return []


@pytest.fixture
def owner(here, log):
    with dlferry.Worker(here, log=log.append) as worker:
        yield worker


def result(pointer):
    return pointer.get(PATIENCE).tolist()


def refused(pointer, words):
    with pytest.raises(PermissionError, match=words):
        pointer.get(PATIENCE)


def test_others_see_its_description_and_run_what_is_allowed(here, owner, log):
    rows = ROWS.copy()
    held = owner.hold(rows[::-1], tags=["rows"], allow=[total])
    (found,) = here.search("rows")
    assert (found.id, found.dtype, found.shape, found.holder) == (
        held.id,
        "int64",
        (4,),
        owner.name,
    )
    assert result(total(found)) == ROWS.sum()
    rows[0] = 0
    assert result(total(found)) == ROWS[1:].sum()
    assert total.sha256 == hashlib.sha256(bytes(total)).hexdigest()
    assert sum(total.sha256 in line and held.id in line for line in log) == 2

    refused(leak(found), f"has not allowed the plan {leak.sha256}")
    until(lambda: any("refused" in line and leak.sha256 in line for line in log))
    with dlferry.Location("elsewhere") as elsewhere:
        attempts = (
            found.get,
            found.take,
            found.delete,
            lambda: found.move(elsewhere),
            lambda: found.get(out=rows),
        )
        for attempt in (*attempts, lambda: here.pointer(found.id, garbage_collect=True)):
            with pytest.raises(PermissionError, match="is held by"):
                attempt()


def test_an_allowance_is_for_one_input_and_every_held_input_needs_one(owner):
    x, one = owner.hold(ROWS, allow=[weigh]), np.ones(1, "int64")
    assert result(weigh(x, one)) == [ROWS.sum()]
    refused(weigh(one, x), r"inputs\[1\]")
    refused(weigh(x, x), r"inputs\[1\]")
    other = owner.hold(2 * one)
    refused(weigh(x, other), other.id)
    owner.allow(other, weigh, input="weights")
    assert result(weigh(x, other)) == [2 * ROWS.sum()]
    with pytest.raises(ValueError, match="no input"):
        owner.allow(x, weigh, input="w")
    with pytest.raises(ValueError, match="float32"):
        owner.hold(np.ones(3, "float32"), allow=[total])


def test_calls_are_counted_and_can_be_revoked(owner):
    x = owner.hold(ROWS, allow=[Allowance(total, max_calls=2)])
    refused(leak(x), "not allowed")
    assert [result(total(x)) for _ in range(2)] == [ROWS.sum()] * 2
    refused(total(x), "has had all the calls")
    owner.allow(x, total)
    assert result(total(x)) == ROWS.sum()
    owner.revoke(x, total)
    refused(total(x), "not allowed")
    with pytest.raises(ValueError, match="max_calls is 0"):
        owner.allow(x, total, max_calls=0)
    with pytest.raises(KeyError, match="does not allow"):
        owner.revoke(x, total)


def test_calls_go_to_the_worker_that_can_run_them(here, owner):
    with dlferry.Worker(here) as second, dlferry.Worker(here) as ordinary:
        x, y = owner.hold(ROWS, allow=[weigh]), second.hold(ROWS[:2], allow=[weigh])
        weights, sign = (
            here.send(np.ones(1, "int64")),
            dlferry.plan(inputs=[VECTOR])(lambda v: np.sign(v)),
        )
        for held in [x, y] * 10:
            # Each waits for the one before, which another worker makes.
            weights = sign(weigh(held, weights))
        assert result(weights) == [1]
        assert (owner.calls, second.calls, ordinary.calls >= 20 or not here.url) == (10, 10, True)
        with pytest.raises(ValueError, match="a call runs on one worker"):
            weigh(x, y)


@on_a_server
def test_a_worker_that_holds_data_runs_no_other_plan_on_anything(here, owner):
    owner.hold(ROWS, allow=[total])
    plain = here.send(np.arange(4))
    assert result(total(plain)) == 6
    refused(leak(plain), "runs only the plans that are allowed")
    with dlferry.Worker(here):
        assert [result(leak(plain)) for _ in range(5)] == [[0, 1, 2, 3]] * 5


def test_an_error_quotes_no_held_value(owner, log):
    builder = dlferry.PlanBuilder("look").input("x", "int64", [None]).state("table", np.arange(2))
    look_up = builder.op("Gather", ["table", "x"], ["y"]).output("y").build()
    with pytest.raises(RuntimeError, match="failed on held data") as caught:
        look_up(owner.hold(ROWS, allow=[look_up])).get(PATIENCE)
    assert not any(str(value) in str(caught.value) for value in ROWS[:3])
    until(lambda: any(str(ROWS[0]) in line for line in log))


def test_no_seed_comes_from_the_caller(here, owner):
    builder = dlferry.PlanBuilder("noisy").input("x", "float32", [8])
    noisy = builder.op("RandomNormalLike", ["x"], ["y"], seed=1.0).output("y").build()
    zeros = np.zeros(8, "float32")
    x = owner.hold(zeros, allow=[noisy])
    # Each new id has the plan loaded again.
    draws = [noisy(zeros).tolist(), *(result(here.send(noisy)(x)) for _ in range(3))]
    assert len(set(map(tuple, draws))) == 4


def test_withdrawing_or_stopping_ends_it_and_its_calls(here, owner):
    x, y = (owner.hold(ROWS, tags=["rows"], allow=[weigh]) for _ in range(2))
    with dlferry.Worker(here) as other:
        spin = (
            dlferry.PlanBuilder("spin")
            .input("n", "int64", [1])
            .op("ConstantOfShape", ["n"], ["ones"])
        )
        for at in range(2000):
            spin.op("Cos", [f"v{at}" if at else "ones"], [f"v{at + 1}"])
        spin = spin.op("Shape", ["v2000"], ["y"]).output("y", "int64", [1]).build()
        slow = spin(other.hold(np.array([2_000_000]), allow=[spin]))
        waiting = [weigh(held, slow) for held in (x, y)]
        owner.withdraw(x)
        assert [found.id for found in here.search("rows")] == [y.id]
        owner.stop()
        assert here.search("rows") == []
        for call in waiting:
            with pytest.raises(RuntimeError, match=r"was lost|no longer held"):
                call.get(PATIENCE)
        slow.delete()
    with pytest.raises(ConnectionError, match="stopped"):
        owner.hold(ROWS)


@on_a_server
def test_its_bytes_never_reach_the_server(here, owner, server):
    secret = np.frombuffer(b"TopSecretOfTheOwner!" * 4000, "int64")
    with server[1].monitor() as monitor:
        x = owner.hold(secret, tags=["x"], allow=[total])
        assert result(total(here.search("x")[0])) == secret.sum()
        refused(leak(x), "not allowed")
        here.send(np.frombuffer(b"AnOrdinaryTensor", "int64"))
        server[1].echo("the end")
        lines = iter(lambda: monitor.connection.read_response(), None)
        seen = b"".join(
            iter(lambda: line if b"the end" not in (line := next(lines)) else None, None)
        )
    assert b"AnOrdinaryTensor" in seen
    assert b"Secret" not in seen


def key(location, name):
    return f"dlferry:{{{location.name}}}:{name}"


@on_a_server
@pytest.mark.parametrize("is_cached", [False, True])
def test_the_bytes_under_an_allowed_plan_cannot_be_swapped(here, owner, server, is_cached):
    x, good, bad = owner.hold(ROWS, allow=[total]), here.send(total), here.send(leak)
    if is_cached:
        assert result(good(x)) == ROWS.sum()
    server[1].hset(key(here, good.id), mapping=server[1].hgetall(key(here, bad.id)))
    if is_cached:
        assert result(good(x)) == ROWS.sum()
    else:
        refused(good(x), leak.sha256)


@on_a_server
def test_a_description_that_is_forged_or_deleted_changes_nothing(here, owner, server):
    x, decoy = owner.hold(ROWS, tags=["x"], allow=[total]), here.send(np.zeros(4, "int64"))
    server[1].hset(key(here, x.id), mapping=server[1].hgetall(key(here, decoy.id)))
    refused(leak(here.pointer(x.id)), "not allowed")
    server[1].delete(key(here, x.id), key(here, "tag:x"))
    until(lambda: [found.holder for found in here.search("x")] == [owner.name])
    assert result(total(x)) == ROWS.sum()


@pytest.fixture
def analyst(here, server):
    """The access list that the manual gives."""
    url, client = server
    keys = ["gate", "call:*", "result:*", *(f"{kind}:*{MARK}*" for kind in ("tensor", "plan"))]
    rules = [
        "+@all",
        "-@dangerous",
        "+info",
        f"%R~{key(here, '*')}",
        *(f"~{key(here, one)}" for one in keys),
    ]
    client.execute_command("ACL", "SETUSER", "analyst", "reset", "on", ">word", *rules)
    url = url.replace("//", "//analyst:word@")
    with dlferry.Location(here.name, url) as location, redis.Redis.from_url(url) as plain:
        yield location, plain


MARK = hashlib.sha256(b"analyst").hexdigest()[:8]


@on_a_server
def test_an_analyst_sends_and_calls_and_deletes_only_their_own(here, owner, analyst):
    (location, plain), theirs = analyst, here.send(np.arange(4))
    x = location.pointer(owner.hold(ROWS, allow=[weigh]).id)
    large, sent = np.ones(100_000, "int64"), location.send(np.ones(1, "int64"))
    assert result(location.send(weigh)(x, sent)) == [ROWS.sum()]
    assert result(weigh(x, large))[:2] == [ROWS.sum()] * 2
    sent.delete()
    with pytest.raises(PermissionError):
        location.pointer(theirs.id).delete()
    for other in theirs, x:
        with pytest.raises(redis.exceptions.NoPermissionError):
            plain.delete(key(here, other.id))


@on_a_server
def test_a_forged_call_cannot_have_a_worker_change_what_others_sent(here, owner, analyst, log):
    (location, plain), theirs = analyst, here.send(np.arange(4))
    x, plan = owner.hold(ROWS, allow=[total]), location.send(total)
    queue, holder = key(here, f"call:queue:{owner.name}:2"), f"call:holder:{theirs.id}"
    plain.hset(
        key(here, holder), mapping={"holder": 1, "inputs": "tensor:gone", "outputs": theirs.id}
    )
    output = f"result:{'0' * 30}"
    plain.hset(key(here, output), "call", "call:b")
    plain.zadd(key(here, f"call:on:{output}"), {holder: 2**52})
    for name, target in ("call:a", theirs.id), ("call:b", output):
        with plain.pipeline() as together:
            entry = f"{2**50 + (name == 'call:b')}-0"
            record = {
                "inputs": f"{plan.id} {x.id}",
                "outputs": target,
                "entry:2": f"{entry}:{owner.name}:2",
            }
            together.hset(key(here, name), mapping=record).xadd(
                queue, {"call": name}, entry
            ).execute()
    until(lambda: any("call:b finished" in line for line in log))
    assert any("call:a finished" in line for line in log)
    assert not plain.exists(key(here, holder))
    assert result(theirs) == [0, 1, 2, 3]
