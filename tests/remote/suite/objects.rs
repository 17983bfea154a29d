//! Sending, getting and deleting, which need no ONNX Runtime.

use std::{
    sync::{Barrier, Mutex},
    thread,
};

use dlferry::{
    DType, Desc, Device,
    ErrorKind::{Invalid, Limit, NotFound, Unavailable, Unsupported},
    Flags, Tensor,
    remote::{Kind, LocationOptions, SendOptions, State},
};

use super::Site;
use crate::support::*;

fn keep() -> SendOptions {
    SendOptions::new().keep(true)
}

pub fn every_dtype_and_layout_round_trips(site: &Site) {
    let alice = site.open("alice");
    let round_trip = |sent: &Tensor| {
        let got = send(&alice, sent).get(NOW).unwrap();
        assert_same(&got, sent);
        got
    };
    for &dtype in DType::NAMED.iter().chain([&DType::new(2, 32, 4)]) {
        for shape in [&[4, 6][..], &[0], &[3, 0, 2]] {
            round_trip(&noise(dtype, shape));
        }
        round_trip(&Tensor::zeros(dtype, &[]).unwrap());
        if dtype.bits() >= 8 {
            round_trip(&noise(dtype, &[]));
            round_trip(&noise(dtype, &[5, 7]).transpose(0, 1).unwrap());
        }
    }
    let matrix = noise(DType::FLOAT32, &[700, 900]);
    round_trip(&matrix.transpose(0, 1).unwrap().read_only().unwrap());
    round_trip(
        &matrix
            .as_strided(&[700, 300], &[-900, 3], 699 * 900)
            .unwrap(),
    );
    round_trip(&floats(&[1.0, 2.0]).broadcast(&[3, 2]).unwrap());
    round_trip(&noise(DType::UINT8, &[1; 64]));

    let mut nibbles = vec![1u8, 2, 3];
    let mut desc = Desc::new(nibbles.as_mut_ptr().cast(), DType::UINT4, &[3]);
    desc.flags = Flags::SUBBYTE_PADDED;
    // SAFETY: the vector holds the elements.
    let padded = unsafe { Tensor::wrap(&desc, None, nibbles) }.unwrap();
    assert_eq!(round_trip(&padded).flags(), Flags::SUBBYTE_PADDED);

    desc.device = Device { kind: 2, id: 0 };
    // SAFETY: a device's memory is never touched.
    let on_device = unsafe { Tensor::wrap(&desc, None, ()) }.unwrap();
    assert_fails(alice.send(&on_device, &keep()), Unsupported, "device");
}

pub fn sizes_around_chunk_limits_round_trip(site: &Site) {
    let alice = site.open("alice");
    let chunk = (256 << 10) - 64;
    for size in [64 << 10, chunk, 2 * chunk, 16 * chunk, 33 * chunk] {
        for len in [size - 1, size, size + 1] {
            let sent = noise(DType::UINT8, &[len]);
            assert_same(&send(&alice, &sent).take(NOW).unwrap(), &sent);
        }
    }
}

pub fn one_gibibyte_round_trips(site: &Site) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    let sent = noise(DType::FLOAT32, &[1 << 14, 1 << 14]);
    assert_same(&send(&site.open("alice"), &sent).take(NOW).unwrap(), &sent);
}

pub fn a_send_and_a_get_are_snapshots(site: &Site) {
    let tensor = floats(&[1.0]);
    let alice = site.open("alice");
    let pointer = send(&alice, &tensor);
    tensor.set(&[0], 2f32).unwrap();
    pointer.get(NOW).unwrap().set(&[0], 3f32).unwrap();
    assert_eq!(values(&pointer), [1.0]);
    assert_ne!(send(&alice, &tensor).id(), send(&alice, &tensor).id());
}

pub fn a_pointer_has_its_attributes(site: &Site) {
    let alice = site.open_with("alice", &LocationOptions::new().owner("me"));
    let options = SendOptions::new().tags(["b", "a", "b"]);
    let sent = alice.send(&noise(DType::INT16, &[2, 3]), &options).unwrap();
    let other = site.open_with("alice", &LocationOptions::new().owner("you"));
    let found = other.pointer(sent.id(), false).unwrap();
    for (pointer, owner, collects) in [(&sent, "me", true), (&found, "you", false)] {
        assert_eq!(
            (pointer.owner(), pointer.garbage_collect()),
            (owner, collects)
        );
        assert_eq!(
            (pointer.location().name(), pointer.kind()),
            (alice.name(), Kind::Tensor)
        );
        assert_eq!(pointer.tags(), ["a", "b"]);
        assert_eq!(
            (pointer.dtype(), pointer.shape()),
            (Some(DType::INT16), Some(&[2, 3][..]))
        );
        let info = pointer.info().unwrap();
        assert!(matches!(info.state, State::Ready));
        assert_eq!(
            (info.owner.as_str(), info.published, info.nbytes),
            ("me", false, 12)
        );
    }
}

pub fn only_a_collecting_pointer_deletes_its_object(site: &Site) {
    let (alice, other) = (site.open("alice"), site.open("alice"));
    let owner = alice
        .send(&floats(&[1.0]), &SendOptions::new().tags(["x"]))
        .unwrap();
    let published = alice.send(&floats(&[2.0]), &keep()).unwrap();
    let (id, published_id) = (owner.id().to_owned(), published.id().to_owned());
    drop((
        published,
        alice.pointer(&id, false).unwrap(),
        alice.search(&["x"]).unwrap(),
    ));
    assert_eq!(ids(alice.search(&[])), [id.as_str(), &published_id]);

    drop(owner);
    assert_fails(alice.pointer(&id, false), NotFound, &id);
    eventually("others see the delete", || {
        other.pointer(&id, false).is_err()
    });

    drop(other.pointer(&published_id, true).unwrap());
    eventually("the adopted object goes", || {
        alice.search(&[]).unwrap().is_empty()
    });
}

pub fn the_garbage_collect_flag_can_be_changed(site: &Site) {
    let alice = site.open("alice");
    let pointer = send(&alice, &floats(&[1.0]));
    pointer.set_garbage_collect(false).unwrap();
    let id = pointer.id().to_owned();
    drop(pointer);
    alice.close();

    let pointer = site.open("alice").pointer(&id, false).unwrap();
    assert!(pointer.info().unwrap().published);
    pointer.set_garbage_collect(true).unwrap();
    let info = pointer.info().unwrap();
    assert_eq!(
        (info.published, info.owner.as_str()),
        (false, pointer.owner())
    );
    drop(pointer);
    let alice = site.open("alice");
    eventually("the object goes", || alice.pointer(&id, false).is_err());
}

pub fn closing_deletes_what_is_owned(site: &Site) {
    let (alice, other) = (site.open("alice"), site.open("alice"));
    let owned = send(&alice, &floats(&[1.0]));
    let published = alice.send(&floats(&[2.0]), &keep()).unwrap();
    alice.close();
    assert_eq!(ids(other.search(&[])), [published.id()]);
    assert_fails(owned.get(NOW), Unavailable, "is closed");
    assert_fails(published.delete(), Unavailable, "is closed");
    assert_fails(alice.send(&floats(&[]), &keep()), Unavailable, "is closed");
    other
        .pointer(published.id(), false)
        .unwrap()
        .delete()
        .unwrap();
}

pub fn a_pointer_keeps_its_location_open(site: &Site) {
    let pointer = send(&site.open("alice"), &floats(&[1.0]));
    drop(pointer.location());
    assert_eq!(values(&pointer), [1.0]);
}

pub fn search_needs_every_tag(site: &Site) {
    let (alice, bob) = (site.open("alice"), site.open("bob"));
    let tagged = |tags: &[&str]| {
        alice
            .send(&floats(&[]), &SendOptions::new().tags(tags.to_vec()))
            .unwrap()
    };
    let all = [
        tagged(&["a"]),
        tagged(&["a", "b"]),
        tagged(&["b", "c"]),
        tagged(&[]),
    ];
    let [a, ab, bc, none] = all.each_ref().map(|pointer| pointer.id());
    assert_eq!(ids(alice.search(&["a"])), [a, ab]);
    assert_eq!(ids(alice.search(&["b", "a"])), [ab]);
    assert_eq!(ids(alice.search(&[])), [a, ab, bc, none]);
    assert!(ids(alice.search(&["a", "c"])).is_empty() && ids(alice.search(&["d"])).is_empty());
    assert!(ids(bob.search(&["a"])).is_empty() && ids(bob.search(&[])).is_empty());
    all[1].delete().unwrap();
    assert_eq!(ids(alice.search(&["b"])), [bc]);
    assert_fails(all[1].delete(), NotFound, ab);

    let many: Vec<_> = (0..700).map(|_| tagged(&["many"])).collect();
    assert_eq!(ids(alice.search(&["many"])).len(), many.len());
    assert_eq!(ids(alice.search(&[])).len(), many.len() + 3);
}

pub fn names_and_tags_stay_plain_text(site: &Site) {
    let words = [
        "a", "a b", "{a}", "a}:tag:{", "*", "?", "[a]", "\\", "%61", "a\r\nb", "été", "'\"",
    ];
    let places = words.map(|word| site.open(word));
    let mut sent = Vec::new();
    for (place, word) in places.iter().zip(words) {
        let options = SendOptions::new().tags([word]);
        sent.push([place, &places[0]].map(|at| at.send(&floats(&[]), &options).unwrap()));
    }
    for ((place, word), [here, first]) in places.iter().zip(words).zip(&sent).skip(1) {
        assert_eq!(ids(place.search(&[])), [here.id()]);
        let found = places[0].search(&[word]).unwrap();
        assert_eq!(found[0].tags(), [word]);
        assert_eq!(ids(Ok(found)), [first.id()]);
    }
    assert_fails(places[0].search(&[""]), Invalid, "a tag");
    assert_fails(places[0].search(&[&"x".repeat(1025)]), Limit, "1025 bytes");
}

pub fn an_unknown_id_is_not_found(site: &Site) {
    let (alice, bob) = (site.open("alice"), site.open("bob"));
    let elsewhere = send(&bob, &floats(&[1.0]));
    for id in [elsewhere.id(), "7", "", "tensor:*", "call:queue"] {
        assert_fails(alice.pointer(id, true), NotFound, id);
    }
}

pub fn of_several_takers_one_wins(site: &Site) {
    let clients = [(); 3].map(|()| site.open("alice"));
    for round in 0..12 {
        let sent = noise(DType::UINT8, &[[8, 3 << 20][round % 2]]);
        let pointer = clients[0].send(&sent, &keep()).unwrap();
        let start = Barrier::new(clients.len());
        let outcomes = thread::scope(|scope| {
            let takers = clients.each_ref().map(|client| {
                let (mine, start) = (client.pointer(pointer.id(), false).unwrap(), &start);
                scope.spawn(move || (start.wait(), mine.take(NOW)).1)
            });
            takers.map(|taker| taker.join().unwrap())
        });
        assert_eq!(outcomes.iter().flatten().count(), 1);
        for outcome in outcomes {
            match outcome {
                Ok(got) => assert_same(&got, &sent),
                lost => assert_fails(lost, NotFound, pointer.id()),
            }
        }
    }
}

pub fn a_get_that_races_a_delete_is_whole_or_not_found(site: &Site) {
    let (alice, other) = (site.open("alice"), site.open("alice"));
    let sent = noise(DType::UINT8, &[12 << 20]);
    for round in 0..8 {
        let pointer = send(&alice, &sent);
        let reader = other.pointer(pointer.id(), false).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(std::time::Duration::from_micros(round * 700));
                pointer.delete().unwrap();
            });
            loop {
                match reader.get(NOW) {
                    Ok(got) => assert_same(&got, &sent),
                    gone => break assert_fails(gone, NotFound, pointer.id()),
                }
            }
        });
    }
}

pub fn a_move_keeps_data_tags_and_flag(site: &Site) {
    let (alice, bob) = (site.open("alice"), site.open("bob"));
    let sent = noise(DType::INT32, &[600, 600]);
    for published in [false, true] {
        let options = SendOptions::new().tags(["x"]).keep(published);
        let old = alice.send(&sent, &options).unwrap();
        let new = old.move_to(&bob, NOW).unwrap();
        assert_eq!(
            (new.location().name(), new.garbage_collect()),
            (bob.name(), !published)
        );
        assert_eq!(ids(bob.search(&["x"])), [new.id()]);
        assert_fails(old.get(NOW), NotFound, old.id());
        drop(old);
        assert_same(&new.take(NOW).unwrap(), &sent);
    }
    let plan = send_plan(&alice, &bias_plan()).move_to(&bob, NOW).unwrap();
    assert_eq!(plan.signature(), Some(bias_plan().signature()));
    assert_eq!(plan.fetch().unwrap().as_bytes(), bias_plan().as_bytes());
}

pub fn a_failed_take_or_move_loses_nothing(site: &Site) {
    let (alice, bob) = (site.open("alice"), site.open("bob"));
    let (tensor, plan) = (
        send(&alice, &floats(&[1.0])),
        send_plan(&alice, &bias_plan()),
    );
    bob.close();
    assert_fails(tensor.move_to(&bob, NOW), Unavailable, "is closed");
    assert_fails(plan.take(NOW), Invalid, "is a plan");
    assert_eq!(values(&tensor), [1.0]);
    plan.fetch().unwrap();
}

pub fn a_plan_is_fetched_with_its_tags(site: &Site) {
    let alice = site.open("alice");
    let plan = bias_plan().with_tags(["model"]).unwrap();
    let sent = alice
        .send_plan(&plan, &SendOptions::new().tags(["v1"]))
        .unwrap();
    assert_eq!(sent.tags(), ["model", "v1"]);
    let found = site.open("alice").search(&["model"]).unwrap().remove(0);
    assert_eq!((found.kind(), found.dtype()), (Kind::Plan, None));
    assert_eq!(found.signature(), Some(plan.signature()));
    for _ in 0..2 {
        let fetched = found.fetch().unwrap();
        assert_eq!(
            (fetched.as_bytes(), fetched.tags()),
            (plan.as_bytes(), sent.tags())
        );
    }
}

pub fn bad_calls_are_refused_at_once(site: &Site) {
    let (alice, bob) = (site.open("alice"), site.open("bob"));
    let plan = send_plan(&alice, &bias_plan());
    let x = send(&alice, &floats(&[1.0]));
    let refused =
        |tensor: Tensor, words| assert_fails(plan.call(&[&send(&alice, &tensor)]), Invalid, words);
    refused(
        noise(DType::INT32, &[1]),
        "inputs[0] is int32[1], but the plan takes x: float32[n]",
    );
    refused(noise(DType::FLOAT32, &[1, 1]), "inputs[0] is float32[1, 1]");
    assert_fails(
        plan.call(&[&send(&bob, &floats(&[1.0]))]),
        Invalid,
        bob.name(),
    );
    assert_fails(plan.call(&[]), Invalid, "the plan takes 1");
    assert_fails(plan.call(&[&x, &x]), Invalid, "the input count is 2");
    assert_fails(plan.call(&[&plan]), Invalid, "inputs[0] is a plan");
    assert_fails(x.call(&[&x]), Invalid, "not a plan");
    assert_fails(x.fetch(), Invalid, "not a plan");
}
