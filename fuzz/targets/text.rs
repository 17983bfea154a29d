//! Names of dtypes and formats, and the command's shapes, slices, sizes and times.

#![no_main]

use dlferry::{DType, Tensor, cli::parse, file::Format};
use dlferry_fuzz::{allow, read, seed};

libfuzzer_sys::fuzz_target!(init: seeds(), |input: &[u8]| run(&String::from_utf8_lossy(input)));

fn seeds() {
    let texts = "torch.bfloat16 <f4 NPZ (2,3,) 4x-1 [0:2,...,None,::-1] 1.5GiB 500MB 0x80 1h30m \
                 none 1e-5 660 -9223372036854775808:9223372036854775807:-9223372036854775808";
    for (at, text) in texts.split(' ').enumerate() {
        seed(&at.to_string(), text);
    }
}

fn run(text: &str) {
    if let Some(dtype) = allow(text.parse::<DType>()) {
        assert_eq!(dtype.to_string().parse::<DType>().unwrap(), dtype);
    }
    if let Some(format) = allow(text.parse::<Format>()) {
        assert!(format.name().eq_ignore_ascii_case(text));
    }
    let tensor = || Tensor::from_vec((0..24u8).collect(), &[2, 3, 4]).unwrap();
    if let Ok(parse::Shape(shape)) = text.parse() {
        assert_eq!(
            format!("{shape:?}").parse::<parse::Shape>().unwrap().0,
            shape
        );
        if let Some(view) = allow(tensor().reshape(&shape)) {
            assert_eq!(read(&view), read(&tensor()));
        }
    }
    if let Ok(parse::Slice(entries)) = text.parse()
        && let Some(view) = allow(tensor().index(&entries))
    {
        let mut values = read(&view).unwrap();
        values.sort_unstable();
        assert!(values.is_sorted_by(|a, b| a < b), "an element is repeated");
    }
    if let Ok(size) = parse::size(text) {
        assert_eq!(parse::size(&format!("{size} B")), Ok(size));
        assert!(text.parse().ok().is_none_or(|plain: u64| plain == size));
    }
    if let Ok(parse::Limit(None)) = text.parse() {
        assert_eq!(text, "none");
    }
    assert!(parse::tolerance(text).ok().is_none_or(|value| value >= 0.0));
    assert!(
        parse::permissions(text)
            .ok()
            .is_none_or(|mode| mode <= 0o777)
    );
}
