//! ONNX models: the wire format, the signature, and weights in other files. None is run.

#![no_main]

use std::{fs, path::PathBuf, sync::LazyLock};

use dlferry::{
    DType, ErrorKind, Tensor,
    remote::{Attribute, Dim, Plan, PlanBuilder},
};
use dlferry_fuzz::{allow, scratch, seed};

static MODEL: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = scratch();
    fs::write(folder.join("weights"), [7; 64]).unwrap();
    folder.join("model.onnx")
});

libfuzzer_sys::fuzz_target!(init: seeds().unwrap(), |input: &[u8]| run(input));

/// A field of a message, if it is short and has a low number.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, content.len() as u8], content].concat()
}

fn seeds() -> dlferry::Result<()> {
    let one = Tensor::from_vec(vec![1f32], &[1])?;
    let plan = PlanBuilder::new("seed")?
        .input("x", DType::FLOAT32, &["n".into(), 3.into(), Dim::Any])?
        .state("b", &one)?
        .op(
            "Constant",
            &[],
            &["c"],
            &[("value", Attribute::Tensor(&one))],
        )?
        .op("Sum", &["x", "b", "c"], &["y"], &[])?
        .output("y", Some(DType::FLOAT32), None)?
        .build()?;
    seed("built", plan.as_bytes());

    let mut tensor = vec![14 << 3, 1];
    for (key, value) in [("location", "weights"), ("offset", "8"), ("length", "16")] {
        let entry = [field(1, key.as_bytes()), field(2, value.as_bytes())];
        tensor.extend(field(13, &entry.concat()));
    }
    let weights = field(5, &tensor);
    let branch = field(1, &field(5, &field(6, &weights)));
    for (name, graph) in [("external", weights), ("nested", branch)] {
        seed(name, [plan.as_bytes(), &field(7, &graph)].concat());
    }
    Ok(())
}

fn run(input: &[u8]) {
    let plan = Plan::from_bytes(input);
    if (plan.as_ref()).is_err_and(|error| error.kind() == ErrorKind::Unsupported) {
        fs::write(&*MODEL, input).unwrap();
        if let Some(loaded) = allow(Plan::load(&*MODEL)) {
            // What was loaded names no file any more.
            let again = Plan::from_bytes(loaded.as_bytes()).unwrap();
            assert_eq!(again.signature(), loaded.signature());
        }
    }
    if let Some(plan) = allow(plan) {
        assert_eq!(plan.as_bytes(), input);
        assert!(!plan.signature().outputs.is_empty());
        assert!(!plan.signature().to_string().contains(char::is_control));
    }
}
