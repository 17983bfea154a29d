//! Plain arguments, computing with pointers, and held tensors.

use dlferry::{
    DType,
    ErrorKind::{Denied, Invalid, Remote},
    Result, Tensor, Tree,
    remote::{Allowance, Argument, Arithmetic::*, Dim, PlanBuilder, Pointer, Reduction, State},
};

use super::Site;
use crate::support::*;

/// Its dtype and its elements, on one line.
fn shown(pointer: Result<Pointer>) -> String {
    let tensor = pointer.unwrap().get(LONG).unwrap();
    Vec::from_iter(format!("{} {tensor}", tensor.dtype()).split_whitespace()).join(" ")
}

pub fn arguments_go_with_their_call(site: &Site) {
    let alice = site.open("alice");
    let _worker = serve(&alice);
    let (plan, x) = (
        send_plan(&alice, &sum_and_product_plan()),
        floats(&[1.0, 2.0]),
    );
    let tree = Tree::Dict(vec![
        ("b".into(), Tree::Int(3)),
        ("a".into(), Tree::Tensor(x.clone())),
    ]);
    let named = [Argument::from(3.0).named("b"), (&x).into()];
    for arguments in [&[(&x).into(), 3.into()][..], &named, &[(&tree).into()]] {
        assert_eq!(values(&plan.call_with(arguments).unwrap()[0]), [4.0, 5.0]);
        assert_eq!(
            plan.run(arguments, LONG).unwrap()[1]
                .to_vec::<f32>()
                .unwrap(),
            [3.0, 6.0]
        );
    }
    let large = floats(&vec![1.0; 100_000]);
    let (sums, out) = (
        plan.call_with(&[(&large).into(), (&large).into()]).unwrap(),
        Tensor::zeros(DType::FLOAT32, &[100_000]).unwrap(),
    );
    sums[0].get_into(&out, LONG).unwrap();
    assert_same(&out, &floats(&vec![2.0; 100_000]));
    assert_fails(
        plan.call_with(&[(&x).into()]),
        Invalid,
        "the input \"b\" is missing",
    );
}

pub fn pointers_compute(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::shut();
    let _worker = gate.serve(&alice);
    let p = send(
        &alice,
        &Tensor::from_vec(vec![1i8, 2, 3, 4, 5, 100], &[2, 3]).unwrap(),
    );
    let chained = Pointer::combine(MatMul, &p, &p.transpose(0, 1).unwrap())
        .and_then(|square| square.select(0, 0))
        .unwrap();
    assert!(matches!(chained.info().unwrap().state, State::Pending));
    gate.open();
    assert_eq!(shown(Ok(chained)), "int8 [14 58]");
    assert_eq!(
        shown(Pointer::combine(Subtract, 2, &p)),
        "int8 ⎡ 1 0 -1⎤ ⎣-2 -3 -98⎦"
    );
    let row = p.select(0, 0).unwrap();
    assert_eq!(
        shown(Pointer::combine(Divide, &row, 2)),
        "float64 [0.5 1 1.5]"
    );
    assert_eq!(
        shown(Pointer::combine(Multiply, &row, 2.0)),
        "float64 [2 4 6]"
    );
    assert_eq!(
        shown(Pointer::combine(
            Power,
            2,
            &row.cast(DType::FLOAT16).unwrap()
        )),
        "float16 [2 4 8]"
    );
    assert_eq!(shown(Pointer::combine(MatMul, &row, &row)), "int8 14");
    assert_eq!(shown(p.reduce(Reduction::Sum, None, false)), "int64 115");
    assert_eq!(
        shown(p.reduce(Reduction::Min, Some(&[-1]), true)),
        "int8 ⎡1⎤ ⎣4⎦"
    );
    assert_eq!(
        shown(row.reduce(Reduction::Mean, Some(&[]), false)),
        "float64 [1 2 3]"
    );
    let wide = send(
        &alice,
        &Tensor::from_vec(vec![(1i64 << 60) + 1, -3, 1 << 59], &[3]).unwrap(),
    );
    assert_eq!(
        shown(wide.reduce(Reduction::Sum, None, false)),
        format!("int64 {}", (3i64 << 59) - 2)
    );
    assert_eq!(
        shown(p.reduce(Reduction::Mean, Some(&[0]), false)),
        "float64 [2.5 3.5 51.5]"
    );
    assert!(
        values(
            &send(&alice, &floats(&[]))
                .reduce(Reduction::Mean, None, true)
                .unwrap()
        )[0]
        .is_nan()
    );
    let odd = send(
        &alice,
        &floats(&[1.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY]),
    );
    assert!(values(&odd.reduce(Reduction::Max, None, true).unwrap())[0].is_nan());
    assert_eq!(
        values(
            &odd.slice(0, 2, 9, 1)
                .unwrap()
                .reduce(Reduction::Max, None, true)
                .unwrap()
        ),
        [f32::INFINITY]
    );

    let here = floats(&[0.0, 1.0, 2.0, 3.0, 4.0]);
    let there = send(&alice, &here);
    for (start, stop, step) in [
        (1, -1, 2),
        (i64::MAX, i64::MIN, -1),
        (3, 0, -2),
        (-9, i64::MIN, -1),
        (2, i64::MAX, -1),
        (4, 1, 1),
    ] {
        assert_eq!(
            values(&there.slice(0, start, stop, step).unwrap()),
            here.slice(0, start, stop, step)
                .unwrap()
                .to_vec::<f32>()
                .unwrap()
        );
    }
    assert_fails(
        Pointer::combine(Add, &p, &there),
        Invalid,
        "int8 and float32",
    );
    assert_fails(Pointer::combine(Add, &p, 300), Invalid, "300 does not fit");
    assert_fails(Pointer::combine(Add, 1, 2), Invalid, "neither");
    assert_fails(there.select(0, 5), Invalid, "out of range");
    assert_fails(
        Pointer::combine(Add, &there, &odd).unwrap().get(LONG),
        Remote,
        "broadcast",
    );
}

pub fn a_plan_takes_another_in(site: &Site) {
    let (alice, mut twice) = (site.open("alice"), PlanBuilder::new("twice").unwrap());
    let _worker = serve(&alice);
    twice.input("x", DType::FLOAT32, &[Dim::Any]).unwrap();
    twice.call(&bias_plan(), &["x"], &["once"]).unwrap();
    assert_fails(
        twice.call(&bias_plan(), &["once"], &["x"]),
        Invalid,
        "two values",
    );
    twice
        .call(&bias_plan(), &["once"], &["y"])
        .unwrap()
        .output("y", None, None)
        .unwrap();
    let plan = twice
        .build()
        .unwrap()
        .with_state(&[("@1/bias", &floats(&[10.0]))])
        .unwrap();
    assert_eq!(
        Vec::from_iter(plan.state().unwrap().names()),
        ["@0/bias", "@1/bias"]
    );
    assert_eq!(
        values(&alice.call(&plan, &[0.5.into()]).unwrap()[0]),
        [11.5]
    );
}

pub fn a_held_tensor_takes_only_allowed_plans(site: &Site) {
    let (alice, plan) = (site.open("alice"), bias_plan());
    let owner = serve(&alice);
    let held = owner
        .hold(
            &floats(&[1.0]),
            &["mine"],
            &[Allowance::new(&plan).max_calls(1)],
        )
        .unwrap();
    assert_eq!(
        (ids(alice.search(&["mine"])), held.holder()),
        (vec![held.id().into()], Some(owner.name()))
    );
    let sent = send_plan(&alice, &plan);
    assert_eq!(values(&call(&sent, &held)), [2.0]);
    assert_fails(call(&sent, &held).get(LONG), Denied, "all the calls");
    assert_fails(
        Pointer::combine(Add, &held, 0).unwrap().get(LONG),
        Denied,
        "not allowed",
    );
    assert_fails(held.get(LONG), Denied, "is held by");
}
