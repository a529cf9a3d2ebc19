//! The values that one payload has at the requested paths.

use super::paths::{PathId, PathNode, Paths, ValueId};
use super::{Scalar, Span};

#[derive(Clone, Copy, Default)]
enum Content {
    #[default]
    Missing,
    One(Scalar<Span>),
    List,
    Object,
}

#[derive(Clone, Default)]
struct Cell {
    content: Content,
    /// The content if that is a number, and otherwise 0.
    number: f64,
    list: ListData,
}

/// The members of a list. All but `scalars` is filled only if [requested](Paths::add_members).
#[derive(Clone, Default)]
pub(super) struct ListData {
    scalars: Vec<Scalar<Span>>,
    pub length: usize,
    /// The first `object_count` are in use, and the rest are kept for their capacity.
    pub objects: Vec<Fields>,
    pub object_count: usize,
    /// During capture: whether a member that has been counted is being read.
    pub is_inside_member: bool,
}

/// A field that was compared with an index while the payload was read.
#[derive(Clone, Copy)]
pub(crate) enum IndexHit {
    /// It equals an [expected](Paths::expect) value.
    Value(ValueId),
    /// It is a number that may pass a [limit](Paths::add_limit).
    Number(PathId, f64),
    /// The path cannot lead to a value in a payload of this shape.
    Mismatch(PathId, Mismatch),
}

/// What a payload has where a path continues.
#[derive(Clone, Copy)]
pub(crate) enum Mismatch {
    /// A number or a boolean. A string or null may be one variant of an enum.
    Scalar,
    /// A list of those, where the path has a key.
    ScalarList,
    /// A tuple with too few elements for the path's index.
    ShortTuple,
}

impl Mismatch {
    /// Returns the predicate of a sentence about the path.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Scalar => "never matches, since it continues past a number or a boolean",
            Self::ScalarList => {
                "never matches, since the elements of that list have no keys; use an index from 0"
            }
            Self::ShortTuple => "never matches, since the tuple is shorter; indices start at 0",
        }
    }
}

/// The captured fields of one payload. It is reused between events, so it stops allocating.
#[derive(Clone, Default)]
pub(crate) struct Fields {
    cells: Vec<Cell>,
    filled_cells: Vec<usize>,
    text: String,
    /// Each with the index of its cell.
    hits: Vec<(usize, IndexHit)>,
    /// During capture: how many lists the current value is inside.
    pub(super) list_depth: u8,
    /// During capture: the [depth](PathNode::depth) of the innermost of those lists.
    pub(super) list_node_depth: u8,
    /// During capture: the index of the child that a map's last key leads to.
    pub(super) last_key: Option<usize>,
}

/// The value at one path.
#[derive(Clone, Copy)]
pub(crate) enum Field<'a> {
    Missing,
    One(Scalar<&'a str>),
    List(List<'a>),
    Object,
}

/// A list in a payload.
#[derive(Clone, Copy)]
pub(crate) struct List<'a> {
    data: &'a ListData,
    text: &'a str,
}

impl<'a> List<'a> {
    /// Iterates over the members that are scalars.
    pub fn iter(self) -> impl Iterator<Item = Scalar<&'a str>> {
        self.data.scalars.iter().map(move |member| member.resolve(self.text))
    }

    /// Returns the number of members, if they were [requested](Paths::add_members).
    pub fn len(self) -> usize {
        self.data.length
    }

    /// Returns the fields of each member that is an object, if they were requested.
    pub fn objects(self) -> &'a [Fields] {
        &self.data.objects[..self.data.object_count]
    }
}

impl<'a> Field<'a> {
    pub fn scalar(self) -> Option<Scalar<&'a str>> {
        if let Self::One(scalar) = self { Some(scalar) } else { None }
    }

    /// Returns `true` if it is missing, or is a list with no member.
    #[inline]
    pub fn is_empty(self) -> bool {
        match self {
            Self::List(list) => list.len() == 0 && list.iter().next().is_none(),
            _ => matches!(self, Self::Missing),
        }
    }

    /// Iterates over the value itself, or each member of a list.
    pub fn scalars(self) -> impl Iterator<Item = Scalar<&'a str>> {
        let list = if let Self::List(list) = self { Some(list) } else { None };
        self.scalar().into_iter().chain(list.into_iter().flat_map(List::iter))
    }
}

/// Reading.
impl Fields {
    #[inline(always)]
    pub fn get(&self, path: PathId) -> Field<'_> {
        let mut cell = &self.cells[2 * path];
        if matches!(cell.content, Content::Missing) {
            std::hint::cold_path();
            cell = &self.cells[2 * path + 1];
        }
        match &cell.content {
            Content::One(scalar) => Field::One(scalar.resolve(&self.text)),
            Content::Missing => Field::Missing,
            Content::List => Field::List(List { data: &cell.list, text: &self.text }),
            Content::Object => Field::Object,
        }
    }

    /// Returns `true` if the payload has `path` as one key, or its dots lead to a value. A path
    /// that enters a list and finds no member leads to none.
    #[inline]
    pub fn contains(&self, path: PathId) -> bool {
        !matches!(self.cells[2 * path].content, Content::Missing) || !self.get(path).is_empty()
    }

    /// Returns the number under the key `path`, or 0 if there is none. It follows no dots.
    #[inline(always)]
    pub fn get_number_or_zero(&self, path: PathId) -> f64 {
        self.cells[2 * path].number
    }

    /// Returns the string under the key `path`. It follows no dots.
    #[inline(always)]
    pub fn get_string(&self, path: PathId) -> Option<&str> {
        let Content::One(Scalar::String((start, end))) = self.cells[2 * path].content else {
            return None;
        };
        self.text.get(start..end)
    }

    /// Iterates over the stored paths, without visiting those that the payload lacks.
    pub fn list_present(&self) -> impl Iterator<Item = PathId> {
        self.filled_cells.iter().filter(|cell| self.has_precedence(**cell)).map(|cell| cell / 2)
    }

    #[inline]
    pub fn list_index_hits(&self) -> impl Iterator<Item = IndexHit> {
        self.hits.iter().filter(|(cell, _)| self.has_precedence(*cell)).map(|(_, hit)| *hit)
    }

    /// Returns `true` if `path` has an [`IndexHit::Mismatch`], and leads to no value.
    pub fn is_mismatched(&self, path: PathId) -> bool {
        self.get(path).is_empty() && self.has_mismatch(path)
    }

    fn has_mismatch(&self, path: PathId) -> bool {
        self.hits.iter().any(|(_, hit)| matches!(hit, IndexHit::Mismatch(id, _) if *id == path))
    }

    /// Returns `false` for a path's nested value if the payload also has the path as one key.
    #[inline]
    fn has_precedence(&self, cell: usize) -> bool {
        cell.is_multiple_of(2) || matches!(self.cells[cell - 1].content, Content::Missing)
    }
}

/// Capturing.
impl Fields {
    #[inline]
    pub fn clear_for(&mut self, paths: &Paths) {
        while let Some(cell) = self.filled_cells.pop() {
            let cell = &mut self.cells[cell];
            (cell.content, cell.number) = (Content::Missing, 0.0);
        }
        self.text.clear();
        self.hits.clear();
        self.list_depth = 0;
        if self.cells.len() < 2 * paths.len() {
            self.grow(2 * paths.len());
        }
    }

    #[cold]
    fn grow(&mut self, cell_count: usize) {
        self.cells.resize_with(cell_count, Cell::default);
    }

    /// Compares the value at `node` with the indexes there, and stores it if it is requested.
    #[inline(always)]
    fn add(&mut self, node: &PathNode, scalar: Scalar<&str>) {
        let Some(cell) = node.cell else { return self.add_interior_scalar(node, scalar) };
        if self.list_depth == 0 {
            if let Some(value) = node.find_value(scalar) {
                self.hits.push((cell, IndexHit::Value(value)));
            }
            if let Some(number) = scalar.as_f64().filter(|number| node.may_pass_limit(*number)) {
                self.hits.push((cell, IndexHit::Number(cell / 2, number)));
            }
        }
        if node.is_stored {
            let stored = scalar.store(&mut self.text);
            match self.list_depth {
                0 => self.fill(cell, Content::One(stored), scalar.as_f64().unwrap_or(0.0)),
                _ => self.cells[cell].list.scalars.push(stored),
            }
            if node.is_interior {
                self.add_interior_scalar(node, scalar);
            }
        }
    }

    /// Records a mismatch for each path that continues from `node`, where the payload has `scalar`.
    #[cold]
    fn add_interior_scalar(&mut self, node: &PathNode, scalar: Scalar<&str>) {
        if !node.is_interior || matches!(scalar, Scalar::Null | Scalar::String(_)) {
            return;
        }
        if self.is_in_list_at(node) {
            return self.add_mismatches(node, Mismatch::ScalarList);
        }
        self.add_mismatches(node, Mismatch::Scalar);
        for element in node.list_elements(0..=usize::MAX) {
            self.add_mismatches(element, Mismatch::Scalar);
        }
    }

    /// Records `mismatch` for each of the [cells within](PathNode::cells_within) `node`.
    pub(super) fn add_mismatches(&mut self, node: &PathNode, mismatch: Mismatch) {
        for &cell in &node.cells_within {
            if !self.has_mismatch(cell / 2) {
                self.hits.push((cell, IndexHit::Mismatch(cell / 2, mismatch)));
            }
        }
    }

    /// Returns `true` if the current value is an element of a list at `node`.
    #[inline]
    pub(super) fn is_in_list_at(&self, node: &PathNode) -> bool {
        self.list_depth > 0 && self.list_node_depth == node.depth
    }

    // These compile `add` once for each common type, and not for each of the game's fields.

    pub(super) fn add_scalar(&mut self, node: &PathNode, scalar: Scalar<&str>) {
        self.add(node, scalar);
    }

    pub(super) fn add_string(&mut self, node: &PathNode, text: &str) {
        self.add(node, Scalar::String(text));
    }

    pub(super) fn add_integer(&mut self, node: &PathNode, integer: i64) {
        self.add(node, Scalar::Integer(integer.into()));
    }

    pub(super) fn add_float(&mut self, node: &PathNode, float: f64) {
        self.add(node, Scalar::from_f64(float));
    }

    pub(super) fn add_object(&mut self, cell: usize) {
        self.fill(cell, Content::Object, 0.0);
    }

    pub(super) fn add_list(&mut self, cell: usize) {
        let list = self.get_list_mut(cell);
        list.scalars.clear();
        (list.length, list.object_count, list.is_inside_member) = (0, 0, false);
        self.fill(cell, Content::List, 0.0);
    }

    pub(super) fn get_list_mut(&mut self, cell: usize) -> &mut ListData {
        &mut self.cells[cell].list
    }

    #[inline(always)]
    fn fill(&mut self, index: usize, content: Content, number: f64) {
        let cell = &mut self.cells[index];
        if let Content::Missing = cell.content {
            self.filled_cells.push(index);
        }
        (cell.content, cell.number) = (content, number);
    }
}
