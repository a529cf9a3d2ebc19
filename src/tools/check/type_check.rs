//! Checks the events, fields, rewards and conditions in definitions against [`GameTypes`].

use serde_json::Value;

use crate::definition::{
    DiagnosticSubject, Documents, FieldLocation, OwnedLocation, RawDiagnostic, RawDiagnostics,
    RuleVisit, find_closest_match, quote_truncated,
};
use crate::tools::types::{
    Expectation, ExpectationKind, ExpectedField, FieldType, GameTypes, Shape, find_similar_name,
    format_suggestion, format_where_hint, get_array, get_constants, get_field_schema,
    get_item_schemas, has_type, suggest_closest,
};
use crate::util::json;
use crate::{Condition, Event, Reward, Unlocked};

/// The candidate counts for which a message lists all candidates, if none is similar.
const LISTED_NAME_COUNTS: std::ops::RangeInclusive<usize> = 1..=12;

/// Adds an error for each event, field and value that `types` does not allow.
pub(super) fn check_events(
    types: &GameTypes,
    expectations: &[Expectation<'_>],
    errors: &mut RawDiagnostics,
    warnings: &mut RawDiagnostics,
) {
    let unlock_schema = serde_json::json!({
        "type": "object",
        "properties": { "achievementId": { "type": "string" } },
    });
    for expected in expectations {
        if errors.is_full() {
            return;
        }
        let event = expected.event;
        let schema =
            types.events.get(event).or((event == Unlocked::NAME).then_some(&unlock_schema));
        match (&expected.kind, schema.map(Shape::from_schema)) {
            (ExpectationKind::Event, None) => {
                let hint = suggest_closest(event, types.list_event_names());
                expected.report(
                    [format!("the game has no {} event{hint}", quote_truncated(event))],
                    errors,
                );
            }
            (ExpectationKind::Field(field), Some(payload)) => {
                expected.report(check_field(event, &payload, field), errors);
            }
            (ExpectationKind::NotList(path), Some(payload))
                if payload.resolve_path(path).is_some_and(|shape| shape.can_be_list()) =>
            {
                expected.report([format_where_hint(path)], warnings);
            }
            _ => {}
        }
    }
}

fn check_field(event: &str, payload: &Shape<'_>, field: &ExpectedField<'_>) -> Vec<String> {
    let parent = field.lists.iter().try_fold(payload.clone(), |parent, list| {
        parent.resolve_path(list).filter(Shape::can_be_list).map(|list| list.items())
    });
    // A missing list is reported by the expectation for the list itself.
    let Some(parent) = parent else { return Vec::new() };
    if field.overriding_paths.iter().any(|path| parent.resolve_path(path).is_some()) {
        return Vec::new();
    }
    let path = quote_truncated(&field.full_path());
    let Some(shape) = parent.resolve_path(&field.path) else {
        // A formula term with `?` may be absent from a payload, but must exist in its type.
        if field.may_be_absent && field.overriding_paths.is_empty() {
            return Vec::new();
        }
        let paths = parent.list_paths();
        let hint = match find_similar_name(&field.path, paths.iter().map(String::as_str)) {
            None if LISTED_NAME_COUNTS.contains(&paths.len()) => {
                format!("; it has {:?}", Vec::from_iter(&paths))
            }
            suggestion => format_suggestion(suggestion),
        };
        return vec![format!("the game's {} event has no {path}{hint}", quote_truncated(event))];
    };
    if shape.is_any() {
        return Vec::new();
    }
    let actual_types = shape.list_types();
    let actual = match actual_types.first() {
        Some(kind) => kind.name(),
        None if shape.can_be_list() => "a list of objects",
        None => "null",
    };
    let wrong_type = |expected| {
        vec![format!("the rule needs {path} as {expected}, and the game sends {actual}")]
    };
    if field.is_list && !shape.can_be_list() {
        return wrong_type("a list");
    }
    if !field.types.is_empty() && !field.types.iter().any(|kind| actual_types.contains(kind)) {
        return wrong_type(field.types[0].name());
    }
    field.values.iter().filter_map(|value| check_value(&path, &shape, value)).collect()
}

fn check_value(path: &str, shape: &Shape<'_>, value: &Value) -> Option<String> {
    let kind = match value {
        Value::String(text) => {
            let allowed =
                shape.allowed_strings().filter(|allowed| !allowed.contains(&text.as_str()))?;
            let hint = match find_closest_match(text, allowed.iter().copied()) {
                None if LISTED_NAME_COUNTS.contains(&allowed.len()) => {
                    format!("; it is one of {allowed:?}")
                }
                suggestion => format_suggestion(suggestion),
            };
            return Some(format!("{path} is never {}{hint}", quote_truncated(text)));
        }
        Value::Number(_) => FieldType::Number,
        Value::Bool(_) => FieldType::Boolean,
        _ => return None,
    };
    let is_possible = shape
        .list_types()
        .iter()
        .any(|actual| *actual == kind || Some(*actual) == kind.to_list_type());
    (!is_possible).then(|| format!("{path} is never a {}, so never {value}", kind.name()))
}

/// Adds an error for each reward and condition with an unknown type or invalid `params`.
pub(super) fn check_handlers(
    types: &GameTypes,
    documents: &Documents,
    errors: &mut RawDiagnostics,
) {
    let check_conditions = |subject, visit: RuleVisit<'_, '_>, errors: &mut RawDiagnostics| {
        for (index, Condition { kind, params, .. }) in visit.rule.conditions.iter().enumerate() {
            let list = visit.location.key("conditions");
            check_handler(types, "condition", (kind, params), subject, &list.index(index), errors);
        }
    };
    for (index, stat) in documents.stats.iter().enumerate() {
        stat.walk(&mut |visit| check_conditions(DiagnosticSubject::Stat(index), visit, errors));
    }
    for (index, definition) in documents.definitions.iter().enumerate() {
        let (subject, list) =
            (DiagnosticSubject::Achievement(index), FieldLocation::ROOT.key("rewards"));
        definition.walk(&mut |visit| check_conditions(subject, visit, errors));
        for (index, Reward { kind, params, .. }) in definition.rewards.iter().enumerate() {
            check_handler(types, "reward", (kind, params), subject, &list.index(index), errors);
        }
    }
}

/// Checks the type name and the `params` of one handler. `category` is "reward" or "condition".
fn check_handler(
    types: &GameTypes,
    category: &str,
    (kind, params): (&str, &Value),
    subject: DiagnosticSubject,
    location: &FieldLocation<'_>,
    errors: &mut RawDiagnostics,
) {
    let schemas = if category == "reward" { &types.rewards } else { &types.conditions };
    let Some(schema) = schemas.get(kind) else {
        return errors.add_with(|| {
            let hint = suggest_closest(kind, schemas.keys().map(String::as_str));
            let message = format!("the game has no {} {category}{hint}", quote_truncated(kind));
            RawDiagnostic::new(subject, &location.key("type"), message)
        });
    };
    // As in the engine, `null` and `{}` are equivalent.
    let validate = |params: &Value| validate_value(params, schema, &location.key("params"), true);
    if let Err(SchemaMismatch { steps, message }) = validate(params)
        && json::swap_null_and_empty_object(params).is_none_or(|other| validate(&other).is_err())
    {
        errors.add_with(|| RawDiagnostic { subject, steps, message, offset: None });
    }
}

/// The path at which a value violates a schema, and the reason.
struct SchemaMismatch {
    steps: OwnedLocation,
    message: String,
}

impl SchemaMismatch {
    fn new(location: &FieldLocation<'_>, message: String) -> Self {
        Self { steps: location.steps(), message }
    }
}

/// Validates `value` against `schema`. `deny_unknown_fields` is `false` for an alternative whose
/// parent schema also declares properties.
fn validate_value(
    value: &Value,
    schema: &Value,
    location: &FieldLocation<'_>,
    deny_unknown_fields: bool,
) -> Result<(), SchemaMismatch> {
    let reject = |message| Err(SchemaMismatch::new(location, message));
    let alternatives = [get_array(schema, "anyOf"), get_array(schema, "oneOf")];
    if let Some(allowed) = get_constants(schema).filter(|allowed| !allowed.contains(value)) {
        return reject(describe_disallowed_value(value, allowed));
    }
    if let Some(expected) = schema.get("type").filter(|_| !matches_schema_type(value, schema)) {
        let expected = if expected == "null" {
            "nothing".to_owned()
        } else {
            json::to_string(expected).replace('"', "")
        };
        return reject(format!("the game takes {expected} here, not {}", format_truncated(value)));
    }
    if let Some(number) = value.as_f64() {
        if let Some(minimum) = schema["minimum"].as_f64().filter(|minimum| number < *minimum) {
            return reject(format!("the game takes {minimum} or more here"));
        }
        if let Some(maximum) = schema["maximum"].as_f64().filter(|maximum| number > *maximum) {
            return reject(format!("the game takes at most {maximum} here"));
        }
    }
    if let Value::Array(items) = value {
        let schemas = get_item_schemas(schema);
        for (index, item) in items.iter().enumerate() {
            let item_schema = schemas[index.min(schemas.len() - 1)];
            validate_value(item, item_schema, &location.index(index), true)?;
        }
    }
    let has_alternatives = alternatives.iter().any(|list| !list.is_empty());
    validate_fields(value, schema, location, deny_unknown_fields && !has_alternatives)?;
    let deny_in_alternatives = deny_unknown_fields && schema.get("properties").is_none();
    for alternatives in alternatives.into_iter().filter(|list| !list.is_empty()) {
        validate_alternatives(value, alternatives, location, deny_in_alternatives)?;
    }
    Ok(())
}

fn validate_alternatives(
    value: &Value,
    alternatives: &[Value],
    location: &FieldLocation<'_>,
    deny_unknown_fields: bool,
) -> Result<(), SchemaMismatch> {
    let (mut mismatches, mut tags) = (Vec::new(), Vec::new());
    for alternative in alternatives {
        if let Some(tag) = find_mismatched_tag(value, alternative) {
            tags.push(tag);
            continue;
        }
        match validate_value(value, alternative, location, deny_unknown_fields) {
            Ok(()) => return Ok(()),
            Err(mismatch) => mismatches.push(mismatch),
        }
    }
    let allowed = Vec::from_iter(alternatives.iter().filter_map(get_constants).flatten().cloned());
    if value.is_string() && !allowed.is_empty() {
        return Err(SchemaMismatch::new(location, describe_disallowed_value(value, &allowed)));
    }
    // The alternative with the deepest mismatch is most likely the intended one.
    if let Some(deepest) = mismatches.into_iter().rev().max_by_key(|error| error.steps.0.len()) {
        return Err(deepest);
    }
    let Some((key, _)) = tags.first() else { return Ok(()) };
    let allowed = Vec::from_iter(tags.iter().map(|(_, tag)| (*tag).clone()));
    Err(SchemaMismatch::new(&location.key(key), describe_disallowed_value(&value[key], &allowed)))
}

/// Returns the key and value of the tag of `variant`, if `value` has a different value at that key.
fn find_mismatched_tag<'a>(value: &Value, variant: &'a Value) -> Option<(&'a str, &'a Value)> {
    variant["properties"].as_object()?.iter().find_map(|(key, field)| {
        let tag = field.get("const")?;
        (value.get(key)? != tag).then_some((key.as_str(), tag))
    })
}

fn validate_fields(
    value: &Value,
    schema: &Value,
    location: &FieldLocation<'_>,
    deny_unknown_fields: bool,
) -> Result<(), SchemaMismatch> {
    let Value::Object(fields) = value else { return Ok(()) };

    for (key, field) in fields {
        match get_field_schema(schema, key) {
            Some(inner) => validate_value(field, inner, &location.key(key), true)?,
            None if deny_unknown_fields && has_type(schema, "object") => {
                let properties = schema["properties"].as_object().into_iter().flatten();
                let hint = suggest_closest(key, properties.map(|(key, _)| key.as_str()));
                let message = format!("the game takes no such field{hint}");
                return Err(SchemaMismatch::new(&location.key(key), message));
            }
            None => {}
        }
    }
    let mut required = get_array(schema, "required").iter().filter_map(Value::as_str);
    let Some(key) = required.find(|key| !fields.contains_key(*key)) else { return Ok(()) };
    Err(SchemaMismatch::new(location, format!("the game needs {} here", quote_truncated(key))))
}

fn matches_schema_type(value: &Value, schema: &Value) -> bool {
    let name = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if !number.is_f64() && has_type(schema, "integer") => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    has_type(schema, name)
}

fn describe_disallowed_value(value: &Value, allowed: &[Value]) -> String {
    let candidates = allowed.iter().filter_map(Value::as_str);
    let hint = value.as_str().map(|text| suggest_closest(text, candidates)).unwrap_or_default();
    format!("the game does not take {} here{hint}", format_truncated(value))
}

fn format_truncated(value: &Value) -> String {
    json::to_string(value).chars().take(60).collect()
}
