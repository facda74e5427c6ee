//! A deserializer that reads nothing: it makes up whatever a type asks for, and writes a
//! description of it.
//!
//! Numbers count up, so that no two fields are alike. Options are `Some` and lists have one item, so
//! that every part of the type is reached.

use std::{any::type_name, collections::BTreeSet};

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error as _, SeqAccess, VariantAccess, Visitor,
    value::{Error, U32Deserializer},
};

/// It is a topic, a pattern and a constraint too.
const TEXT: &str = "true";

/// Which variant to take at each enum that is met in turn. Past its end, the first is taken.
type VariantPath = Vec<u32>;
type FieldNames = &'static [&'static str];

pub(crate) struct Sampler<'a> {
    pub description: String,
    /// The paths to the other variants of the enums that were not `known`.
    pub other_paths: Vec<VariantPath>,
    known: &'a mut BTreeSet<&'static str>,
    path: VariantPath,
    enums_met: usize,
    last_number: u8,
}

impl<'a> Sampler<'a> {
    pub fn new(path: VariantPath, known: &'a mut BTreeSet<&'static str>) -> Self {
        let (description, other_paths) = Default::default();
        Self { description, other_paths, known, path, enums_met: 0, last_number: 0 }
    }

    fn choose(&mut self, enum_type: &'static str, variants: u32) -> u32 {
        if self.enums_met == self.path.len() {
            if self.known.insert(enum_type) {
                let others = (1..variants).map(|other| [&self.path[..], &[other]].concat());
                self.other_paths.extend(others);
            }
            self.path.push(0);
        }
        self.enums_met += 1;
        self.path[self.enums_met - 1]
    }

    fn within<T>(&mut self, [open, close]: [&str; 2], make: impl FnOnce(&mut Self) -> T) -> T {
        self.description += open;
        let made = make(self);
        self.description += close;
        made
    }

    fn items<V: Visitor<'static>>(
        &mut self,
        brackets: [&str; 2],
        count: usize,
        names: FieldNames,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.within(brackets, |sampler| {
            visitor.visit_seq(SampledItems { sampler, names, count, next: 0 })
        })
    }
}

macro_rules! numbers {
    ($($deserialize:ident $visit:ident $description:literal,)*) => {$(
        fn $deserialize<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Error> {
            self.last_number = self.last_number.wrapping_add(1);
            self.description += &format!($description, self.last_number);
            visitor.$visit(self.last_number.into())
        }
    )*};
}

macro_rules! constants {
    ($($deserialize:ident $visit:ident $value:expr,)*) => {$(
        fn $deserialize<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Error> {
            self.description += &format!("{:?}", $value);
            visitor.$visit($value)
        }
    )*};
}

impl Deserializer<'static> for &mut Sampler<'_> {
    type Error = Error;

    numbers! {
        deserialize_u8 visit_u8 "{}",
        deserialize_u16 visit_u16 "{}u16",
        deserialize_u32 visit_u32 "{}u32",
        deserialize_u64 visit_u64 "{}u64",
        deserialize_i64 visit_i64 "{}i64",
        deserialize_f64 visit_f64 "{}f64",
    }

    constants! {
        deserialize_bool visit_bool true,
        deserialize_str visit_borrowed_str TEXT,
        deserialize_string visit_borrowed_str TEXT,
        deserialize_bytes visit_borrowed_bytes &[0, 255],
        deserialize_byte_buf visit_borrowed_bytes &[0, 255],
    }

    fn deserialize_option<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Error> {
        self.within(["Some(", ")"], |sampler| visitor.visit_some(sampler))
    }

    fn deserialize_seq<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Error> {
        self.items(["[", "]"], 1, &[], visitor)
    }

    fn deserialize_tuple<V: Visitor<'static>>(
        self,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.tuple_variant(count, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'static>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.description += name;
        self.within(["(", ")"], |sampler| visitor.visit_newtype_struct(sampler))
    }

    fn deserialize_struct<V: Visitor<'static>>(
        self,
        name: &'static str,
        fields: FieldNames,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.description += name;
        self.struct_variant(fields, visitor)
    }

    fn deserialize_enum<V: Visitor<'static>>(
        self,
        name: &'static str,
        variants: FieldNames,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let index = self.choose(type_name::<V::Value>(), variants.len() as u32);
        self.description += &format!("{name}::{}", variants[index as usize]);
        visitor.visit_enum(Variant { sampler: self, index })
    }

    fn deserialize_any<V: Visitor<'static>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom(format_args!("the sampler cannot make {}", type_name::<V::Value>())))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'static>>
        i8 i16 i32 f32 char unit unit_struct tuple_struct map identifier ignored_any
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

struct SampledItems<'a, 'b> {
    sampler: &'a mut Sampler<'b>,
    names: FieldNames,
    count: usize,
    next: usize,
}

impl SeqAccess<'static> for SampledItems<'_, '_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'static>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        if self.next == self.count {
            return Ok(None);
        }
        self.sampler.description.extend((self.next > 0).then_some(' '));
        self.sampler.description.extend(self.names.get(self.next).map(|name| format!("{name}=")));
        self.next += 1;
        seed.deserialize(&mut *self.sampler).map(Some)
    }
}

struct Variant<'a, 'b> {
    sampler: &'a mut Sampler<'b>,
    index: u32,
}

impl<'a, 'b> EnumAccess<'static> for Variant<'a, 'b> {
    type Error = Error;
    type Variant = &'a mut Sampler<'b>;

    fn variant_seed<T: DeserializeSeed<'static>>(
        self,
        seed: T,
    ) -> Result<(T::Value, Self::Variant), Error> {
        Ok((seed.deserialize(U32Deserializer::new(self.index))?, self.sampler))
    }
}

impl VariantAccess<'static> for &mut Sampler<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'static>>(self, seed: T) -> Result<T::Value, Error> {
        self.within(["(", ")"], |sampler| seed.deserialize(sampler))
    }

    fn tuple_variant<V: Visitor<'static>>(
        self,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.items(["(", ")"], count, &[], visitor)
    }

    fn struct_variant<V: Visitor<'static>>(
        self,
        fields: FieldNames,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.items(["{", "}"], fields.len(), fields, visitor)
    }
}
