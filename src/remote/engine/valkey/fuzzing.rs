//! Checks of this folder's private parsers, for fuzz/targets/valkey.rs. Each panics at a fault.

use std::io::{self, Cursor, Read, Write};

use super::{
    descriptor,
    escape::{escape, unescape},
    resp::{Buffers, Connection, Fault, Reply},
    url::Url,
};
use crate::{
    DType, Tensor,
    copy::Compact,
    plan::{Dim, PlanBuilder},
    remote::{
        engine::contract::{Chunking, Descriptor},
        id::{Id, Kind},
    },
};

/// A server that ignores commands and gives fixed bytes, at most so many at a time.
struct Recording(Cursor<Vec<u8>>, u64);

impl Read for Recording {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(self.1).read(target)
    }
}

impl Write for Recording {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Replies are the same however their bytes arrive, and whether or not they are read in place.
pub fn replies(bytes: &[u8]) {
    let recording = |step| Recording(Cursor::new(bytes.into()), step);
    let mut recordings = [u64::MAX, 3, 7].map(|step| (recording(step), Buffers::default()));
    let [mut whole, mut trickle, mut in_place] =
        (recordings.each_mut()).map(|(stream, buffers)| Connection::new(stream, buffers));
    loop {
        let reply = whole.ask(&[b"PING"]);
        let trickled = trickle.ask(&[b"PING"]);
        assert_eq!(format!("{reply:?}"), format!("{trickled:?}"));
        let expected = reply.as_ref().ok().and_then(Reply::bytes);
        let mut target = vec![0; expected.map_or(4, <[u8]>::len)];
        in_place.send(&[&[b"PING"]]).unwrap();
        if let Ok(true) = in_place.receive_into(&mut target) {
            assert_eq!(Some(&*target), expected);
        }
        assert_eq!(whole.is_idle(), in_place.is_idle());
        match reply {
            Ok(reply) => drop(reply.stream_entry()),
            Err(Fault::Refused(text)) => assert!(!text.contains(char::is_control)),
            Err(_) => return assert!(!whole.is_idle()),
        }
        assert!(whole.is_idle());
    }
}

/// The descriptors of a tensor and of a plan.
pub fn descriptors() -> [Vec<u8>; 2] {
    let tensor = Compact::copy(&Tensor::zeros(DType::INT16, &[2, 3]).unwrap()).unwrap();
    let plan = (PlanBuilder::new("seed").unwrap())
        .input("x", DType::FLOAT32, &["n".into(), 3.into(), Dim::Any])
        .and_then(|plan| plan.output("x", None, None)?.build())
        .unwrap();
    let (model, signature) = (plan.model().bytes(), plan.model().signature());
    [(&tensor, None), (model, Some(signature))].map(|(data, signature)| {
        descriptor::encode(
            &Descriptor::of(data.tensor(), signature),
            Chunking::default(),
        )
        .unwrap()
    })
}

/// A descriptor that is accepted fits its data, and can be written and read again.
pub fn descriptor(bytes: &[u8]) {
    for id in [Kind::Tensor, Kind::Plan].map(Id::new) {
        let Ok(content) = descriptor::decode(&id, bytes, None) else {
            continue;
        };
        let encoded = descriptor::encode(&content.descriptor, content.chunking).unwrap();
        assert!(id.kind == Kind::Plan || encoded == bytes);
        let data = vec![1; content.descriptor.nbytes.min(4096) as usize];
        match descriptor::decode(&id, &encoded, Some(&data)) {
            Ok(again) => {
                let reencoded = descriptor::encode(&again.descriptor, again.chunking).unwrap();
                assert_eq!(reencoded, encoded);
                assert!(again.data.is_none_or(|found| found.bytes() == data));
            }
            Err(error) => assert!(content.descriptor.nbytes > 4096, "{error}"),
        }
    }
}

/// A URL prints as plain text, and a password in it is read whole and is never shown.
pub fn url(text: &str) {
    let shown = Url::parse(text).map_or_else(|error| error.to_string(), |url| url.to_string());
    assert!(!shown.contains(char::is_control), "{shown:?}");
    let url = Url::parse(&format!("redis://ann:{}@host", escape(text))).unwrap();
    assert_eq!(url.to_string(), "redis://host:6379");
    assert_eq!(url.password.unwrap_or_default(), text.as_bytes());
}

/// Escaped names, ids and stored errors.
pub fn text(text: &str) {
    let escaped = escape(text);
    assert!(!escaped.contains(|c: char| !c.is_ascii_alphanumeric() && !"-_.%".contains(c)));
    assert_eq!(unescape(&escaped).unwrap(), text.as_bytes());
    assert!(unescape(text).is_none_or(|plain| plain.len() <= text.len()));
    assert!(Id::parse(text).is_none_or(|id| id.digits().len() == 30));
    let error = descriptor::decode_error(text).unwrap();
    assert!(!error.message().contains(char::is_control));
    let again = descriptor::decode_error(&descriptor::encode_error(&error).unwrap()).unwrap();
    assert_eq!(again.kind(), error.kind());
    assert_eq!(again.message(), error.message());
}
