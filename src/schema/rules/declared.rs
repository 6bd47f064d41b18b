//! A schema as a rule sees it: the fields that it can select, and how large the server assumes each value to be.

use std::sync::LazyLock;

use serde_json::json;

use crate::model::embedded::Release;
use crate::schema::MAX_REQUEST_BYTES;
use crate::schema::structural::{Schema, Type};

/// The fields that a rule can select in any resource.
static RESOURCE: LazyLock<Schema> = LazyLock::new(|| {
    let string = json!({"type": "string"});
    let metadata = json!({"type": "object", "properties": {"name": string, "generateName": string}});
    Schema::read(
        &json!({"properties": {"apiVersion": string, "kind": string, "metadata": metadata}}),
        Release::EMBEDDED,
    )
});

/// Replaces the `maxItems`, `maxLength` or `maxProperties` of some schemas, to find out which bounds would do.
#[derive(Clone, Copy, Default)]
pub struct Bounds<'a> {
    pub schemas: &'a [&'a Schema],
    pub max: u64,
}

#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub schema: &'a Schema,
    is_resource: bool,
}

impl PartialEq for Declared<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.schema, other.schema)
    }
}

impl<'a> Declared<'a> {
    pub fn new(schema: &'a Schema, is_root: bool) -> Self {
        Self { schema, is_resource: is_root || schema.is_embedded }
    }

    /// The items of a list, or the values of a map.
    pub fn member(self) -> Option<Self> {
        let member = match self.schema.types() {
            [Type::Array] => self.schema.items.as_deref(),
            [Type::Object] => self.schema.values(),
            _ => None,
        };
        member.map(|schema| Self::new(schema, false))
    }

    pub fn field(self, name: &str) -> Option<Self> {
        // Unless a resource declares all of the common fields, the server replaces them all.
        let common = RESOURCE.properties.get(name).filter(|_| self.is_resource && !declares(self.schema, &RESOURCE));
        common.or(self.schema.properties.get(name)).map(|schema| Self::new(schema, false))
    }

    /// The keyword that bounds its size, if it has a size.
    pub fn bound_keyword(self) -> Option<&'static str> {
        match (self.schema.types(), self.schema.format.as_str()) {
            ([Type::Array], _) => Some("maxItems"),
            ([Type::Object], _) => self.schema.values().map(|_| "maxProperties"),
            ([Type::String], "duration" | "date" | "date-time") => None,
            ([Type::String] | [_, _], _) => Some("maxLength"),
            _ => None,
        }
    }

    /// Whether the schema's author can give it a bound.
    pub fn is_in_schema(self) -> bool {
        let common = RESOURCE.children().flat_map(|field| field.children().chain([field]));
        !common.into_iter().any(|field| std::ptr::eq(field, self.schema))
    }

    pub fn bound(self, bounds: Bounds) -> Option<u64> {
        if bounds.schemas.iter().any(|schema| std::ptr::eq(*schema, self.schema)) {
            return Some(bounds.max);
        }
        let count = match self.schema.declared_type {
            Some(Type::Array) => self.schema.item_count,
            Some(Type::Object) => self.schema.property_count,
            _ => self.schema.length,
        };
        count.max.map(|max| max.max(0).unsigned_abs())
    }

    /// The most items, entries or bytes that it can have. With no bound, that is as many as fit in a request.
    pub fn max_size(self, bounds: Bounds, release: Release) -> u64 {
        let room = (MAX_REQUEST_BYTES - "[]".len()) as u64;
        let bound = self.bound(bounds);
        let member_len = || self.member().map_or(1, Self::min_json_len);
        // A character can take four bytes.
        let text_len = bound.map(|characters| characters.saturating_mul(4));
        match (self.schema.types(), self.schema.format.as_str()) {
            ([Type::Array], _) => bound.unwrap_or_else(|| room / (member_len() + 1)),
            ([Type::Object], _) if self.schema.values().is_some() => bound.unwrap_or_else(|| room / (member_len() + 6)),
            ([Type::String], "byte") => bound.unwrap_or(room),
            ([Type::String], "duration" | "date-time") => 32,
            ([Type::String], "date") => 12,
            ([Type::String], _) => {
                let longest =
                    || self.schema.allowed.iter().map(|value| value.as_str().map_or(0, str::len) as u64).max();
                text_len.or_else(longest).unwrap_or(room)
            }
            ([_, _], _) => text_len.filter(|_| release.is_at_least(34)).unwrap_or(room),
            _ => 0,
        }
    }

    /// How many values of this schema fit in a request.
    pub fn max_count(self) -> u64 {
        MAX_REQUEST_BYTES as u64 / (self.min_json_len() + 1)
    }

    fn min_json_len(self) -> u64 {
        match (self.schema.types(), self.schema.format.as_str()) {
            ([Type::Object], _) if self.schema.values().is_none() => {
                let required = std::collections::BTreeSet::from_iter(&self.schema.required);
                let fields = required.into_iter().filter_map(|name| Some((name, self.field(name)?)));
                let given = fields.filter(|(_, field)| field.schema.default.is_none() && field.is_visible());
                2 + given.map(|(name, field)| name.len() as u64 + field.min_json_len() + 4).sum::<u64>()
            }
            ([Type::String], "duration") => 3,
            ([Type::String], "date") => 12,
            ([Type::String], "date-time") => 21,
            ([Type::Object | Type::Array | Type::String], _) => 2,
            ([Type::Boolean], _) => 4,
            _ => 1,
        }
    }

    fn is_visible(self) -> bool {
        !self.schema.types().is_empty() && self.member().is_none_or(Self::is_visible)
    }
}

fn declares(schema: &Schema, wanted: &Schema) -> bool {
    wanted.properties.iter().all(|(name, wanted)| {
        schema
            .properties
            .get(name)
            .is_some_and(|own| own.declared_type == wanted.declared_type && declares(own, wanted))
    })
}
