//! The syntax tree, built from JSON or any self-describing serde format within the size limits.

use std::cell::Cell;
use std::fmt;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use smol_str::SmolStr;

use crate::limits::{
    DEFINITIONS_BYTES, DEFINITIONS_DEPTH, DEFINITIONS_ENTRIES, DEFINITIONS_OBJECTS,
    DEFINITIONS_VALUES,
};
use crate::util::json::{self, SERDE_JSON_TOKEN, is_ron};
use crate::util::text::format_excerpt;

/// A parsed value. Unlike `serde_json::Value`, it retains source offsets and duplicate keys.
pub(super) struct JsonNode {
    /// The byte offset in the source text. For an object member, the offset of the key.
    pub offset: usize,
    pub value: NodeValue,
}

pub(super) enum NodeValue {
    Null,
    /// A bare identifier in RON, whose name the deserialiser does not expose. RON's `()` is
    /// indistinguishable from it.
    BareWord,
    Bool(bool),
    /// `None` if the number is not finite.
    Number(Option<serde_json::Number>),
    String(SmolStr),
    Array(Vec<JsonNode>),
    Object(Vec<(SmolStr, JsonNode)>),
}

/// An error message and its byte offset.
pub(super) type SyntaxError = (String, usize);

const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) fn format_depth_error() -> String {
    format!("lists and objects nest deeper than the limit of {DEFINITIONS_DEPTH}")
}

impl JsonNode {
    pub fn parse(text: &str, budget: &SizeBudget) -> Result<Self, SyntaxError> {
        budget.charge_json(text).map_err(|message| (message, 0))?;
        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &SYNTAX)
            .map_err(|error| {
                let offset = error.range().start;
                (format!("{}{}", error.kind(), format_excerpt(text, offset)), offset)
            })?;
        let empty = || ("the document is empty; write [] for no achievements".to_owned(), 0);
        Self::from_ast(parsed.value.ok_or_else(empty)?, 0)
    }

    fn from_ast(value: ast::Value<'_>, depth: usize) -> Result<Self, SyntaxError> {
        let offset = value.start();
        if depth > DEFINITIONS_DEPTH {
            return Err((format_depth_error(), offset));
        }
        let value = match value {
            ast::Value::NullKeyword(_) => NodeValue::Null,
            ast::Value::BooleanLit(literal) => NodeValue::Bool(literal.value),
            ast::Value::NumberLit(literal) => parse_number(literal.value),
            ast::Value::StringLit(literal) => NodeValue::String(literal.value.into()),
            ast::Value::Array(list) => {
                let mut items = Vec::with_capacity(list.elements.len());
                for item in list.elements {
                    items.push(Self::from_ast(item, depth + 1)?);
                }
                NodeValue::Array(items)
            }
            ast::Value::Object(object) => {
                let mut members = Vec::with_capacity(object.properties.len());
                for ast::ObjectProp { name, value, .. } in object.properties {
                    let node = Self { offset: name.start(), ..Self::from_ast(value, depth + 1)? };
                    members.push((name.as_str().into(), node));
                }
                NodeValue::Object(members)
            }
        };
        Ok(Self { offset, value })
    }

    /// Returns the members of an object, or an empty slice for any other value.
    pub fn members(&self) -> &[(SmolStr, Self)] {
        match &self.value {
            NodeValue::Object(members) => members,
            _ => &[],
        }
    }

    pub fn member(&self, name: &str) -> Option<&Self> {
        self.members().iter().find(|(key, _)| key == name).map(|(_, node)| node)
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            NodeValue::String(text) => Some(text),
            _ => None,
        }
    }

    /// Describes the value for an "expected X, found Y" message.
    pub fn describe(&self) -> String {
        match &self.value {
            NodeValue::Null => "null".to_owned(),
            NodeValue::BareWord => "a bare word or ()".to_owned(),
            NodeValue::Bool(value) => value.to_string(),
            NodeValue::Number(Some(number)) => format!("the number {number}"),
            NodeValue::Number(None) => "a number that is not finite".to_owned(),
            NodeValue::String(text) => {
                format!("the text {:?}", text.chars().take(40).collect::<String>())
            }
            NodeValue::Array(_) => "a list".to_owned(),
            NodeValue::Object(_) => "an object".to_owned(),
        }
    }
}

pub(super) fn parse_number(text: &str) -> NodeValue {
    match (text.parse::<u64>(), text.parse::<i64>()) {
        (Ok(integer), _) => NodeValue::Number(Some(integer.into())),
        (_, Ok(integer)) => NodeValue::Number(Some(integer.into())),
        _ => convert_float(text.parse().unwrap_or(f64::NAN)),
    }
}

/// Converts an integral float to an integer, so that `10.0` is read as `10`.
pub(super) fn convert_float(number: f64) -> NodeValue {
    match json::from_f64(number) {
        Value::Number(number) => NodeValue::Number(Some(number)),
        _ => NodeValue::Number(None),
    }
}

impl JsonNode {
    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
        budget: &SizeBudget,
    ) -> Result<Self, D::Error> {
        NodeSeed { depth: 0, budget }.deserialize(deserializer)
    }
}

/// Deserialises one node at nesting level `depth`.
#[derive(Clone, Copy)]
struct NodeSeed<'a> {
    depth: usize,
    budget: &'a SizeBudget,
}

impl NodeSeed<'_> {
    fn descend(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

impl<'de> DeserializeSeed<'de> for NodeSeed<'_> {
    type Value = JsonNode;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<JsonNode, D::Error> {
        if self.depth > DEFINITIONS_DEPTH {
            return Err(de::Error::custom(format_depth_error()));
        }
        Ok(JsonNode { offset: 0, value: from.deserialize_any(self)? })
    }
}

macro_rules! visit_scalars {
    ($($method:ident($($value:ident: $kind:ty)?) => $result:expr;)+) => {$(
        fn $method<E>(self, $($value: $kind)?) -> Result<NodeValue, E> {
            Ok($result)
        }
    )+};
}

impl<'de> Visitor<'de> for NodeSeed<'_> {
    type Value = NodeValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-compatible value")
    }

    visit_scalars! {
        visit_none() => NodeValue::Null;
        visit_bool(v: bool) => NodeValue::Bool(v);
        visit_i64(v: i64) => NodeValue::Number(Some(v.into()));
        visit_u64(v: u64) => NodeValue::Number(Some(v.into()));
        visit_f32(v: f32) => parse_number(&v.to_string());
        visit_f64(v: f64) => convert_float(v);
    }

    fn visit_unit<E>(self) -> Result<NodeValue, E> {
        Ok(if is_ron::<E>() { NodeValue::BareWord } else { NodeValue::Null })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<NodeValue, E> {
        self.budget.charge_string(text).map_err(E::custom)?;
        Ok(NodeValue::String(text.into()))
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<NodeValue, D::Error> {
        self.descend().deserialize(inner).map(|node| node.value)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<NodeValue, D::Error> {
        self.visit_some(inner)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<NodeValue, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self.descend())? {
            self.budget.charge_values(1).map_err(de::Error::custom)?;
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(NodeValue::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<NodeValue, A::Error> {
        self.budget.charge_objects(1).map_err(de::Error::custom)?;
        let mut members = Vec::new();
        while let Some(key) = map.next_key_seed(self.descend())? {
            let NodeValue::String(key) = key.value else {
                return Err(de::Error::custom(format!(
                    "a key must be text, not {}",
                    key.describe()
                )));
            };
            if key.starts_with(SERDE_JSON_TOKEN) {
                return Ok(parse_number(&map.next_value::<String>()?));
            }
            self.budget.charge_values(1).map_err(de::Error::custom)?;
            members.push((key, map.next_value_seed(self.descend())?));
        }
        members.shrink_to_fit();
        Ok(NodeValue::Object(members))
    }
}

/// A file's usage of each size limit, which bounds the memory that loading takes. Each method
/// returns the message for the author if a limit is exceeded.
#[derive(Default)]
pub(super) struct SizeBudget {
    bytes: Cell<usize>,
    values: Cell<usize>,
    objects: Cell<usize>,
    entries: Cell<usize>,
}

impl SizeBudget {
    /// Counts a whole JSON document, before parsing allocates any memory for it.
    pub fn charge_json(&self, json: &str) -> Result<(), String> {
        let (mut values, mut objects) = (0, 0);
        for byte in json.bytes() {
            values += usize::from(matches!(byte, b',' | b'.' | b'[' | b'{'));
            objects += usize::from(byte == b'{');
        }
        self.charge_bytes(json.len())?;
        self.charge_values(values)?;
        self.charge_objects(objects)
    }

    /// Counts one string or key. Each dot counts as a value, since it may add a path segment.
    pub fn charge_string(&self, text: &str) -> Result<(), String> {
        self.charge_bytes(text.len())?;
        self.charge_values(text.bytes().filter(|byte| *byte == b'.').count())
    }

    pub fn charge_bytes(&self, bytes: usize) -> Result<(), String> {
        charge_counter(&self.bytes, bytes, DEFINITIONS_BYTES).ok_or_else(format_size_error)
    }

    pub fn charge_values(&self, values: usize) -> Result<(), String> {
        charge_units(&self.values, values, DEFINITIONS_VALUES, "commas, dots and opening brackets")
    }

    pub fn charge_objects(&self, objects: usize) -> Result<(), String> {
        charge_units(&self.objects, objects, DEFINITIONS_OBJECTS, "opening braces")
    }

    pub fn charge_entries(&self, entries: usize) -> Result<(), String> {
        charge_units(&self.entries, entries, DEFINITIONS_ENTRIES, "achievements and stats")
    }
}

fn charge_counter(used: &Cell<usize>, amount: usize, limit: usize) -> Option<()> {
    used.set(used.get().saturating_add(amount));
    (used.get() <= limit).then_some(())
}

pub(super) fn format_size_error() -> String {
    format!("is larger than the limit of {} MiB; split it", DEFINITIONS_BYTES >> 20)
}

fn charge_units(used: &Cell<usize>, amount: usize, limit: usize, unit: &str) -> Result<(), String> {
    charge_counter(used, amount, limit)
        .ok_or_else(|| format!("has more than the limit of {limit} {unit}; split it"))
}
