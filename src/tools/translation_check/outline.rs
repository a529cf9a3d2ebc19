//! The variables, references and selectors of a language's messages, in all their variants.

use fluent_syntax::ast::{Entry, Expression, InlineExpression, Pattern, PatternElement, Variant};

use crate::fluent::Language;
use crate::util::{HashSet, LinkedHashMap};

/// The number of placeables after which Fluent's resolver fails, and so follows no more references.
const MAX_PLACEABLES: usize = 100;

pub(super) struct LanguageOutline<'a> {
    pub language: &'a Language,
    /// Each value and attribute by its key, in source order. The key of a term starts with `-`.
    pub patterns: LinkedHashMap<String, PatternOutline<'a>>,
}

#[derive(Default)]
pub(super) struct PatternOutline<'a> {
    pub variables: Vec<&'a str>,
    /// The keys of the messages and terms that it includes.
    pub references: Vec<String>,
    pub selects: Vec<Select<'a>>,
}

/// A select expression.
pub(super) struct Select<'a> {
    pub selector: &'a InlineExpression<&'a str>,
    pub variants: &'a [Variant<&'a str>],
}

impl<'a> LanguageOutline<'a> {
    pub fn new(language: &'a Language) -> Self {
        let mut patterns = LinkedHashMap::default();
        for entry in language.iter_entries() {
            let (prefix, id, value, attributes) = match entry {
                Entry::Message(it) => ("", it.id.name, it.value.as_ref(), &it.attributes),
                Entry::Term(it) => ("-", it.id.name, Some(&it.value), &it.attributes),
                _ => continue,
            };
            let attributes = attributes.iter().map(|it| (Some(it.id.name), &it.value));
            for (attribute, pattern) in value.map(|it| (None, it)).into_iter().chain(attributes) {
                let (key, mut outline) =
                    (join_key(prefix, id, attribute), PatternOutline::default());
                outline.add_pattern(pattern);
                if !patterns.contains_key(&key) {
                    patterns.insert(key, outline);
                }
            }
        }
        Self { language, patterns }
    }

    /// Returns the message `key` and those that it includes, which get the same arguments. A term
    /// does not get them.
    pub fn list_included(&self, key: &str) -> Vec<(&str, &PatternOutline<'a>)> {
        let (mut included, mut visited, mut stack) = (Vec::new(), HashSet::default(), vec![key]);
        while let Some(key) = stack.pop().filter(|_| included.len() <= MAX_PLACEABLES) {
            if let Some((key, pattern)) = self.patterns.get_key_value(key)
                && visited.insert(key)
            {
                included.push((key.as_str(), pattern));
                stack.extend(
                    pattern.references.iter().map(String::as_str).filter(|it| !is_term(it)),
                );
            }
        }
        included
    }

    /// Returns the sorted variables that formatting the message `key` can read.
    pub fn list_variables(&self, key: &str) -> Vec<&'a str> {
        let patterns = self.list_included(key).into_iter();
        let mut names = Vec::from_iter(patterns.flat_map(|(_, it)| it.variables.iter().copied()));
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// The recursion depth is at most [`MESSAGE_BRACKETS`](crate::fluent::MESSAGE_BRACKETS).
impl<'a> PatternOutline<'a> {
    fn add_pattern(&mut self, pattern: &'a Pattern<&'a str>) {
        for element in &pattern.elements {
            if let PatternElement::Placeable { expression } = element {
                self.add_expression(expression);
            }
        }
    }

    fn add_expression(&mut self, expression: &'a Expression<&'a str>) {
        match expression {
            Expression::Inline(inline) => self.add_inline(inline),
            Expression::Select { selector, variants } => {
                self.selects.push(Select { selector, variants });
                // A term may lack the attribute that selects, which yields the default variant.
                if !matches!(selector, InlineExpression::TermReference { .. }) {
                    self.add_inline(selector);
                }
                variants.iter().for_each(|variant| self.add_pattern(&variant.value));
            }
        }
    }

    fn add_inline(&mut self, inline: &'a InlineExpression<&'a str>) {
        match inline {
            InlineExpression::VariableReference { id } => self.variables.push(id.name),
            InlineExpression::MessageReference { id, attribute } => {
                self.references.push(join_key("", id.name, attribute.as_ref().map(|it| it.name)));
            }
            InlineExpression::TermReference { id, .. } => {
                self.references.push(join_key("-", id.name, None));
            }
            InlineExpression::FunctionReference { arguments, .. } => {
                arguments.positional.iter().for_each(|argument| self.add_inline(argument));
            }
            InlineExpression::Placeable { expression } => self.add_expression(expression),
            InlineExpression::StringLiteral { .. } | InlineExpression::NumberLiteral { .. } => {}
        }
    }
}

pub(super) fn is_term(key: &str) -> bool {
    key.starts_with('-')
}

fn join_key(prefix: &str, id: &str, attribute: Option<&str>) -> String {
    match attribute {
        Some(attribute) => format!("{prefix}{id}.{attribute}"),
        None => format!("{prefix}{id}"),
    }
}
