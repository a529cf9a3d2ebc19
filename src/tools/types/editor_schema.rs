//! The JSON Schema of a definitions file, extended with the names in [`GameTypes`].

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{FieldType, GameTypes, Shape};
use crate::Definitions;

const NUMERIC_PATH_KEYS: [&str; 6] =
    ["amountFrom", "maxOf", "minOf", "netOf", "latest", "streakOf"];
const VALUE_PATH_KEYS: [&str; 2] = ["distinct", "by"];

impl GameTypes {
    /// As [`Definitions::json_schema`], with editor completion for this game's event names, fields,
    /// values, rewards and conditions.
    ///
    /// The schema rejects an unknown event, reward or condition. Fields and values are only
    /// suggested, since a path may also be a formula.
    pub fn definitions_schema(&self) -> Value {
        let mut events = vec![require_name("event", self.list_event_names())];
        events.extend(self.events.iter().map(|(name, payload)| {
            create_conditional("event", name, create_rule_properties(payload))
        }));
        let mut schema = Definitions::json_schema();
        let types = &mut schema["definitions"];
        types["GameEvent"] = json!({ "allOf": events });
        for type_name in ["Rule", "Stat"] {
            add_constraints(
                &mut types[type_name],
                vec![json!({ "$ref": "#/definitions/GameEvent" })],
            );
        }
        add_constraints(&mut types["Reward"], create_handler_constraints(&self.rewards));
        add_constraints(&mut types["Condition"], create_handler_constraints(&self.conditions));
        schema
    }
}

fn add_constraints(schema: &mut Value, constraints: Vec<Value>) {
    match &mut schema["allOf"] {
        Value::Array(existing) => existing.extend(constraints),
        absent => *absent = constraints.into(),
    }
}

/// Requires the value of `key` to be in `names`, or to contain a family's `{placeholder}`.
fn require_name<'a>(key: &str, names: impl Iterator<Item = &'a str>) -> Value {
    let mut allowed = vec![json!({ "pattern": r"\{.+\}" })];
    allowed.extend(names.map(|name| json!({ "const": name })));
    json!({ "properties": { key: { "anyOf": allowed } } })
}

/// Applies `properties` to an object whose `key` is `name`.
fn create_conditional(key: &str, name: &str, properties: Value) -> Value {
    json!({
        "if": { "required": [key], "properties": { key: { "const": name } } },
        "then": { "properties": properties },
    })
}

/// Offers `schema` for completion without enforcing it: the empty alternative accepts any value.
fn make_optional(schema: Value) -> Value {
    json!({ "anyOf": [schema, {}] })
}

fn suggest_strings(strings: &[&str]) -> Value {
    if strings.is_empty() { json!({}) } else { make_optional(json!({ "enum": strings })) }
}

fn create_rule_properties(payload: &Value) -> Value {
    let payload = Shape::from_schema(payload);
    let paths = payload.list_paths();
    let (mut filter, mut numeric_paths) = (Map::new(), Vec::new());
    for (path, shape) in paths.iter().filter_map(|path| Some((path, payload.resolve_path(path)?))) {
        if shape.list_types().contains(&FieldType::Number) {
            numeric_paths.push(path.as_str());
        }
        let mut strings = shape.allowed_strings().unwrap_or_default();
        strings.sort_unstable();
        strings.dedup();
        let mut test = suggest_strings(&strings);
        if !strings.is_empty() {
            let array_schema = json!({ "items": test });
            test["properties"] = json!({ "in": array_schema, "has": array_schema, "not": test });
        }
        filter.insert(path.clone(), test);
    }
    let mut properties = json!({ "filter": { "properties": filter } });
    for key in NUMERIC_PATH_KEYS {
        properties[key] = suggest_strings(&numeric_paths);
    }
    for key in VALUE_PATH_KEYS {
        properties[key] = suggest_strings(&Vec::from_iter(paths.iter().map(String::as_str)));
    }
    properties
}

fn create_handler_constraints(schemas: &BTreeMap<String, Value>) -> Vec<Value> {
    let mut constraints = vec![require_name("type", schemas.keys().map(String::as_str))];
    // A `$ref` would dangle once its schema is embedded in another.
    let inline_schemas =
        schemas.iter().filter(|(_, params)| !params.to_string().contains("\"$ref\""));
    constraints.extend(inline_schemas.map(|(kind, params)| {
        create_conditional("type", kind, json!({ "params": make_optional(params.clone()) }))
    }));
    constraints
}
