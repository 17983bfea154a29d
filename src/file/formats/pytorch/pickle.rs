//! Python's pickle machine, for protocols 1 to 5, which builds [`Objects`] and runs nothing.
//!
//! No instruction copies or visits what earlier ones built, so time and memory follow the bytes. The
//! crates that read pickles either drop what a call was given, or copy what the memo shares.

use std::ops::Range;

use super::objects::{Blob, Node, Object, Objects, SHORT, Value};
use crate::{
    error::{Error, Result, bail, error},
    file::core::{Scanner, Source},
    heap::Grow,
};

/// A tensor takes about 30.
const MAX_INSTRUCTIONS: usize = 50_000_000;

pub(super) struct Machine {
    scanner: Scanner,
    pub objects: Objects,
    stack: Vec<Value>,
    /// The stack's length at each mark.
    marks: Vec<usize>,
    memo: Vec<Option<Value>>,
}

impl Machine {
    pub fn new(source: &Source, range: Range<usize>) -> Self {
        Self {
            scanner: Scanner::new(source, range),
            objects: Objects {
                source: source.clone(),
                nodes: Vec::new(),
                items: Vec::new(),
                kept: Vec::new(),
                instructions: 0,
                len: 0,
            },
            stack: Vec::new(),
            marks: Vec::new(),
            memo: Vec::new(),
        }
    }

    pub fn position(&self) -> usize {
        self.scanner.rest().start
    }

    /// Reads the next pickle, and gives its value.
    pub fn load(&mut self) -> Result<Value> {
        let start = self.position();
        loop {
            self.objects.instructions += 1;
            if self.objects.instructions > MAX_INSTRUCTIONS {
                bail!(
                    Limit,
                    "its pickle has more than {MAX_INSTRUCTIONS} instructions, the limit"
                );
            }
            match self.array()? {
                [b'.'] => break,
                [code] => self.step(code)?,
            }
        }
        let value = self.pop()?;
        (self.stack, self.marks, self.memo) = Default::default();
        self.objects.len += self.position() - start;
        Ok(value)
    }

    #[cold]
    fn damaged(&self, cause: &str) -> Error {
        error!(
            Format,
            "its pickle is damaged before byte {}: {cause}",
            self.position()
        )
    }

    #[inline]
    fn expect(&self, len: usize) -> Result<()> {
        if len > self.scanner.rest().len() {
            bail!(Format, "truncated or damaged: its pickle has no end");
        }
        Ok(())
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.expect(N)?;
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.scanner.take(N)?);
        Ok(bytes)
    }

    /// An unsigned number of `N` bytes.
    #[inline]
    fn number<const N: usize>(&mut self) -> Result<usize> {
        let mut wide = [0; 8];
        wide[..N].copy_from_slice(&self.array::<N>()?);
        Ok(usize::from_le_bytes(wide))
    }

    fn blob(&mut self, len: usize) -> Result<Blob> {
        self.expect(len)?;
        let (start, kept) = (self.position(), self.objects.kept.len());
        match len {
            ..=SHORT => self.objects.kept.grow(len)?.extend(self.scanner.take(len)?),
            _ => self.scanner.skip(len),
        }
        Ok(Blob {
            range: start..start + len,
            kept,
        })
    }

    /// Pushes bytes that follow their length, which has `N` bytes.
    fn counted<const N: usize>(&mut self, node: fn(Blob) -> Node) -> Result<()> {
        let len = self.number::<N>()?;
        let blob = self.blob(len)?;
        self.push_node(node(blob))
    }

    fn line(&mut self) -> Result<Blob> {
        let next = self.scanner.peek(SHORT + 1)?;
        let Some(len) = next.iter().take(SHORT + 1).position(|&byte| byte == b'\n') else {
            return Err(self.damaged("a line does not end"));
        };
        self.blob(len).inspect(|_| self.scanner.skip(1))
    }

    /// Pushes an integer that follows its length.
    fn long<const N: usize>(&mut self) -> Result<()> {
        let len = self.number::<N>()?;
        if len > 8 {
            let blob = self.blob(len)?;
            return self.push_node(Node::Long(blob));
        }
        self.expect(len)?;
        let bytes = self.scanner.take(len)?;
        let mut wide = [if matches!(bytes, [.., 128..=255]) {
            0xff
        } else {
            0
        }; 8];
        wide[..len].copy_from_slice(bytes);
        self.push(Value::Int(i64::from_le_bytes(wide)))
    }

    /// Pushes an integer or a boolean that is a line of digits.
    fn digits(&mut self) -> Result<()> {
        let blob = self.line()?;
        let digits = str::from_utf8(&self.objects.kept[blob.kept..]).unwrap_or_default();
        match (digits, digits.trim_end_matches('L').parse()) {
            ("00" | "01", Ok(number)) => self.push(Value::Bool(number == 1)),
            (_, Ok(number)) => self.push(Value::Int(number)),
            _ => self.push_node(Node::Text(blob)),
        }
    }

    #[inline]
    fn push(&mut self, value: Value) -> Result<()> {
        self.stack.grow(1).map(|stack| stack.push(value))
    }

    fn add(&mut self, node: Node) -> Result<usize> {
        self.objects.nodes.grow(1)?.push(node);
        Ok(self.objects.nodes.len() - 1)
    }

    fn push_node(&mut self, node: Node) -> Result<()> {
        let at = self.add(node)?;
        self.push(Value::Node(at))
    }

    /// Where the stack's last `count` values start, none of which may lie under a mark.
    #[inline]
    fn last(&self, count: usize) -> Result<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let start = self
            .stack
            .len()
            .checked_sub(count)
            .filter(|&start| start >= floor);
        start.ok_or_else(|| self.damaged("it takes more values than it has made"))
    }

    /// Where the values since the last mark start. The mark goes.
    fn marked(&mut self) -> Result<usize> {
        self.marks
            .pop()
            .ok_or_else(|| self.damaged("a mark is missing"))
    }

    fn top(&self) -> Result<Value> {
        self.last(1).map(|at| self.stack[at])
    }

    fn pop(&mut self) -> Result<Value> {
        self.top().inspect(|_| _ = self.stack.pop())
    }

    /// Takes the values from `start` on, as a tuple.
    fn tuple(&mut self, start: usize) -> Result<Value> {
        let (items, len) = (&mut self.objects.items, self.stack.len() - start);
        let range = items.len()..items.len() + len;
        items.grow(len)?.extend(self.stack.drain(start..));
        self.add(Node::Tuple(range)).map(Value::Node)
    }

    fn push_object(&mut self, object: Object) -> Result<()> {
        self.push_node(Node::Object(object.into()))
    }

    fn call(&mut self, class: Value, arguments: Value) -> Result<()> {
        if class == Value::None || self.objects.tuple(arguments).is_none() {
            return Err(self.damaged("a call has no class, or no tuple of arguments"));
        }
        self.push_object(Object {
            class,
            arguments,
            ..Object::default()
        })
    }

    /// Takes the values from `start` on, and has `change` put them in the object under them.
    fn fill(
        &mut self,
        start: usize,
        change: fn(&mut Object, &[Value]) -> Result<bool>,
    ) -> Result<()> {
        let target = start.checked_sub(1).map(|under| self.stack[under]);
        let changed = match target {
            Some(Value::Node(at)) => match &mut self.objects.nodes[at] {
                Node::Object(object) => change(object, &self.stack[start..])?,
                _ => false,
            },
            _ => false,
        };
        self.stack.truncate(start);
        changed
            .then_some(())
            .ok_or_else(|| self.damaged("values are added to what cannot take them"))
    }

    /// Makes a list or a dict of the values since the mark.
    fn collect(&mut self, is_dict: bool) -> Result<()> {
        let start = self.marked()?;
        let mut object = Object {
            is_dict,
            ..Object::default()
        };
        if ![append, set_items][usize::from(is_dict)](&mut object, &self.stack[start..])? {
            return Err(self.damaged("a key has no value"));
        }
        self.stack.truncate(start);
        self.push_object(object)
    }

    fn remember(&mut self, key: usize) -> Result<()> {
        // Writers count up from 0 or 1.
        if key > self.objects.instructions {
            return Err(self.damaged("its memo skips ahead"));
        }
        if let Some(more @ 1..) = (key + 1).checked_sub(self.memo.len()) {
            self.memo.grow(more)?.resize(key + 1, None);
        }
        self.memo[key] = Some(self.top()?);
        Ok(())
    }

    fn recall(&mut self, key: usize) -> Result<()> {
        match self.memo.get(key) {
            Some(&Some(value)) => self.push(value),
            _ => Err(self.damaged("it refers to something that it has not made")),
        }
    }

    /// The names are those of Python's `pickletools`.
    #[inline]
    fn step(&mut self, code: u8) -> Result<()> {
        match code {
            // PROTO, FRAME and READONLY_BUFFER
            0x80 => match self.array()? {
                [..=5] => Ok(()),
                [protocol] => bail!(
                    Unsupported,
                    "its pickle's protocol is {protocol}; the last known is 5"
                ),
            },
            0x95 => self.array::<8>().map(drop),
            0x98 => Ok(()),
            // NONE, NEWTRUE, NEWFALSE, and the numbers
            b'N' => self.push(Value::None),
            0x88 | 0x89 => self.push(Value::Bool(code == 0x88)),
            b'K' => self
                .number::<1>()
                .and_then(|int| self.push(Value::Int(int as i64))),
            b'M' => self
                .number::<2>()
                .and_then(|int| self.push(Value::Int(int as i64))),
            b'J' => self
                .number::<4>()
                .and_then(|int| self.push(Value::Int((int as i32).into()))),
            0x8a => self.long::<1>(),
            0x8b => self.long::<4>(),
            b'I' | b'L' => self.digits(),
            b'G' => self
                .array()
                .and_then(|bytes| self.push(Value::Float(f64::from_be_bytes(bytes)))),
            // The forms of BINSTRING, BINUNICODE, BINBYTES and BYTEARRAY8
            b'U' | 0x8c => self.counted::<1>(Node::Text),
            b'T' | b'X' => self.counted::<4>(Node::Text),
            0x8d => self.counted::<8>(Node::Text),
            b'C' => self.counted::<1>(Node::Bytes),
            b'B' => self.counted::<4>(Node::Bytes),
            0x8e | 0x96 => self.counted::<8>(Node::Bytes),
            // MARK, POP_MARK, POP and DUP
            b'(' => self.marks.grow(1).map(|marks| marks.push(self.stack.len())),
            b'0' if self.last(1).is_ok() => self.pop().map(drop),
            b'0' | b'1' => self.marked().map(|start| self.stack.truncate(start)),
            b'2' => self.push(self.top()?),
            // The forms of PUT and GET
            b'q' => self.number::<1>().and_then(|key| self.remember(key)),
            b'r' => self.number::<4>().and_then(|key| self.remember(key)),
            0x94 => self.remember(self.memo.len()),
            b'h' => self.number::<1>().and_then(|key| self.recall(key)),
            b'j' => self.number::<4>().and_then(|key| self.recall(key)),
            // The forms of TUPLE
            b')' | b't' | 0x85..=0x87 => {
                let start = match code {
                    b')' => self.stack.len(),
                    b't' => self.marked()?,
                    _ => self.last(usize::from(code - 0x84))?,
                };
                self.tuple(start).and_then(|tuple| self.push(tuple))
            }
            // EMPTY_LIST, EMPTY_SET and EMPTY_DICT, then LIST, FROZENSET and DICT
            b']' | 0x8f | b'}' => self.push_object(Object {
                is_dict: code == b'}',
                ..Object::default()
            }),
            b'l' | 0x91 | b'd' => self.collect(code == b'd'),
            // APPEND, APPENDS, ADDITEMS, SETITEM, SETITEMS and BUILD
            b'a' => self.fill(self.last(2)? + 1, append),
            b'e' | 0x90 => self.marked().and_then(|start| self.fill(start, append)),
            b's' => self.fill(self.last(3)? + 1, set_items),
            b'u' => self.marked().and_then(|start| self.fill(start, set_items)),
            b'b' => self.fill(self.last(2)? + 1, build),
            // GLOBAL and INST
            b'c' | b'i' => {
                let [module, name] = [self.line()?, self.line()?].map(Node::Text);
                let names = [self.add(module)?, self.add(name)?];
                let global = Value::Node(self.add(Node::Global(names))?);
                match code {
                    b'c' => self.push(global),
                    _ => self
                        .marked()
                        .and_then(|start| self.tuple(start))
                        .and_then(|arguments| self.call(global, arguments)),
                }
            }
            // STACK_GLOBAL
            0x93 => match [self.pop()?, self.pop()?] {
                [Value::Node(name), Value::Node(module)] => {
                    self.push_node(Node::Global([module, name]))
                }
                _ => Err(self.damaged("a class has no name")),
            },
            // REDUCE and NEWOBJ
            b'R' | 0x81 => {
                let (arguments, class) = (self.pop()?, self.pop()?);
                self.call(class, arguments)
            }
            // OBJ, and NEWOBJ_EX, whose two arguments here are its tuple and its keywords
            b'o' | 0x92 => {
                let start = if code == b'o' {
                    self.marked()?
                } else {
                    self.last(3)?
                };
                let arguments = self.tuple(self.stack.len().min(start + 1))?;
                self.pop().and_then(|class| self.call(class, arguments))
            }
            // BINPERSID
            b'Q' => self
                .pop()
                .and_then(|id| self.push_node(Node::Persistent(id))),
            b'F' | b'P' | b'S' | b'V' | b'g' | b'p' => bail!(
                Unsupported,
                "its pickle has protocol 0, which PyTorch cannot load a tensor from either"
            ),
            0x82..=0x84 | 0x97 => bail!(
                Unsupported,
                "its pickle refers to a registry or a buffer that is not in the file"
            ),
            _ => Err(self.damaged("an instruction is unknown")),
        }
    }
}

fn append(object: &mut Object, values: &[Value]) -> Result<bool> {
    object.items.grow(values.len())?.extend(values);
    Ok(!object.is_dict)
}

fn set_items(object: &mut Object, values: &[Value]) -> Result<bool> {
    let (pairs, odd) = values.as_chunks();
    object.pairs.grow(pairs.len())?.extend(pairs);
    Ok(odd.is_empty() && (object.is_dict || object.class != Value::None))
}

fn build(object: &mut Object, values: &[Value]) -> Result<bool> {
    let earlier = std::mem::replace(&mut object.state, values[0]);
    Ok(earlier == Value::None && object.class != Value::None)
}
