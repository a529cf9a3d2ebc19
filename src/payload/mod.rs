//! Extracting [`Scalar`] fields from a payload of any `Serialize` type, without converting it to JSON.

mod capture;
mod fields;
mod paths;

use std::cmp::Ordering;
use std::fmt::Write as _;
use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::Equivalent;
use hashlink::linked_hash_map::RawEntryMut;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use smol_str::SmolStr;

use crate::util::json::restore_f32_decimal;
use crate::util::text::are_equal;
use crate::util::{LinkedHashMap, RandomState};

pub(crate) use capture::capture;
pub(crate) use fields::{Field, Fields, IndexHit, Mismatch};
pub(crate) use paths::{PathId, Paths, parse_list_index};

/// Each number has one form, so `1` and `1.0` are equal and hash alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scalar<Text = SmolStr> {
    Null,
    Bool(bool),
    Integer(i128),
    /// The bits of an `f64` that is not a `Integer`. Only a formula gives one that is infinite.
    Float(u64),
    String(Text),
}

impl<T> Scalar<T> {
    /// As in JSON, a number that is not finite is null.
    #[inline]
    pub fn from_f64(number: f64) -> Self {
        let integer = number as i64;
        if integer as f64 == number && integer != i64::MAX {
            Self::Integer(integer.into())
        } else if number.abs() < i64::MAX as f64 {
            Self::Float(restore_f32_decimal(number).to_bits())
        } else if number.abs() < i128::MAX as f64 {
            Self::Integer(number as i128)
        } else if number.is_finite() {
            Self::Float(number.to_bits())
        } else {
            Self::Null
        }
    }

    /// The result of a formula, which is taken exactly and may be infinite.
    pub fn from_formula_result(number: f64) -> Self {
        if number.fract() == 0.0 { Self::from_f64(number) } else { Self::Float(number.to_bits()) }
    }

    #[inline(always)]
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            // Converting from 64 bits is one instruction, and from 128 a library call.
            Self::Integer(value) if let Ok(narrow) = i64::try_from(value) => Some(narrow as f64),
            Self::Integer(value) => Some(convert_wide_integer(value)),
            Self::Float(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// How two numbers compare. `None` if either is something else.
    pub fn compare<U>(&self, other: &Scalar<U>) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Scalar::Integer(b)) => Some(a.cmp(b)),
            _ => self.as_f64()?.partial_cmp(&other.as_f64()?),
        }
    }

    #[inline(always)]
    pub fn map_text<'a, U>(&'a self, map: impl FnOnce(&'a T) -> U) -> Scalar<U> {
        match self {
            Self::Null => Scalar::Null,
            Self::Bool(value) => Scalar::Bool(*value),
            Self::Integer(value) => Scalar::Integer(*value),
            Self::Float(value) => Scalar::Float(*value),
            Self::String(text) => Scalar::String(map(text)),
        }
    }
}

#[cold]
#[inline(never)]
fn convert_wide_integer(integer: i128) -> f64 {
    integer as f64
}

impl Scalar {
    /// `None` for a list or an object.
    pub fn from_json(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => match number.as_i128() {
                Some(integer) => Self::Integer(integer),
                None => Self::from_f64(number.as_f64()?),
            },
            Value::String(text) => Self::String(text.into()),
            Value::Array(_) | Value::Object(_) => return None,
        })
    }

    #[inline]
    pub fn borrowed(&self) -> Scalar<&str> {
        self.map_text(SmolStr::as_str)
    }
}

impl Scalar<&str> {
    /// Returns `false` for null and an infinity, which cannot be a set member or a `by` key.
    #[inline]
    pub fn is_valid_key(self) -> bool {
        match self {
            Self::Null => false,
            Self::Float(bits) => f64::from_bits(bits).is_finite(),
            _ => true,
        }
    }

    pub fn into_owned(self) -> Scalar {
        self.map_text(SmolStr::new)
    }

    /// Returns its entry in `map`, without converting it to an owned key.
    #[inline]
    pub fn find_entry<V>(
        self,
        map: &mut LinkedHashMap<Scalar, V>,
    ) -> RawEntryMut<'_, Scalar, V, RandomState> {
        let hash = map.hasher().hash_one(self);
        map.raw_entry_mut().from_hash(hash, |key| self.equivalent(key))
    }

    /// Appends its text, if any, to `buffer`.
    #[inline(always)]
    fn store(self, buffer: &mut String) -> Scalar<Span> {
        self.map_text(|text| {
            let start = buffer.len();
            buffer.push_str(text);
            (start, buffer.len())
        })
    }
}

/// The start and end of a string in a buffer.
type Span = (usize, usize);

impl Scalar<Span> {
    #[inline(always)]
    fn resolve<'a>(&self, buffer: &'a str) -> Scalar<&'a str> {
        self.map_text(
            #[inline(always)]
            |&(start, end)| buffer.get(start..end).unwrap_or_default(),
        )
    }
}

/// Scalars whose strings share one buffer, so that a list that is reused stops allocating.
#[derive(Clone, Default)]
pub(crate) struct ScalarList {
    scalars: Vec<Scalar<Span>>,
    text: String,
}

impl ScalarList {
    #[inline]
    pub fn len(&self) -> u32 {
        self.scalars.len() as u32
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Scalar<&str> {
        self.scalars[index as usize].resolve(&self.text)
    }

    #[inline(always)]
    pub fn push(&mut self, scalar: Scalar<&str>) {
        self.scalars.push(scalar.store(&mut self.text));
    }

    /// Adds `scalar` as a set member or a `by` key. Returns `false` if it cannot be one.
    #[inline(always)]
    pub fn push_key(&mut self, scalar: Scalar<&str>) -> bool {
        match scalar {
            Scalar::String(_) => self.push(scalar),
            other => return self.push_other_key(other),
        }
        true
    }

    fn push_other_key(&mut self, scalar: Scalar<&str>) -> bool {
        match scalar {
            _ if !scalar.is_valid_key() => return false,
            // JSON readers round past 64 bits, so a save would not keep two such ids apart.
            Scalar::Integer(wide) if wide < i64::MIN.into() || wide > u64::MAX.into() => {
                let start = self.text.len();
                _ = write!(self.text, "{wide}");
                self.scalars.push(Scalar::String((start, self.text.len())));
            }
            _ => self.push(scalar),
        }
        true
    }

    #[inline]
    pub fn clear(&mut self) {
        self.scalars.clear();
        self.text.clear();
    }
}

impl<T: AsRef<str>> Scalar<T> {
    pub fn to_json(&self) -> Value {
        serde_json::to_value(self).unwrap_or_else(|_| self.as_f64().into())
    }
}

impl<T: AsRef<str>> Hash for Scalar<T> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => state.write_u8(2),
            Self::Bool(value) => value.hash(state),
            Self::Integer(value) => value.hash(state),
            Self::Float(bits) => bits.hash(state),
            Self::String(text) => state.write(text.as_ref().as_bytes()),
        }
    }
}

impl Equivalent<Scalar> for Scalar<&str> {
    #[inline(always)]
    fn equivalent(&self, key: &Scalar) -> bool {
        match (self, key) {
            (Self::String(a), Scalar::String(b)) => are_equal(a, b),
            (Self::Integer(a), Scalar::Integer(b)) => a == b,
            _ => {
                std::hint::cold_path();
                *self == key.borrowed()
            }
        }
    }
}

impl<T: AsRef<str>> Serialize for Scalar<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => to.serialize_unit(),
            Self::Bool(value) => to.serialize_bool(*value),
            Self::Integer(integer) => match (i64::try_from(*integer), u64::try_from(*integer)) {
                (Ok(signed), _) => to.serialize_i64(signed),
                (_, Ok(unsigned)) => to.serialize_u64(unsigned),
                _ => to.serialize_i128(*integer),
            },
            Self::Float(bits) => to.serialize_f64(f64::from_bits(*bits)),
            Self::String(text) => to.serialize_str(text.as_ref()),
        }
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(from)?)
            .ok_or_else(|| D::Error::custom("expected a text, a number or a boolean"))
    }
}
