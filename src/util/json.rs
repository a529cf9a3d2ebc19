//! JSON and serde conventions that events, definitions and saves share.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// The prefix of the marker names that serde_json uses for raw values and, with its
/// `arbitrary_precision` feature, for numbers. Any crate in a game's build can enable those.
pub(crate) const SERDE_JSON_TOKEN: &str = "$serde_json::private::";

/// Converts `value` to JSON: `3` rather than `3.0`, and `null` if it is not finite.
pub(crate) fn from_f64(value: f64) -> Value {
    let integer = value as i64;
    if integer as f64 == value && integer != i64::MAX { integer.into() } else { value.into() }
}

/// Serialises an integral `value` as an integer, as [`from_f64`] does.
pub(crate) fn serialize_number<S: Serializer>(
    value: &f64,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match from_f64(*value).as_i64() {
        Some(integer) => serializer.serialize_i64(integer),
        None => serializer.serialize_f64(*value),
    }
}

/// Deserialises through `serde_json::Number`. With `arbitrary_precision`, a float inside a tagged
/// enum or a flattened struct is wrapped in a map that only that type decodes.
fn deserialize_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let number = serde_json::Number::deserialize(deserializer)?;
    number.as_f64().ok_or_else(|| D::Error::custom(format!("{number} is out of range")))
}

/// Returns `true` if `Error` is RON's error type. Serde does not expose the format, and a unit is
/// `null` in other formats but may be any bare identifier in RON.
pub(crate) fn is_ron<Error>() -> bool {
    std::any::type_name::<Error>().starts_with("ron::")
}

/// A `Value` that serialises identically under all serde_json features, to any format: with
/// primitive numbers and sorted keys.
pub(crate) struct Portable<'a>(pub &'a Value);

impl Serialize for Portable<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(signed), _) => serializer.serialize_i64(signed),
                (_, Some(unsigned)) => serializer.serialize_u64(unsigned),
                _ => serializer.serialize_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::Null if is_ron::<S::Error>() => serializer.serialize_none(),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Portable)),
            Value::Object(members) => {
                let members = members.iter().map(|(key, member)| (key, Portable(member)));
                serializer.collect_map(BTreeMap::from_iter(members))
            }
            other => other.serialize(serializer),
        }
    }
}

pub(crate) fn serialize_portably<S: Serializer>(
    value: &Value,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    Portable(value).serialize(serializer)
}

/// A time in milliseconds. Deserialises from any non-negative number, since a JavaScript clock may
/// return fractions.
#[derive(Clone, Copy, Serialize)]
#[serde(transparent)]
pub(crate) struct Milliseconds(pub u64);

impl<'de> Deserialize<'de> for Milliseconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = serde_json::Number::deserialize(deserializer)?;
        let integer =
            number.as_u64().or(number.as_f64().filter(|ms| *ms >= 0.0).map(|ms| ms as u64));
        let create_error =
            || D::Error::custom(format!("a time is in milliseconds from 0 up, not {number}"));
        integer.map(Self).ok_or_else(create_error)
    }
}

/// An `f64` that serialises as [`from_f64`] does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Amount(
    #[serde(serialize_with = "serialize_number", deserialize_with = "deserialize_number")] pub f64,
);

impl Amount {
    /// Converts a number from the game, which may have been widened from an `f32`.
    pub fn from_widened(number: impl Into<f64>) -> Self {
        Self(restore_f32_decimal(number.into()))
    }
}

/// Reverses the widening of an `f32`, which turns 0.1 into 0.10000000149, for the six significant
/// digits that an `f32` guarantees. Detects it by value, because `json!` has already widened it.
#[inline]
pub(crate) fn restore_f32_decimal(number: f64) -> f64 {
    let magnitude = number.abs();
    if f64::from(number as f32) != number || !(1e-15..1e5).contains(&magnitude) {
        return number;
    }
    let mut scale = 10.0;
    while magnitude * scale < 1e5 {
        scale *= 10.0;
    }
    let decimal = (f64::from((magnitude * scale + 0.5) as u32) / scale).copysign(number);
    if decimal as f32 == number as f32 { decimal } else { number }
}

/// Deserialises a `T` from `value`, treating `null` and `{}` as equivalent.
pub(crate) fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, serde_json::Error> {
    T::deserialize(value).or_else(|error| match swap_null_and_empty_object(value) {
        Some(other) => T::deserialize(other).map_err(|_| error),
        None => Err(error),
    })
}

/// Returns `{}` for `null`, `null` for `{}`, and `None` for any other value.
pub(crate) fn swap_null_and_empty_object(value: &Value) -> Option<Value> {
    match value {
        Value::Null => Some(empty_object()),
        Value::Object(map) if map.is_empty() => Some(Value::Null),
        _ => None,
    }
}

pub(crate) fn empty_object() -> Value {
    Value::Object(serde_json::Map::new())
}

/// Serialises one of this crate's own types. It cannot fail, since their map keys are all strings
/// or integers.
pub(crate) fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the crate's own types always serialise")
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a struct whose fields in the `omit_defaults` block are skipped by serde if they have
/// their default value, and get that value if they are absent. Other fields go in a block before
/// it.
macro_rules! sparse_struct {
    (
        $(#[$attribute:meta])* $visibility:vis struct $name:ident $({ $($required:tt)* })?
        omit_defaults { $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty,)+ }
    ) => {
        $(#[$attribute])*
        $visibility struct $name {
            $($($required)*)?
            $(
                $(#[$field_attribute])*
                #[serde(default, skip_serializing_if = "crate::util::json::IsDefault::is_default")]
                $field_visibility $field: $type,
            )+
        }
    };
}
pub(crate) use sparse_struct;

/// Like `== Self::default()`, but a container's elements need not implement `PartialEq`.
pub(crate) trait IsDefault {
    fn is_default(&self) -> bool;
}

macro_rules! impl_is_default {
    ($($type:ident $(<$($parameter:ident),+>)?: $predicate:expr,)+) => {$(
        impl$(<$($parameter),+>)? IsDefault for $type$(<$($parameter),+>)? {
            fn is_default(&self) -> bool {
                $predicate(self)
            }
        }
    )+};
}

impl_is_default! {
    Option<T>: Option::is_none,
    Vec<T>: Vec::is_empty,
    BTreeSet<T>: BTreeSet::is_empty,
    BTreeMap<K, V>: BTreeMap::is_empty,
    bool: is_default,
    u64: is_default,
    Amount: is_default,
}
