//! Derives the possible types and values of a field from a JSON Schema. An unsupported schema is
//! treated as unconstrained.

use std::collections::BTreeSet;

use serde_json::Value;

use super::expectation::FieldType;
use crate::payload::parse_list_index;

/// The maximum number of segments in a result of [`Shape::list_paths`].
const MAX_PATH_DEPTH: usize = 4;
/// The maximum length of a tuple whose elements [`Shape::list_paths`] lists.
const MAX_TUPLE_LENGTH: u64 = 4;
static ANY_SCHEMA: Value = Value::Bool(true);

/// A union of schemas, flattened so that each variant is inspected without its alternatives.
#[derive(Clone, Default)]
pub struct Shape<'a> {
    variants: Vec<&'a Value>,
    /// Whether the path traversed a list, in which case a rule receives the values of all items.
    is_inside_list: bool,
}

impl<'a> Shape<'a> {
    pub fn from_schema(schema: &'a Value) -> Self {
        let mut shape = Self::default();
        shape.add_schema(schema);
        shape
    }

    fn add_schema(&mut self, schema: &'a Value) {
        let alternatives = ["anyOf", "oneOf", "allOf"].map(|key| get_array(schema, key));
        if ["type", "enum", "const", "properties"].iter().any(|key| schema.get(key).is_some()) {
            self.variants.push(schema);
        } else if alternatives.iter().all(|array| array.is_empty()) && *schema != Value::Bool(false)
        {
            self.variants.push(&ANY_SCHEMA);
        }
        for alternative in alternatives.into_iter().flatten() {
            self.add_schema(alternative);
        }
    }

    pub fn is_any(&self) -> bool {
        self.variants.contains(&&ANY_SCHEMA)
    }

    pub fn can_be_list(&self) -> bool {
        self.is_inside_list || self.variants.iter().any(|variant| has_type(variant, "array"))
    }

    /// Returns the shape of the items, if the value is a list.
    pub fn items(&self) -> Self {
        let mut items = Self::default();
        for variant in &self.variants {
            if self.is_inside_list && !has_type(variant, "array") {
                items.variants.push(variant);
            } else if has_type(variant, "array") || **variant == ANY_SCHEMA {
                for schema in get_item_schemas(variant) {
                    items.add_schema(schema);
                }
            }
        }
        items
    }

    /// Returns the shape of the field at `path`, or `None` if no such field can exist.
    pub fn resolve_path(&self, path: &str) -> Option<Self> {
        let mut literal_match = Self::default();
        for schema in
            self.variants.iter().filter_map(|variant| variant.get("properties")?.get(path))
        {
            literal_match.add_schema(schema);
        }
        if !literal_match.variants.is_empty() && !self.is_any() && path.contains('.') {
            return Some(literal_match);
        }
        // The first segment of a path can index a list, but only later ones can traverse one.
        let is_indexed = path.split('.').next().and_then(parse_list_index).is_some();
        let objects = self.variants.iter().copied().filter(|v| is_indexed || !has_type(v, "array"));
        let start = Self { variants: objects.collect(), is_inside_list: false };
        path.split('.').try_fold(start, |parent, key| {
            let mut child = Self { variants: Vec::new(), ..parent };
            for variant in &parent.variants {
                child.add_field(variant, key);
            }
            (!child.variants.is_empty()).then_some(child)
        })
    }

    fn add_field(&mut self, variant: &'a Value, key: &str) {
        if *variant == ANY_SCHEMA {
            self.variants.push(&ANY_SCHEMA);
        } else if let Some(schema) = get_field_schema(variant, key) {
            self.add_schema(schema);
        } else if let Some(index) = parse_list_index(key).filter(|_| has_type(variant, "array")) {
            if variant["maxItems"].as_u64().is_none_or(|length| (index as u64) < length) {
                let schemas = get_item_schemas(variant);
                self.add_schema(schemas[index.min(schemas.len() - 1)]);
            }
        } else if has_type(variant, "array") {
            self.is_inside_list = true;
            for item in get_item_schemas(variant)
                .into_iter()
                .flat_map(|schema| Self::from_schema(schema).variants)
            {
                self.add_field(item, key);
            }
        }
    }

    /// Returns the paths of the declared properties, and of the elements of tuples.
    pub fn list_paths(&self) -> BTreeSet<String> {
        let mut paths = BTreeSet::new();
        self.add_paths("", MAX_PATH_DEPTH, &mut paths);
        paths
    }

    fn add_paths(&self, prefix: &str, depth: usize, paths: &mut BTreeSet<String>) {
        let lengths = self.variants.iter().filter_map(|variant| variant["maxItems"].as_u64());
        let length = lengths.filter(|length| *length <= MAX_TUPLE_LENGTH).max().unwrap_or(0);
        paths.extend((0..length).map(|index| format!("{prefix}{index}")));
        let items = self.items().variants;
        let objects = self.variants.iter().chain(&items);
        for (key, schema) in
            objects.filter_map(|variant| variant.get("properties")?.as_object()).flatten()
        {
            paths.insert(format!("{prefix}{key}"));
            if depth > 1 {
                Self::from_schema(schema).add_paths(&format!("{prefix}{key}."), depth - 1, paths);
            }
        }
    }

    /// Returns the types that a rule can read from this shape.
    pub fn list_types(&self) -> BTreeSet<FieldType> {
        let mut types = BTreeSet::new();
        if !self.is_inside_list {
            types.extend(self.variants.iter().flat_map(|variant| get_direct_types(variant)));
        }
        let item_types = self.items().variants.into_iter().flat_map(get_direct_types);
        types.extend(item_types.filter_map(FieldType::to_list_type));
        types
    }

    /// Returns the strings that the value or its items can be, or `None` if any string is allowed.
    pub fn allowed_strings(&self) -> Option<Vec<&'a str>> {
        let (mut strings, items) = (Vec::new(), self.items().variants);
        for variant in self.variants.iter().chain(&items) {
            match get_constants(variant) {
                Some(values) => strings.extend(values.iter().filter_map(Value::as_str)),
                None if has_type(variant, "string") || **variant == ANY_SCHEMA => return None,
                None => {}
            }
        }
        Some(strings)
    }
}

pub fn get_array<'a>(schema: &'a Value, key: &str) -> &'a [Value] {
    schema.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || get_array(schema, "type").iter().any(|other| other == name)
}

/// Returns the `const` or `enum` values of `schema`.
pub fn get_constants(schema: &Value) -> Option<&[Value]> {
    let constant = schema.get("const").map(std::slice::from_ref);
    constant.or_else(|| schema.get("enum")?.as_array().map(Vec::as_slice))
}

/// Returns the schema of the property `key` or of a map's values. A struct has no other fields.
pub fn get_field_schema<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    let get_map_values = || {
        let patterned =
            object["patternProperties"].as_object().and_then(|patterns| patterns.values().next());
        patterned.or(object.get("additionalProperties")).filter(|s| **s != Value::Bool(false))
    };
    object["properties"].get(key).or_else(get_map_values)
}

/// Returns the schema of each tuple element, or the item schema of a list. Never empty.
pub fn get_item_schemas(array: &Value) -> Vec<&Value> {
    let mut schemas =
        Vec::from_iter(get_array(array, "prefixItems").iter().chain(get_array(array, "items")));
    schemas.extend(array.get("items").filter(|items| !items.is_array()));
    if schemas.is_empty() { vec![&ANY_SCHEMA] } else { schemas }
}

fn get_direct_types(variant: &Value) -> Vec<FieldType> {
    let allows = |name, predicate: fn(&Value) -> bool| {
        has_type(variant, name)
            || get_constants(variant).is_some_and(|values| values.iter().any(predicate))
    };
    let types = [
        (FieldType::String, allows("string", Value::is_string)),
        (FieldType::Number, allows("number", Value::is_number) || has_type(variant, "integer")),
        (FieldType::Boolean, allows("boolean", Value::is_boolean)),
        (FieldType::Object, allows("object", Value::is_object)),
    ];
    let types = types.into_iter().filter(|(_, is_possible)| *is_possible || *variant == ANY_SCHEMA);
    types.map(|(kind, _)| kind).collect()
}
