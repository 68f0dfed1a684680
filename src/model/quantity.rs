//! Kubernetes quantities, compared exactly.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::node::{Node, Value};
use super::view::{FieldError, View, ViewResult, map_entries};

const NANOS: i128 = 1_000_000_000;
const NANOS_PER_MILLI: i128 = 1_000_000;
/// Kubernetes caps a quantity at 2^63 - 1.
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS;
/// Divided by the power of two that scales it. Further digits would overflow, and only round up.
const MAX_MANTISSA: i128 = i128::MAX / 20;

/// Each suffix with its power of ten and its power of two.
const UNITS: [(&str, i32, u32); 16] = [
    ("", 0, 0),
    ("m", -3, 0),
    ("Mi", 0, 20),
    ("Ki", 0, 10),
    ("u", -6, 0),
    ("n", -9, 0),
    ("Gi", 0, 30),
    ("k", 3, 0),
    ("M", 6, 0),
    ("G", 9, 0),
    ("T", 12, 0),
    ("P", 15, 0),
    ("E", 18, 0),
    ("Ti", 0, 40),
    ("Pi", 0, 50),
    ("Ei", 0, 60),
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    /// The place in `UNITS` of the suffix that it was written with, so that it prints as it was typed.
    unit: u8,
}

impl Quantity {
    pub const fn whole(count: usize) -> Self {
        Self { nanos: count as i128 * NANOS, unit: 0 }
    }

    pub const fn millis(count: i128) -> Self {
        Self { nanos: count * NANOS_PER_MILLI, unit: 1 }
    }

    pub const fn mebibytes(count: i128) -> Self {
        Self { nanos: (count << 20) * NANOS, unit: 2 }
    }

    pub fn is_positive(self) -> bool {
        self.nanos > 0
    }

    /// The API server stores resource amounts rounded up to a thousandth.
    pub fn as_stored(self) -> Self {
        Self { nanos: (self.nanos + NANOS_PER_MILLI - 1).div_euclid(NANOS_PER_MILLI) * NANOS_PER_MILLI, ..self }
    }

    /// With the suffix that the API server would print: the largest, binary or decimal as written, that leaves no fraction.
    pub fn canonical(self) -> Self {
        let is_binary = |unit: usize| UNITS[unit].2 > 0;
        let is_exact = |unit: &usize| self.nanos != 0 && self.nanos % nanos_in(UNITS[*unit]) == 0;
        let family = (0..UNITS.len()).filter(|unit| is_binary(*unit) == is_binary(self.unit.into()));
        let unit = family.filter(is_exact).max_by_key(|unit| nanos_in(UNITS[*unit])).unwrap_or_default();
        Self { unit: unit as u8, ..self }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { nanos: (self.nanos + other.nanos).min(MAX_NANOS), ..self }
    }

    pub fn minus(self, other: Self) -> Self {
        Self { nanos: (self.nanos - other.nanos).max(0), ..self }
    }

    /// Scaled by a ratio with up to three decimals, rounded down to a thousandth.
    pub fn times(self, ratio: Self) -> Self {
        let millis = (self.nanos / NANOS_PER_MILLI).saturating_mul(ratio.nanos / NANOS_PER_MILLI) / 1000;
        Self { nanos: millis.saturating_mul(NANOS_PER_MILLI).min(MAX_NANOS), ..self }
    }

    /// Only for a message: a float is not exact.
    pub fn ratio_to(self, other: Self) -> f64 {
        self.nanos as f64 / other.nanos as f64
    }

    /// One of `count` equal parts, rounded down to a multiple of `step`.
    pub fn share(self, count: usize, step: Self) -> Self {
        Self { nanos: self.nanos / count.max(1) as i128 / step.nanos * step.nanos, unit: step.unit }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("must be a quantity such as 500m, 2, 128Mi or 2G, not {0:?}")]
pub struct InvalidQuantity(String);

impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, InvalidQuantity> {
        parse(text.trim()).ok_or_else(|| InvalidQuantity(text.chars().take(40).collect()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) = unsigned.split_at(unsigned.bytes().take_while(|b| b.is_ascii_digit() || *b == b'.').count());
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if text.is_empty() || fraction.contains('.') {
        return None;
    }
    let (unit, tens, twos) = match UNITS.iter().position(|unit| unit.0 == suffix) {
        Some(unit) => (unit as u8, i64::from(UNITS[unit].1), UNITS[unit].2),
        None => (0, i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?), 0),
    };
    let mut mantissa = 0_i128;
    let mut tens = tens + 9 - fraction.len() as i64;
    let mut inexact = false;
    for digit in whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0')) {
        if mantissa < MAX_MANTISSA >> twos {
            mantissa = mantissa * 10 + digit;
        } else {
            tens += 1;
            inexact |= digit != 0;
        }
    }
    let mantissa = (mantissa + i128::from(inexact)) << twos;
    let scale = 10_i128.saturating_pow(tens.unsigned_abs().min(40) as u32);
    let nanos = if tens >= 0 { mantissa.saturating_mul(scale) } else { mantissa / scale + (mantissa % scale).signum() };
    Some(Quantity { nanos: nanos.min(MAX_NANOS) * if text.starts_with('-') { -1 } else { 1 }, unit })
}

fn nanos_in((_, tens, twos): (&str, i32, u32)) -> i128 {
    10_i128.pow((tens + 9) as u32) << twos
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let written = UNITS[usize::from(self.unit)];
        let smaller: &[usize] = if written.2 > 0 { &[2, 3, 0, 1, 4] } else { &[0, 1, 4] };
        let mut units = [written].into_iter().chain(smaller.iter().map(|unit| UNITS[*unit]));
        let unit = units.find(|unit| self.nanos % nanos_in(*unit) == 0).unwrap_or(UNITS[5]);
        write!(formatter, "{}{}", self.nanos / nanos_in(unit), unit.0)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl View<'_> for Quantity {
    fn read_value(node: Node) -> ViewResult<Self> {
        let parsed = match node.value {
            Value::Text(text) => text.parse::<Self>(),
            Value::Int(number) => Ok(Self { nanos: i128::from(number) * NANOS, unit: 0 }),
            Value::Float(number) => format!("{number:e}").parse(),
            _ => return Err(FieldError::expected("a quantity", node)),
        };
        parsed.map(Self::as_stored).map_err(|error| FieldError::new(node, error.to_string()))
    }
}

/// Quantities by the resource's name, as in `requests`.
#[derive(Debug, Default)]
pub struct Quantities<'a>(BTreeMap<&'a str, Quantity>);

impl<'a> Quantities<'a> {
    pub fn get(&self, resource: &str) -> Option<Quantity> {
        self.0.get(resource).copied()
    }

    pub fn to_map(&self) -> BTreeMap<String, Quantity> {
        self.0.iter().map(|(resource, quantity)| (resource.to_string(), *quantity)).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.0.keys().copied()
    }
}

impl<'a> View<'a> for Quantities<'a> {
    fn read_value(node: Node<'a>) -> ViewResult<Self> {
        let mut quantities = BTreeMap::new();
        for entry in map_entries(node)?.iter().filter(|entry| !entry.node.is_null()) {
            quantities.insert(entry.key, Quantity::read(entry.node).map_err(|error| error.under_key(entry.key))?);
        }
        Ok(Self(quantities))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let parsed = value.as_str().map_or_else(|| value.to_string().parse(), str::parse);
        parsed.map(Self::as_stored).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn equal_amounts_are_equal_in_any_spelling() {
        for (a, b) in [
            ("0.5", "500m"),
            (".5", "500m"),
            ("1e3", "1k"),
            ("1E3", "1000"),
            ("1E", "1e18"),
            ("1.5Gi", "1536Mi"),
            ("100000u", "100m"),
            ("129M", "129e6"),
            ("+1.", "1"),
            ("0.0000000001", "1n"),
            ("1000000000000000000.000000001", "1000000000000000000000000001n"),
            ("1e999999", "8Ei"),
            ("1e-999999", "1n"),
        ] {
            assert_eq!(quantity(a), quantity(b), "{a} and {b}");
        }
    }

    #[test]
    fn comparison_is_exact_beyond_a_float() {
        assert!(quantity("9007199254740993") > quantity("9007199254740992"));
        assert!(quantity("104857599") < quantity("100Mi"));
        assert!(quantity("1.00000000000000000000000000001") > quantity("1"));
        assert_eq!(quantity(&quantity(".151761Ei").to_string()), quantity(".151761Ei"));
        assert!(quantity("-1") < quantity("0"));
    }

    #[test]
    fn what_the_api_server_refuses_is_refused() {
        for text in ["", "2GB", "1K", "1mi", "1 Gi", "1.2.3", "1e", "1e1.5", "--1", "１"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn it_prints_in_the_unit_it_was_written_in_where_that_is_exact() {
        for (written, printed) in [("2048Mi", "2048Mi"), ("1Gi", "1Gi"), ("1.5Gi", "1536Mi"), ("0.25", "250m")] {
            assert_eq!(quantity(written).to_string(), printed);
        }
        assert_eq!(quantity("99999u").as_stored(), quantity("100m"));
    }

    #[test]
    fn the_canonical_form_is_the_api_servers() {
        let written = ["0.5", "1000m", "1500m", "2048Mi", "0.5Gi", "1.5Ki", "3000M", "2000", "0Gi"];
        let canonical = written.map(|text| text.parse::<Quantity>().unwrap().canonical().to_string());
        assert_eq!(canonical, ["500m", "1", "1500m", "2Gi", "512Mi", "1536", "3G", "2k", "0"]);
    }
}
