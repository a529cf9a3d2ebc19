//! Expansion of `each` and `tiers` templates, and detection of unresolved placeholders.

use smol_str::SmolStr;

use super::decoder::{EntryDecoder, Input};
use super::node::{JsonNode, NodeValue, SizeBudget, format_depth_error};
use crate::definition::model::grammar::resolve_alias;
use crate::definition::{
    DiagnosticSubject, Family, FieldLocation, find_closest_match, quote_truncated,
};
use crate::limits::DEFINITIONS_DEPTH;
use crate::util::{HashMap, HashSet};

/// The fields that hold a family's rows.
const ROW_FIELDS: [&str; 2] = ["each", "tiers"];
/// The fields that remain strings even if they consist of a single `{name}`.
#[rustfmt::skip]
const STRING_FIELDS: [&str; 10] = [
    "id", "title", "description", "icon", "group", "lockedDescription", "lockedIcon",
    "platformName", "platformStat", "pool",
];
/// The nesting depth of an entry's fields in a top-level list.
const FIELD_DEPTH: usize = 2;

/// An entry with `each` or `tiers`: a template that is instantiated once per row.
pub(super) struct Template<'a> {
    pub is_tiered: bool,
    pub rows: &'a [JsonNode],
    offset: usize,
    fields: Vec<&'a (SmolStr, JsonNode)>,
}

impl<'a> Template<'a> {
    pub fn is_family(entry: &JsonNode) -> bool {
        entry.members().iter().any(is_row_field)
    }

    /// Returns the number of entries that `entry` expands to, which is at least 1.
    pub fn count_entries(entry: &JsonNode) -> usize {
        Self::get_rows(entry).len().max(1)
    }

    /// Returns the rows of `entry`. Empty if it is not a family, or its rows are not an array.
    fn get_rows(entry: &JsonNode) -> &[JsonNode] {
        match entry.members().iter().find(|member| is_row_field(member)) {
            Some((_, JsonNode { value: NodeValue::Array(rows), .. })) => rows,
            _ => &[],
        }
    }

    /// Returns the fields of `entry` other than its rows.
    fn list_fields(entry: &JsonNode) -> impl Iterator<Item = &(SmolStr, JsonNode)> {
        entry.members().iter().filter(|(key, _)| !ROW_FIELDS.contains(&key.as_str()))
    }

    /// Decodes a [family](Self::is_family). If it is invalid, reports to `decoder` and returns
    /// `None`.
    pub fn decode(entry: &'a JsonNode, decoder: &mut EntryDecoder<'_>) -> Option<Self> {
        let mut lists = entry.members().iter().filter(|member| is_row_field(member));
        let (name, list) = lists.next()?;
        let location = &FieldLocation::ROOT.key(name);
        let input = Input { node: list, location };
        if let Some((other, node)) = lists.next() {
            let message = "a family has one list of rows, \"each\" or \"tiers\"; keep one";
            decoder.report(Input { node, location: &FieldLocation::ROOT.key(other) }, message);
            return None;
        }
        let is_tiered = name == "tiers";
        if is_tiered && matches!(decoder.subject, DiagnosticSubject::Stat(_)) {
            decoder.report(input, "only an achievement can have tiers; use \"each\"");
            return None;
        }
        let NodeValue::Array(rows) = &list.value else {
            return decoder.report_mismatch("a list of rows [ { … } ]", input);
        };
        if rows.is_empty() {
            decoder.report(input, "there are no rows; add one for each copy");
            return None;
        }
        let mut all_are_objects = true;
        for (index, row) in rows.iter().enumerate() {
            // Decoding a row reports its duplicate keys.
            let input = Input { node: row, location: &location.index(index) };
            decoder.decode_map(input, EntryDecoder::reject_bare_word);
            all_are_objects &= matches!(row.value, NodeValue::Object(_));
        }
        let fields = Self::list_fields(entry).collect();
        all_are_objects.then_some(Self { is_tiered, rows, offset: entry.offset, fields })
    }

    /// Instantiates the template for `row`, keeping the template's offsets. The error names the
    /// exceeded limit.
    pub fn instantiate(&self, row: &JsonNode, budget: &SizeBudget) -> Result<JsonNode, String> {
        let values = row.members().iter().map(|(name, value)| (name.as_str(), value)).collect();
        let instantiator = Instantiator { values, budget, offset: None };
        budget.charge_objects(1)?;
        let mut members = Vec::with_capacity(self.fields.len());
        for (key, node) in &self.fields {
            let copy = match &node.value {
                NodeValue::String(text) if STRING_FIELDS.contains(&resolve_alias(key)) => {
                    budget.charge_values(1)?;
                    let value = NodeValue::String(instantiator.interpolate(text)?);
                    JsonNode { offset: node.offset, value }
                }
                _ => instantiator.copy_node(node, FIELD_DEPTH)?,
            };
            members.push((instantiator.interpolate(key)?, copy));
        }
        Ok(JsonNode { offset: self.offset, value: NodeValue::Object(members) })
    }
}

/// Returns the [`Family`] of the copy that the template `id` generates for `row`.
pub(super) fn create_family(id: &str, row: &JsonNode) -> Box<Family> {
    let values = row.members().iter().filter_map(|(name, node)| match &node.value {
        NodeValue::String(text) => Some((name.to_string(), text.as_str().into())),
        NodeValue::Number(Some(number)) => Some((name.to_string(), number.clone().into())),
        _ => None,
    });
    Family::new(id, values)
}

fn is_row_field((key, node): &(SmolStr, JsonNode)) -> bool {
    ROW_FIELDS.contains(&key.as_str()) && !matches!(node.value, NodeValue::Null)
}

/// Copies nodes, substituting the values of one row for placeholders.
struct Instantiator<'a> {
    values: HashMap<&'a str, &'a JsonNode>,
    budget: &'a SizeBudget,
    /// If set, overrides the offset of every copied node.
    offset: Option<usize>,
}

impl Instantiator<'_> {
    fn copy_node(&self, node: &JsonNode, depth: usize) -> Result<JsonNode, String> {
        if depth > DEFINITIONS_DEPTH {
            return Err(format_depth_error());
        }
        let offset = self.offset.unwrap_or(node.offset);
        if let NodeValue::String(text) = &node.value
            && let Some(name) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'))
            && let Some(value) = self.values.get(name)
        {
            self.budget.charge_string(text)?;
            // A row's value is copied verbatim: placeholders inside it are not substituted.
            let verbatim =
                Self { values: HashMap::default(), budget: self.budget, offset: Some(offset) };
            return verbatim.copy_node(value, depth);
        }
        self.budget.charge_values(1)?;
        let value = match &node.value {
            NodeValue::Null => NodeValue::Null,
            NodeValue::BareWord => NodeValue::BareWord,
            NodeValue::Bool(value) => NodeValue::Bool(*value),
            NodeValue::Number(number) => NodeValue::Number(number.clone()),
            NodeValue::String(text) => NodeValue::String(self.interpolate(text)?),
            NodeValue::Array(items) => {
                let mut copies = Vec::with_capacity(items.len());
                for item in items {
                    copies.push(self.copy_node(item, depth + 1)?);
                }
                NodeValue::Array(copies)
            }
            NodeValue::Object(members) => {
                self.budget.charge_objects(1)?;
                let mut copies = Vec::with_capacity(members.len());
                for (key, member) in members {
                    copies.push((self.interpolate(key)?, self.copy_node(member, depth + 1)?));
                }
                NodeValue::Object(copies)
            }
        };
        Ok(JsonNode { offset, value })
    }

    /// Replaces each `{name}` in `text` whose value is a string or a number.
    fn interpolate(&self, text: &SmolStr) -> Result<SmolStr, String> {
        self.budget.charge_string(text)?;
        let Some((start, rest)) = text.split_once('{') else { return Ok(text.clone()) };
        let mut output = start.to_owned();
        for segment in rest.split('{') {
            let replacement = segment
                .split_once('}')
                .and_then(|(name, after)| Some((to_interpolated(self.values.get(name)?)?, after)));
            match replacement {
                Some((value, after)) => {
                    self.budget.charge_string(&value)?;
                    output.extend([value.as_str(), after]);
                }
                None => output.extend(["{", segment]),
            }
        }
        Ok(output.into())
    }
}

/// Returns `value` as it is interpolated, or `None` unless it is a string or a number.
fn to_interpolated(value: &JsonNode) -> Option<SmolStr> {
    match &value.value {
        NodeValue::String(text) => Some(text.clone()),
        NodeValue::Number(Some(number)) => Some(number.to_string().into()),
        _ => None,
    }
}

/// The maximum number of placeholders checked per string, since each check scans every row.
const MAX_PLACEHOLDERS: usize = 20;

/// Calls `report` for each unresolved placeholder in a family's [`STRING_FIELDS`]. It receives the
/// 0-based index of the first row without a value, the field and a message.
pub(super) fn find_unresolved_placeholders(
    entry: &JsonNode,
    mut report: impl FnMut(usize, &str, &str),
) {
    let rows = Template::get_rows(entry);
    let mut used = HashSet::default();
    for (key, node) in Template::list_fields(entry) {
        used.extend(parse_placeholders(key));
        collect_placeholders(node, &mut used);
    }
    for field in STRING_FIELDS {
        let text = entry.member(field).and_then(JsonNode::as_str).unwrap_or_default();
        let mut seen = HashSet::default();
        for name in
            parse_placeholders(text).filter(|name| seen.insert(*name)).take(MAX_PLACEHOLDERS)
        {
            let lacks_value = |row: &JsonNode| row.member(name).and_then(to_interpolated).is_none();
            if let Some(row) = rows.iter().position(lacks_value)
                && let Some(message) = format_warning(name, &rows[row], rows, &used)
            {
                report(row, field, &message);
            }
        }
    }
}

/// Returns the warning for the placeholder `name`, which `row` does not resolve. Returns `None` if
/// nothing suggests that it refers to a row, since a game may have its own placeholders.
fn format_warning(
    name: &str,
    row: &JsonNode,
    rows: &[JsonNode],
    used: &HashSet<&str>,
) -> Option<String> {
    let placeholder = quote_truncated(&format!("{{{name}}}"));
    if rows.iter().any(|row| row.member(name).is_some()) {
        return Some(format!(
            "this row has no text or number for {placeholder}, so that stays as written; \
             give it one"
        ));
    }
    // `{}` and `{0}` are format specifiers of the game's formatting library.
    if !name.contains(char::is_alphabetic) {
        return None;
    }
    let keys = || row.members().iter().map(|(key, _)| key.as_str());
    let suggestion =
        find_closest_match(name, keys()).or_else(|| keys().find(|key| !used.contains(key)))?;
    let (name, suggestion) = (quote_truncated(name), quote_truncated(&format!("{{{suggestion}}}")));
    Some(format!(
        "no row has {name}, so {placeholder} stays as written; did you mean {suggestion}?"
    ))
}

/// Returns the name of each `{name}` in `text`.
fn parse_placeholders(text: &str) -> impl Iterator<Item = &str> {
    text.split('{').skip(1).filter_map(|segment| Some(segment.split_once('}')?.0))
}

fn collect_placeholders<'a>(node: &'a JsonNode, names: &mut HashSet<&'a str>) {
    match &node.value {
        NodeValue::String(text) => names.extend(parse_placeholders(text)),
        NodeValue::Array(items) => {
            for item in items {
                collect_placeholders(item, names);
            }
        }
        NodeValue::Object(members) => {
            for (key, member) in members {
                names.extend(parse_placeholders(key));
                collect_placeholders(member, names);
            }
        }
        _ => {}
    }
}
