//! What a pickle describes, as plain data. A call is only a record of what was to be called.

use std::{borrow::Cow, ops::Range};

use crate::{error::Result, file::core::Source};

/// The longest string that is kept in memory. A longer one, such as an array's data, stays in the file.
pub(super) const SHORT: usize = 256;

#[derive(Clone, Copy, PartialEq, Default)]
pub(super) enum Value {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// A position among the nodes. Several values may have the same.
    Node(usize),
}

/// Bytes in the pickle.
pub(super) struct Blob {
    pub range: Range<usize>,
    /// Where they start among the kept bytes, if they are short.
    pub kept: usize,
}

/// A list, a set, a dict, or the result of a call.
#[derive(Default)]
pub(super) struct Object {
    /// What was called, if anything, and the tuple that it was called with.
    pub class: Value,
    pub arguments: Value,
    pub state: Value,
    pub items: Vec<Value>,
    pub pairs: Vec<[Value; 2]>,
    pub is_dict: bool,
}

pub(super) enum Node {
    /// It should be UTF-8. Python 2's strings are among these, whatever they hold.
    Text(Blob),
    Bytes(Blob),
    /// An integer past 64 bits, with its lowest byte first.
    Long(Blob),
    /// The texts that name a module and something in it.
    Global([usize; 2]),
    /// A range of the tuples' items.
    Tuple(Range<usize>),
    Object(Box<Object>),
    /// What the writer put for something that it saved elsewhere.
    Persistent(Value),
}

pub(super) struct Objects {
    pub source: Source,
    pub nodes: Vec<Node>,
    pub items: Vec<Value>,
    pub kept: Vec<u8>,
    /// How many instructions and bytes describe them.
    pub instructions: usize,
    pub len: usize,
}

impl Objects {
    pub fn node(&self, value: Value) -> Option<&Node> {
        match value {
            Value::Node(at) => Some(&self.nodes[at]),
            _ => None,
        }
    }

    fn short(&self, blob: &Blob) -> Option<&[u8]> {
        (blob.range.len() <= SHORT).then(|| &self.kept[blob.kept..][..blob.range.len()])
    }

    pub fn bytes(&self, blob: &Blob) -> Result<Cow<'_, [u8]>> {
        match self.short(blob) {
            Some(bytes) => Ok(bytes.into()),
            None => self.source.bytes(blob.range.clone()).map(Into::into),
        }
    }

    /// A short text.
    pub fn word(&self, value: Value) -> Option<&str> {
        match self.node(value)? {
            Node::Text(blob) => str::from_utf8(self.short(blob)?).ok(),
            _ => None,
        }
    }

    /// The module and the name of a class, a function or a constant.
    pub fn global(&self, value: Value) -> Option<(&str, &str)> {
        let value = match *self.node(value)? {
            // The older form keeps a module's class with its source.
            Node::Persistent(id) => match *self.tuple(id)? {
                [kind, class, ..] if self.word(kind) == Some("module") => class,
                _ => return None,
            },
            _ => value,
        };
        match *self.node(value)? {
            Node::Global([module, name]) => self
                .word(Value::Node(module))
                .zip(self.word(Value::Node(name))),
            _ => None,
        }
    }

    pub fn tuple(&self, value: Value) -> Option<&[Value]> {
        match self.node(value)? {
            Node::Tuple(range) => Some(&self.items[range.clone()]),
            _ => None,
        }
    }

    pub fn object(&self, value: Value) -> Option<&Object> {
        match self.node(value)? {
            Node::Object(object) => Some(object),
            _ => None,
        }
    }

    /// The items of a tuple or a list.
    pub fn sequence(&self, value: Value) -> Option<&[Value]> {
        let list = || {
            self.object(value)
                .filter(|list| list.class == Value::None && !list.is_dict)
        };
        self.tuple(value).or_else(|| Some(&list()?.items))
    }

    /// What was called to make a value, and with what.
    pub fn call(&self, value: Value) -> Option<((&str, &str), &[Value])> {
        let object = self.object(value)?;
        self.global(object.class).zip(self.tuple(object.arguments))
    }

    /// A shape or strides.
    pub fn counts(&self, value: Value) -> Option<Vec<i64>> {
        let value = match self.call(value) {
            Some((("torch", "Size"), &[extents])) => extents,
            _ => value,
        };
        let items = self
            .sequence(value)
            .filter(|items| items.len() <= crate::MAX_RANK)?;
        items.iter().map(|&item| count(item)).collect()
    }
}

/// An integer that is not negative.
pub(super) fn count(value: Value) -> Option<i64> {
    match value {
        Value::Int(count @ 0..) => Some(count),
        _ => None,
    }
}
