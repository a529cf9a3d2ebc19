//! Resolves each selector of a catalog to the achievements that it selects.
//!
//! A selector excludes its owner and whatever waits for that. The owner waits for all that the
//! selector matches, so those are exactly the matches in the owner's strongly connected component
//! of the "waits for" graph. Each selector therefore needs one list for all owners that share its
//! component and one for all others, which keeps time and memory linear.

use std::sync::Arc;

use super::Index;
use super::contents::IdIndex;
use crate::definition::{Definition, Operator, Rule, RuleVisit, Selector};
use crate::rules::SelectorUse;
use crate::util::HashMap;

/// The name of the event that announces an unlock, and the key of the id in its payload.
const ANNOUNCEMENT: (&str, &str) = ("achievement:unlocked", "achievementId");

pub(super) struct SelectorIndex {
    selectors: HashMap<Selector, ResolvedSelector>,
    /// The component of each node, without and with the edges of `revealWhen` rules.
    components: [Vec<u32>; 2],
    /// The achievements that have a selector, sorted.
    pub owners: Vec<Index>,
}

/// All lists are sorted.
#[derive(Default)]
struct ResolvedSelector {
    /// Its node in the graph. An achievement's node is its index.
    node: usize,
    owners: Vec<Index>,
    matches: Vec<Index>,
    /// The `matches` outside its own component, in each of the two graphs.
    acyclic_matches: [Vec<Index>; 2],
}

impl SelectorIndex {
    /// Returns `None` if no definition has a selector.
    pub fn new(definitions: &[Arc<Definition>], ids: &IdIndex) -> Option<Self> {
        let mut selectors = HashMap::<Selector, ResolvedSelector>::default();
        let (mut edges, mut reveal_edges, mut owners) = (Vec::new(), Vec::new(), Vec::new());
        for (index, definition) in (0..).zip(definitions) {
            let mut add_edges = |rule: &Rule, edges: &mut Vec<(usize, usize)>| {
                rule.walk(&mut |visit| {
                    let awaited = list_awaited_ids(&visit).filter_map(|id| ids.resolve(id));
                    edges.extend(awaited.map(|other| (index as usize, other as usize)));
                    let Some(selector) = visit.rule.selector() else { return };
                    let node = definitions.len() + selectors.len();
                    let resolved = selectors.entry(selector.clone());
                    let resolved =
                        resolved.or_insert(ResolvedSelector { node, ..Default::default() });
                    edges.push((index as usize, resolved.node));
                    for list in [&mut resolved.owners, &mut owners] {
                        list.extend((list.last() != Some(&index)).then_some(index));
                    }
                });
            };
            for rule in definition.trigger.iter().chain(&definition.requires) {
                add_edges(rule, &mut edges);
            }
            if let Some(rule) = &definition.reveal_when {
                add_edges(rule, &mut reveal_edges);
            }
        }
        if selectors.is_empty() {
            return None;
        }
        for (index, definition) in (0..).zip(definitions) {
            for selector in Selector::list_matching(definition) {
                let Some(resolved) = selectors.get_mut(&selector) else { continue };
                resolved.matches.push(index);
                edges.push((resolved.node, index as usize));
            }
        }
        reveal_edges.extend(&edges);
        let node_count = definitions.len() + selectors.len();
        let components = [edges, reveal_edges].map(|edges| find_components(node_count, &edges));
        for ResolvedSelector { node, matches, acyclic_matches, .. } in selectors.values_mut() {
            *acyclic_matches = components.each_ref().map(|components| {
                let is_outside = |index: &Index| components[*index as usize] != components[*node];
                matches.iter().copied().filter(is_outside).collect()
            });
        }
        Some(Self { selectors, components, owners })
    }

    /// Returns the sorted achievements that `usage` selects. For a pool, those are all its members.
    pub fn get_matches(&self, usage: &SelectorUse) -> &[Index] {
        let Some(resolved) = self.selectors.get(&usage.selector) else { return &[] };
        let graph = usize::from(usage.is_reveal);
        let components = &self.components[graph];
        let is_cyclic = components[usage.owner as usize] == components[resolved.node];
        if is_cyclic { &resolved.acyclic_matches[graph] } else { &resolved.matches }
    }

    /// Returns the achievements that have `selector` in a rule.
    pub fn get_owners(&self, selector: &Selector) -> &[Index] {
        self.selectors.get(selector).map_or(&[], |resolved| &resolved.owners)
    }
}

/// Returns the ids that one rule lists in `unlocked`, or whose announcement it counts.
fn list_awaited_ids<'a>(visit: &RuleVisit<'a, '_>) -> impl Iterator<Item = &'a str> + use<'a> {
    let rule = visit.rule;
    let counts_announcements =
        rule.event_name() == Some(ANNOUNCEMENT.0) && visit.location.steps().guards() == 0;
    let tests =
        rule.operators().filter(move |(path, _)| counts_announcements && *path == ANNOUNCEMENT.1);
    let announced = tests.flat_map(|(_, test)| match test {
        Operator::Equals(id) => std::slice::from_ref(id),
        Operator::In(ids) => ids,
        _ => &[],
    });
    rule.unlocked_ids().iter().map(String::as_str).chain(announced.filter_map(|id| id.as_str()))
}

/// Returns a number for each node that identifies its strongly connected component. This is
/// Kosaraju's algorithm, with explicit stacks since a chain can have 100,000 nodes.
fn find_components(node_count: usize, edges: &[(usize, usize)]) -> Vec<u32> {
    let mut successors = vec![Vec::new(); node_count];
    let mut predecessors = successors.clone();
    for &(from, to) in edges {
        successors[from].push(to);
        predecessors[to].push(from);
    }
    let (mut is_visited, mut postorder, mut stack) =
        (vec![false; node_count], Vec::new(), Vec::new());
    for root in 0..node_count {
        let mut next = Some(root);
        loop {
            stack.extend(next.filter(|node| !std::mem::replace(&mut is_visited[*node], true)));
            let Some(&node) = stack.last() else { break };
            next = successors[node].pop();
            postorder.extend(stack.pop_if(|_| next.is_none()));
        }
    }
    let mut components = vec![u32::MAX; node_count];
    for root in postorder.into_iter().rev() {
        stack.push(root);
        while let Some(node) = stack.pop() {
            if components[node] == u32::MAX {
                components[node] = root as u32;
                stack.append(&mut predecessors[node]);
            }
        }
    }
    components
}
