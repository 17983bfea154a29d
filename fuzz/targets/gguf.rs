//! GGUF files, with a seed for each type of tensor and of metadata.

#![no_main]

use dlferry_fuzz::{
    files::{check_bytes, seed_samples},
    seed,
};

libfuzzer_sys::fuzz_target!(init: seeds(), |input: &[u8]| check_bytes(input));

fn seeds() {
    seed_samples("checkpoints", ".gguf");
    let (short, long) = (
        |n: u32| n.to_le_bytes().to_vec(),
        |n: u64| n.to_le_bytes().to_vec(),
    );
    let name = || [long(1), b"x".into()].concat();
    for kind in 0..42 {
        let start = [b"GGUF".into(), short(3), long(1), long(1)];
        let empty_array = [name(), short(9), short(kind % 13), long(0)];
        let tensor = [name(), short(1), long(256), short(kind), long(0)];
        let mut file = [&start[..], &empty_array, &tensor].concat().concat();
        file.extend((0..=255).cycle().take(1100));
        seed(&kind.to_string(), file);
    }
}
