//! The JSON Schema of a definitions file: derived from the model, plus the grammar's constraints.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::model::filter::{OPERATORS, OperandSyntax};
use super::model::grammar::{
    CONFLICTS, FIELDS, FieldOwner, FieldRole, FieldSpec, filter_by_owner, filter_by_role,
    list_aliases,
};
use super::{Definition, Definitions, Pool, Rule, Stat, Test};
use crate::util::json::Amount;

impl Definitions {
    /// Returns a JSON Schema (draft 7) for definition files, for completion and hints in editors.
    ///
    /// The schema validates structure only. Loading also detects errors such as duplicate ids.
    pub fn json_schema() -> Value {
        let settings = SchemaSettings::draft07()
            .with_transform(RecursiveTransform(allow_snake_case))
            .with_transform(RecursiveTransform(truncate_description));
        let mut schema = settings.into_generator().into_root_schema_for::<Self>().to_value();
        allow_families(&mut schema["definitions"]);
        schema
    }
}

/// Adds `each` and `tiers`, and allows a `{name}` placeholder as the value of any field.
fn allow_families(types: &mut Value) {
    for kind in types.as_object_mut().into_iter().flat_map(Map::values_mut) {
        let Some(Value::Object(properties)) = kind.get_mut("properties") else { continue };
        for property in properties.values_mut() {
            allow_placeholder(property);
        }
    }
    types["Placeholder"] = json!({
        "description": "In a family, the value that each row has under this name.",
        "type": "string",
        "pattern": r"^\{[^{}]*\}$",
    });
    let create_rows_schema = |description: &str| {
        json!({
            "description": description,
            "type": ["array", "null"],
            "minItems": 1,
            "items": { "type": "object" },
        })
    };
    let each =
        create_rows_schema("Generates one entry per row, in which `{name}` is that row's value.");
    types["Stat"]["properties"]["each"] = each.clone();
    types["Definition"]["properties"]["each"] = each;
    types["Definition"]["properties"]["tiers"] = create_rows_schema(
        "As `each`, but tiers share a counter, and each is concealed until the previous unlocks.",
    );
    types["Definition"]["not"] =
        json!({ "allOf": [match_any_field(["each"]), match_any_field(["tiers"])] });
}

fn allow_placeholder(schema: &mut Value) {
    let Value::Object(own) = schema else { return };
    if let Some(items) = own.get_mut("items") {
        allow_placeholder(items);
    }
    // Editors read these keywords from the parent of `anyOf`, not from its alternatives.
    let hints = ["description", "default", "doNotSuggest"].map(|hint| own.remove_entry(hint));
    let mut wrapper = Map::from_iter(hints.into_iter().flatten());
    wrapper.insert("anyOf".to_owned(), json!([own, { "$ref": "#/definitions/Placeholder" }]));
    *own = wrapper;
}

/// Truncates a description to its first paragraph, since the rest documents the Rust API.
fn truncate_description(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        description.truncate(description.find("\n\n").unwrap_or(description.len()));
    }
}

fn allow_snake_case(schema: &mut Schema) {
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    for (snake, camel) in list_aliases() {
        if let Some(mut property) = properties.get(camel).cloned() {
            property["doNotSuggest"] = true.into();
            properties.insert(snake.to_owned(), property);
        }
    }
}

/// Returns a schema for objects in which one of `fields`, or its alias, is present and not null.
fn match_any_field<'a>(fields: impl IntoIterator<Item = &'a str>) -> Value {
    let fields = Vec::from_iter(fields);
    let snake = list_aliases().filter(|(_, camel)| fields.contains(camel)).map(|(snake, _)| snake);
    let not_null = json!({ "not": { "type": "null" } });
    let match_field =
        |field: &str| json!({ "required": [field], "properties": { field: not_null } });
    json!({ "anyOf": Vec::from_iter(fields.iter().copied().chain(snake).map(match_field)) })
}

/// Returns a schema for objects with a field that `owner` rejects, or with two conflicting fields.
fn match_violations(owner: FieldOwner) -> Value {
    let (own, rejected): (Vec<_>, Vec<_>) =
        FIELDS.iter().partition(|field| field.owners.contains(&owner));
    let mut cases = vec![match_any_field(rejected.iter().map(|field| field.name))];
    let measures = Vec::from_iter(
        own.iter().filter(|field| field.role == FieldRole::Measure).map(|field| field.name),
    );
    for index in 1..measures.len() {
        let earlier = measures[..index].iter().copied();
        cases.push(
            json!({ "allOf": [match_any_field(earlier), match_any_field([measures[index]])] }),
        );
    }
    let without_streak = json!({ "not": match_any_field(["streakOf"]) });
    cases.push(json!({ "allOf": [match_any_field(["grace"]), without_streak] }));
    for conflict in CONFLICTS.iter().filter(|conflict| conflict.owner == owner) {
        let both = [conflict.field, conflict.with].map(|name| match_any_field([name]));
        cases.push(json!({ "allOf": both }));
    }
    json!({ "anyOf": cases })
}

pub(super) fn constrain_rule(schema: &mut Schema) {
    let kinds = filter_by_role(FieldRole::Kind).map(|kind| {
        let violations = match_violations(kind.owners[0]);
        json!({ "allOf": [match_any_field([kind.name]), { "not": violations }] })
    });
    schema.insert("allOf".to_owned(), json!([{ "anyOf": Vec::from_iter(kinds) }]));
}

/// A list of achievements, or a content pack that holds one.
#[derive(JsonSchema)]
#[schemars(untagged, rename_all_fields = "camelCase", title = "Achievements")]
#[expect(dead_code, reason = "only its schema is used")]
enum DefinitionsFile {
    List(Vec<Definition>),
    Pack {
        /// The pack's achievements. Its other keys, except `stats` and `achievementPools`, are ignored.
        achievements: Vec<Definition>,
        /// Named numbers that the engine keeps for the player.
        stats: Option<PackStats>,
        /// Pools, each of which offers a few of its members in each period.
        achievement_pools: Option<Vec<Pool>>,
    },
    #[schemars(extend("not" = { "required": ["achievements"] }))]
    StatsOnly {
        /// Named numbers that the engine keeps for the player.
        stats: Vec<Stat>,
    },
    #[schemars(extend("not" = { "required": ["achievements"] }))]
    PoolsOnly {
        /// Pools, each of which offers a few of its members in each period.
        achievement_pools: Vec<Pool>,
    },
}

/// A pack's `stats` key, which is the game's own data unless one of its items has an `event`.
struct PackStats;

/// The fields of a rule that a stat has.
pub(super) struct StatRule;

fn create_pack_stats_schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "if": { "type": "array", "contains": { "type": "object", "required": ["event"] } },
        "then": generator.subschema_for::<Vec<Stat>>(),
    })
}

fn create_stat_rule_schema(generator: &mut SchemaGenerator) -> Schema {
    let rule = Rule::json_schema(generator).to_value();
    let property =
        |field: &FieldSpec| (field.name.to_owned(), rule["properties"][field.name].clone());
    json_schema!({
        "type": "object",
        "properties": Map::from_iter(filter_by_owner(FieldOwner::Stat).map(property)),
        "required": ["event"],
        "not": match_violations(FieldOwner::Stat),
    })
}

/// The recipient of a reward.
#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) enum RewardScope {
    /// Once per profile.
    Profile,
    /// Once per save slot.
    Slot,
}

#[derive(JsonSchema)]
#[schemars(inline, untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum BoundSyntax {
    Number(f64),
    PathOrFormula(#[schemars(extend("not" = { "pattern": r"^\s*[-+]?[0-9.]*\s*$" }))] String),
}

/// A value that the field must equal, or operators that must all pass.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum TestSyntax {
    Equals(JsonScalar),
    Operators(Operators),
}

#[derive(JsonSchema)]
#[schemars(inline, untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) enum JsonScalar {
    Null,
    Bool(bool),
    Number(f64),
    String(String),
}

#[derive(JsonSchema)]
#[schemars(inline, untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum OneOrMany {
    One(JsonScalar),
    Many(#[schemars(length(min = 1), extend("uniqueItems" = true))] Vec<JsonScalar>),
}

/// The object form of a test.
struct Operators;

fn create_operators_schema(generator: &mut SchemaGenerator) -> Schema {
    let properties = OPERATORS.iter().map(|operator| {
        let mut schema = match operator.syntax {
            OperandSyntax::Limit(_) => generator.subschema_for::<BoundSyntax>(),
            OperandSyntax::List(_) => {
                let items = generator.subschema_for::<JsonScalar>();
                json_schema!({ "type": "array", "items": items, "minItems": 1 })
            }
            OperandSyntax::OneOrMany(_) => generator.subschema_for::<OneOrMany>(),
            OperandSyntax::String(_) => generator.subschema_for::<String>(),
            OperandSyntax::Bool(_) => generator.subschema_for::<bool>(),
            OperandSyntax::Test(_) => generator.subschema_for::<Test>(),
            OperandSyntax::Filter(_) => {
                let test = generator.subschema_for::<Test>();
                json_schema!({ "type": "object", "additionalProperties": test, "minProperties": 1 })
            }
        };
        schema.insert("description".to_owned(), operator.description.into());
        (operator.name.to_owned(), schema.to_value())
    });
    json_schema!({
        "type": "object",
        "properties": Map::from_iter(properties),
        "additionalProperties": false,
        "minProperties": 1,
    })
}

macro_rules! impl_json_schema {
    ($($kind:ident = |$generator:pat_param| $schema:expr;)+) => {$(
        impl JsonSchema for $kind {
            fn schema_name() -> Cow<'static, str> {
                stringify!($kind).into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    )+};
}

impl_json_schema! {
    Definitions = |generator| DefinitionsFile::json_schema(generator);
    Test = |generator| TestSyntax::json_schema(generator);
    Operators = |generator| create_operators_schema(generator);
    PackStats = |generator| create_pack_stats_schema(generator);
    StatRule = |generator| create_stat_rule_schema(generator);
    Amount = |_| json_schema!({ "type": "number", "exclusiveMinimum": 0 });
}
