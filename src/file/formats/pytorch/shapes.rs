//! What each object of a pickle amounts to: a tensor, another value, or fields.
//!
//! Only the functions that rebuild tensors, arrays and the standard containers are known by name. Any
//! other object is what its pickle put in it.

use std::collections::HashMap;

use super::{
    arrays::{self, Array, Bytes},
    objects::{Object, Objects, Value},
};
use crate::{
    error::Result,
    heap::{self, Grow},
};

pub(super) enum Key {
    Value(Value),
    /// The name of a part that has none in the file.
    Ours(&'static str),
}

pub(super) enum Shape<'a> {
    /// The arguments of a `_rebuild` function, and those among them that give a dtype and flags.
    Tensor(&'a [Value], Option<Value>, Option<Value>),
    /// As a tensor, with fields that say how its integers are scaled.
    Quantised(&'a [Value], Vec<(Key, Value)>),
    Array(Array),
    Bytes(Bytes),
    /// It only wraps another value.
    Same(Value),
    Text(String),
    List(&'a [Value]),
    Tuple(&'a [Value]),
    Fields(Vec<(Key, Value)>),
    /// Those of a list that also has fields, and its items.
    FieldsAndItems(Vec<(Key, Value)>, &'a [Value]),
    /// Why it has no place in a tree.
    Absent(&'static str),
}

pub(super) struct Shaped<'a> {
    pub shape: Shape<'a>,
    /// The class that a tree does not show, if that is worth recording.
    pub class: Value,
    /// What was set on a tensor or a dict, besides its contents.
    pub attributes: Value,
}

fn named(names: &[&'static str], values: &[Value]) -> Vec<(Key, Value)> {
    let pairs = names.iter().zip(values);
    pairs
        .map(|(name, &value)| (Key::Ours(name), value))
        .collect()
}

fn keyed(pairs: &[[Value; 2]]) -> impl Iterator<Item = (Key, Value)> {
    pairs.iter().map(|&[key, value]| (Key::Value(key), value))
}

impl Objects {
    /// The pairs of a dict or an `OrderedDict`.
    pub fn dict(&self, value: Value) -> Result<Option<Vec<(Key, Value)>>> {
        let Some(object) = self.object(value) else {
            return Ok(None);
        };
        let mut pairs = heap::collect(keyed(&object.pairs))?;
        match self.call(value) {
            _ if object.is_dict => {}
            Some((("collections", "OrderedDict" | "defaultdict"), [])) => {}
            Some((("collections", "defaultdict"), [_factory])) => {}
            // Python 2 gives it a list of its pairs.
            Some((("collections", "OrderedDict"), &[listed])) => {
                let Some(listed) = self.sequence(listed) else {
                    return Ok(None);
                };
                for &pair in listed {
                    let Some(&[key, value]) = self.sequence(pair) else {
                        return Ok(None);
                    };
                    pairs.grow(1)?.push((Key::Value(key), value));
                }
            }
            _ => return Ok(None),
        }
        Ok(Some(pairs).filter(|_| object.items.is_empty()))
    }

    /// The attributes in an object's state, if that has the usual form: a dict, or that and a second
    /// for its slots.
    pub fn attributes(&self, state: Value) -> Result<Option<Vec<(Key, Value)>>> {
        let parts = match self.tuple(state) {
            Some(&[dict, slots]) => [dict, slots],
            _ => [state, Value::None],
        };
        let mut all = Vec::new();
        for part in parts.into_iter().filter(|&part| part != Value::None) {
            let Some(pairs) = self.dict(part)? else {
                return Ok(None);
            };
            all.grow(pairs.len())?.extend(pairs);
        }
        Ok(Some(all))
    }

    fn name_of(&self, key: &Key) -> Option<&str> {
        match *key {
            Key::Value(key) => self.word(key),
            Key::Ours(name) => Some(name),
        }
    }

    /// An `nn.Module` keeps three kinds of attribute in dicts of their own. Taken out of those, its
    /// tensors have the names of its `state_dict()`.
    fn hoisted(&self, fields: Vec<(Key, Value)>) -> Result<Vec<(Key, Value)>> {
        const KINDS: [&str; 3] = ["_parameters", "_buffers", "_modules"];
        let position = |kind| {
            fields
                .iter()
                .position(|(key, _)| self.name_of(key) == Some(kind))
        };
        let places = KINDS.map(position);
        if places.contains(&None) {
            return Ok(fields);
        }
        let mut all = Vec::new();
        for (at, (key, value)) in fields.into_iter().enumerate() {
            match places
                .contains(&Some(at))
                .then(|| self.dict(value))
                .transpose()?
                .flatten()
            {
                Some(inner) => all.grow(inner.len())?.extend(inner),
                None => all.grow(1)?.push((key, value)),
            }
        }
        Ok(all)
    }

    /// An object of a class that is not known.
    fn unknown<'a>(&'a self, object: &'a Object, arguments: Value) -> Result<Shape<'a>> {
        let Object {
            state,
            items,
            pairs,
            ..
        } = object;
        let given = self.tuple(arguments).unwrap_or_default();
        match (state, &items[..], &pairs[..], given) {
            (Value::None, [], [], [_, ..]) => return Ok(Shape::Tuple(given)),
            (Value::None, [_, ..], [], []) => return Ok(Shape::List(items)),
            _ => {}
        }
        let mut fields = heap::collect(keyed(pairs))?;
        // Dicts whose keys are attributes too, such as EasyDict, save each pair twice.
        let mut taken = HashMap::new();
        let names = pairs
            .iter()
            .filter_map(|&[key, value]| Some((self.word(key)?, value)));
        taken.grow(pairs.len())?.extend(names);
        let held = |(key, _): &(Key, Value)| taken.get(self.name_of(key)?).copied();
        match self.attributes(*state)? {
            Some(mut own)
                if own
                    .iter()
                    .all(|pair| held(pair).is_none_or(|value| value == pair.1)) =>
            {
                own.retain(|pair| held(pair).is_none());
                let own = self.hoisted(own)?;
                fields.grow(own.len())?.extend(own);
            }
            _ => fields.grow(1)?.push((Key::Ours("__state__"), *state)),
        }
        if !given.is_empty() {
            fields.grow(1)?.push((Key::Ours("__args__"), arguments));
        }
        Ok(match items.is_empty() {
            true => Shape::Fields(fields),
            false => Shape::FieldsAndItems(fields, items),
        })
    }

    /// What one of the functions in `torch._utils` would have made.
    fn rebuilt<'a>(&'a self, name: &str, arguments: &'a [Value]) -> Option<Shape<'a>> {
        let argument = |at: usize| arguments.get(at).copied();
        Some(match name.strip_prefix("_rebuild_")? {
            "tensor" | "tensor_v2" => Shape::Tensor(arguments, None, argument(6)),
            "tensor_v3" => Shape::Tensor(arguments, Some(argument(6)?), argument(7)),
            "parameter"
            | "parameter_with_state"
            | "xla_tensor"
            | "device_tensor_from_numpy"
            | "device_tensor_from_cpu_tensor" => Shape::Same(argument(0)?),
            "meta_tensor_no_storage" => {
                Shape::Absent("it is a tensor on the meta device, which has no data")
            }
            "qtensor" => {
                let scaling = self.tuple(argument(4)?)?;
                Shape::Quantised(
                    arguments,
                    named(&["qscheme", "scale", "zero_point", "axis"], scaling),
                )
            }
            "sparse_tensor" => {
                let (layout, parts) = (argument(0)?, self.tuple(argument(1)?)?);
                let names: &[_] = match self.word(*self.call(layout)?.1.first()?)? {
                    "torch.sparse_coo" => &["indices", "values", "size", "is_coalesced"],
                    "torch.sparse_csr" | "torch.sparse_bsr" => {
                        &["crow_indices", "col_indices", "values", "size"]
                    }
                    "torch.sparse_csc" | "torch.sparse_bsc" => {
                        &["ccol_indices", "row_indices", "values", "size"]
                    }
                    _ => return None,
                };
                let mut fields = named(names, parts);
                fields.push((Key::Ours("layout"), layout));
                Shape::Fields(fields)
            }
            "nested_tensor" => {
                Shape::Fields(named(&["values", "sizes", "strides", "offsets"], arguments))
            }
            _ => return None,
        })
    }

    /// What a call of a known function or class would have made.
    fn known<'a>(
        &'a self,
        value: Value,
        callee: (&str, &str),
        arguments: &'a [Value],
    ) -> Option<Shape<'a>> {
        Some(match (callee, arguments) {
            (("torch._utils", name), _) => return self.rebuilt(name, arguments),
            (("torch.nn.parameter", "Parameter"), &[inner, ..])
            | (
                ("torch", "Size")
                | ("torch.serialization", "_get_layout")
                | ("collections", "Counter"),
                &[inner],
            )
            | (("__builtin__" | "builtins", "set" | "frozenset"), &[inner])
            | (("torch.jit._pickle", _), &[inner, ..]) => Shape::Same(inner),
            (("torch", "device"), &[kind]) => Shape::Same(kind),
            (("torch", "device"), &[kind, Value::Int(index)]) => {
                Shape::Text(format!("{}:{index}", self.word(kind)?))
            }
            (("numpy", "dtype"), _) => Shape::Text(arrays::code(self, value)?.0.into()),
            _ => match Array::of(self, value) {
                Some(array) => match array.of_objects(self) {
                    Some(shape) => Shape::Fields(named(&["shape", "items"], &[shape, array.data])),
                    None => Shape::Array(array),
                },
                None => Shape::Bytes(Bytes::of(self, value)?),
            },
        })
    }

    /// `value` is the node of `object`.
    pub fn shaped<'a>(&'a self, value: Value, object: &'a Object) -> Result<Shaped<'a>> {
        let plain = |shape, attributes| Shaped {
            shape,
            class: Value::None,
            attributes,
        };
        let of_class = |shape, class| Shaped {
            shape,
            class,
            attributes: Value::None,
        };
        if let Some(pairs) = self.dict(value)? {
            return Ok(plain(Shape::Fields(pairs), object.state));
        }
        if object.class == Value::None {
            return Ok(plain(Shape::List(&object.items), Value::None));
        }
        let (mut class, mut arguments) = (object.class, object.arguments);
        let (mut call, mut attributes) = (self.call(value), Value::None);
        match call {
            // A subclass of a tensor, or one that has attributes.
            Some((
                ("torch._tensor" | "torch.tensor", "_rebuild_from_type" | "_rebuild_from_type_v2"),
                &[inner, subclass, given, state],
            )) => {
                (call, attributes) = (self.global(inner).zip(self.tuple(given)), state);
                // Such a one has no elements but those of the tensors in its attributes.
                if let Some(((_, "_rebuild_wrapper_subclass"), _)) = call
                    && let Some(fields) = self.attributes(state)?
                {
                    return Ok(of_class(Shape::Fields(fields), subclass));
                }
            }
            Some((("torch._utils", "_rebuild_parameter_with_state"), &[.., state])) => {
                attributes = state
            }
            // How protocol 1 makes an instance.
            Some((("copy_reg" | "copyreg", "_reconstructor"), &[made, _base, Value::None])) => {
                (class, arguments) = (made, Value::None);
            }
            _ => {}
        }
        let is_filled = !object.items.is_empty() || !object.pairs.is_empty();
        let known = call
            .filter(|_| !is_filled)
            .and_then(|(callee, given)| self.known(value, callee, given));
        Ok(match known {
            Some(shape @ (Shape::Fields(_) | Shape::Quantised(..))) => Shaped {
                shape,
                class,
                attributes,
            },
            Some(shape) => plain(shape, attributes),
            None => of_class(self.unknown(object, arguments)?, class),
        })
    }
}
