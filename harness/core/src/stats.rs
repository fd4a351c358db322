//! Estimators. Every interval is two-sided at 99.9%.

/// The normal quantile of a two-sided 99.9% interval.
pub const Z: f64 = 3.290_527;
/// The chance left in each tail.
const TAIL: f64 = 0.000_5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub value: f64,
    pub uncertainty: f64,
}

impl Interval {
    pub fn new(value: f64, uncertainty: f64) -> Self {
        Self { value, uncertainty }
    }

    /// A count, or anything else without error.
    pub fn exact(value: f64) -> Self {
        Self::new(value, 0.0)
    }

    pub fn between(one: f64, other: f64) -> Self {
        Self::new(f64::midpoint(one, other), (other - one).abs() / 2.0)
    }

    /// `value`, with a half-width that reaches both bounds.
    pub fn covering(value: f64, low: f64, high: f64) -> Self {
        Self::new(value, (value - low).max(high - value).max(0.0))
    }

    pub fn low(self) -> f64 {
        self.value - self.uncertainty
    }

    pub fn high(self) -> f64 {
        self.value + self.uncertainty
    }

    /// With an instrument's error added.
    pub fn widened(self, by: f64) -> Self {
        Self::new(self.value, self.uncertainty + by)
    }

    /// Multiplied by a positive quantity, with both errors added.
    pub fn times(self, factor: Self) -> Self {
        let ends = [self.low(), self.high()].map(|end| [end * factor.low(), end * factor.high()]);
        Self::covering(self.value * factor.value, ends[0][0].min(ends[0][1]), ends[1][0].max(ends[1][1]))
    }

    /// Divided by a positive quantity, with both errors added.
    pub fn over(self, base: Self) -> Self {
        let value = self.value / base.value;
        Self::new(value, (self.uncertainty + value.abs() * base.uncertainty) / base.low().max(0.0))
    }
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

fn middle(sorted: &[f64]) -> Option<f64> {
    Some(f64::midpoint(*sorted.get(sorted.len() / 2)?, sorted[(sorted.len() - 1) / 2]))
}

/// The value of `sorted` that is nearest to the `share` of its way from the least to the greatest.
pub fn percentile<T: Copy>(sorted: &[T], share: f64) -> Option<T> {
    sorted.get((sorted.len().checked_sub(1)? as f64 * share).round() as usize).copied()
}

/// The fewest values whose median has an interval of 99.9%.
pub const FEWEST: u32 = 11;

/// The median, with an interval from order statistics that assumes no distribution.
/// `None` for fewer than [`FEWEST`] values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<Interval> {
    let values = sorted(values);
    let (value, n) = (middle(&values)?, values.len());
    let (mut log_chance, mut tail, mut outside) = (n as f64 * 0.5f64.ln(), 0.0, None);
    for below in 0..n / 2 {
        tail += log_chance.exp();
        if tail > TAIL {
            break;
        }
        outside = Some(below);
        log_chance += ((n - below) as f64 / (below + 1) as f64).ln();
    }
    outside.map(|outside| Interval::covering(value, values[outside], values[n - 1 - outside]))
}

/// The mean of independent values, with Student's interval. `None` for fewer than six.
pub fn mean(values: &[f64]) -> Option<Interval> {
    let (n, freedom) = (values.len() as f64, values.len().checked_sub(1).filter(|&less| less >= 5)? as f64);
    let mean = values.iter().sum::<f64>() / n;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / freedom;
    // The Cornish–Fisher expansion of Student's quantile, as polynomials in Z², each with its divisor.
    let terms: [(&[f64], f64); 5] = [
        (&[1.0, 1.0], 4.0),
        (&[5.0, 16.0, 3.0], 96.0),
        (&[3.0, 19.0, 17.0, -15.0], 384.0),
        (&[79.0, 776.0, 1482.0, -1920.0, -945.0], 92_160.0),
        (&[27.0, 339.0, 930.0, -1782.0, -765.0, 17_955.0], 368_640.0),
    ];
    let corrections = terms.iter().zip(1..).map(|((factors, divisor), power)| {
        factors.iter().fold(0.0, |sum, factor| sum * Z * Z + factor) / divisor / freedom.powi(power)
    });
    Some(Interval::new(mean, Z * (1.0 + corrections.sum::<f64>()) * (variance / n).sqrt()))
}

/// Where `inside` stops holding, on the way from `from`, where it holds, to `to`.
pub fn edge(mut from: f64, mut to: f64, steps: u32, mut inside: impl FnMut(f64) -> bool) -> f64 {
    for _ in 0..steps {
        let middle = f64::midpoint(from, to);
        *if inside(middle) { &mut from } else { &mut to } = middle;
    }
    to
}

/// The least and the greatest chance behind `hits` in `tries`. Chernoff's bound holds for any count.
pub fn chance(hits: usize, tries: usize) -> (f64, f64) {
    let (n, seen) = (tries as f64, hits as f64 / tries.max(1) as f64);
    let part = |seen: f64, chance: f64| if seen > 0.0 { seen * (seen / chance).ln() } else { 0.0 };
    let inside = |chance: f64| n * (part(seen, chance) + part(1.0 - seen, 1.0 - chance)) <= -TAIL.ln();
    (edge(seen, 0.0, 40, inside), edge(seen, 1.0, 40, inside))
}

/// A line through points, of which up to a quarter may be wild.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    pub slope: Interval,
    /// Its value at zero.
    pub offset: f64,
}

/// The Theil–Sen line: the median of the slopes between pairs, with Sen's interval.
pub fn robust_line(points: &[(f64, f64)]) -> Option<Line> {
    let pairs = points.iter().enumerate().flat_map(|(i, a)| points[..i].iter().map(move |b| (a, b)));
    let slopes = sorted(pairs.filter(|(a, b)| a.0 != b.0).map(|(a, b)| (a.1 - b.1) / (a.0 - b.0)));
    let slope = middle(&slopes)?;
    let n = points.len() as f64;
    let spread = Z * (n * (n - 1.0) * (2.0 * n + 5.0) / 18.0).sqrt();
    let outside = (((slopes.len() as f64 - spread) / 2.0).max(1.0) as usize) - 1;
    Some(Line {
        slope: Interval::covering(slope, slopes[outside], slopes[slopes.len() - 1 - outside]),
        offset: middle(&sorted(points.iter().map(|(x, y)| y - slope * x)))?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wild_point_moves_neither_the_line_nor_its_interval() {
        let mut points: Vec<(f64, f64)> = (0..40).map(|x| (x.into(), f64::from(3 * x + 7))).collect();
        points[38].1 = 1e6;
        assert_eq!(robust_line(&points), Some(Line { slope: Interval::exact(3.0), offset: 7.0 }));
    }

    #[test]
    fn a_line_needs_two_places() {
        assert_eq!(robust_line(&[(1.0, 1.0), (1.0, 2.0)]), None);
    }

    /// Of 20 values, at most 2 fall below the median with a chance of 0.0002, at most 3 with 0.0013.
    #[test]
    fn the_median_of_twenty_lies_between_the_third_from_each_end() {
        assert_eq!(median((1..=20).map(f64::from)), Some(Interval::between(3.0, 18.0)));
        assert_eq!(median((1..=FEWEST).map(f64::from)), Some(Interval::between(1.0, 11.0)));
        assert_eq!(median((1..FEWEST).map(f64::from)), None);
    }

    /// Tables give Student's quantile as 6.869 for 5 degrees of freedom, and 3.883 for 19.
    #[test]
    fn a_mean_has_students_interval() {
        for (count, quantile) in [(6, 6.869), (20, 3.883)] {
            let values: Vec<f64> = (0..count).map(|n| if n % 2 == 0 { 1.0 } else { -1.0 }).collect();
            let found = mean(&values).unwrap().uncertainty * f64::from(count - 1).sqrt();
            assert!((found / quantile - 1.0).abs() < 0.005, "{found}");
        }
        assert_eq!(mean(&[1.0; 5]), None);
    }

    /// With no hit the bound is exact: (1 − p)¹⁰⁰ = 0.0005.
    #[test]
    fn a_chance_is_bounded_even_without_a_hit() {
        let (none, half) = (chance(0, 100), chance(50, 100));
        assert!(none.0 == 0.0 && (none.1 - 0.073_192).abs() < 1e-5, "{none:?}");
        assert!((half.0 + half.1 - 1.0).abs() < 1e-9 && (0.31..0.34).contains(&half.0), "{half:?}");
    }

    #[test]
    fn a_quotient_reaches_its_extremes() {
        let quotient = Interval::new(5.0, 1.0).over(Interval::new(10.0, 2.0));
        assert_eq!((quotient.value, quotient.high()), (0.5, 6.0 / 8.0));
    }
}
