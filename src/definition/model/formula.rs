//! Formulas, which are valid wherever a path is: arithmetic on paths, stats and the calendar.

use crate::limits::FORMULA_DEPTH;
use crate::time::Cycle;

const PREVIOUS_PREFIX: &str = "previous:";

/// A parsed formula, at most [`FORMULA_DEPTH`] deep.
///
/// A formula's text is also a valid path. A payload field at that path takes precedence.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Formula<Path = String> {
    Number(f64),
    Path(Path),
    Stat(String),
    /// A stat's value before the current event. It holds the term's whole text, since a payload
    /// field at that path takes precedence.
    Previous(Path),
    Calendar(CalendarValue),
    /// A term with the suffix `?`, which evaluates to 0 if it is not a number.
    OrZero(Box<Self>),
    Negate(Box<Self>),
    Binary(Box<Self>, Operation, Box<Self>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CalendarValue {
    Day,
    Week,
    Month,
    Weekday,
    Date,
    Hour,
}

impl CalendarValue {
    /// Returns the periods that the value numbers, if it is `day`, `week` or `month`.
    pub fn to_cycle(self) -> Option<Cycle> {
        match self {
            Self::Day => Some(Cycle::Day),
            Self::Week => Some(Cycle::Week),
            Self::Month => Some(Cycle::Month),
            Self::Weekday | Self::Date | Self::Hour => None,
        }
    }
}

/// The calendar values, by the name that follows `calendar:`.
pub(crate) const CALENDAR_VALUES: [(&str, CalendarValue); 6] = [
    ("day", CalendarValue::Day),
    ("week", CalendarValue::Week),
    ("month", CalendarValue::Month),
    ("weekday", CalendarValue::Weekday),
    ("date", CalendarValue::Date),
    ("hour", CalendarValue::Hour),
];

/// The result of parsing a string as a formula.
pub(crate) enum ParseOutcome<'a> {
    /// A single key or number, with no operator or prefix.
    Path,
    Formula(Formula),
    /// A well-formed formula with this unknown name after `calendar:`.
    UnknownCalendarValue(&'a str),
    /// A formula deeper than [`FORMULA_DEPTH`].
    TooDeep,
    /// A syntax error, so the string is treated as a path.
    Malformed,
}

impl Formula {
    /// Returns `None` if `text` is a plain path or does not parse. A single number is a path, since
    /// a payload key may be numeric.
    pub fn parse(text: &str) -> Option<Self> {
        match Self::classify(text) {
            ParseOutcome::Formula(formula) => Some(formula),
            _ => None,
        }
    }

    /// Parses `text` with each `%` inside a token as part of a key or a stat id, as in
    /// `crit%dmg * 2`. Returns `None` if that gives no formula other than [`parse`](Self::parse).
    pub fn parse_unsplit(text: &str) -> Option<Self> {
        if !text.contains('%') {
            return None;
        }
        let ParseOutcome::Formula(formula) = Self::classify_with(text, false) else { return None };
        Some(formula).filter(|formula| Self::parse(text).as_ref() != Some(formula))
    }

    /// As [`parse`](Self::parse), but prefers [`parse_unsplit`](Self::parse_unsplit) if that reads a
    /// stat whose id has a `%` and passes `is_stat`.
    pub fn parse_with_stats(text: &str, is_stat: impl Fn(&str) -> bool) -> Option<Self> {
        let is_whole_id =
            |term: &Self| term.get_stat_id().is_some_and(|id| id.contains('%') && is_stat(id));
        Self::parse_unsplit(text).filter(|f| f.has_term(is_whole_id)).or_else(|| Self::parse(text))
    }

    /// Returns the id in a `stat:` or `previous:` term.
    pub fn get_stat_id(&self) -> Option<&str> {
        match self {
            Self::Stat(id) => Some(id),
            Self::Previous(text) => Self::get_previous_id(text),
            _ => None,
        }
    }

    /// Returns the stat id in the `text` of a `previous:` term.
    pub fn get_previous_id(text: &str) -> Option<&str> {
        text.strip_prefix(PREVIOUS_PREFIX).filter(|id| !id.is_empty())
    }

    /// Returns the calendar value that `text` consists of, if any.
    pub fn parse_calendar_value(text: &str) -> Option<CalendarValue> {
        if let Self::Calendar(value) = Self::parse(text)? { Some(value) } else { None }
    }

    pub(crate) fn classify(text: &str) -> ParseOutcome<'_> {
        match Self::classify_with(text, true) {
            ParseOutcome::Malformed
                if let unsplit @ ParseOutcome::Formula(_) = Self::classify_with(text, false) =>
            {
                unsplit
            }
            outcome => outcome,
        }
    }

    fn classify_with(text: &str, splits_at_percent: bool) -> ParseOutcome<'_> {
        let is_single_token = get_token_length(text.trim(), splits_at_percent) == text.trim().len();
        if is_number(text) || (is_single_token && !has_prefix(text)) {
            return ParseOutcome::Path;
        }
        let mut parser =
            FormulaParser { rest: text, splits_at_percent, ..FormulaParser::default() };
        let tree = parser.parse_sum().filter(|_| parser.rest.trim().is_empty());
        match (tree, parser.unknown_calendar_value) {
            (None, _) if parser.is_too_deep => ParseOutcome::TooDeep,
            (None, _) => ParseOutcome::Malformed,
            (Some(_), Some(name)) => ParseOutcome::UnknownCalendarValue(name),
            (Some(tree), None) => ParseOutcome::Formula(tree.formula),
        }
    }

    /// Returns `true` if `text` was probably intended as a formula, but is parsed as a path.
    pub fn is_likely_typo(text: &str) -> bool {
        // In `n * 2-1` or `(1-ratio) * 9`, the `-` joins a number and the next operand into one
        // token.
        let is_number_and_minus =
            |token: &str| token.split_once('-').is_some_and(|(left, _)| is_number(left));
        match Self::classify(text) {
            ParseOutcome::Path | ParseOutcome::UnknownCalendarValue(_) | ParseOutcome::TooDeep => {
                false
            }
            ParseOutcome::Malformed => {
                text.contains(['+', '*', '/', '%', '^']) || text.contains(" - ") || has_prefix(text)
            }
            ParseOutcome::Formula(formula) => formula
                .has_term(|term| matches!(term, Self::Path(path) if is_number_and_minus(path))),
        }
    }
}

impl<P> Formula<P> {
    /// Converts each path with `convert`, from left to right.
    pub fn map_paths<Q>(self, convert: &mut impl FnMut(P) -> Q) -> Formula<Q> {
        let mut map_child = |child: Box<Self>| Box::new(child.map_paths(convert));
        match self {
            Self::Number(number) => Formula::Number(number),
            Self::Path(path) => Formula::Path(convert(path)),
            Self::Stat(id) => Formula::Stat(id),
            Self::Previous(path) => Formula::Previous(convert(path)),
            Self::Calendar(value) => Formula::Calendar(value),
            Self::OrZero(inner) => Formula::OrZero(map_child(inner)),
            Self::Negate(inner) => Formula::Negate(map_child(inner)),
            Self::Binary(left, operation, right) => {
                Formula::Binary(map_child(left), operation, map_child(right))
            }
        }
    }

    /// Returns `true` if any term passes `predicate`.
    pub fn has_term(&self, predicate: impl Fn(&Self) -> bool) -> bool {
        let mut is_found = false;
        self.for_each_term(&mut |term, _| is_found |= predicate(term));
        is_found
    }

    /// Calls `visit` with each number, path, stat and calendar value, and whether a `?` applies to
    /// it.
    pub fn for_each_term<'a>(&'a self, visit: &mut dyn FnMut(&'a Self, bool)) {
        match self {
            Self::OrZero(inner) => inner.for_each_term(&mut |term, _| visit(term, true)),
            Self::Negate(inner) => inner.for_each_term(visit),
            Self::Binary(left, _, right) => {
                left.for_each_term(visit);
                right.for_each_term(visit);
            }
            term => visit(term, false),
        }
    }
}

/// Returns `true` if `text` is a numeric literal with at least one digit.
pub(crate) fn is_number(text: &str) -> bool {
    text.trim().parse::<f64>().is_ok() && text.contains(|c: char| c.is_ascii_digit())
}

fn has_prefix(text: &str) -> bool {
    ["stat:", PREVIOUS_PREFIX, "calendar:"]
        .iter()
        .any(|prefix| text.trim_start().starts_with(prefix))
}

/// Returns the byte length of the first token of `text`. A token may contain `-`, but cannot start
/// or end with it. With `splits_at_percent`, a `%` between two operands ends it; `crit%` and `%hp`
/// are always tokens.
fn get_token_length(text: &str, splits_at_percent: bool) -> usize {
    if text.starts_with('-') {
        return 0;
    }
    let is_delimiter = |(index, c): &(usize, char)| match c {
        '%' if splits_at_percent => {
            *index > 0 && text[index + 1..].starts_with(|c: char| c.is_alphanumeric() || c == '(')
        }
        _ => c.is_whitespace() || matches!(c, '+' | '*' | '/' | '(' | ')' | '?'),
    };
    let end = text.char_indices().find(is_delimiter).map_or(text.len(), |(index, _)| index);
    text[..end].trim_end_matches('-').len()
}

/// A formula and its depth, which is tracked so that no tree over the limit is built.
struct Subtree {
    formula: Formula,
    depth: usize,
}

#[derive(Default)]
struct FormulaParser<'a> {
    rest: &'a str,
    splits_at_percent: bool,
    /// The number of open parentheses and unary minus signs, which bounds the parser's recursion.
    nesting: usize,
    is_too_deep: bool,
    unknown_calendar_value: Option<&'a str>,
}

impl FormulaParser<'_> {
    fn create_tree(&mut self, formula: Formula, depth: usize) -> Option<Subtree> {
        self.is_too_deep = depth > FORMULA_DEPTH;
        (!self.is_too_deep).then_some(Subtree { formula, depth })
    }

    fn parse_sum(&mut self) -> Option<Subtree> {
        self.parse_chain(&[('+', Operation::Add), ('-', Operation::Subtract)], Self::parse_product)
    }

    fn parse_product(&mut self) -> Option<Subtree> {
        use Operation::{Divide, Multiply, Remainder};
        self.parse_chain(&[('*', Multiply), ('/', Divide), ('%', Remainder)], Self::parse_factor)
    }

    /// Parses a left-associative chain of `operations`, which have equal precedence.
    fn parse_chain(
        &mut self,
        operations: &[(char, Operation)],
        parse_operand: fn(&mut Self) -> Option<Subtree>,
    ) -> Option<Subtree> {
        let mut left = parse_operand(self)?;
        while let Some(&(_, operation)) =
            operations.iter().find(|(symbol, _)| self.consume(*symbol))
        {
            let right = parse_operand(self)?;
            let depth = left.depth.max(right.depth) + 1;
            let joined =
                Formula::Binary(Box::new(left.formula), operation, Box::new(right.formula));
            left = self.create_tree(joined, depth)?;
        }
        Some(left)
    }

    fn parse_factor(&mut self) -> Option<Subtree> {
        if self.consume('-') {
            let operand = self.parse_nested(Self::parse_factor)?;
            return self.create_tree(Formula::Negate(Box::new(operand.formula)), operand.depth + 1);
        }
        let term = if self.consume('(') {
            self.parse_nested(Self::parse_sum).filter(|_| self.consume(')'))?
        } else {
            Subtree { formula: self.parse_token()?, depth: 1 }
        };
        if !self.consume('?') {
            return Some(term);
        }
        self.create_tree(Formula::OrZero(Box::new(term.formula)), term.depth + 1)
    }

    fn parse_nested(&mut self, parse: fn(&mut Self) -> Option<Subtree>) -> Option<Subtree> {
        if self.nesting == FORMULA_DEPTH {
            self.is_too_deep = true;
            return None;
        }
        self.nesting += 1;
        let tree = parse(self);
        self.nesting -= 1;
        tree
    }

    fn parse_token(&mut self) -> Option<Formula> {
        let token;
        (token, self.rest) =
            self.rest.split_at(get_token_length(self.rest, self.splits_at_percent));
        if let Some(id) = token.strip_prefix("stat:") {
            return (!id.is_empty()).then(|| Formula::Stat(id.to_owned()));
        }
        if Formula::get_previous_id(token).is_some() {
            return Some(Formula::Previous(token.to_owned()));
        }
        if let Some(name) = token.strip_prefix("calendar:") {
            if let Some((_, value)) = CALENDAR_VALUES.iter().find(|(known, _)| *known == name) {
                return Some(Formula::Calendar(*value));
            }
            // Continue parsing: if `text` is also malformed, it is a plain path and not an error.
            self.unknown_calendar_value.get_or_insert(name);
        }
        if is_number(token) {
            return token.parse().ok().map(Formula::Number);
        }
        (!token.is_empty()).then(|| Formula::Path(token.to_owned()))
    }

    /// Skips whitespace, then consumes `symbol` if it is next. Returns `true` if it was.
    fn consume(&mut self, symbol: char) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(symbol) else { return false };
        self.rest = rest;
        true
    }
}
