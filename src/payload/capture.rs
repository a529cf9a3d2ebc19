//! A serialiser that keeps only the requested fields of a payload, and sees it as JSON would.

use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Error, Value};

use super::fields::{Field, Mismatch};
use super::paths::PathNode;
use super::{Fields, Paths, Scalar};
use crate::util::json::SERDE_JSON_TOKEN;

/// Lists nested deeper than this are not looked into, which bounds the recursion.
const MAX_LIST_DEPTH: u8 = 64;

/// Fills `fields` from `payload`. With `in_variant`, the payload is the content of an enum variant.
#[inline]
pub(crate) fn capture<T: Serialize + ?Sized>(
    payload: &T,
    in_variant: bool,
    paths: &Paths,
    fields: &mut Fields,
) -> Result<(), Error> {
    let root: Capture<'_> = Capture { fields, node: Some(&paths.root) };
    if in_variant { payload.serialize(root.cast::<VARIANT>()) } else { payload.serialize(root) }
}

/// What is being serialised. It is part of the type, so that each use compiles to its own case
/// alone.
type Role = u8;
const VALUE: Role = 0;
/// The enum around the payload, whose variant is the event's name and not a key.
const VARIANT: Role = 1;
/// A map key, which sets [`Fields::last_key`].
const KEY: Role = 2;
/// The one field of serde_json's wrapper for a number or raw JSON: text to parse.
const JSON_TEXT: Role = 3;

/// The serialiser. It is two words, so that it is passed in registers.
struct Capture<'a, const ROLE: Role = VALUE> {
    fields: &'a mut Fields,
    /// `None` where nothing is requested.
    node: Option<&'a PathNode>,
}

/// The serialiser of a list's elements.
struct ListCapture<'a> {
    fields: &'a mut Fields,
    /// The list's node, if a path ends there or continues in every element.
    flattened: Option<&'a PathNode>,
    /// The list's node, if a path continues from there with an index.
    indexed: Option<&'a PathNode>,
    /// The number of elements so far.
    length: usize,
}

type CaptureResult = Result<(), Error>;

impl<'a, const ROLE: Role> Capture<'a, ROLE> {
    #[inline]
    fn cast<const NEW: Role>(self) -> Capture<'a, NEW> {
        Capture { fields: self.fields, node: self.node }
    }

    #[inline]
    fn with_node<const NEW: Role>(&mut self, node: Option<&'a PathNode>) -> Capture<'_, NEW> {
        Capture { fields: self.fields, node }
    }

    #[inline]
    fn capture_scalar(self, scalar: Scalar<&str>) -> CaptureResult {
        let Some(node) = self.node else { return Ok(()) };
        match (ROLE, scalar) {
            (KEY, Scalar::String(key)) => self.fields.last_key = node.find_child_index(key),
            (KEY, _) => {
                self.fields.last_key = node.find_child_index(&crate::util::json::to_string(&scalar))
            }
            (JSON_TEXT, Scalar::String(json)) => {
                return self.cast::<VALUE>().capture_json_text(json);
            }
            (_, Scalar::String(text)) => self.fields.add_string(node, text),
            (_, other) => self.fields.add_scalar(node, other),
        }
        Ok(())
    }

    #[inline]
    fn capture_integer(self, integer: i64) -> CaptureResult {
        match self.node {
            _ if ROLE == KEY => return self.capture_scalar(Scalar::Integer(integer.into())),
            Some(node) if !node.ignores(integer as f64) => self.fields.add_integer(node, integer),
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn capture_float(self, float: f64) -> CaptureResult {
        match self.node {
            _ if ROLE == KEY => return self.capture_scalar(Scalar::from_f64(float)),
            Some(node) if !node.ignores(float) => self.fields.add_float(node, float),
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn begin_object(self) -> Capture<'a> {
        let node = self.node.filter(|_| ROLE != KEY);
        if let (Some(PathNode { cell: Some(cell), .. }), 0) = (node, self.fields.list_depth) {
            self.fields.add_object(*cell);
        }
        Capture { node, ..self.cast() }
    }

    fn begin_list(self) -> ListCapture<'a> {
        let Self { fields, node } = self;
        let node = node.filter(|_| ROLE != KEY && fields.list_depth < MAX_LIST_DEPTH);
        // The root has no cells: a payload that is itself a list has no keys.
        let flattened = node.filter(|node| !node.cells_within.is_empty());
        let indexed = node.filter(|node| !node.elements.is_empty() && !fields.is_in_list_at(node));
        if let (Some(node), 0) = (flattened, fields.list_depth) {
            for &cell in &node.cells_within {
                fields.add_list(cell);
            }
        }
        // For a `where` with indices, a member that is a list is an object with those keys.
        if let Some(PathNode { depth: 0, cell: Some(cell), .. }) = indexed {
            fields.add_object(*cell);
        }
        ListCapture { fields, flattened, indexed, length: 0 }
    }

    /// Enters a variant, which JSON writes as an object with one key.
    #[inline]
    fn enter_variant(self, name: &str) -> Capture<'a> {
        if ROLE == VARIANT {
            return self.cast();
        }
        let this = self.begin_object();
        Capture { node: this.get_child(name), ..this }
    }
}

// These are always inlined, so that each of a struct's keys is compared as a constant.
impl<'a> Capture<'a> {
    #[inline(always)]
    fn get_child(&self, key: &str) -> Option<&'a PathNode> {
        self.node?.get_child(key)
    }

    #[inline(always)]
    fn visit<T: Serialize + ?Sized>(
        &mut self,
        node: Option<&'a PathNode>,
        value: &T,
    ) -> CaptureResult {
        match node {
            None => Ok(()),
            Some(node) if self.fields.list_depth > 0 => self.visit_in_list(node, value, false),
            Some(_) => value.serialize(self.with_node::<VALUE>(node)),
        }
    }

    /// Reads a value that is somewhere inside a list. It is a member of the list at `node` if it
    /// `is_element` of it, or is found there through a list on the way and is no list itself.
    #[inline(never)]
    fn visit_in_list<T: Serialize + ?Sized>(
        &mut self,
        node: &'a PathNode,
        value: &T,
        is_element: bool,
    ) -> CaptureResult {
        // An index applies to the list itself, and is not a key of its elements.
        if node.is_element && self.fields.list_node_depth + 1 == node.depth {
            return Ok(());
        }
        let requested = node.cell.zip(node.members.as_deref());
        let Some((cell, paths)) =
            requested.filter(|(c, _)| !self.fields.get_list_mut(*c).is_inside_member)
        else {
            return value.serialize(self.with_node::<VALUE>(Some(node)));
        };
        let list = self.fields.get_list_mut(cell);
        if list.object_count == list.objects.len() {
            list.objects.push(Fields::default());
        }
        let member = &mut list.objects[list.object_count];
        member.clear_for(paths);
        capture(value, false, paths, member)?;
        let found = member.get(Paths::MEMBER);
        list.is_inside_member = is_element || !matches!(found, Field::Missing);
        list.object_count += usize::from(matches!(found, Field::Object));
        list.length += usize::from(list.is_inside_member);
        value.serialize(self.with_node::<VALUE>(Some(node)))?;
        self.fields.get_list_mut(cell).is_inside_member = false;
        Ok(())
    }

    #[inline(always)]
    fn capture_field<T: Serialize + ?Sized>(&mut self, key: Name, value: &T) -> CaptureResult {
        if key.starts_with(SERDE_JSON_TOKEN) {
            return value.serialize(self.with_node::<JSON_TEXT>(self.node));
        }
        self.visit(self.get_child(key), value)
    }

    #[cold]
    fn capture_json_text(self, json: &str) -> CaptureResult {
        let value: Value = serde_json::from_str(json)?;
        match Scalar::from_json(&value) {
            Some(scalar) => self.capture_scalar(scalar.borrowed()),
            None if value.is_number() => self.capture_scalar(Scalar::Null),
            None => value.serialize(self),
        }
    }
}

impl ListCapture<'_> {
    #[inline]
    fn capture_element<T: Serialize + ?Sized>(&mut self, value: &T) -> CaptureResult {
        let mut capture: Capture<'_> = Capture { fields: self.fields, node: None };
        if let Some(node) = self.flattened {
            let outer_depth = std::mem::replace(&mut capture.fields.list_node_depth, node.depth);
            capture.fields.list_depth += 1;
            capture.visit_in_list(node, value, true)?;
            capture.fields.list_depth -= 1;
            capture.fields.list_node_depth = outer_depth;
        }
        if let Some(node) = self.indexed {
            for element in node.list_elements(self.length..=self.length) {
                capture.visit(Some(element), value)?;
            }
            self.length += 1;
        }
        Ok(())
    }

    /// Ends a list whose length is part of its type.
    #[inline]
    fn end_tuple(self) {
        for element in self.indexed.iter().flat_map(|n| n.list_elements(self.length..=usize::MAX)) {
            self.fields.add_mismatches(element, Mismatch::ShortTuple);
        }
    }
}

macro_rules! scalars {
    ($($method:ident($($value:ident: $kind:ty),*) => $scalar:expr;)+) => {$(
        #[inline]
        fn $method(self, $($value: $kind),*) -> CaptureResult {
            self.capture_scalar($scalar)
        }
    )+};
}

macro_rules! numbers {
    ($capture:ident: $($method:ident($kind:ty)),+) => {$(
        #[inline]
        fn $method(self, value: $kind) -> CaptureResult {
            self.$capture(value.into())
        }
    )+};
}

type Name = &'static str;
type Compound<'a> = Result<Capture<'a>, Error>;
type ListCompound<'a> = Result<ListCapture<'a>, Error>;

impl<'a, const ROLE: Role> Serializer for Capture<'a, ROLE> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = ListCapture<'a>;
    type SerializeTuple = ListCapture<'a>;
    type SerializeTupleStruct = ListCapture<'a>;
    type SerializeTupleVariant = ListCapture<'a>;
    type SerializeMap = Capture<'a>;
    type SerializeStruct = Capture<'a>;
    type SerializeStructVariant = Capture<'a>;

    scalars! {
        serialize_bool(v: bool) => Scalar::Bool(v);
        serialize_i128(v: i128) => Scalar::Integer(v);
        // Wrapping would keep ids apart but make amounts negative, so the top half is rounded.
        serialize_u128(v: u128) => v.try_into().map_or(Scalar::from_f64(v as f64), Scalar::Integer);
        serialize_char(v: char) => Scalar::String(v.encode_utf8(&mut [0; 4]));
        serialize_str(v: &str) => Scalar::String(v);
        serialize_none() => Scalar::Null;
        serialize_unit() => Scalar::Null;
        serialize_unit_struct(_name: Name) => Scalar::Null;
        serialize_unit_variant(_name: Name, _index: u32, variant: Name) => Scalar::String(variant);
    }

    numbers!(capture_integer: serialize_i8(i8), serialize_i16(i16), serialize_i32(i32),
        serialize_i64(i64), serialize_u8(u8), serialize_u16(u16), serialize_u32(u32));
    numbers!(capture_float: serialize_f32(f32), serialize_f64(f64));

    #[inline]
    fn serialize_u64(self, value: u64) -> CaptureResult {
        match i64::try_from(value) {
            Ok(value) => self.capture_integer(value),
            Err(_) => self.capture_scalar(Scalar::Integer(value.into())),
        }
    }

    fn serialize_bytes(self, bytes: &[u8]) -> CaptureResult {
        self.collect_seq(bytes)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> CaptureResult {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> CaptureResult {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> CaptureResult {
        value.serialize(self.enter_variant(variant))
    }

    fn serialize_seq(self, _: Option<usize>) -> ListCompound<'a> {
        Ok(self.begin_list())
    }

    fn serialize_tuple(self, _: usize) -> ListCompound<'a> {
        Ok(self.begin_list())
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> ListCompound<'a> {
        Ok(self.begin_list())
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, name: Name, _: usize) -> ListCompound<'a> {
        Ok(self.enter_variant(name).begin_list())
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Compound<'a> {
        Ok(self.begin_object())
    }

    #[inline]
    fn serialize_struct(self, _: Name, _: usize) -> Compound<'a> {
        Ok(self.begin_object())
    }

    #[inline]
    fn serialize_struct_variant(self, _: Name, _: u32, name: Name, _: usize) -> Compound<'a> {
        Ok(self.enter_variant(name).begin_object())
    }

    fn collect_str<T: std::fmt::Display + ?Sized>(self, value: &T) -> CaptureResult {
        use std::fmt::Write;
        let mut text = smol_str::SmolStrBuilder::new();
        write!(text, "{value}").map_err(Error::custom)?;
        self.capture_scalar(Scalar::String(&text.finish()))
    }
}

macro_rules! compounds {
    ($($kind:ident::$method:ident($($key:ident)?) => $capture:ident::$ours:ident $(, $end:ident)?;)+) => {$(
        impl ser::$kind for $capture<'_> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> CaptureResult {
                self.$ours($($key,)? value)
            }

            #[inline]
            fn end(self) -> CaptureResult {
                $(self.$end();)?
                Ok(())
            }
        }
    )+};
}

compounds! {
    SerializeSeq::serialize_element() => ListCapture::capture_element;
    SerializeTuple::serialize_element() => ListCapture::capture_element, end_tuple;
    SerializeTupleStruct::serialize_field() => ListCapture::capture_element, end_tuple;
    SerializeTupleVariant::serialize_field() => ListCapture::capture_element, end_tuple;
    SerializeStructVariant::serialize_field(key) => Capture::capture_field;
    SerializeStruct::serialize_field(key) => Capture::capture_field;
}

impl ser::SerializeMap for Capture<'_> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> CaptureResult {
        self.fields.last_key = None;
        key.serialize(self.with_node::<KEY>(self.node))
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> CaptureResult {
        let child = self.node.zip(self.fields.last_key).map(|(node, at)| &node.children[at].1);
        self.visit(child, value)
    }

    fn end(self) -> CaptureResult {
        Ok(())
    }
}
