//! JSON as a tree that borrows from its text, and the way between that and SQL's values.

mod parse;
pub(crate) mod path;

use std::borrow::Cow;
use std::fmt;

use yokedb_ir::{DataType, Error, Result, Value, list};

use crate::parse::quoted;
use crate::{cast::Cast, format};

pub(crate) enum Json<'a> {
    Null,
    Boolean(bool),
    /// As it is written.
    Number(Cow<'a, str>),
    /// A number whose digits are all kept.
    Exact(String),
    String(Cow<'a, str>),
    Array(Vec<Self>),
    Object(Vec<(Cow<'a, str>, Self)>),
}

impl<'a> Json<'a> {
    pub fn read(text: &'a str) -> Result<Self> {
        parse::document(text).ok_or_else(|| Error::execution(format!("cannot cast {} to JSON", quoted(text))))
    }

    /// Whatever JSON has no form for becomes a string.
    pub fn of(value: &Value, ty: DataType) -> Result<Json<'static>> {
        Ok(match (value, ty) {
            (Value::Null, _) => Json::Null,
            (Value::Int(bit), DataType::Boolean) => Json::Boolean(*bit != 0),
            (Value::Text(text), DataType::Json) => Json::read(text)?.into_owned(),
            (Value::Text(all), DataType::List(&element)) => {
                Json::Array(list::elements(all, element).map(|it| Json::of(&it, element)).collect::<Result<_>>()?)
            }
            (&Value::Float(x), _) => Json::Number(float(x).into()),
            (Value::Int(int), _) if ty.is_integer() => Json::Number(int.to_string().into()),
            (_, DataType::Decimal { width: 16.., scale }) => {
                Json::Exact(format(value, DataType::Decimal { width: scale + 1, scale }))
            }
            (_, DataType::Decimal { .. }) => Json::of(&crate::cast(value, ty, DataType::Double)?, DataType::Double)?,
            _ => Json::String(format(value, ty).into()),
        })
    }

    /// The value of type JSON.
    pub fn value(&self) -> Value {
        Value::Text(self.to_string().into())
    }

    /// What a string says, and the text of anything else but `null`.
    pub fn contents(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::String(text) => (&**text).into(),
            _ => self.value(),
        }
    }

    pub fn cast(&self, to: DataType, cast: Cast) -> Result<Value> {
        match (self, to) {
            (Self::Null, _) => Ok(Value::Null),
            (_, DataType::Json) => Ok(self.value()),
            (_, DataType::Varchar) => Ok(self.contents()),
            (Self::Array(items), DataType::List(&element)) => {
                let item = |item: &Self| match element {
                    DataType::Json | DataType::Varchar => item.cast(element, cast),
                    _ => cast(&item.value(), DataType::Json, element),
                };
                Ok(list::encode(&items.iter().map(item).collect::<Result<Vec<_>>>()?, element))
            }
            (Self::Boolean(truth), _) => cast(&(*truth).into(), DataType::Boolean, to),
            (Self::Number(digits), DataType::Decimal { .. }) => cast(&(&**digits).into(), DataType::Varchar, to),
            (Self::Number(digits), _) if to.is_numeric() || to == DataType::Boolean => match digits.parse() {
                Ok(int) => cast(&Value::Int(int), DataType::HugeInt, to),
                Err(_) => cast(&Value::Float(digits.parse().unwrap_or(f64::NAN)), DataType::Double, to),
            },
            (Self::String(_), _) if to.element().is_none() => cast(&self.contents(), DataType::Varchar, to),
            _ => Err(Error::execution(format!("cannot cast the JSON {} to {to}", quoted(&self.to_string())))),
        }
    }

    fn into_owned(self) -> Json<'static> {
        let own = |text: Cow<str>| Cow::Owned(text.into_owned());
        match self {
            Self::Null => Json::Null,
            Self::Boolean(truth) => Json::Boolean(truth),
            Self::Number(digits) => Json::Number(own(digits)),
            Self::Exact(digits) => Json::Exact(digits),
            Self::String(text) => Json::String(own(text)),
            Self::Array(items) => Json::Array(items.into_iter().map(Self::into_owned).collect()),
            Self::Object(all) => Json::Object(all.into_iter().map(|(key, it)| (own(key), it.into_owned())).collect()),
        }
    }
}

/// Without white space, and with one spelling of each number and string.
impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let string = |text: &str| serde_json::to_string(text).map_err(|_| fmt::Error);
        let comma = |at| if at == 0 { "" } else { "," };
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(truth) => write!(f, "{truth}"),
            Self::Number(digits) => match digits.parse::<f64>() {
                Ok(x) if x.is_finite() && digits.contains(['.', 'e', 'E']) => f.write_str(&float(x)),
                _ => f.write_str(if digits == "-0" { "0" } else { digits }),
            },
            Self::Exact(digits) => f.write_str(digits),
            Self::String(text) => f.write_str(&string(text)?),
            Self::Array(items) => {
                f.write_str("[")?;
                items.iter().enumerate().try_for_each(|(at, item)| write!(f, "{}{item}", comma(at)))?;
                f.write_str("]")
            }
            Self::Object(members) => {
                f.write_str("{")?;
                for (at, (key, value)) in members.iter().enumerate() {
                    write!(f, "{}{}:{value}", comma(at), string(key)?)?;
                }
                f.write_str("}")
            }
        }
    }
}

fn float(x: f64) -> String {
    match x {
        _ if !x.is_finite() => x.to_string().replace("inf", "Infinity"),
        _ if x != 0.0 && !(1e-6..1e21).contains(&x.abs()) => format!("{x:e}"),
        _ if x.fract() == 0.0 => format!("{x}.0"),
        _ => x.to_string(),
    }
}
