//! Rule fingerprints, which match saved progress to a rule after the definitions have changed.
//!
//! A fingerprint is the 64-bit FNV-1a hash of a canonical JSON text. Saves store fingerprints, so
//! the text of an existing rule must never change: write a new field only when it is set. `label`
//! is never written.

use std::hash::Hasher;

use fnv::FnvHasher;
use serde_json::Value;
use smol_str::{SmolStr, format_smolstr};

use crate::definition::{Condition, Rule};
use crate::util::json::{self, Amount, Portable};

/// Returns the fingerprint of a part or a guard, ignoring `count` at every depth.
pub(crate) fn fingerprint_without_counts(rule: &Rule) -> SmolStr {
    let mut hasher = CanonicalHasher::default();
    hasher.write_rule(rule);
    hasher.finish()
}

/// Returns the fingerprint of a sequence's `steps`, including their counts.
pub(crate) fn fingerprint_steps(steps: &[Rule]) -> SmolStr {
    let mut hasher = CanonicalHasher { includes_counts: true, ..Default::default() };
    hasher.write_array(steps, CanonicalHasher::write_rule);
    hasher.finish()
}

/// Hashes the canonical text as it is written.
#[derive(Default)]
struct CanonicalHasher {
    hash: FnvHasher,
    includes_counts: bool,
    /// `true` directly after `[` or `{`, where no comma is needed.
    is_first_item: bool,
}

impl CanonicalHasher {
    fn finish(self) -> SmolStr {
        format_smolstr!("{:016x}", self.hash.finish())
    }

    fn write_rule(&mut self, rule: &Rule) {
        self.write("{");
        self.write_optional("event", rule.event.as_deref(), Self::write_string);
        for (name, parts) in rule.lists() {
            self.write_key(name);
            self.write_array(parts, Self::write_rule);
        }
        self.write_optional("unlocked", rule.unlocked.as_ref(), |this, set| {
            this.write(&json::to_string(set));
        });
        self.write_optional("manual", rule.manual, Self::write_amount);
        if self.includes_counts {
            self.write_optional("count", rule.count, Self::write_amount);
        }
        if !rule.filter.is_empty() {
            self.write_key("filter");
            self.write("{");
            for (path, test) in &rule.filter {
                self.write_key(path);
                self.write_value(&test.to_json());
            }
            self.write("}");
        }
        if !rule.conditions.is_empty() {
            self.write_key("conditions");
            self.write_array(&rule.conditions, Self::write_condition);
        }
        if let Some((name, path)) = rule.measure().field() {
            self.write_key(name);
            self.write_string(path);
        }
        self.write_optional("grace", rule.grace.map(|n| Amount(n.into())), Self::write_amount);
        self.write_optional("resetOn", rule.reset_on.as_deref(), Self::write_rule);
        self.write_optional("failOn", rule.fail_on.as_deref(), Self::write_rule);
        self.write_optional("by", rule.by.as_deref(), Self::write_string);
        self.write_optional("within", rule.within, Self::write_amount);
        self.write_optional("stat", rule.stat.as_deref(), Self::write_string);
        self.write_optional("key", rule.key.as_ref(), Self::write_value);
        self.write_optional("atMost", rule.at_most, Self::write_amount);
        self.write_optional("points", rule.points, Self::write_amount);
        self.write("}");
    }

    fn write_condition(&mut self, condition: &Condition) {
        self.write("{");
        self.write_key("type");
        self.write_string(&condition.kind);
        self.write_key("params");
        self.write_value(&condition.params);
        self.write_optional("negate", condition.negate.then_some("true"), Self::write);
        self.write("}");
    }

    /// Writes `value` with the keys of its objects sorted.
    fn write_value(&mut self, value: &Value) {
        self.write(&json::to_string(&Portable(value)));
    }

    fn write_optional<T>(&mut self, key: &str, value: Option<T>, write: fn(&mut Self, T)) {
        if let Some(value) = value {
            self.write_key(key);
            write(self, value);
        }
    }

    fn write_array<T>(&mut self, items: &[T], write: fn(&mut Self, &T)) {
        self.write("[");
        for item in items {
            self.write_separator();
            write(self, item);
        }
        self.write("]");
    }

    fn write_key(&mut self, key: &str) {
        self.write_separator();
        self.write_string(key);
        self.write(":");
    }

    fn write_amount(&mut self, amount: Amount) {
        self.write_value(&json::from_f64(amount.0));
    }

    fn write_string(&mut self, text: &str) {
        self.write(&json::to_string(&text));
    }

    fn write_separator(&mut self) {
        if !self.is_first_item {
            self.write(",");
        }
    }

    fn write(&mut self, text: &str) {
        self.is_first_item = matches!(text, "{" | "[");
        self.hash.write(text.as_bytes());
    }
}
