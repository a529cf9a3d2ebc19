//! The definition of an achievement, with its rewards, scope and schedule.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::definition::{Family, FieldLocation, Rule, RuleVisit, quote_truncated};
use crate::time::{Cycle, Day, MonthDay, Season, parse_day};
use crate::util::json::{self, is_default};

sparse_struct! {
    /// The definition of one achievement.
    ///
    /// ```
    /// use laurels::{Definition, Rule, json};
    ///
    /// let marathon = Definition::new("marathon")
    ///     .title("Marathon")
    ///     .trigger(Rule::event("player:moved").amount_from("distance").count(42_195))
    ///     .reward("wallet.addGold", json!({ "amount": 500 }));
    /// ```
    #[derive(Clone, Debug, PartialEq, Serialize)]
    #[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
    #[serde(rename_all = "camelCase")]
    #[non_exhaustive]
    pub struct Definition {
        /// A unique, non-empty string.
        #[cfg_attr(feature = "schema", schemars(length(min = 1)))]
        pub id: String,
    } omit_defaults {
        /// The display name: plain text, or a translation key.
        pub title: Option<String>,
        /// How to unlock the achievement: plain text, or a translation key.
        pub description: Option<String>,
        /// An icon identifier, which only the game interprets.
        pub icon: Option<String>,
        /// The description to show while the achievement is locked, even if it is concealed.
        pub locked_description: Option<String>,
        /// The icon to show while the achievement is locked, even if it is concealed.
        pub locked_icon: Option<String>,
        /// The group under which the achievement is listed and totalled.
        pub group: Option<String>,
        /// The point value.
        pub points: u32,
        /// Whether the achievement is concealed until it is unlocked.
        pub hidden: bool,
        /// A state rule. While it is false, the locked achievement is concealed but still progresses.
        pub reveal_when: Option<Rule>,
        /// The rule that unlocks the achievement. If absent, only an `unlock` call does.
        pub trigger: Option<Rule>,
        /// A state rule. The achievement is active, and so progresses, only while it is true.
        pub requires: Option<Rule>,
        /// The date range in which the achievement is active.
        pub available: Option<Available>,
        /// How often the achievement can be completed, if more than once.
        pub repeat: Option<Repeat>,
        /// The id of the pool that the achievement is a member of. It is active only while selected.
        pub pool: Option<String>,
        /// The rewards, in payment order.
        pub rewards: Vec<Reward>,
        /// Previous ids. Progress saved under them is migrated to `id`.
        pub former_ids: Vec<String>,
        /// Whether progress belongs to the profile, a save slot or the session.
        pub scope: Scope,
        /// The achievement's name on a platform such as Steam. The default is its id.
        pub platform_name: Option<String>,
        /// The name of the platform's stat that shows the achievement's progress.
        pub platform_stat: Option<String>,
        /// The family that the achievement is a copy of. `each` and `tiers` set it.
        pub family: Option<Box<Family>>,
        /// Arbitrary JSON for the game, such as a rarity.
        #[serde(serialize_with = "json::serialize_portably")]
        pub meta: Value,
    }
}

impl Definition {
    /// Creates a definition with no trigger.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::empty() }
    }

    define_setters! {
        /// Conceals the achievement until it is unlocked.
        fn hidden() = true;
        /// Sets the rule that unlocks the achievement.
        fn trigger(rule: Rule) = Some(rule);
        /// Makes the achievement active only while the state rule `rule` is true.
        fn requires(rule: Rule) = Some(rule);
        /// Conceals the locked achievement while the state rule `rule` is false.
        fn reveal_when(rule: Rule) = Some(rule);
        /// Makes the achievement active only on `days`.
        fn available(days: Available) = Some(days);
        /// Makes the achievement repeatable.
        fn repeat(repeat: Repeat) = Some(repeat);
        /// Makes the achievement a member of the [`Pool`](crate::Pool) `id`.
        fn pool(id: impl Into<String>) = Some(id.into());
        /// Sets the description to show while the achievement is locked.
        fn locked_description(description: impl Into<String>) = Some(description.into());
        /// Sets the icon to show while the achievement is locked.
        fn locked_icon(icon: impl Into<String>) = Some(icon.into());
        /// Sets the name of the platform's stat that shows the achievement's progress.
        fn platform_stat(name: impl Into<String>) = Some(name.into());
        /// Sets the point value.
        fn points(points: u32) = points;
    }

    /// Appends a reward, which the [handler](crate::Effects) for `kind` pays.
    #[must_use]
    pub fn reward(mut self, kind: impl Into<String>, params: Value) -> Self {
        self.rewards.push(Reward { kind: kind.into(), params, scope: Scope::Profile });
        self
    }

    /// Appends a reward that is paid once to each save slot.
    #[must_use]
    pub fn slot_reward(mut self, kind: impl Into<String>, params: Value) -> Self {
        self.rewards.push(Reward { kind: kind.into(), params, scope: Scope::Slot });
        self
    }

    /// Returns `true` if `repeat`, `requires` and `available` are all unset.
    pub(crate) fn is_unconstrained(&self) -> bool {
        self.repeat.is_none() && self.requires.is_none() && self.available.is_none()
    }

    pub(crate) fn is_periodic(&self) -> bool {
        self.repeat.is_some_and(Repeat::is_periodic)
    }

    /// Returns the periods of `repeat`, if it has any. A year begins with its recurring season.
    pub(crate) fn get_cycle(&self) -> Option<Cycle> {
        Some(match self.repeat? {
            Repeat::Always => return None,
            Repeat::Daily => Cycle::Day,
            Repeat::Weekly => Cycle::Week,
            Repeat::Monthly => Cycle::Month,
            Repeat::Yearly => match self.available.as_ref().map(Available::to_season) {
                Some(Season::Recurring { from, .. }) => Cycle::Year(from),
                _ => Cycle::Year(MonthDay::FIRST),
            },
        })
    }

    /// Returns the ids that the trigger lists, if it is an `unlocked` rule.
    pub(crate) fn prerequisites(&self) -> &[String] {
        self.trigger.as_ref().map_or(&[], Rule::unlocked_ids)
    }

    /// Visits every rule in `trigger`, `requires` and `revealWhen`, in that order.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(RuleVisit<'a, '_>)) {
        let rules = [
            ("trigger", &self.trigger),
            ("requires", &self.requires),
            ("revealWhen", &self.reveal_when),
        ];
        for (name, rule) in rules {
            if let Some(rule) = rule {
                rule.walk_from(&FieldLocation::ROOT.key(name), None, visit);
            }
        }
    }
}

/// A reward that an unlock pays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reward {
    /// The name under which the reward's handler is registered.
    #[serde(rename = "type")]
    pub kind: String,
    /// The parameters that are passed to the handler.
    #[serde(default = "json::empty_object", serialize_with = "json::serialize_portably")]
    pub params: Value,
    /// Whether the reward is paid once per profile or once per save slot.
    #[serde(default, skip_serializing_if = "is_default")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::definition::schema::RewardScope"))]
    pub scope: Scope,
}

/// The owner, and so the lifetime, of an achievement's or a stat's progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum Scope {
    /// The player's profile, shared by all save slots.
    #[default]
    Profile,
    /// One save slot. Progress is exported and restored with that slot.
    Slot,
    /// The current session. Progress is not saved.
    Session,
}

/// How often an achievement can be completed. Each completion is announced and paid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum Repeat {
    /// Any number of times: the trigger resets as soon as it is met.
    Always,
    /// Once per day, in the player's calendar.
    Daily,
    /// Once per week. A week starts on Monday, [by default](crate::Builder::week_begins_on).
    Weekly,
    /// Once per calendar month.
    Monthly,
    /// Once per recurring season of `available`, or else once per calendar year.
    Yearly,
}

impl Repeat {
    /// Returns `true` for all but `Always`.
    pub(crate) fn is_periodic(self) -> bool {
        self != Self::Always
    }
}

/// The inclusive date range in which an achievement is active.
///
/// Dates without a year recur every year, and may span the new year. Registration rejects an
/// invalid date.
///
/// ```
/// use laurels::{Available, Definition};
///
/// let pumpkins = Definition::new("pumpkins").available(Available::between("2027-10-25", "2027-11-01"));
/// let winter = Definition::new("winter").available(Available::between("12-20", "01-06"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
#[non_exhaustive]
pub struct Available {
    /// The first day, such as `2027-10-25`, or `10-25` for every year.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(pattern(r"^(\d{4}-)?\d\d-\d\d$|\{.+\}")))]
    pub from: Option<String>,
    /// The last day, such as `2027-11-01`, or `11-01` for every year.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(pattern(r"^(\d{4}-)?\d\d-\d\d$|\{.+\}")))]
    pub until: Option<String>,
}

impl Available {
    /// Creates the range `from..=until`.
    pub fn between(from: impl Into<String>, until: impl Into<String>) -> Self {
        Self { from: Some(from.into()), until: Some(until.into()) }
    }

    /// Creates the range `from..`.
    pub fn starting(from: impl Into<String>) -> Self {
        Self { from: Some(from.into()), until: None }
    }

    /// Creates the range `..=until`.
    pub fn until(until: impl Into<String>) -> Self {
        Self { from: None, until: Some(until.into()) }
    }

    /// Returns the days of the range. An invalid date counts as absent.
    pub(crate) fn to_season(&self) -> Season {
        let dates = [self.from.as_deref(), self.until.as_deref()];
        match dates.map(|date| date.and_then(MonthDay::parse)) {
            [None, None] => {
                let [first, last] = dates.map(|date| date.and_then(parse_day));
                Season::Once(first.unwrap_or(Day::MIN)..=last.unwrap_or(Day::MAX))
            }
            [from, until] => Season::Recurring {
                from: from.unwrap_or(MonthDay::FIRST),
                until: until.unwrap_or(MonthDay::LAST),
            },
        }
    }
}

pub(crate) const SCOPES: &[(&str, Scope)] =
    &[("profile", Scope::Profile), ("slot", Scope::Slot), ("session", Scope::Session)];
pub(crate) const REWARD_SCOPES: &[(&str, Scope)] =
    &[("profile", Scope::Profile), ("slot", Scope::Slot)];
pub(crate) const REPEATS: &[(&str, Repeat)] = &[
    ("always", Repeat::Always),
    ("daily", Repeat::Daily),
    ("weekly", Repeat::Weekly),
    ("monthly", Repeat::Monthly),
    ("yearly", Repeat::Yearly),
];

/// Formats `choices` for an error message, as `"a" or "b"`.
pub(crate) fn format_choices<T>(choices: &[(&str, T)]) -> String {
    Vec::from_iter(choices.iter().map(|(keyword, _)| format!("{keyword:?}"))).join(" or ")
}

pub(crate) fn parse_keyword<T: Copy>(choices: &[(&str, T)], text: &str) -> Option<T> {
    choices.iter().find(|(keyword, _)| *keyword == text).map(|(_, value)| *value)
}

/// Serialises an enum as a string. RON would write a variant as a bare identifier, which the
/// definitions parser cannot read back.
macro_rules! impl_keyword_serde {
    ($($kind:ty: $choices:ident),+) => {$(
        impl Serialize for $kind {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let choice = $choices.iter().find(|(_, value)| value == self);
                serializer.serialize_str(choice.map_or("", |(keyword, _)| keyword))
            }
        }

        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                parse_keyword($choices, &text).ok_or_else(|| {
                    let (expected, found) = (format_choices($choices), quote_truncated(&text));
                    de::Error::custom(format!("expected {expected}, found {found}"))
                })
            }
        }
    )+};
}

impl_keyword_serde!(Scope: SCOPES, Repeat: REPEATS);
