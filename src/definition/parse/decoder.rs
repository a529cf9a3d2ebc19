//! Decodes syntax tree nodes into definitions, stats and rules.

use std::sync::LazyLock;

use serde_json::Value;
use smol_str::SmolStr;

use super::node::{JsonNode, NodeValue};
use crate::definition::model::achievement::{
    REPEATS, REWARD_SCOPES, SCOPES, format_choices, parse_keyword,
};
use crate::definition::model::filter::{OPERATOR_NAMES, OPERATORS, OperandSyntax};
use crate::definition::model::grammar::{
    FIELDS, FieldMut, FieldOwner, filter_by_owner, resolve_alias,
};
use crate::definition::{
    AchievementSet, Available, Condition, Definition, DiagnosticSubject, Family, FieldLocation,
    Operator, Pool, RawDiagnostic, RawDiagnostics, Reward, Rule, Scope, Selector, Stat, Test,
    find_closest_match,
};
use crate::util::HashSet;
use crate::util::json::{self, Amount};

#[rustfmt::skip]
const DEFINITION_FIELDS: &[&str] = &[
    "id", "title", "description", "icon", "hidden", "trigger", "rewards", "formerIds", "scope",
    "meta", "group", "points", "requires", "revealWhen", "available", "repeat", "each", "tiers",
    "lockedDescription", "lockedIcon", "platformName", "platformStat", "family", "pool",
];
static RULE_FIELDS: LazyLock<Vec<&str>> =
    LazyLock::new(|| FIELDS.iter().map(|field| field.name).collect());
static STAT_FIELDS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    #[rustfmt::skip]
    let stat_fields = [
        "id", "title", "description", "icon", "group", "formerIds", "scope", "meta", "each",
        "platformName", "family",
    ];
    let rule_fields = filter_by_owner(FieldOwner::Stat).map(|field| field.name);
    stat_fields.into_iter().chain(rule_fields).collect()
});

/// The decoder sees rows only in a standalone entry, which cannot be expanded.
const STANDALONE_FAMILY_ERROR: &str =
    "a family expands to many entries; read it as part of `Definitions`";

const BARE_WORD_ERROR: &str =
    "RON does not pass on a bare word; put text in double quotes, or write None for no value";

/// A node to decode, and its location in the entry.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub node: &'a JsonNode,
    pub location: &'a FieldLocation<'a>,
}

impl<'a> Input<'a> {
    pub fn root(node: &'a JsonNode) -> Self {
        Self { node, location: &FieldLocation::ROOT }
    }
}

/// Decodes one entry. After an error it continues with a default value, so that one pass reports
/// every error.
pub(super) struct EntryDecoder<'a> {
    /// The entry that is being decoded.
    pub subject: DiagnosticSubject,
    pub diagnostics: &'a mut RawDiagnostics,
}

impl EntryDecoder<'_> {
    pub fn decode_definition(&mut self, node: &JsonNode) -> Definition {
        let mut definition = Definition::new("");
        self.decode_fields(Input::root(node), DEFINITION_FIELDS, |this, name, input| match name {
            "id" => definition.id = this.decode_string(input),
            "title" => definition.title = Some(this.decode_string(input)),
            "description" => definition.description = Some(this.decode_string(input)),
            "icon" => definition.icon = Some(this.decode_string(input)),
            "lockedDescription" => definition.locked_description = Some(this.decode_string(input)),
            "lockedIcon" => definition.locked_icon = Some(this.decode_string(input)),
            "platformName" => definition.platform_name = Some(this.decode_string(input)),
            "platformStat" => definition.platform_stat = Some(this.decode_string(input)),
            "family" => definition.family = Some(this.decode_family(input)),
            "group" => definition.group = Some(this.decode_string(input)),
            "points" => definition.points = this.decode_integer(0, input),
            "hidden" => definition.hidden = this.decode_bool(input),
            "revealWhen" => definition.reveal_when = Some(this.decode_rule(input)),
            "trigger" => definition.trigger = Some(this.decode_rule(input)),
            "requires" => definition.requires = Some(this.decode_rule(input)),
            "available" => definition.available = Some(this.decode_available(input)),
            "repeat" => definition.repeat = this.decode_keyword(REPEATS, input),
            "pool" => definition.pool = Some(this.decode_string(input)),
            "rewards" => definition.rewards = this.decode_array(input, Self::decode_reward),
            "formerIds" => definition.former_ids = this.decode_array(input, Self::decode_string),
            "scope" => definition.scope = this.decode_keyword(SCOPES, input).unwrap_or_default(),
            "meta" => definition.meta = this.decode_json(input),
            _ => this.report(input, STANDALONE_FAMILY_ERROR),
        });
        definition
    }

    pub fn decode_stat(&mut self, node: &JsonNode) -> Stat {
        let mut stat = Stat::new("", Rule::empty());
        self.decode_fields(Input::root(node), &STAT_FIELDS, |this, name, input| match name {
            "id" => stat.id = this.decode_string(input),
            "title" => stat.title = Some(this.decode_string(input)),
            "description" => stat.description = Some(this.decode_string(input)),
            "icon" => stat.icon = Some(this.decode_string(input)),
            "group" => stat.group = Some(this.decode_string(input)),
            "platformName" => stat.platform_name = Some(this.decode_string(input)),
            "family" => stat.family = Some(this.decode_family(input)),
            "formerIds" => stat.former_ids = this.decode_array(input, Self::decode_string),
            "scope" => stat.scope = this.decode_keyword(SCOPES, input).unwrap_or_default(),
            "meta" => stat.meta = this.decode_json(input),
            "each" => this.report(input, STANDALONE_FAMILY_ERROR),
            _ => this.decode_rule_field(&mut stat.rule, name, input),
        });
        stat
    }

    pub fn decode_pool(&mut self, node: &JsonNode) -> Pool {
        let mut pool = Pool::new("", 0);
        let fields = &["id", "pick", "rerolls"];
        self.decode_fields(Input::root(node), fields, |this, name, input| match name {
            "id" => pool.id = this.decode_string(input),
            "pick" => pool.pick = this.decode_integer(1, input),
            _ => pool.rerolls = this.decode_integer(0, input),
        });
        pool
    }

    fn decode_achievement_set(&mut self, input: Input<'_>) -> AchievementSet {
        let mut selector = Selector::All;
        match &input.node.value {
            NodeValue::Array(_) => {
                return AchievementSet::Ids(self.decode_array(input, Self::decode_string));
            }
            NodeValue::String(text) if text == "all" => {}
            NodeValue::Object(members) if members.len() == 1 => {
                let fields = &["group", "family", "pool"];
                self.decode_nullable_fields(input, fields, |this, name, input| {
                    selector = match (name, this.decode_string(input)) {
                        ("group", name) => Selector::Group(name),
                        ("family", id) => Selector::Family(id),
                        (_, id) => Selector::Pool(id),
                    };
                });
            }
            _ => self.report_mismatch(
                r#"a list [ … ] of ids, "all", or an object with one of "group", "family" and "pool""#,
                input,
            ),
        }
        AchievementSet::Selector(Box::new(selector))
    }

    fn decode_family(&mut self, input: Input<'_>) -> Box<Family> {
        let (mut id, mut values) = (String::new(), Vec::new());
        self.decode_fields(input, &["id", "values"], |this, name, input| match name {
            "id" => id = this.decode_string(input),
            _ => values = this.decode_map(input, Self::decode_json),
        });
        Family::new(id, values)
    }

    fn decode_available(&mut self, input: Input<'_>) -> Available {
        let mut available = Available::default();
        self.decode_fields(input, &["from", "until"], |this, name, input| match name {
            "from" => available.from = Some(this.decode_string(input)),
            _ => available.until = Some(this.decode_string(input)),
        });
        available
    }

    fn decode_reward(&mut self, input: Input<'_>) -> Reward {
        let mut reward =
            Reward { kind: String::new(), params: json::empty_object(), scope: Scope::Profile };
        self.decode_fields(input, &["type", "params", "scope"], |this, name, input| match name {
            "type" => reward.kind = this.decode_string(input),
            "params" => reward.params = this.decode_json(input),
            _ => reward.scope = this.decode_keyword(REWARD_SCOPES, input).unwrap_or_default(),
        });
        reward
    }

    fn decode_condition(&mut self, input: Input<'_>) -> Condition {
        let mut condition = Condition::new("");
        self.decode_fields(input, &["type", "params", "negate"], |this, name, input| match name {
            "type" => condition.kind = this.decode_string(input),
            "params" => condition.params = this.decode_json(input),
            _ => condition.negate = this.decode_bool(input),
        });
        condition
    }

    pub fn decode_rule(&mut self, input: Input<'_>) -> Rule {
        let mut rule = Rule::empty();
        if let NodeValue::Array(_) = input.node.value {
            self.report_mismatch::<()>(r#"one rule, such as { "any": [ … ] }"#, input);
            return rule;
        }
        self.decode_fields(input, &RULE_FIELDS, |this, name, input| {
            this.decode_rule_field(&mut rule, name, input)
        });
        rule
    }

    fn decode_rules(&mut self, input: Input<'_>) -> Vec<Rule> {
        // An empty `Rule` for each non-object item could exhaust memory, since the limits allow far
        // more values than objects. So decode such a list only for its diagnostics.
        if let NodeValue::Array(items) = &input.node.value
            && !items.iter().all(|item| matches!(item.value, NodeValue::Object(_)))
        {
            self.decode_array(input, |this, item| drop(this.decode_rule(item)));
            return Vec::new();
        }
        self.decode_array(input, Self::decode_rule)
    }

    fn decode_rule_field(&mut self, rule: &mut Rule, name: &str, input: Input<'_>) {
        let Some(field) = FIELDS.iter().find(|field| field.name == name) else { return };
        match (field.get_mut)(rule) {
            FieldMut::String(target) => *target = Some(self.decode_string(input)),
            FieldMut::Amount(target) => {
                *target = Some(self.decode_amount("a number above 0", input))
            }
            FieldMut::Limit(target) => *target = Some(self.decode_amount("a number", input)),
            FieldMut::Json(target) => *target = Some(self.decode_json(input)),
            FieldMut::Milliseconds(target) => {
                *target = Some(self.decode_amount("a number of milliseconds above 0", input))
            }
            FieldMut::Integer(target) => *target = Some(self.decode_integer(0, input)),
            FieldMut::Achievements(target) => *target = Some(self.decode_achievement_set(input)),
            FieldMut::Rule(target) => *target = Some(Box::new(self.decode_rule(input))),
            FieldMut::Rules(target) => *target = Some(self.decode_rules(input)),
            FieldMut::Filter(target) => *target = self.decode_map(input, Self::decode_test),
            FieldMut::Conditions(target) => {
                *target = self.decode_array(input, Self::decode_condition)
            }
        }
    }

    fn decode_test(&mut self, input: Input<'_>) -> Test {
        if !matches!(input.node.value, NodeValue::Object(_)) {
            return Test(vec![Operator::Equals(self.decode_json(input))]);
        }
        let mut operators = Vec::new();
        self.decode_nullable_fields(input, OPERATOR_NAMES, |this, name, input| {
            let Some(operator) = OPERATORS.iter().find(|spec| spec.name == name) else { return };
            operators.push(match operator.syntax {
                OperandSyntax::Limit(bound) => Operator::Compare(bound, this.decode_json(input)),
                OperandSyntax::List(create) => create(this.decode_array(input, Self::decode_json)),
                OperandSyntax::OneOrMany(create) => create(match this.decode_json(input) {
                    Value::Array(values) => values,
                    value => vec![value],
                }),
                OperandSyntax::String(create) => create(this.decode_string(input)),
                OperandSyntax::Bool(create) => create(this.decode_bool(input)),
                OperandSyntax::Test(create) => create(this.decode_test(input)),
                OperandSyntax::Filter(create) => create(this.decode_where(input)),
            });
        });
        Test::from_operators(operators)
    }

    fn decode_where(&mut self, input: Input<'_>) -> Vec<(String, Test)> {
        if matches!(&input.node.value, NodeValue::Object(members) if members.is_empty()) {
            let message = "the filter is empty; give a path and a test, or use \"size\" alone";
            self.report(input, message);
        }
        self.decode_map(input, Self::decode_test)
    }

    /// Decodes an object whose keys are in `field_names`. A `null` field is treated as absent.
    fn decode_fields(
        &mut self,
        input: Input<'_>,
        field_names: &[&str],
        mut decode: impl FnMut(&mut Self, &str, Input<'_>),
    ) {
        self.decode_nullable_fields(input, field_names, |this, name, input| {
            match input.node.value {
                NodeValue::Null => {}
                // `params: ()` is the conventional way to write empty params in RON.
                NodeValue::BareWord if name == "params" => {}
                NodeValue::BareWord => this.report(input, BARE_WORD_ERROR),
                _ => decode(this, name, input),
            }
        });
    }

    fn decode_nullable_fields(
        &mut self,
        input: Input<'_>,
        field_names: &[&str],
        mut decode: impl FnMut(&mut Self, &str, Input<'_>),
    ) {
        let mut seen = 0_u64;
        for (key, node) in self.expect_object(input) {
            let name = resolve_alias(key);
            let input = Input { node, location: &input.location.key(name) };
            match field_names.iter().position(|field| *field == name) {
                Some(bit) if seen & (1 << bit) != 0 => self.report_duplicate(input),
                Some(bit) => {
                    seen |= 1 << bit;
                    decode(self, name, input);
                }
                None if self.diagnostics.is_full() => {}
                None => self.report(input, &format_unknown_field(name, field_names)),
            }
        }
    }

    /// Decodes an object with arbitrary keys, and sorts them so that their order has no effect.
    pub fn decode_map<T>(
        &mut self,
        input: Input<'_>,
        decode: fn(&mut Self, Input<'_>) -> T,
    ) -> Vec<(String, T)> {
        let members = self.expect_object(input);
        let (mut seen, mut entries) = (HashSet::default(), Vec::with_capacity(members.len()));
        for (key, node) in members {
            let input = Input { node, location: &input.location.key(key) };
            if members.len() == 1 || seen.insert(key) {
                entries.push((key.to_string(), decode(self, input)));
            } else {
                self.report_duplicate(input);
            }
        }
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        entries
    }

    fn expect_object<'n>(&mut self, input: Input<'n>) -> &'n [(SmolStr, JsonNode)] {
        match &input.node.value {
            NodeValue::Object(members) => members,
            _ => self.report_mismatch("an object { … }", input),
        }
    }

    fn decode_array<T>(
        &mut self,
        input: Input<'_>,
        decode: fn(&mut Self, Input<'_>) -> T,
    ) -> Vec<T> {
        let NodeValue::Array(items) = &input.node.value else {
            return self.report_mismatch("a list [ … ]", input);
        };
        let decode_item =
            |(index, node)| decode(self, Input { node, location: &input.location.index(index) });
        items.iter().enumerate().map(decode_item).collect()
    }

    fn decode_json(&mut self, input: Input<'_>) -> Value {
        match &input.node.value {
            NodeValue::Null | NodeValue::BareWord => {
                self.reject_bare_word(input);
                Value::Null
            }
            NodeValue::Bool(value) => (*value).into(),
            NodeValue::Number(Some(number)) => number.clone().into(),
            NodeValue::Number(None) => self.report_mismatch("a finite number", input),
            NodeValue::String(text) => text.as_str().into(),
            NodeValue::Array(_) => self.decode_array(input, Self::decode_json).into(),
            NodeValue::Object(_) => Value::from_iter(self.decode_map(input, Self::decode_json)),
        }
    }

    pub fn reject_bare_word(&mut self, input: Input<'_>) {
        if matches!(input.node.value, NodeValue::BareWord) {
            self.report(input, BARE_WORD_ERROR);
        }
    }

    fn decode_string(&mut self, input: Input<'_>) -> String {
        match &input.node.value {
            NodeValue::String(text) => text.to_string(),
            _ => self.report_mismatch("text in double quotes", input),
        }
    }

    fn decode_bool(&mut self, input: Input<'_>) -> bool {
        match input.node.value {
            NodeValue::Bool(value) => value,
            _ => self.report_mismatch("true or false, without quotes", input),
        }
    }

    /// Decodes a `u32`. `minimum` is only named in the message, and validation enforces it.
    fn decode_integer(&mut self, minimum: u32, input: Input<'_>) -> u32 {
        if let NodeValue::Number(Some(number)) = &input.node.value
            && let Some(integer) = number.as_u64().and_then(|integer| integer.try_into().ok())
        {
            return integer;
        }
        self.report_mismatch(&format!("a whole number from {minimum} to {}", u32::MAX), input)
    }

    /// Decodes a string that is one of `choices`.
    fn decode_keyword<T: Copy>(&mut self, choices: &[(&str, T)], input: Input<'_>) -> Option<T> {
        let keyword = input.node.as_str().and_then(|text| parse_keyword(choices, text));
        keyword.or_else(|| self.report_mismatch(&format_choices(choices), input))
    }

    fn decode_amount(&mut self, expected_type: &str, input: Input<'_>) -> Amount {
        Amount(match &input.node.value {
            NodeValue::Number(Some(number)) => number.as_f64().unwrap_or(f64::NAN),
            _ => self.report_mismatch(&format!("{expected_type}, without quotes"), input),
        })
    }

    /// Reports a type mismatch, and returns a default value so that decoding can continue.
    pub fn report_mismatch<T: Default>(&mut self, expected_type: &str, input: Input<'_>) -> T {
        self.report(input, &format!("expected {expected_type}, found {}", input.node.describe()));
        T::default()
    }

    fn report_duplicate(&mut self, input: Input<'_>) {
        self.report(input, "this field is given twice; keep one");
    }

    pub fn report(&mut self, input: Input<'_>, message: &str) {
        self.diagnostics.add_with(|| RawDiagnostic {
            offset: Some(input.node.offset),
            ..RawDiagnostic::new(self.subject, input.location, message)
        });
    }
}

fn format_unknown_field(name: &str, field_names: &[&str]) -> String {
    if field_names == DEFINITION_FIELDS && RULE_FIELDS.contains(&name) {
        return "this field belongs inside \"trigger\"".to_owned();
    }
    if field_names == *STAT_FIELDS && RULE_FIELDS.contains(&name) {
        return "a stat never stops counting and cannot have this; move it to an achievement"
            .to_owned();
    }
    let fix = match find_closest_match(name, field_names.iter().copied()) {
        Some(suggestion) => format!("did you mean {suggestion:?}?"),
        None => format!("use one of {}.", field_names.join(", ")),
    };
    let hint = match field_names {
        DEFINITION_FIELDS => " The game's own data goes in \"meta\".",
        OPERATOR_NAMES => " To test inside an object, use a path such as \"victim.kind\".",
        _ => "",
    };
    format!("unknown field; {fix}{hint}")
}
