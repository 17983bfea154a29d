//! Modes, views against copies, and damage that the samples do not have.

use std::fs;

use dlferry::{
    ErrorKind::{self, Invalid, NeedsCopy, Unsupported},
    Origin,
    file::{self, Format, Mode, Reader},
};

use crate::{assert_fails, bytes, data, options, ramp, tensor_of};

fn safetensors(header: &str, data: usize) -> dlferry::Result<dlferry::Bundle> {
    let length = (header.len() as u64).to_le_bytes();
    let file = [&length, header.as_bytes(), &vec![0; data]].concat();
    file::open_bytes(&tensor_of(&file), Mode::Read)
}

#[test]
fn a_member_is_copied_only_if_it_must_be_and_says_so() {
    for (path, name, obstacle) in [
        ("files/big_endian.npy", "", "big-endian"),
        ("files/deflated.npz", "images", "compressed"),
        ("files/unpadded.safetensors", "ids", "not aligned"),
        ("t7/checkpoint_ascii.t7", "half", "text"),
        ("t7/mixed_long4.t7", "long", "4-byte longs"),
    ] {
        let get = |options| file::open(data(path), options).unwrap().get(name);
        let copy = get(Mode::Read.into()).unwrap();
        assert!(copy.origin() == Origin::Allocated && copy.is_read_only());
        assert!(!get(Mode::Private.into()).unwrap().is_read_only());
        assert_fails(get(Mode::Read.no_copy()), NeedsCopy, obstacle);
        let loose = get(Mode::Read.unaligned()).unwrap();
        assert_eq!(loose.origin() == Origin::Mapped, obstacle == "not aligned");
        assert_eq!(bytes(&loose), bytes(&copy));
    }
}

#[test]
fn only_shared_writes_reach_a_file_and_never_an_archive() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["x.npy", "x.safetensors", "x.t7", "x.npz"] {
        let path = folder.path().join(name);
        file::save(&path, [("", ramp(&[3]))], &options(|_| {})).unwrap();
        let get = |mode| file::open(&path, mode).and_then(|bundle| bundle.get(""));
        get(Mode::Private).unwrap().set(&[0], 8).unwrap();
        if name == "x.npz" {
            assert_fails(get(Mode::Shared), Unsupported, "checksums");
            continue;
        }
        let shared = get(Mode::Shared).unwrap();
        shared.set(&[1], 9).unwrap();
        shared.flush().unwrap();
        assert_eq!(get(Mode::Read).unwrap().to_string(), "[0 9 2]");
    }
}

#[test]
fn members_of_bytes_view_them_and_keep_them_alive() {
    let options = options(|options| options.format = Some(Format::Safetensors));
    let saved = file::save_bytes([("x", ramp(&[3]))], &options).unwrap();
    let get = |options| file::open_bytes(&saved, options).and_then(|bundle| bundle.get("x"));
    let (view, copy) = (
        get(Mode::Read.into()).unwrap(),
        get(Mode::Read.copy()).unwrap(),
    );
    get(Mode::Shared.into()).unwrap().set(&[0], 5).unwrap();
    assert_fails(get(Mode::Private.into()), Invalid, "private");
    assert_fails(get(Mode::Create.into()), Invalid, "create");
    assert_fails(get(Mode::Shared.copy()), Invalid, "both");
    assert_fails(
        file::open_bytes(&ramp(&[3]), Mode::Read),
        Invalid,
        "not uint8",
    );
    drop(saved);
    assert_eq!(
        (&*view.to_string(), &*copy.to_string()),
        ("[5 1 2]", "[0 1 2]")
    );
}

#[test]
fn a_wrong_checksum_fails_a_copy_and_the_last_piece() {
    let options = options(|options| options.format = Some(Format::Npz));
    let saved = file::save_bytes([("x", ramp(&[100])), ("y", ramp(&[1]))], &options).unwrap();
    saved.set(&[300], 0xffu8).unwrap();
    let reader = Reader::open_bytes(&saved, Mode::Read.copy()).unwrap();
    assert_fails(reader.get("x"), ErrorKind::Format, "CRC-32");
    let pieces: Vec<_> = reader
        .pieces("x", 40)
        .unwrap()
        .map(|piece| piece.is_ok())
        .collect();
    assert_eq!(pieces, [true, true, false]);
    assert_eq!(reader.get("y").unwrap().to_string(), "[0]");
}

#[test]
fn every_cut_of_a_file_is_called_truncated() {
    for name in [
        "files/version2.npy",
        "files/positional.npz",
        "files/names.safetensors",
        "t7/function.t7",
        "t7/mixed_be.t7",
        "t7/mixed_long4.t7",
        "t7/checkpoint_ascii.t7",
    ] {
        let content = fs::read(data(name)).unwrap();
        for len in 8..content.len() {
            let error = file::open_bytes(&tensor_of(&content[..len]), Mode::Read).unwrap_err();
            assert!(
                error.message().contains("truncated"),
                "{name} at {len}: {error}"
            );
        }
    }
}

#[test]
fn safetensors_members_must_fill_the_data_exactly() {
    let two = |first, second| {
        let record = |offsets| format!(r#"{{"dtype":"U8","shape":[2],"data_offsets":{offsets}}}"#);
        format!(r#"{{"a":{},"b":{}}}"#, record(first), record(second))
    };
    for (first, second, len, words) in [
        ("[0,2]", "[1,3]", 3, "overlap"),
        ("[0,2]", "[3,5]", 5, "gap"),
        ("[0,2]", "[2,4]", 5, "after its last member"),
        ("[0,2]", "[4,2]", 4, "backwards"),
        ("[0,2]", "[-2,4]", 4, "from 0 to"),
    ] {
        assert_fails(
            safetensors(&two(first, second), len),
            ErrorKind::Format,
            words,
        );
    }
}

#[test]
fn one_bad_safetensors_member_does_not_block_the_others() {
    let header = r#"{"new":{"dtype":"F2","shape":[4],"data_offsets":[0,1]},
        "huge":{"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[1,1]},
        "short":{"dtype":"U8","shape":[2],"data_offsets":[1,2]},
        "a\u0000b":{"dtype":"U8","shape":[1],"data_offsets":[2,3]},"__metadata__":null}"#;
    let bundle = safetensors(header, 3).unwrap();
    assert_fails(bundle.get("new"), Unsupported, "\"F2\"");
    assert_fails(bundle.get("huge"), ErrorKind::Format, "overflows");
    assert_fails(bundle.get("short"), ErrorKind::Format, "span 1 bytes");
    assert_eq!(bundle.get("a\u{2400}b").unwrap().shape(), [1]);
}

#[test]
fn a_header_length_that_looks_like_another_format_is_still_safetensors() {
    // These start with the bytes of "{", "3\n", "PK", a pickle, gzip and UTF-16.
    for len in [3, 0x7b, 0x0a33, 0x4b50, 0x0280, 0x8b1f, 0xfeff, 0x7b20] {
        let header = format!("{{}}{}", " ".repeat(len - 2));
        assert!(safetensors(&header, 0).unwrap().is_empty());
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(
            &file,
            [&(len as u64).to_le_bytes(), header.as_bytes()].concat(),
        )
        .unwrap();
        assert_eq!(
            Reader::open(&file, Mode::Read).unwrap().format(),
            Format::Safetensors
        );
    }
}

#[test]
fn what_is_not_a_tensor_file_is_named() {
    for (content, words) in [
        (&b"\x1f\x8b\x08\0"[..], "gzip"),
        (b"\x80\x02}q\x00.", "pickle that torch.save did not write"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "truncated"),
        (b"\xef\xbb\xbf\n<HTML><body>", "HTML"),
        (&[0; 100], "starts with \"\\x00"),
        (b"1,2,3\n4,5,6\n", "not a .npy"),
    ] {
        assert_fails(
            file::open_bytes(&tensor_of(content), Mode::Read),
            ErrorKind::Format,
            words,
        );
    }
}

#[test]
fn ascii_t7_from_windows_reads_the_same() {
    let path = data("t7/checkpoint_ascii.t7");
    let windows = |byte| {
        if byte == b'\n' {
            vec![b'\r', byte]
        } else {
            vec![byte]
        }
    };
    let content: Vec<_> = fs::read(&path)
        .unwrap()
        .into_iter()
        .flat_map(windows)
        .collect();
    let clean = file::open(&path, Mode::Read).unwrap();
    let found = file::open_bytes(&tensor_of(&content), Mode::Read).unwrap();
    assert_eq!(found.metadata(), clean.metadata());
    for name in clean.names() {
        assert_eq!(
            bytes(&found.get(name).unwrap()),
            bytes(&clean.get(name).unwrap())
        );
    }
}

#[test]
fn shared_writes_are_refused_where_they_would_only_reach_a_copy() {
    let text = "4\n1\n3\nV 1\n17\ntorch.ByteStorage\n1\nx\n";
    let open = |text: &str| file::open_bytes(&tensor_of(text.as_bytes()), Mode::Shared);
    assert!(!open(text).unwrap().get("").unwrap().is_read_only());
    assert_fails(open(&text.replace('\n', "\r\n")), NeedsCopy, "line ends");
}

#[test]
fn a_safetensors_member_cannot_repeat_a_key() {
    let header = r#"{"a":{"dtype":"U8","dtype":"I8","shape":[1],"data_offsets":[0,1]}}"#;
    assert_fails(safetensors(header, 1), ErrorKind::Format, "twice");
}

#[test]
fn ascii_t7_reads_the_same_wherever_a_buffer_ends() {
    // The name moves every later number, and every Windows line end, across the buffers' edges.
    let numbers: Vec<_> = (0..400).map(|n| (n * 1001).to_string()).collect();
    let storage = format!(
        "4\n2\n3\nV 1\n16\ntorch.IntStorage\n400\n{}\n",
        numbers.join(" ")
    );
    let expected: Vec<i32> = (0..400).map(|n| n * 1001).collect();
    for len in 1..300 {
        let name = "x".repeat(len);
        let text = format!("3\n1\n1\n2\n{len}\n{name}\n{storage}");
        for text in [text.replace('\n', "\r\n"), text] {
            let bundle = file::open_bytes(&tensor_of(text.as_bytes()), Mode::Read).unwrap();
            assert_eq!(
                bundle.get(&name).unwrap().to_vec::<i32>().unwrap(),
                expected
            );
        }
    }
}

#[test]
fn a_long_member_is_copied_whole_from_an_archive() {
    let (long, last) = (ramp(&[300_001]), ramp(&[3]));
    for compress in [false, true] {
        let options = options(|o| (o.format, o.compress) = (Some(Format::Npz), compress));
        let saved = file::save_bytes([("long", &long), ("last", &last)], &options).unwrap();
        let bundle = file::open_bytes(&saved, Mode::Read.copy()).unwrap();
        assert_eq!(bytes(&bundle.get("long").unwrap()), bytes(&long));
        assert_eq!(bytes(&bundle.get("last").unwrap()), bytes(&last));
    }
}

#[test]
fn a_large_member_inflates_alike_in_place_and_through_a_buffer() {
    let folder = tempfile::tempdir().unwrap();
    let (path, tensor) = (folder.path().join("ramp.npz"), ramp(&[200_000]));
    file::save(&path, [("x", &tensor)], &options(|o| o.compress = true)).unwrap();
    for opened in [
        file::open(&path, Mode::Read),
        file::open(&path, Mode::Private),
        file::open_bytes(&tensor_of(&fs::read(&path).unwrap()), Mode::Read),
    ] {
        assert!(bytes(&opened.unwrap().get("x").unwrap()) == bytes(&tensor));
    }
}
