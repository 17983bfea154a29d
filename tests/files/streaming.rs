//! Reading in pieces, and converting in bounded memory.
//!
//! `DLFERRY_STREAM_MIB` sets the size of the converted files.

use std::{env, fs, path::Path, process::Command};

use dlferry::{
    DType, Desc, Flags, Needs, Tensor,
    file::{self, Entry, Mode, Pieces, Reader},
};
use fastrand::Rng;

use crate::{options, ramp, tensor_of};

#[test]
fn pieces_of_any_view_have_the_asked_length_and_row_major_order() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let shape: Vec<i64> = (0..rng.usize(..5)).map(|_| rng.i64(1..6)).collect();
        let mut axes: Vec<i32> = (0..shape.len() as i32).collect();
        rng.shuffle(&mut axes);
        let mut view = ramp(&shape).permute(&axes).unwrap();
        for axis in axes {
            view = match rng.u8(..3) {
                0 => view.slice(axis, -1, i64::MIN, -1).unwrap(),
                1 => view.slice(axis, 0, i64::MAX, 2).unwrap(),
                _ => view,
            };
        }
        let (len, all) = (rng.usize(1..40), view.to_vec::<i32>().unwrap());
        let pieces = Pieces::new(&view, len).unwrap();
        let pieces: Vec<_> = pieces
            .map(|piece| piece.unwrap().to_vec::<i32>().unwrap())
            .collect();
        assert_eq!(pieces, all.chunks(len).collect::<Vec<_>>());
    }
}

#[test]
fn a_storage_in_text_is_decoded_once_for_the_members_that_divide_it() {
    const LEN: usize = 10_000;
    let class = |number, name: &str| format!("4\n{number}\n3\nV 1\n{}\n{name}\n", name.len());
    let numbers: Vec<_> = (0..3 * LEN).map(|number| number.to_string()).collect();
    let mut text = String::from("3\n1\n3\n");
    for part in 0..3 {
        text += &format!("1\n{part}\n{}", class(3 + part, "torch.IntTensor"));
        text += &format!("1\n{LEN}\n1\n{}\n", part * LEN + 1);
        text += &match part {
            0 => class(2, "torch.IntStorage") + &format!("{}\n{}\n", 3 * LEN, numbers.join(" ")),
            _ => "4\n2\n".into(),
        };
    }
    let reader = Reader::open_bytes(&tensor_of(text.as_bytes()), Mode::Read).unwrap();
    let whole = |name| reader.pieces(name, LEN).unwrap().next().unwrap().unwrap();
    let parts = ["0", "1", "2"].map(whole);
    for (part, first) in parts.iter().zip((0..).step_by(LEN)) {
        let expected: Vec<_> = (first as i32..).take(LEN).collect();
        assert_eq!(part.to_vec::<i32>().unwrap(), expected);
        assert_eq!(part.data(), parts[0].data().wrapping_add(4 * first));
    }
}

const COLUMNS: i64 = 16_384;

fn peak_mib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("VmHWM"))
        .unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<u64>()
        .unwrap()
        >> 10
}

/// Changes a few bytes of a file's first kilobyte in place.
fn patch(path: &Path, old: &str, new: &str) {
    let start = file::map(path, Mode::Shared, 0, DType::UINT8, &[1024]).unwrap();
    let text = start.to_vec::<u8>().unwrap();
    let at = text
        .windows(old.len())
        .position(|window| window == old.as_bytes())
        .unwrap();
    for (offset, byte) in new.bytes().enumerate() {
        start.set(&[(at + offset) as i64], byte).unwrap();
    }
}

/// Converts `from`, and checks some elements of the result against the value at their position.
fn convert(from: &Path, to: &Path, cast: DType, value: impl Fn(i64) -> i32) {
    let reader = Reader::open(from, Mode::Read).unwrap();
    let entry = Entry::member(&reader, "").unwrap().cast(cast);
    let compress = to.ends_with("deflated.npz");
    file::save(to, [entry], &options(|options| options.compress = compress)).unwrap();
    fs::remove_file(from).unwrap();
    let mut position = 0;
    for piece in Reader::open(to, Mode::Read)
        .unwrap()
        .pieces("", 1_000_003)
        .unwrap()
    {
        let piece = piece.unwrap();
        let last = piece
            .select(0, -1)
            .unwrap()
            .require(Needs::NONE, Some(DType::INT32))
            .unwrap();
        position += piece.numel();
        assert_eq!(last.get::<i32>(&[]).unwrap(), value(position - 1), "{to:?}");
    }
    assert_eq!(
        position,
        reader.describe("").unwrap().shape.iter().product::<i64>()
    );
    println!("{:?}: {} MiB", to.file_name().unwrap(), peak_mib());
    assert!(peak_mib() < 256, "{to:?} took {} MiB", peak_mib());
}

#[test]
#[ignore = "it takes gigabytes of disk; `make soak` runs it"]
fn conversions_stay_under_256_mib() {
    // The peak belongs to the process, so the test needs one to itself.
    if env::var_os("DLFERRY_ALONE").is_none() {
        let name = "streaming::conversions_stay_under_256_mib";
        let mut alone = Command::new(env::current_exe().unwrap());
        alone
            .args([name, "--exact", "--ignored", "--nocapture"])
            .env("DLFERRY_ALONE", "1");
        return assert!(alone.status().unwrap().success());
    }
    let mib: i64 = env::var("DLFERRY_STREAM_MIB").map_or(4096, |text| text.parse().unwrap());
    let rows = (mib << 20) / 4 / COLUMNS;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = |name: &str| folder.path().join(name);
    // Each row holds its own number, so the file deflates quickly.
    let row = |n| Tensor::from_vec(vec![n as i32; COLUMNS as usize], &[COLUMNS]);
    let entry = Entry::lazy("", DType::INT32, &[rows, COLUMNS], |_| {
        Ok((0..rows).map(row))
    });
    file::save(path("a.npy"), [entry], &options(|_| {})).unwrap();

    let by_row = |position| (position / COLUMNS) as i32;
    let names = [
        "a.npy",
        "deflated.npz",
        "stored.npz",
        "a.t7",
        "a.safetensors",
        "b.npy",
    ];
    for pair in names.windows(2) {
        let cast = if pair[1] == "a.t7" {
            DType::FLOAT32
        } else {
            DType::INT32
        };
        convert(&path(pair[0]), &path(pair[1]), cast, by_row);
    }
    patch(&path("b.npy"), "False", "True ");
    patch(&path("b.npy"), "<i4", ">i4");
    let turned = |position| by_row(position % COLUMNS * rows + position / COLUMNS).swap_bytes();
    convert(&path("b.npy"), &path("c.npy"), DType::INT32, turned);
}

#[test]
fn a_large_member_that_is_deflated_and_in_fortran_order_comes_in_row_major_pieces() {
    let (rows, columns) = (5, 900_000);
    let column = |n: i64| (n / 1000) as i32;
    let mut array = "\u{1}NUMPY\u{1}\0v\0".as_bytes().to_vec();
    array[0] = 0x93;
    let dict = format!("{{'descr': '>i4', 'fortran_order': True, 'shape': ({rows}, {columns})}}");
    array.extend(format!("{dict:117}\n").bytes());
    for n in 0..columns {
        array.extend([column(n).to_be_bytes(); 5].as_flattened());
    }
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let fast = zip::write::SimpleFileOptions::default().compression_level(Some(1));
    zip.start_file("x.npy", fast).unwrap();
    std::io::Write::write_all(&mut zip, &array).unwrap();
    let archive = crate::tensor_of(zip.finish().unwrap().get_ref());

    let reader = Reader::open_bytes(&archive, Mode::Read).unwrap();
    assert!(archive.numel() < 1 << 20);
    let pieces = reader.pieces("x", 1_000_000).unwrap();
    let firsts: Vec<i32> = pieces
        .map(|piece| piece.unwrap().get(&[0]).unwrap())
        .collect();
    assert_eq!(firsts, [0, 100, 200, 300, 400]);
}

#[test]
fn padded_rows_may_end_inside_a_byte_of_a_piece() {
    let mut bytes: Vec<u8> = (0..10).collect();
    let desc = Desc {
        flags: Flags::SUBBYTE_PADDED,
        ..Desc::new(bytes.as_mut_ptr().cast(), DType::UINT4, &[2, 5])
    };
    // SAFETY: the vector is the owner.
    let padded = unsafe { Tensor::wrap(&desc, None, bytes) }.unwrap();
    let values: Vec<u8> = (Pieces::new(&padded, 8).unwrap())
        .map(|piece| piece.unwrap().require(Needs::NONE, Some(DType::UINT8)))
        .flat_map(|wide| wide.unwrap().to_vec::<u8>().unwrap())
        .collect();
    assert_eq!(values, (0..10).collect::<Vec<u8>>());
}
