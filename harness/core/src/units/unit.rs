//! Numbers with units, as people write and read them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Bytes,
    #[serde(rename = "bit/s")]
    BitsPerSecond,
    Ratio,
    /// A number of things, or a code such as a DSCP.
    Count,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum UnitError {
    #[error("{0:?} is not {example}", example = .1.example())]
    Malformed(String, Unit),
    #[error("{0:?} is in bytes a second; write bits, as {example}", example = Unit::BitsPerSecond.example())]
    BytesPerSecond(String),
    #[error("{} is out of range; write a value from {} to {}", unit.format(*value), unit.format(*least), unit.format(*most))]
    OutOfRange { unit: Unit, value: f64, least: f64, most: f64 },
}

impl Unit {
    /// The multiples used for display, smallest first.
    fn multiples(self) -> &'static [(f64, &'static str)] {
        match self {
            Self::Seconds => &[(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1.0, "s")],
            Self::Bytes => &[(1.0, "B"), (1e3, "KB"), (1e6, "MB"), (1e9, "GB")],
            Self::BitsPerSecond => &[(1.0, "b/s"), (1e3, "kb/s"), (1e6, "Mb/s"), (1e9, "Gb/s")],
            Self::Ratio | Self::Count => &[(1.0, "")],
        }
    }

    /// The multiple that suits numbers as large as `value`: its size in base units, and its symbol.
    pub fn multiple_for(self, value: f64) -> (f64, &'static str) {
        let all = self.multiples();
        let size = if value == 0.0 { 1.0 } else { value.abs() * 1.000_05 };
        all.iter().rev().find(|(factor, _)| size >= *factor).copied().unwrap_or(all[0])
    }

    /// `value` to four significant digits, with a symbol: `83.89 µs`.
    pub fn format(self, value: f64) -> String {
        let (factor, symbol) = self.multiple_for(value);
        let scaled = value / factor;
        let decimals = decimals_for(scaled, 4);
        let mut digits = format!("{scaled:.decimals$}");
        if decimals > 0 {
            digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
        }
        format!("{digits} {symbol}").trim_end().to_owned()
    }

    /// `value` with as many digits as its uncertainty justifies: `50.03 ± 0.21 ms`.
    pub fn format_with_uncertainty(self, value: f64, uncertainty: f64) -> String {
        if uncertainty <= 0.0 {
            return self.format(value);
        }
        let (factor, symbol) = self.multiple_for(value.abs().max(uncertainty));
        let (value, uncertainty) = (value / factor, uncertainty / factor);
        let decimals = decimals_for(uncertainty, 2);
        format!("{value:.decimals$} ± {uncertainty:.decimals$} {symbol}").trim_end().to_owned()
    }

    /// Reads a number in base units, or one with a suffix: `50us`, `150 KB`, `400G`, `20%`.
    pub fn parse(self, text: &str) -> Result<f64, UnitError> {
        let text = text.trim();
        if self == Self::BitsPerSecond && ["B/s", "Bps"].iter().any(|bytes| text.ends_with(bytes)) {
            return Err(UnitError::BytesPerSecond(text.into()));
        }
        let longest_number = (1..=text.len()).rev().find_map(|end| {
            let number = text.get(..end)?.parse::<f64>().ok()?;
            Some((number, text[end..].trim().to_lowercase()))
        });
        longest_number
            .and_then(|(number, suffix)| Some(shift(number, self.factor(&suffix)?)))
            .filter(|value| value.is_finite())
            .ok_or_else(|| UnitError::Malformed(text.into(), self))
    }

    /// `value`, unless it lies outside the range.
    pub fn within(self, value: f64, (least, most): (f64, f64)) -> Result<f64, UnitError> {
        if (least..=most).contains(&value) {
            Ok(value)
        } else {
            Err(UnitError::OutOfRange { unit: self, value, least, most })
        }
    }

    pub fn example(self) -> &'static str {
        match self {
            Self::Seconds => "a time such as 50us, 200ms or 1.5s",
            Self::Bytes => "a size such as 150KB, 64KiB or 1500",
            Self::BitsPerSecond => "a rate such as 100G or 40 Mb/s",
            Self::Ratio => "a ratio such as 0.2 or 20%",
            Self::Count => "a number such as 3",
        }
    }

    fn factor(self, suffix: &str) -> Option<f64> {
        Some(match (self, suffix) {
            (_, "") | (Self::Seconds, "s") | (Self::Bytes, "b" | "bytes") => 1.0,
            (Self::Seconds, "ns") => 1e-9,
            (Self::Seconds, "us" | "µs" | "μs") => 1e-6,
            (Self::Seconds, "ms") => 1e-3,
            (Self::Seconds, "min") => 60.0,
            (Self::Seconds, "h") => 3_600.0,
            (Self::Seconds, "d") => 86_400.0,
            (Self::Bytes, "k" | "kb") => 1e3,
            (Self::Bytes, "m" | "mb") => 1e6,
            (Self::Bytes, "g" | "gb") => 1e9,
            (Self::Bytes, "kib") => 1024.0,
            (Self::Bytes, "mib") => 1024.0 * 1024.0,
            (Self::Bytes, "gib") => 1024.0 * 1024.0 * 1024.0,
            (Self::Ratio, "%") => 0.01,
            (Self::BitsPerSecond, _) => {
                let prefix =
                    ["bit/s", "b/s", "bps", "bit", "be", "b"].iter().find_map(|end| suffix.strip_suffix(end));
                match prefix.unwrap_or(suffix) {
                    "" => 1.0,
                    "k" => 1e3,
                    "m" => 1e6,
                    "g" => 1e9,
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}

/// `number × factor`. Dividing by the reciprocal keeps `50us` equal to `0.00005`.
fn shift(number: f64, factor: f64) -> f64 {
    if factor < 1.0 { number / factor.recip().round() } else { number * factor }
}

fn decimals_for(value: f64, digits: i32) -> usize {
    if value == 0.0 || !value.is_finite() {
        return 0;
    }
    (digits - 1 - value.abs().log10().floor() as i32).clamp(0, 9) as usize
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(Unit::Seconds, "50us", 0.000_05)]
    #[case(Unit::Seconds, " 50 µs ", 0.000_05)]
    #[case(Unit::Seconds, "5e-5", 0.000_05)]
    #[case(Unit::Bytes, "150KB", 150_000.0)]
    #[case(Unit::Bytes, "64 KiB", 65_536.0)]
    #[case(Unit::BitsPerSecond, "400G", 4e11)]
    #[case(Unit::BitsPerSecond, "100 Gb/s", 1e11)]
    #[case(Unit::BitsPerSecond, "25GbE", 2.5e10)]
    #[case(Unit::Ratio, "20%", 0.2)]
    fn reads_what_people_write(#[case] unit: Unit, #[case] text: &str, #[case] expected: f64) {
        assert_eq!(unit.parse(text), Ok(expected));
    }

    #[rstest]
    fn bytes_a_second_are_not_taken_for_bits(#[values("50GB/s", "10 MBps")] text: &str) {
        assert!(Unit::BitsPerSecond.parse(text).unwrap_err().to_string().contains("in bytes"));
        assert!(Unit::BitsPerSecond.parse(&text.to_lowercase()).is_ok());
    }

    #[rstest]
    fn refuses_the_rest(#[values("", "fast", "50KB", "NaN", "inf", "1,5ms", "1e999")] text: &str) {
        assert!(Unit::Seconds.parse(text).unwrap_err().to_string().contains("such as 50us"));
    }

    #[rstest]
    #[case(Unit::Seconds.format(83.884_8e-6), "83.88 µs")]
    #[case(Unit::Seconds.format(0.0), "0 s")]
    #[case(Unit::Bytes.format(150_000.0), "150 KB")]
    #[case(Unit::Count.format(12_000.0), "12000")]
    #[case(Unit::Seconds.format_with_uncertainty(0.050_031, 0.000_212), "50.03 ± 0.21 ms")]
    #[case(Unit::Ratio.format_with_uncertainty(1.0, 0.000_4), "1.00000 ± 0.00040")]
    fn shows_what_people_read(#[case] shown: String, #[case] expected: &str) {
        assert_eq!(shown, expected);
    }
}
