//! Building, loading and running plans, with no location.

use std::fs;

use dlferry::{
    DType,
    ErrorKind::{Format, Invalid, Limit, NotFound, Unsupported},
    Tensor,
    remote::{Attribute, Dim, Plan, PlanBuilder, onnx_element_type},
};

use crate::support::*;

/// A length-delimited protobuf field.
pub fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let mut encoded = vec![number << 3 | 2];
    if body.len() >= 128 {
        encoded.push(body.len() as u8 | 128);
    }
    encoded.push((body.len() >> if body.len() >= 128 { 7 } else { 0 }) as u8);
    [encoded, body].concat()
}

/// `x + w`, where `w` is two floats at `offset` in the external `file`.
pub fn external_model(file: &str, offset: &str) -> Vec<u8> {
    let entry = |key: &str, value: &str| {
        field(
            13,
            &[&field(1, &[key.as_bytes()]), &field(2, &[value.as_bytes()])],
        )
    };
    let (location, offset, length) = (
        entry("location", file),
        entry("offset", offset),
        entry("length", "8"),
    );
    let weights = field(
        5,
        &[
            &[8, 2, 16, 1],
            &field(8, &[b"w"]),
            &location,
            &offset,
            &length,
            &[112, 1],
        ],
    );
    let node = field(
        1,
        &[
            &field(1, &[b"x"]),
            &field(1, &[b"w"]),
            &field(2, &[b"y"]),
            &field(4, &[b"Add"]),
        ],
    );
    let port = |number, name: &[u8]| {
        field(
            number,
            &[&field(1, &[name]), &field(2, &[&field(1, &[&[8, 1]])])],
        )
    };
    let graph = field(
        7,
        &[
            &node,
            &field(2, &[b"g"]),
            &weights,
            &port(11, b"x"),
            &port(11, b"w"),
            &port(12, b"y"),
        ],
    );
    [&[8, 9][..], &graph, &field(8, &[&[16, 20]])].concat()
}

#[test]
fn a_signature_reads_well() {
    assert_eq!(
        bias_plan().signature().to_string(),
        "add_bias(x: float32[n]) -> (y: float32[n])"
    );
    assert_eq!(
        sum_and_product_plan().signature().to_string(),
        "sum_and_product(a: float32[?], b: float32[?]) -> (sum, product)"
    );
}

#[test]
fn a_refused_step_leaves_the_builder_as_it_was() {
    let mut plan = PlanBuilder::new("add_bias").unwrap();
    let n = [Dim::from("n")];
    assert_fails(plan.build(), Invalid, "no output");
    assert_fails(
        plan.input("x", DType::FLOAT32, &[(-2).into()]),
        Invalid,
        "is -2",
    );
    assert_fails(
        plan.input("x", DType::COMPLEX32, &n),
        Unsupported,
        "complex32",
    );
    plan.input("x", DType::FLOAT32, &n).unwrap();
    assert_fails(
        plan.state("x", &floats(&[1.0])),
        Invalid,
        "two values are named \"x\"",
    );
    plan.state("bias", &floats(&[1.0])).unwrap();
    assert_fails(
        plan.op("Add", &["x", "b"], &["y"], &[]),
        Invalid,
        "named \"b\"",
    );
    assert_fails(
        plan.op("a.Split", &["x"], &["y", "y"], &[]),
        Invalid,
        "two values",
    );
    plan.op("Add", &["x", "bias"], &["y"], &[]).unwrap();
    assert_fails(plan.output("z", None, None), Invalid, "named \"z\"");
    assert_fails(plan.output("y", None, Some(&n)), Invalid, "no dtype");
    plan.output("y", Some(DType::FLOAT32), Some(&n)).unwrap();
    assert_eq!(plan.build().unwrap().as_bytes(), bias_plan().as_bytes());
}

#[test]
fn a_damaged_model_is_an_error() {
    assert_fails(Plan::from_bytes(b""), Format, "no graph");
    assert_fails(
        Plan::from_bytes(b"version https://git-lfs"),
        Format,
        "not an ONNX model",
    );
    assert_fails(Plan::load("no such.onnx"), NotFound, "no such.onnx");
    let plan = bias_plan();
    let whole = plan.as_bytes();
    for at in 0..whole.len() {
        assert_fails(Plan::from_bytes(&whole[..at]), Format, "ONNX");
        for bit in 0..8 {
            let mut changed = whole.to_vec();
            changed[at] ^= 1 << bit;
            if let Err(error) = Plan::from_bytes(&changed) {
                assert!(matches!(error.kind(), Format | Unsupported), "{error}");
            }
        }
    }
}

#[test]
fn a_model_is_refused_where_it_passes_a_limit() {
    // An empty port takes two bytes in a file and thirty times that in memory. The port at the end
    // is damaged, so reading that far would give another error.
    let damaged = field(7, &[&field(12, &[&field(1, &[b"\xff"])])]);
    for side in [11, 12] {
        let ports = field(7, &[&field(side, &[]).repeat(1025)]);
        let model = [ports, damaged.clone()].concat();
        assert_fails(Plan::from_bytes(&model), Limit, "1024");
    }
    let with_rank = |rank| {
        let shape = field(2, &[&field(1, &[]).repeat(rank)]);
        let output = field(12, &[&field(2, &[&field(1, &[&shape])])]);
        Plan::from_bytes(&field(7, &[&output]))
    };
    with_rank(64).unwrap();
    assert_fails(with_rank(65), Limit, "64 axes");
}

#[test]
fn weights_that_are_listed_as_inputs_may_have_any_type() {
    let strings = field(2, &[&field(1, &[&[8, 8]])]);
    let name = field(1, &[b"words"]);
    let graph = [
        field(11, &[&name, &strings]),
        field(5, &[&field(8, &[b"words"])]),
        field(12, &[&field(1, &[b"y"])]),
    ];
    let plan = Plan::from_bytes(&field(7, &[&graph.concat()])).unwrap();
    assert_eq!(plan.signature().to_string(), "() -> (y)");
}

#[test]
fn external_files_are_read_only_from_the_models_folder() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    let load = |file, offset| {
        fs::write(&path, external_model(file, offset)).unwrap();
        Plan::load(&path)
    };
    fs::write(folder.path().join("w.data"), [0; 12]).unwrap();
    assert_eq!(
        load("w.data", "4").unwrap().signature().to_string(),
        "g(x: float32) -> (y: float32)"
    );
    assert_fails(load("w.data", "5"), Format, "ends early");
    assert_fails(load("gone.data", "0"), NotFound, "gone.data");
    assert_fails(load("../w.data", "0"), Format, "not in the model's folder");
    let absolute = folder.path().join("w.data");
    assert_fails(
        load(absolute.to_str().unwrap(), "0"),
        Format,
        "not in the model's folder",
    );
    assert_fails(
        Plan::from_bytes(&external_model("w.data", "0")),
        Unsupported,
        "\"w.data\"",
    );
}

#[test]
#[ignore = "needs ONNX Runtime: make test-remote"]
fn external_weights_become_part_of_the_plan() {
    let folder = tempfile::tempdir().unwrap();
    let weights = [9f32, 10.0, 20.0].map(f32::to_le_bytes).concat();
    fs::write(folder.path().join("w.data"), weights).unwrap();
    fs::write(
        folder.path().join("model.onnx"),
        external_model("w.data", "4"),
    )
    .unwrap();
    let plan = Plan::load(folder.path().join("model.onnx")).unwrap();
    drop(folder);
    let outputs = plan.run(&[&floats(&[1.0, 2.0])]).unwrap();
    assert_eq!(outputs[0].to_vec::<f32>().unwrap(), [11.0, 22.0]);
}

#[test]
#[ignore = "needs ONNX Runtime: make test-remote"]
fn a_local_run_takes_any_layout_and_checks_its_inputs() {
    let plan = bias_plan();
    let backwards = floats(&[1.0, 2.0, 3.0]).as_strided(&[3], &[-1], 2).unwrap();
    let outputs = plan.run(&[&backwards]).unwrap();
    assert_fails(
        plan.run(&[&noise(DType::INT8, &[1])]),
        Invalid,
        "inputs[0] is int8[1]",
    );
    assert_fails(plan.run(&[]), Invalid, "the plan takes 1");
    drop(plan);
    assert_eq!(outputs[0].to_vec::<f32>().unwrap(), [4.0, 3.0, 2.0]);
}

#[test]
#[ignore = "needs ONNX Runtime: make test-remote"]
fn an_output_never_shares_an_input_or_the_state() {
    let mut plan = PlanBuilder::new("same").unwrap();
    plan.input("x", DType::FLOAT32, &[Dim::Any])
        .unwrap()
        .state("s", &floats(&[5.0]))
        .unwrap();
    plan.op("Identity", &["x"], &["y"], &[]).unwrap();
    for name in ["x", "y", "s"] {
        plan.output(name, None, None).unwrap();
    }
    let (plan, x) = (plan.build().unwrap(), floats(&[1.0]));
    for _ in 0..2 {
        for (output, expected) in plan.run(&[&x]).unwrap().iter().zip([1f32, 1.0, 5.0]) {
            assert_eq!(output.get::<f32>(&[0]).unwrap(), expected);
            output.set(&[0], 0f32).unwrap();
        }
    }
}

#[test]
#[ignore = "needs ONNX Runtime: make test-remote"]
fn every_kind_of_attribute_reaches_its_operator() {
    use Attribute::{Float, Floats, Int, Ints, Text, Texts};
    let seven = floats(&[7.0]);
    let double = Int(onnx_element_type(DType::FLOAT64).unwrap().into());
    let mut plan = PlanBuilder::new("attributes").unwrap();
    plan.opset("ai.onnx.ml", 2)
        .unwrap()
        .input("x", DType::FLOAT32, &[2.into()])
        .unwrap();
    plan.op("LeakyRelu", &["x"], &["leaky"], &[("alpha", Float(0.5))])
        .unwrap();
    plan.op(
        "Constant",
        &[],
        &["seven"],
        &[("value", Attribute::Tensor(&seven))],
    )
    .unwrap();
    plan.op(
        "Constant",
        &[],
        &["pair"],
        &[("value_floats", Floats(&[1.0, 2.0]))],
    )
    .unwrap();
    plan.op("Sum", &["leaky", "seven", "pair"], &["sum"], &[])
        .unwrap();
    plan.op("Einsum", &["sum"], &["total"], &[("equation", Text("i->"))])
        .unwrap();
    plan.op("Cast", &["total"], &["wide"], &[("to", double)])
        .unwrap();
    plan.op(
        "Constant",
        &[],
        &["words"],
        &[("value_strings", Texts(&["b", "a"]))],
    )
    .unwrap();
    let table = [
        ("keys_strings", Texts(&["a", "b"])),
        ("values_int64s", Ints(&[-1, 300])),
    ];
    plan.op("ai.onnx.ml.LabelEncoder", &["words"], &["codes"], &table)
        .unwrap();
    plan.output("wide", None, None)
        .unwrap()
        .output("codes", None, None)
        .unwrap();
    let outputs: Vec<Tensor> = plan.build().unwrap().run(&[&floats(&[-2.0, 4.0])]).unwrap();
    assert_eq!(outputs[0].get::<f64>(&[]).unwrap(), 20.0);
    assert_eq!(outputs[1].to_vec::<i64>().unwrap(), [300, -1]);
}
