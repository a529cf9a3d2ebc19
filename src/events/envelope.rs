//! An event on its way through the bus: its name, and a payload that is converted only on demand.

use std::any::{Any, type_name};
use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;

use serde::de::{self, DeserializeOwned, Visitor};
use serde::ser::{self, Impossible, Serialize, Serializer};
use serde_json::{Error, Value};

use super::{BY_VARIANT, Event};
use crate::payload::{Fields, Paths, capture};
use crate::util::text::hash_name;
use crate::util::{Problem, json};

/// `Serialize`, as a trait object that still captures without dynamic calls per field.
pub(crate) trait Payload {
    fn capture(&self, in_variant: bool, paths: &Paths, fields: &mut Fields) -> Result<(), Error>;
    fn to_json(&self) -> Result<Value, Error>;
}

impl<T: Serialize> Payload for T {
    #[inline]
    fn capture(&self, in_variant: bool, paths: &Paths, fields: &mut Fields) -> Result<(), Error> {
        capture(self, in_variant, paths, fields)
    }

    fn to_json(&self) -> Result<Value, Error> {
        serde_json::to_value(self)
    }
}

/// What marks an event as an engine's announcement of an unlock.
#[derive(Clone, Copy)]
pub(crate) struct Announcement {
    /// The id of that engine's store.
    pub store: usize,
    /// Whether the achievement repeats `"always"`.
    pub repeats_always: bool,
    /// Whether it was earned with the help of an imported save.
    pub is_imported: bool,
    /// The timestamp of the completion, if that engine's state holds it as uncounted.
    pub timestamp: Option<u64>,
}

pub(crate) struct EventEnvelope<'a> {
    pub name: &'a str,
    /// The [`hash_name`] of `name`.
    pub name_hash: u64,
    pub announcement: Option<Announcement>,
    payload: &'a dyn Payload,
    typed: Option<&'a dyn Any>,
    in_variant: bool,
    /// The payload as JSON. An `Rc` drops out of line, so an event that never needs it pays little.
    json: OnceCell<Rc<Result<Value, Error>>>,
}

impl<'a> EventEnvelope<'a> {
    #[inline(always)]
    pub fn named(name: &'a str, payload: &'a dyn Payload) -> Self {
        Self {
            name,
            name_hash: hash_name(name),
            announcement: None,
            payload,
            typed: None,
            in_variant: false,
            json: OnceCell::new(),
        }
    }

    /// `None` if the event should be named by its variant, and serde sees none.
    #[inline]
    pub fn typed<E: Event>(event: &'a E) -> Option<Self> {
        Some(Self { typed: Some(event), ..Self::with_type_name(E::NAME, event)? })
    }

    /// As [`typed`](Self::typed), for a type with this `NAME`, which no listener can take as it is.
    #[inline]
    pub fn with_type_name(name: &'static str, event: &'a impl Serialize) -> Option<Self> {
        let in_variant = name == BY_VARIANT;
        let name = if in_variant { get_variant_name(event)? } else { name };
        Some(Self { in_variant, ..Self::named(name, event) })
    }

    /// Fills `fields` with what the payload holds at `paths`.
    #[inline]
    pub fn capture(&self, paths: &Paths, fields: &mut Fields) -> Result<(), Box<Problem>> {
        fields.clear_for(paths);
        if paths.len() == 0 {
            return Ok(());
        }
        self.payload.capture(self.in_variant, paths, fields).map_err(|e| self.to_problem(&e).into())
    }

    /// The payload as JSON, made at most once.
    pub fn to_json_cached(&self) -> Result<&Value, Problem> {
        let unwrap =
            |mut variant: Value| variant.get_mut(self.name).map_or(Value::Null, Value::take);
        let json = self.json.get_or_init(|| {
            let json = self.payload.to_json();
            Rc::new(if self.in_variant { json.map(unwrap) } else { json })
        });
        (**json).as_ref().map_err(|error| self.to_problem(error))
    }

    /// Calls `callback` with the event as an `E`: itself if it is one, or else its deserialised payload.
    pub fn with_typed<E: Event + DeserializeOwned>(
        &self,
        callback: impl FnOnce(&E),
    ) -> Result<(), Problem> {
        match self.typed.and_then(<dyn Any>::downcast_ref) {
            Some(event) => callback(event),
            None => {
                let event = self.deserialize_payload(self.to_json_cached()?);
                callback(&event.map_err(|error| self.to_problem(&error))?);
            }
        }
        Ok(())
    }

    fn deserialize_payload<E: Event + DeserializeOwned>(
        &self,
        payload: &Value,
    ) -> Result<E, Error> {
        if E::NAME != BY_VARIANT {
            return json::from_value(payload);
        }
        let variant = |content: &Value| E::deserialize(serde_json::json!({ self.name: content }));
        variant(payload).or_else(|e| {
            json::swap_null_and_empty_object(payload).and_then(|v| variant(&v).ok()).ok_or(e)
        })
    }

    #[cold]
    fn to_problem(&self, error: &Error) -> Problem {
        Problem::Payload { event: self.name.to_owned(), reason: error.to_string() }
    }
}

/// The names that events of type `E` can have.
pub(super) fn list_event_names<E: Event + DeserializeOwned>() -> Result<Vec<&'static str>, Problem>
{
    if E::NAME != BY_VARIANT {
        return Ok(vec![E::NAME]);
    }
    list_variant_names::<E>().map(<[_]>::to_vec).ok_or_else(describe_unnamed::<E>)
}

#[cold]
pub(super) fn describe_unnamed<E>() -> Problem {
    let reason = "`BY_VARIANT` needs an enum without serde's `tag` or `untagged`; give it a `NAME`";
    Problem::Payload { event: type_name::<E>().to_owned(), reason: reason.to_owned() }
}

/// The name of this value's variant, if serde sees an enum. Optimises to a `match`.
fn get_variant_name(value: &impl Serialize) -> Option<&'static str> {
    value.serialize(VariantProbe).err().and_then(|ProbeResult(name)| name)
}

/// The names of all of `T`'s variants, if serde sees an enum.
fn list_variant_names<T: DeserializeOwned>() -> Option<&'static [&'static str]> {
    T::deserialize(VariantProbe).err().and_then(|ProbeResult(names)| names)
}

struct VariantProbe;

/// The answer travels as an error, which stops serde before it looks at any field.
#[derive(Debug)]
struct ProbeResult<T>(Option<T>);

impl<T> fmt::Display for ProbeResult<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("only the variant's name was asked for")
    }
}

impl<T: fmt::Debug> std::error::Error for ProbeResult<T> {}

impl<T: fmt::Debug> ser::Error for ProbeResult<T> {
    fn custom<M: fmt::Display>(_: M) -> Self {
        Self(None)
    }
}

impl<T: fmt::Debug> de::Error for ProbeResult<T> {
    fn custom<M: fmt::Display>(_: M) -> Self {
        Self(None)
    }
}

type VariantName = &'static str;
type Never = Impossible<(), ProbeResult<VariantName>>;

macro_rules! not_a_variant {
    ($ok:ty: $($method:ident $(<$generic:ident>)? ($($argument:ty),*)),+) => {$(
        fn $method$(<$generic: ?Sized + Serialize>)?(self, $(_: $argument),*) -> Result<$ok, ProbeResult<VariantName>> {
            Err(ProbeResult(None))
        }
    )+};
}

macro_rules! a_variant {
    ($ok:ty: $($method:ident $(<$generic:ident>)? ($($argument:ty)?)),+) => {$(
        fn $method$(<$generic: ?Sized + Serialize>)?(
            self, _: VariantName, _: u32, variant: VariantName, $(_: $argument)?
        ) -> Result<$ok, ProbeResult<VariantName>> {
            Err(ProbeResult(Some(variant)))
        }
    )+};
}

impl Serializer for VariantProbe {
    type Ok = ();
    type Error = ProbeResult<VariantName>;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    a_variant!((): serialize_unit_variant(), serialize_newtype_variant<T>(&T));
    a_variant!(Never: serialize_tuple_variant(usize), serialize_struct_variant(usize));
    not_a_variant!((): serialize_bool(bool), serialize_char(char), serialize_str(&str),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_f32(f32), serialize_f64(f64), serialize_bytes(&[u8]), serialize_none(),
        serialize_some<T>(&T), serialize_unit(), serialize_unit_struct(VariantName));
    not_a_variant!(Never: serialize_seq(Option<usize>), serialize_tuple(usize),
        serialize_tuple_struct(VariantName, usize), serialize_map(Option<usize>),
        serialize_struct(VariantName, usize));

    fn serialize_newtype_struct<T: ?Sized + Serialize>(
        self,
        _: VariantName,
        inner: &T,
    ) -> Result<(), ProbeResult<VariantName>> {
        inner.serialize(self)
    }
}

impl<'de> de::Deserializer<'de> for VariantProbe {
    type Error = ProbeResult<&'static [VariantName]>;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(ProbeResult(None))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: VariantName,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: VariantName,
        variants: &'static [VariantName],
        _: V,
    ) -> Result<V::Value, Self::Error> {
        Err(ProbeResult(Some(variants)))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
