//! Replaces each selector with a list of ids.

use std::collections::BTreeSet;

use laurels::{Value, json};

use super::dates::get_period;
use super::get_id;
use super::rules::get_parts;

const RULE_FIELDS: [&str; 3] = ["trigger", "requires", "revealWhen"];

/// Returns `true` if `set`, a list or a selector, has `definition`. A pool has all its members.
fn is_in_set(definition: &Value, set: &Value) -> bool {
    let is_permanent = get_period(definition, 0).is_none();
    match set {
        Value::Array(ids) => ids.contains(&definition["id"]),
        Value::String(_) => is_permanent && definition.get("available").is_none(),
        Value::Object(fields) => fields
            .iter()
            .all(|(key, name)| definition[key] == *name && (is_permanent || key != "group")),
        _ => false,
    }
}

fn is_awaited(definition: &Value, rule: &Value) -> bool {
    is_in_set(definition, &rule["unlocked"])
        || get_parts(rule).iter().any(|part| is_awaited(definition, part))
}

/// Returns the id of `owner`, and of all that waits for it through the rules in `fields`.
fn list_waiting<'a>(all: &'a [Value], owner: &'a Value, fields: &[&str]) -> BTreeSet<&'a str> {
    let (mut waiting, mut queue) = (BTreeSet::from([get_id(owner)]), vec![owner]);
    while let Some(awaited) = queue.pop() {
        let waits = |other: &&Value| fields.iter().any(|field| is_awaited(awaited, &other[field]));
        queue.extend(all.iter().filter(waits).filter(|other| waiting.insert(get_id(other))));
    }
    waiting
}

fn replace_in_rule(rule: &mut Value, list_ids: &impl Fn(&Value) -> Value) {
    for (key, value) in rule.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("all" | "any", Value::Array(parts)) => {
                parts.iter_mut().for_each(|part| replace_in_rule(part, list_ids));
            }
            ("unlocked", selector) if !selector.is_array() => *selector = list_ids(selector),
            _ => {}
        }
    }
}

/// `selected` has the members that the pools have selected.
pub fn resolve_selectors(all: &[Value], selected: &[String]) -> Vec<Value> {
    let resolve = |owner: &Value| {
        let mut resolved = owner.clone();
        for field in RULE_FIELDS {
            let fields = if field == "revealWhen" { &RULE_FIELDS } else { &RULE_FIELDS[..2] };
            let list_ids = |selector: &Value| {
                let waiting = list_waiting(all, owner, fields);
                let ids = all.iter().filter(|other| is_in_set(other, selector)).map(get_id);
                let is_offered =
                    |id| selector["pool"].is_null() || selected.iter().any(|s| s == id);
                json!(Vec::from_iter(ids.filter(|id| !waiting.contains(id) && is_offered(*id))))
            };
            resolved.get_mut(field).into_iter().for_each(|rule| replace_in_rule(rule, &list_ids));
        }
        resolved
    };
    all.iter().map(resolve).collect()
}
