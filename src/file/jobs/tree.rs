//! Trees: carrying one's skeleton to a copy, printing it, and comparing two.
//!
//! A skeleton names every tensor of its tree, so it goes only where all of them go, as they are named.

use std::{
    collections::HashMap,
    fmt::{self, Display},
};

use super::{
    filter::Filter,
    finding::{Finding, Side, Subject},
    text,
};
use crate::{Bundle, MemberInfo, Result, Tree, file::member::Member, tensor::bundle::SKELETON};

/// The most differences that get a row of their own.
const MOST_ROWS: usize = 20;

/// The characters of a key or a value that such a row shows.
const LONGEST: usize = 100;

/// Whether these names are all of a tree's, and its skeleton was not given up.
pub fn is_whole(input: &Bundle, filter: &Filter, names: &[&str]) -> bool {
    input.is_tree() && !filter.gives_up(SKELETON) && input.names().eq(names.iter().copied())
}

/// Says that a copy is no longer a tree.
pub fn left_out(cause: &str) -> Finding {
    let text = format!("{cause}, so the tree's structure and plain values were left out");
    Finding::new(Subject::Tree, "", text)
}

/// A tree in which the skeleton stands in for each tensor, so that none is read.
pub fn outline(bundle: &Bundle) -> Result<Tree> {
    let (skeleton, info) = (bundle.get(SKELETON)?, bundle.describe(SKELETON)?);
    let members = (bundle.names().chain([SKELETON])).map(|name| (name.into(), Ok(info.clone())));
    let fetch = Box::new(move |_, _: &MemberInfo| skeleton.share());
    Bundle::new(members, "{}".into(), fetch)?.unpack()
}

fn outline_of_file(side: Side<'_>) -> Result<Tree> {
    Member::named(side.bundle, SKELETON)?.verify()?;
    outline(side.bundle).map_err(|error| error.context(side))
}

/// Prints a node on one line, much as Python would.
pub struct Shown<'a>(pub &'a Tree);

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |at| if at == 0 { "" } else { ", " };
        let (items, open, close) = match self.0 {
            Tree::Null => return f.write_str("null"),
            Tree::Bool(value) => return write!(f, "{value}"),
            Tree::Int(value) => return write!(f, "{value}"),
            Tree::Float(value) => return write!(f, "{value:?}"),
            Tree::String(value) => return write!(f, "{value:?}"),
            Tree::Tensor(_) => return f.write_str("tensor"),
            Tree::List(items) => (items, "[", "]"),
            Tree::Tuple(items) => (items, "(", ")"),
            Tree::Dict(pairs) => {
                f.write_str("{")?;
                for (at, (key, value)) in pairs.iter().enumerate() {
                    write!(f, "{}{}: {}", comma(at), Shown(key), Shown(value))?;
                }
                return f.write_str("}");
            }
        };
        f.write_str(open)?;
        for (at, item) in items.iter().enumerate() {
            write!(f, "{}{}", comma(at), Shown(item))?;
        }
        f.write_str(close)
    }
}

fn cut(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(LONGEST) {
        text.replace_range(end.., "...");
    }
    text
}

/// What a node is, apart from its children.
fn label(node: &Tree) -> String {
    match node {
        Tree::Dict(_) => "a dict".into(),
        Tree::List(_) => "a list".into(),
        Tree::Tuple(_) => "a tuple".into(),
        Tree::Tensor(_) => "a tensor".into(),
        plain => Shown(plain).to_string(),
    }
}

/// Each child, with its key or position as text.
fn children(node: &Tree) -> Vec<(String, &Tree)> {
    match node {
        Tree::Dict(pairs) => Vec::from_iter(pairs.iter().map(|(key, value)| (label(key), value))),
        Tree::List(items) | Tree::Tuple(items) => {
            (0u64..).map(|at| at.to_string()).zip(items).collect()
        }
        _ => Vec::new(),
    }
}

struct Differences<'a> {
    sides: [Side<'a>; 2],
    rows: Vec<Finding>,
    count: usize,
}

impl Differences<'_> {
    fn add(&mut self, path: &str, finding: String) {
        self.count += 1;
        if self.count <= MOST_ROWS {
            self.rows.push(Finding::new(Subject::Tree, path, finding));
        }
    }

    fn only_in(&mut self, path: &str, side: usize) {
        self.add(path, format!("only in {}", self.sides[side]));
    }

    fn walk(&mut self, path: &str, left: &Tree, right: &Tree) {
        let (x, y) = (label(left), label(right));
        if x != y {
            return self.add(path, format!("{} vs {}", cut(x), cut(y)));
        }
        let below = |key: String| format!("{path}[{}]", cut(key));
        let mut unpaired: HashMap<_, _> = children(right).into_iter().collect();
        for (key, child) in children(left) {
            match unpaired.remove(&key) {
                Some(other) => self.walk(&below(key), child, other),
                None => self.only_in(&below(key), 0),
            }
        }
        for (key, _) in children(right) {
            if unpaired.contains_key(&key) {
                self.only_in(&below(key), 1);
            }
        }
    }
}

/// A row for each place where the structure or a plain value differs. A dict's order does not count.
pub fn compare(a: Side<'_>, b: Side<'_>) -> Result<Vec<Finding>> {
    let mut found = Differences {
        sides: [a, b],
        rows: Vec::new(),
        count: 0,
    };
    match (a.bundle.is_tree(), b.bundle.is_tree()) {
        (true, true) => found.walk("tree", &outline_of_file(a)?, &outline_of_file(b)?),
        (false, false) => {}
        (_, second) => found.only_in("tree", second.into()),
    }
    if let Some(more @ 1..) = found.count.checked_sub(MOST_ROWS) {
        let more = text::counted(more as u64, "more difference");
        found.rows.push(Finding::new(Subject::Tree, "tree", more));
    }
    Ok(found.rows)
}
