//! A sparse, copy-on-write array that records the version at which each chunk was last written.
//!
//! A clone costs one pointer per 512 items and an unwritten range costs nothing, so a server can
//! hold one per player. Writing to an array that shares nothing allocates nothing.

// Unlike std's, this `Arc` has no weak count, so its uniqueness check is a plain load.
use triomphe::Arc;

pub(crate) const ITEMS_PER_CHUNK: usize = 16;
const CHUNKS_PER_BRANCH: usize = 32;

struct Node<Child, const N: usize> {
    /// The version of the last write below this node.
    version: u64,
    children: [Child; N],
}

impl<Child: Default, const N: usize> Node<Child, N> {
    #[cold]
    #[inline(never)]
    fn allocate() -> Arc<Self> {
        Arc::new(Self { version: 0, children: std::array::from_fn(|_| Child::default()) })
    }
}

impl<Child: Clone, const N: usize> Clone for Node<Child, N> {
    /// Out of line, so that writing to a node that is not shared stays short.
    #[cold]
    #[inline(never)]
    fn clone(&self) -> Self {
        Self { version: self.version, children: self.children.clone() }
    }
}

type NodeRef<Child, const N: usize> = Option<Arc<Node<Child, N>>>;
type Chunk<T> = NodeRef<T, ITEMS_PER_CHUNK>;
type Branch<T> = NodeRef<Chunk<T>, CHUNKS_PER_BRANCH>;

#[derive(Clone)]
pub(crate) struct VersionedVec<T> {
    branches: Vec<Branch<T>>,
}

impl<T> Default for VersionedVec<T> {
    fn default() -> Self {
        Self { branches: Vec::new() }
    }
}

impl<T: Clone + Default> VersionedVec<T> {
    /// Returns the item at `index`. `None` stands for the default.
    #[inline]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.get_chunk_from(index).first()
    }

    /// Returns `true` if no item has ever been written.
    pub fn is_unallocated(&self) -> bool {
        self.branches.is_empty()
    }

    /// Returns the items from `index` to the end of its chunk, or none if that was never written.
    #[inline]
    pub fn get_chunk_from(&self, index: u32) -> &[T] {
        let [branch, chunk, item] = split_index(index);
        let chunk = self.branches.get(branch).and_then(|b| b.as_ref()?.children[chunk].as_ref());
        chunk.map_or(&[], |chunk| &chunk.children[item..])
    }

    /// Returns an item for writing, in an array whose versions are never compared.
    #[inline]
    pub fn get_mut(&mut self, index: u32) -> &mut T {
        self.write(index, 1)
    }

    /// Returns an item for writing at `version`, which must be above 0 and never decrease.
    #[inline(always)]
    pub fn write(&mut self, index: u32, version: u64) -> &mut T {
        &mut self.write_chunk_from(index, version)[0]
    }

    /// As [`write`](Self::write), for the items from `index` to the end of its chunk.
    #[inline(always)]
    pub fn write_chunk_from(&mut self, index: u32, version: u64) -> &mut [T] {
        let [branch, chunk, item] = split_index(index);
        if branch >= self.branches.len() {
            self.grow(branch + 1);
        }
        let chunks = write_node(&mut self.branches[branch], version);
        &mut write_node(&mut chunks[chunk], version)[item..]
    }

    #[cold]
    fn grow(&mut self, branch_count: usize) {
        self.branches.reserve_exact(branch_count - self.branches.len());
        self.branches.resize(branch_count, None);
    }

    /// Copies the chunks of `source` that were written after `since`, and marks them as `version`.
    pub fn refresh_from(&mut self, source: &Self, since: u64, version: u64) {
        source.for_each_chunk_after(since, |first, items| {
            self.write_chunk_from(first, version).clone_from_slice(items);
        });
    }

    /// Visits in order the indices whose items differ from those of `earlier`, a clone that was
    /// made at the version `since`.
    #[inline]
    pub fn for_each_difference(&self, earlier: &Self, since: u64, mut visit: impl FnMut(u32))
    where
        T: PartialEq,
    {
        let defaults: [T; ITEMS_PER_CHUNK] = Default::default();
        self.for_each_chunk_after(since, |first, items| {
            let old_items = earlier.get_chunk_from(first).first_chunk().unwrap_or(&defaults);
            for (index, (item, old_item)) in (first..).zip(items.iter().zip(old_items)) {
                if item != old_item {
                    visit(index);
                }
            }
        });
    }

    #[inline]
    fn for_each_chunk_after(&self, since: u64, mut visit: impl FnMut(u32, &[T; ITEMS_PER_CHUNK])) {
        for (first_chunk, chunks) in filter_newer(&self.branches, 0, since) {
            for (first, items) in filter_newer(chunks, first_chunk, since) {
                visit(first as u32, items);
            }
        }
    }

    /// Returns in order the items of the chunks that were written after the version `since`.
    pub fn written_after(&self, since: u64) -> impl Iterator<Item = (u32, &T)> {
        filter_newer(&self.branches, 0, since)
            .flat_map(move |(first, chunks)| filter_newer(chunks, first, since))
            .flat_map(|(first, items)| (first as u32..).zip(items))
    }

    /// Returns in order every item that is not the default, and some that are.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.written_after(0)
    }
}

#[inline]
fn split_index(index: u32) -> [usize; 3] {
    let chunk = index as usize / ITEMS_PER_CHUNK;
    [chunk / CHUNKS_PER_BRANCH, chunk % CHUNKS_PER_BRANCH, index as usize % ITEMS_PER_CHUNK]
}

/// Returns a node's children for writing. It allocates an absent node, and clones a shared one.
#[inline(always)]
fn write_node<C: Clone + Default, const N: usize>(
    link: &mut NodeRef<C, N>,
    version: u64,
) -> &mut [C; N] {
    let node = Arc::make_mut(link.get_or_insert_with(Node::allocate));
    node.version = version;
    &mut node.children
}

/// Returns the children of each node newer than `since`, with the first child's index on its level.
fn filter_newer<C, const N: usize>(
    links: &[NodeRef<C, N>],
    first: usize,
    since: u64,
) -> impl Iterator<Item = (usize, &[C; N])> {
    (first..).zip(links).filter_map(move |(index, link)| {
        link.as_ref().filter(|node| node.version > since).map(|node| (index * N, &node.children))
    })
}
