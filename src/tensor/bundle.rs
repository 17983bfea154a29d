//! Named tensors, from a file or a store, each fetched when it is asked for.

use std::{collections::HashMap, ffi::CStr, fmt};

use super::{dtype::DType, handle::Tensor};
use crate::error::{Result, bail};

/// What is known about a bundle's member without reading its data.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberInfo {
    /// The element type.
    pub dtype: DType,
    /// The extent of each axis.
    pub shape: Vec<i64>,
    /// The strides that the tensor will have, in elements.
    pub strides: Vec<i64>,
}

/// Makes the tensor of the member at a position. It is not called for a member that has an error.
pub(crate) type Fetch = Box<dyn Fn(usize, &MemberInfo) -> Result<Tensor> + Send + Sync>;

struct Member {
    /// Ends with a NUL, so that C can borrow it.
    name: String,
    /// An error here stops this member alone.
    info: Result<MemberInfo>,
}

/// Named tensors in a fixed order. The tensors that it gives outlive it.
pub struct Bundle {
    members: Vec<Member>,
    positions: HashMap<Box<str>, usize>,
    /// Ends with a NUL, so that C can borrow it.
    metadata: String,
    fetch: Fetch,
}

fn without_nul(text: &str) -> &str {
    &text[..text.len() - 1]
}

fn c_text(text: &str) -> &CStr {
    CStr::from_bytes_until_nul(text.as_bytes()).unwrap_or_default()
}

impl Bundle {
    /// A bundle of members with distinct names. `metadata` is the text of a JSON object.
    pub(crate) fn new(
        named: impl IntoIterator<Item = (String, Result<MemberInfo>)>,
        mut metadata: String,
        fetch: Fetch,
    ) -> Result<Self> {
        metadata.push('\0');
        let (mut members, mut positions) = (Vec::new(), HashMap::new());
        for (position, (mut name, info)) in named.into_iter().enumerate() {
            if positions.insert(name.as_str().into(), position).is_some() {
                bail!(Invalid, "two members are named {name:?}");
            }
            name.push('\0');
            members.push(Member { name, info });
        }
        Ok(Self {
            members,
            positions,
            metadata,
            fetch,
        })
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The members' names, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.members.iter().map(|member| without_nul(&member.name))
    }

    /// Whether a member has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.positions.contains_key(name)
    }

    /// A member's position and description.
    pub(crate) fn member(&self, name: &str) -> Result<(usize, &MemberInfo)> {
        let Some(&position) = self.positions.get(name) else {
            bail!(NotFound, "no member is named {name:?}");
        };
        let info = self.members[position].info.as_ref();
        Ok((position, info.map_err(Clone::clone)?))
    }

    /// A member's dtype and layout. No data is read.
    pub fn describe(&self, name: &str) -> Result<&MemberInfo> {
        Ok(self.member(name)?.1)
    }

    /// A member's tensor: a view where it can be, and otherwise a copy, as its origin says.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        let (position, info) = self.member(name)?;
        (self.fetch)(position, info)
    }

    /// The metadata, as the text of a JSON object.
    pub fn metadata(&self) -> &str {
        without_nul(&self.metadata)
    }

    pub(crate) fn c_name(&self, position: usize) -> Option<&CStr> {
        Some(c_text(&self.members.get(position)?.name))
    }

    pub(crate) fn c_metadata(&self) -> &CStr {
        c_text(&self.metadata)
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let infos = self.members.iter().map(|member| &member.info);
        f.debug_map().entries(self.names().zip(infos)).finish()
    }
}
