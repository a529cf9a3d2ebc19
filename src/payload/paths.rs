//! The requested paths of a payload, as a tree of keys.

use std::ops::{Range, RangeInclusive};

use hashbrown::HashTable;
use smol_str::SmolStr;

use super::Scalar;
use crate::util::HashMap;
use crate::util::text::{are_equal, hash_name};

/// A path's index within its [`Paths`].
pub(crate) type PathId = usize;

/// The index of a value that is [expected](Paths::expect) at a path.
pub(crate) type ValueId = usize;

/// Up to this many children, a linear search is faster than a hash lookup.
const MAX_LINEAR_SEARCH: usize = 6;
/// The depth limit of the tree, which no payload reaches. The rest of a longer path is one key.
const MAX_KEYS: usize = 128;
/// More than the relative change that restoring an `f32`'s decimal value makes.
const F32_TOLERANCE: f64 = 1e-6;

/// Path `p` fills cell `2p` of a [`Fields`](super::Fields) when the payload has it as one key, and
/// cell `2p + 1` when it is reached through its dots. The first takes precedence.
#[derive(Clone, Default)]
pub(crate) struct Paths {
    pub(super) root: PathNode,
    path_count: usize,
    value_count: usize,
}

#[derive(Clone, Default)]
pub(super) struct PathNode {
    pub children: Vec<(Box<str>, PathNode)>,
    /// A Bloom filter of the children's keys, which rejects most other keys in one instruction.
    key_bits: u64,
    /// The index of each child, once there are too many to search.
    child_indices: Option<Box<HashMap<Box<str>, usize>>>,
    /// The cell of the path that ends here.
    pub cell: Option<usize>,
    /// Whether the value here is stored, and not only compared with `index`.
    pub is_stored: bool,
    index: Option<Box<ValueIndex>>,
    /// What is requested of each member of a list here.
    pub members: Option<Box<Paths>>,
    /// The cells at and below this node that a list here turns into lists: all but those that a
    /// list index leads to from here.
    pub cells_within: Vec<usize>,
    /// For each child whose key is a list index, that and its index in `children`, sorted.
    pub elements: Vec<(usize, usize)>,
    /// The number of keys that lead here.
    pub depth: u8,
    /// Whether the last of those keys is a list index.
    pub is_element: bool,
    /// Whether a path continues from here.
    pub is_interior: bool,
}

/// What the value at one path is compared with while the payload is read.
#[derive(Clone)]
struct ValueIndex {
    strings: HashTable<(SmolStr, ValueId)>,
    others: HashMap<Scalar, ValueId>,
    /// The numbers that pass no limit. Both ends are exclusive.
    failing_numbers: Range<f64>,
}

impl Default for ValueIndex {
    fn default() -> Self {
        let failing_numbers = f64::NEG_INFINITY..f64::INFINITY;
        Self { strings: HashTable::new(), others: HashMap::default(), failing_numbers }
    }
}

impl PathNode {
    /// Returns the id of `value`, if it is expected here.
    #[inline(always)]
    pub fn find_value(&self, value: Scalar<&str>) -> Option<ValueId> {
        let index = self.index.as_ref()?;
        let Scalar::String(text) = value else { return index.others.get(&value).copied() };
        index.strings.find(hash_name(text), |(other, _)| are_equal(other, text)).map(|(_, id)| *id)
    }

    #[inline(always)]
    pub fn may_pass_limit(&self, number: f64) -> bool {
        self.index.as_ref().is_some_and(|index| !index.fails_every_limit(number))
    }

    /// Returns `true` if capturing `number` here would have no effect.
    #[inline(always)]
    pub fn ignores(&self, number: f64) -> bool {
        let is_unindexed =
            |index: &ValueIndex| index.others.is_empty() && index.fails_every_limit(number);
        !self.is_stored && self.index.as_deref().is_none_or(is_unindexed)
    }

    #[inline(always)]
    pub fn get_child(&self, key: &str) -> Option<&Self> {
        self.find_child_index(key).map(|index| &self.children[index].1)
    }

    #[inline(always)]
    pub fn find_child_index(&self, key: &str) -> Option<usize> {
        if self.key_bits & get_key_bit(key) == 0 {
            return None;
        }
        if let Some(indices) = &self.child_indices {
            return find_index(indices, key);
        }
        // `position` is not inlined far enough for `key` to be compared as a constant.
        for (index, (name, _)) in self.children.iter().enumerate() {
            if key == &**name {
                return Some(index);
            }
        }
        None
    }

    /// Returns the children for the list indices in `range`.
    pub fn list_elements(&self, range: RangeInclusive<usize>) -> impl Iterator<Item = &Self> {
        let rest = &self.elements[self.elements.partition_point(|(i, _)| i < range.start())..];
        let elements = rest.iter().take_while(move |(list_index, _)| list_index <= range.end());
        elements.map(|(_, child)| &self.children[*child].1)
    }

    fn get_or_insert_child(&mut self, key: &str) -> &mut Self {
        let index = self.find_child_index(key).unwrap_or(self.children.len());
        if index == self.children.len() {
            // Most nodes have one child, and a `Vec` would start with a capacity of four.
            self.children.reserve_exact(usize::from(index == 0));
            let list_index = parse_list_index(key);
            let (depth, is_element) = (self.depth + 1, list_index.is_some());
            self.children.push((key.into(), Self { depth, is_element, ..Self::default() }));
            if let Some(element) = list_index.map(|list_index| (list_index, index)) {
                self.elements.insert(self.elements.partition_point(|e| *e < element), element);
            }
            self.key_bits |= get_key_bit(key);
            if index >= MAX_LINEAR_SEARCH {
                let indices = self.child_indices.get_or_insert_default();
                let unlisted = self.children.iter().zip(0..).skip(indices.len());
                indices.extend(unlisted.map(|((name, _), index)| (name.clone(), index)));
            }
        }
        &mut self.children[index].1
    }
}

impl ValueIndex {
    #[inline(always)]
    fn fails_every_limit(&self, number: f64) -> bool {
        self.failing_numbers.start < number && number < self.failing_numbers.end
    }
}

/// Returns the list index that the path segment `key` stands for, if it consists of digits.
pub(crate) fn parse_list_index(key: &str) -> Option<usize> {
    let is_index = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_digit());
    is_index.then(|| key.parse().unwrap_or(usize::MAX))
}

/// Returns one of 64 bits, chosen by a hash that is a constant for a struct's field.
#[inline(always)]
fn get_key_bit(key: &str) -> u64 {
    let to_number = |byte: Option<&u8>| byte.map_or(0, |byte| usize::from(*byte));
    let key = key.as_bytes();
    1 << (key.len().wrapping_add(3 * to_number(key.first()) + 7 * to_number(key.last())) % 64)
}

/// Out of line, because its caller is compiled into every field of every event type.
#[inline(never)]
fn find_index(indices: &HashMap<Box<str>, usize>, key: &str) -> Option<usize> {
    indices.get(key).copied()
}

impl Paths {
    /// Among the paths of a list's members, the member itself.
    pub(super) const MEMBER: PathId = 0;

    #[inline]
    pub fn len(&self) -> usize {
        self.path_count
    }

    /// Requests the value at `path`.
    pub fn add(&mut self, path: &str) -> PathId {
        self.update_nodes(path, |node| node.is_stored = true)
    }

    /// Requests an [`IndexHit`](super::IndexHit) when the field at `path` equals `value`. That is
    /// tested while the payload is read, so the field need not be stored.
    pub fn expect(&mut self, path: &str, value: &Scalar) -> ValueId {
        if let Some(id) = self.get_value_id(path, value) {
            return id;
        }
        let id = self.value_count;
        self.value_count += 1;
        self.update_index(path, |index| match value {
            Scalar::String(text) => {
                let hash_entry = |(text, _): &(SmolStr, ValueId)| hash_name(text);
                index.strings.insert_unique(hash_name(text), (text.clone(), id), hash_entry);
            }
            other => _ = index.others.insert(other.clone(), id),
        });
        id
    }

    /// As [`expect`](Self::expect), for a number that may be at most, or at least, `limit`.
    pub fn add_limit(&mut self, path: &str, limit: f64, is_upper: bool) -> PathId {
        let tolerance = limit.abs() * F32_TOLERANCE;
        self.update_index(path, |ValueIndex { failing_numbers: failing, .. }| match is_upper {
            true => failing.start = failing.start.max(limit + tolerance),
            false => failing.end = failing.end.min(limit - tolerance),
        })
    }

    /// Requests the length of the list at `path`, and lets `add` request paths in each of its objects.
    pub fn add_members<T>(&mut self, path: &str, add: impl FnOnce(&mut Self) -> T) -> T {
        let earlier = self.root.get_child(path).and_then(|node| node.members.clone());
        let mut members = earlier.unwrap_or_else(|| {
            // The member itself is path 0, which distinguishes an object from anything else.
            let root =
                PathNode { cell: Some(2 * Self::MEMBER), is_stored: true, ..PathNode::default() };
            Box::new(Self { root, path_count: 1, value_count: 0 })
        });
        let added = add(&mut members);
        self.update_nodes(path, |node| {
            (node.is_stored, node.members) = (true, Some(members.clone()))
        });
        added
    }

    pub fn get_id(&self, path: &str) -> Option<PathId> {
        Some(self.root.get_child(path)?.cell? / 2)
    }

    /// Returns the text of the path `id`, in linear time.
    pub fn find_path(&self, id: PathId) -> Option<&str> {
        let mut children = self.root.children.iter();
        children.find(|(_, node)| node.cell == Some(2 * id)).map(|(path, _)| &**path)
    }

    pub fn get_value_id(&self, path: &str, value: &Scalar) -> Option<ValueId> {
        self.root.get_child(path)?.find_value(value.borrowed())
    }

    fn update_index(&mut self, path: &str, update: impl Fn(&mut ValueIndex)) -> PathId {
        self.update_nodes(path, |node| {
            // Which of a dotted path's two cells takes precedence shows only in their values.
            node.is_stored |= path.contains('.');
            update(node.index.get_or_insert_default());
        })
    }

    /// Applies `update` to the nodes at which `path` ends, which are inserted if need be.
    fn update_nodes(&mut self, path: &str, update: impl Fn(&mut PathNode)) -> PathId {
        let id = self.get_id(path).unwrap_or(self.path_count);
        update(self.get_or_insert_node([path], 2 * id));
        if path.contains('.') {
            update(self.get_or_insert_node(path.splitn(MAX_KEYS, '.'), 2 * id + 1));
        }
        self.path_count = self.path_count.max(id + 1);
        id
    }

    /// Returns the node that `keys` lead to, whose value goes in `cell`.
    fn get_or_insert_node<'a>(
        &mut self,
        keys: impl IntoIterator<Item = &'a str>,
        cell: usize,
    ) -> &mut PathNode {
        let (mut node, is_new) = (&mut self.root, cell / 2 == self.path_count);
        let mut keys = keys.into_iter().peekable();
        while let Some(key) = keys.next() {
            node = node.get_or_insert_child(key);
            if keys.peek().is_some() {
                (node.is_interior, node.is_stored) = (true, true);
            }
            if is_new && keys.peek().is_none_or(|next| parse_list_index(next).is_none()) {
                node.cells_within.push(cell);
            }
        }
        node.cell = Some(cell);
        node
    }
}
