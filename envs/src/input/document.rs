//! A TOML tree in which each value remembers where it was written, through merges and overrides.

use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

use indexmap::IndexMap;
use odegym_symbolic::expr::suggestion;
use serde_json::{Value as Json, json};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{InputError, Place};

/// The largest problem or experiment file.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Keys and their items, in the order written.
pub type Table = IndexMap<String, Item>;

/// A TOML value.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "these are TOML's own types")]
pub enum Value {
    Text(String),
    Integer(i64),
    Float(f64),
    Boolean(bool),
    List(Vec<Item>),
    Table(Table),
}

/// A value, its key and their places.
#[derive(Clone, Debug)]
pub struct Item {
    /// The key it stands under; for a member of a list, the list's key.
    pub key: String,
    /// Where the key is written.
    pub key_place: Place,
    /// The value.
    pub value: Value,
    /// Where the value is written.
    pub place: Place,
    /// Whether a merge added it to a table that had no such key.
    pub added: bool,
}

impl Item {
    /// Reads a TOML file.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let mut text = String::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
        match read {
            Ok(length) if length as u64 <= MAX_FILE_BYTES => Self::parse(&path.display().to_string(), &text),
            Ok(_) => Err(InputError::new(format!("{} is larger than {} MiB", path.display(), MAX_FILE_BYTES >> 20))),
            Err(error) => Err(InputError::new(format!("cannot read {}: {error}", path.display()))),
        }
    }

    /// Reads TOML text that came from `origin`.
    pub fn parse(origin: &str, text: &str) -> Result<Self, InputError> {
        let whole = Place::whole(origin, text);
        let table = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let decimal_comma =
                text[span.start..].strip_prefix(',').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
            let hint = if decimal_comma { "; decimals are written with a point" } else { "" };
            whole.at(span).error(format!("{}{hint}", error.message()))
        })?;
        Self::convert("", whole.at(0..0), Spanned::new(0..0, DeValue::Table(table.into_inner())))
    }

    /// Reads `KEY=VALUE` as a table. A value that is not TOML is text, since the shell removes one pair of quotes.
    pub fn parse_override(option: &str, text: &str) -> Result<Self, InputError> {
        // A quoted part of the key may hold a range such as `i=1..N`.
        let is_key = |key: &str| ['"', '\''].iter().all(|&quote| key.matches(quote).count().is_multiple_of(2));
        let halves = text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..])).find(|(key, _)| is_key(key));
        let Some((key, value)) = halves.filter(|(key, value)| !key.trim().is_empty() && !value.trim().is_empty())
        else {
            return Err(Place::whole(option, text).error("expected KEY=VALUE, such as `parameters.mu=2`"));
        };
        Self::parse(option, text).or_else(|error| {
            let bare = !value.trim_start().starts_with(['[', '{', '"', '\'']);
            if bare { Self::parse(option, &format!("{key}='{}'", value.trim())) } else { Err(error) }
        })
    }

    /// A JSON object as a TOML table. Its tables are written inline, which keeps the order of all keys.
    pub fn from_json(origin: &str, object: &Json) -> Result<Self, InputError> {
        fn entries(object: &Json, separator: &str) -> String {
            let entry = |(key, value): (&String, _)| format!("{} = {}", inline(&json!(key)), inline(value));
            object.as_object().into_iter().flatten().map(entry).collect::<Vec<_>>().join(separator)
        }
        fn inline(value: &Json) -> String {
            match value {
                Json::Object(_) => format!("{{ {} }}", entries(value, ", ")),
                Json::Array(list) => format!("[{}]", list.iter().map(inline).collect::<Vec<_>>().join(", ")),
                // The one character that JSON leaves as it is and TOML does not.
                _ => value.to_string().replace('\x7f', "\\u007f"),
            }
        }
        Self::parse(origin, &entries(object, "\n"))
    }

    fn convert(key: &str, key_place: Place, value: Spanned<DeValue>) -> Result<Self, InputError> {
        let place = key_place.at(value.span());
        let value = match value.into_inner() {
            DeValue::String(text) => Value::Text(text.into_owned()),
            DeValue::Boolean(flag) => Value::Boolean(flag),
            DeValue::Integer(integer) => {
                Value::Integer(i64::from_str_radix(integer.as_str(), integer.radix()).map_err(|_| {
                    place.error("this whole number is too large; write it with an exponent, as in `1e20`")
                })?)
            }
            DeValue::Float(float) => Value::Float(
                float
                    .as_str()
                    .parse()
                    .ok()
                    .filter(|value: &f64| value.is_finite())
                    .ok_or_else(|| place.error(format!("`{key}` must be a finite number")))?,
            ),
            DeValue::Datetime(_) => return Err(place.error(format!("`{key}` cannot be a date or a time"))),
            DeValue::Array(list) => Value::List(
                list.into_iter().map(|item| Self::convert(key, key_place.clone(), item)).collect::<Result<_, _>>()?,
            ),
            DeValue::Table(table) => Value::Table(
                table
                    .into_iter()
                    .map(|(key, item)| {
                        Ok((key.get_ref().to_string(), Self::convert(key.get_ref(), place.at(key.span()), item)?))
                    })
                    .collect::<Result<_, InputError>>()?,
            ),
        };
        Ok(Self { key: key.into(), key_place, value, place, added: false })
    }

    /// Lays `other` over this item. Tables merge key by key; anything else is replaced.
    pub fn merge(&mut self, other: Self) {
        match (&mut self.value, other.value) {
            (Value::Table(table), Value::Table(changes)) => {
                for (key, mut change) in changes {
                    if let Some(existing) = table.get_mut(&key) {
                        existing.merge(change);
                    } else {
                        change.mark_added();
                        table.insert(key, change);
                    }
                }
            }
            (_, value) => *self = Self { value, added: self.added, ..other },
        }
    }

    fn mark_added(&mut self) {
        self.added = true;
        if let Value::Table(table) = &mut self.value {
            table.values_mut().for_each(Self::mark_added);
        }
    }

    /// A table that holds this value at `path`, as `a.b.c = value` would.
    pub fn under(&self, path: &[&str]) -> Self {
        path.iter().rev().fold(self.clone(), |inner, &key| {
            let table = Table::from([(key.into(), Self { key: key.into(), ..inner })]);
            Self { value: Value::Table(table), ..self.clone() }
        })
    }

    /// The item under `key`, if this is a table that has one.
    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Value::Table(table) = &self.value { table.get(key) } else { None }
    }

    /// Likewise, to change it.
    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        if let Value::Table(table) = &mut self.value { table.get_mut(key) } else { None }
    }

    /// Takes `key` out of this table.
    pub fn remove(&mut self, key: &str) -> Option<Self> {
        if let Value::Table(table) = &mut self.value { table.shift_remove(key) } else { None }
    }

    /// Drops the keys of this table that are not `wanted`.
    pub fn retain(&mut self, wanted: impl Fn(&str) -> bool) {
        if let Value::Table(table) = &mut self.value {
            table.retain(|key, _| wanted(key));
        }
    }

    /// The item under `key`, which must be there.
    pub fn require(&self, key: &str) -> Result<&Self, InputError> {
        let owner = if self.key.is_empty() { "the file".into() } else { format!("`{}`", self.key) };
        self.get(key).ok_or_else(|| self.key_place.error(format!("{owner} needs `{key}`")))
    }

    /// An error that says what this item must be.
    pub fn must_be(&self, wanted: impl std::fmt::Display) -> InputError {
        self.place.error(format!("`{}` must be {wanted}", self.key))
    }

    /// This item as a table.
    pub fn table(&self) -> Result<&Table, InputError> {
        if let Value::Table(table) = &self.value { Ok(table) } else { Err(self.must_be("a table")) }
    }

    /// This item, checked to be a table with only `known` keys.
    pub fn with_keys<S: AsRef<str>>(&self, known: &[S]) -> Result<&Self, InputError> {
        match self.table()?.values().find(|item| !known.iter().any(|key| key.as_ref() == item.key)) {
            Some(item) => {
                Err(item.key_place.error(format!("unknown key `{}`{}", item.key, suggestion(&item.key, known))))
            }
            None => Ok(self),
        }
    }

    /// This item as a list.
    pub fn list(&self) -> Result<&[Self], InputError> {
        if let Value::List(list) = &self.value { Ok(list) } else { Err(self.must_be("a list in square brackets")) }
    }

    /// The members of this list, or else this item alone.
    pub fn one_or_more(&self) -> &[Self] {
        self.list().unwrap_or(std::slice::from_ref(self))
    }

    /// This item as text.
    pub fn text(&self) -> Result<&str, InputError> {
        if let Value::Text(text) = &self.value { Ok(text) } else { Err(self.must_be("text in quotes")) }
    }

    /// The choice that this item's text names, in any letter case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, InputError> {
        let text = self.text()?;
        let names = || choices.iter().map(|(name, _)| format!("\"{name}\"")).collect::<Vec<_>>().join(", ");
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        chosen.map(|&(_, choice)| choice).ok_or_else(|| self.must_be(format!("one of {}", names())))
    }

    /// This item as `true` or `false`.
    pub fn flag(&self) -> Result<bool, InputError> {
        if let Value::Boolean(flag) = self.value { Ok(flag) } else { Err(self.must_be("true or false")) }
    }

    /// This item as a number within `range`.
    pub fn number(&self, range: RangeInclusive<f64>) -> Result<f64, InputError> {
        let wanted = || self.must_be(format!("a number from {:?} to {:?}", range.start(), range.end()));
        self.as_number().filter(|value| range.contains(value)).ok_or_else(wanted)
    }

    /// This item as a whole number within `range`. It may be written like `2e6`.
    pub fn count(&self, range: RangeInclusive<usize>) -> Result<usize, InputError> {
        let whole = self.as_number().filter(|value| value.fract() == 0.0 && *value >= 0.0).map(|value| value as usize);
        let wanted = || self.must_be(format!("a whole number from {} to {}", range.start(), range.end()));
        whole.filter(|value| range.contains(value)).ok_or_else(wanted)
    }

    /// The value, if it is written as a number.
    pub fn as_number(&self) -> Option<f64> {
        match self.value {
            Value::Integer(value) => Some(value as f64),
            Value::Float(value) => Some(value),
            _ => None,
        }
    }

    /// This table as the text of a TOML file.
    pub fn to_toml(&self) -> String {
        toml::to_string(self).unwrap_or_default()
    }
}

impl serde::Serialize for Item {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Text(text) => text.serialize(serializer),
            Value::Integer(value) => value.serialize(serializer),
            Value::Float(value) => value.serialize(serializer),
            Value::Boolean(flag) => flag.serialize(serializer),
            Value::List(list) => list.serialize(serializer),
            Value::Table(table) => serializer.collect_map(table),
        }
    }
}
