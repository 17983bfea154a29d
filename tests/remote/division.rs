//! Integer divisions that a processor traps on.

use dlferry::{
    DType,
    ErrorKind::Invalid,
    Needs, Result, Tensor,
    remote::{Attribute, Dim, Plan, PlanBuilder},
};

use crate::{plans::field, support::*};

fn vector(values: &[i64], dtype: DType) -> Tensor {
    let wide = Tensor::from_vec(values.to_vec(), &[values.len() as i64]).unwrap();
    wide.require(Needs::NONE, Some(dtype)).unwrap()
}

fn run(plan: &Plan, inputs: &[&Tensor]) -> Result<Vec<Vec<i64>>> {
    let widen = |output: &Tensor| output.require(Needs::NONE, Some(DType::INT64))?.to_vec();
    plan.run(inputs)?.iter().map(widen).collect()
}

/// The quotient and both remainders. Passing through a sequence hides the operands' dtype.
fn divisions(dtype: DType) -> Plan {
    let mut plan = PlanBuilder::new("divisions").unwrap();
    plan.state("first", &Tensor::from_vec(vec![0i64], &[]).unwrap())
        .unwrap();
    for [input, list, operand] in [["x", "xs", "a"], ["y", "ys", "b"]] {
        plan.input(input, dtype, &[Dim::Any]).unwrap();
        plan.op("SequenceConstruct", &[input], &[list], &[])
            .unwrap();
        plan.op("SequenceAt", &[list, "first"], &[operand], &[])
            .unwrap();
    }
    let real = i64::from(dtype.code() == DType::FLOAT32.code());
    plan.op("Div", &["a", "b"], &["quotient"], &[]).unwrap();
    plan.output("quotient", None, None).unwrap();
    for (name, fmod) in [("mod", real), ("fmod", 1)] {
        let kind = [("fmod", Attribute::Int(fmod))];
        plan.op("Mod", &["a", "b"], &[name], &kind).unwrap();
        plan.output(name, None, None).unwrap();
    }
    plan.build().unwrap()
}

#[test]
#[ignore = "needs ONNX Runtime: make test-remote"]
fn the_least_integer_over_minus_one_wraps_and_a_zero_divisor_is_an_error() {
    for dtype in [DType::INT8, DType::INT16, DType::INT32, DType::INT64] {
        let least = -1 << (dtype.bits() - 1);
        let plan = divisions(dtype);
        let divide = |a, b| run(&plan, &[&vector(a, dtype), &vector(b, dtype)]);
        let (a, b) = ([least, least, 7, -7, 7], [-1, 2, -1, 2, -2]);
        assert_eq!(
            divide(&a, &b).unwrap(),
            [
                [least, least / 2, -7, -3, -3],
                [0, 0, 0, 1, -1],
                [0, 0, 0, -1, 1]
            ]
        );
        assert_eq!(divide(&a[1..3], &[-1]).unwrap()[0], [least, -7]);
        assert_eq!(divide(&a[..1], &b[..2]).unwrap()[0], [least, least / 2]);
        assert!(divide(&[], &[]).unwrap()[0].is_empty());
        assert_fails(divide(&[1, 1], &[1, 0]), Invalid, "division by zero");
    }
}

#[test]
#[ignore = "needs ONNX Runtime: make test-remote"]
fn other_dtypes_divide_as_they_always_do() {
    for dtype in [DType::FLOAT16, DType::FLOAT32, DType::FLOAT64] {
        let (a, b) = (vector(&[3, 3, -3], dtype), vector(&[-1, 0, 2], dtype));
        let outputs = divisions(dtype).run(&[&a, &b]).unwrap();
        assert_eq!(outputs[0].to_string(), "[-3 inf -1.5]");
        assert_eq!(outputs[2].to_string(), "[0 nan -1]");
    }
    // In an unsigned dtype, the bits of -1 are the greatest number.
    for dtype in [DType::UINT8, DType::UINT16, DType::UINT32, DType::UINT64] {
        let (a, b) = (vector(&[7, 7], dtype), vector(&[-1, 2], dtype));
        let found = run(&divisions(dtype), &[&a, &b]).unwrap();
        assert_eq!(found, [[0, 3], [7, 1], [7, 1]]);
    }
}

#[test]
#[ignore = "needs ONNX Runtime: make test-remote"]
fn a_division_of_constants_does_not_trap_while_the_plan_loads() {
    let mut plan = PlanBuilder::new("folded").unwrap();
    plan.state("a", &vector(&[i64::MIN], DType::INT64)).unwrap();
    plan.state("b", &vector(&[-1], DType::INT64)).unwrap();
    plan.op("Div", &["a", "b"], &["y"], &[]).unwrap();
    let plan = plan.output("y", None, None).unwrap().build().unwrap();
    assert_eq!(run(&plan, &[]).unwrap(), [[i64::MIN]]);
}

#[test]
#[ignore = "needs ONNX Runtime: make test-remote"]
fn divisions_in_branches_and_functions_do_not_trap() {
    let text = |number, text: &str| field(number, &[text.as_bytes()]);
    let port = |number, name, code| {
        let kind = field(2, &[&field(1, &[&[8, code]])]);
        field(number, &[&text(1, name), &kind])
    };
    let node = |operator, output| {
        [
            text(1, "a"),
            text(1, "b"),
            text(2, output),
            text(4, operator),
        ]
    };
    let branch = |name, node: &[u8]| {
        let graph = field(6, &[&field(1, &[node]), &text(2, name), &port(12, "q", 7)]);
        field(5, &[&text(1, name), &graph, &[0xa0, 1, 5]])
    };
    let choice = [
        &[text(1, "inline"), text(2, "y"), text(4, "If")].concat()[..],
        &branch("then_branch", &node("Div", "q").concat()),
        &branch(
            "else_branch",
            &[node("F", "q").concat(), text(7, "f")].concat(),
        ),
    ];
    let ports = [port(11, "inline", 9), port(11, "a", 7), port(11, "b", 7)].concat();
    let graph = field(
        7,
        &[&field(1, &choice), &text(2, "g"), &ports, &port(12, "y", 7)],
    );
    let function = [
        [text(1, "F"), text(4, "a"), text(4, "b"), text(5, "r")].concat(),
        field(7, &[&node("Div", "r").concat()]),
        field(9, &[&[16, 20]]),
        text(10, "f"),
    ]
    .concat();
    let model = [
        vec![8, 9],
        graph,
        field(8, &[&[16, 20]]),
        field(8, &[&text(1, "f"), &[16, 1]]),
        vec![0xca, 1, function.len() as u8],
        function,
    ];
    let plan = Plan::from_bytes(&model.concat()).unwrap();
    let [a, b] = [[i64::MIN, 7], [-1, -1]].map(|values| vector(&values, DType::INT64));
    for inline in [0, 1] {
        let inline = vector(&[inline], DType::BOOL);
        assert_eq!(run(&plan, &[&inline, &a, &b]).unwrap(), [[i64::MIN, -7]]);
    }
}
