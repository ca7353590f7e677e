//! Results by tracer and round, and the figures drawn from them.

/// Indexed by tracer, untraced first, and then by round.
pub struct Samples<T>(Vec<Vec<T>>);

/// One figure for each tracer and round; empty for a tracer on which it was not measured.
pub struct Series {
    pub by_tracer: Vec<Vec<f64>>,
    /// Whether the tracers' figures are differences from the untraced one.
    pub is_added: bool,
}

impl<T> Samples<T> {
    pub fn new(by_tracer: Vec<Vec<T>>) -> Self {
        Self(by_tracer)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }

    pub fn each<V: Into<Option<f64>>>(&self, figure: impl Fn(&T) -> V) -> Series {
        let figures = |rounds: &Vec<T>| rounds.iter().filter_map(|t| figure(t).into()).collect();
        Series { by_tracer: self.0.iter().map(figures).collect(), is_added: false }
    }

    /// Differences within a round, which cancel more noise than a difference of medians.
    pub fn added<V: Into<Option<f64>>>(&self, figure: impl Fn(&T) -> V) -> Series {
        let mut by_tracer = self.each(figure).by_tracer;
        let untraced = by_tracer[0].clone();
        for rounds in &mut by_tracer[1..] {
            rounds.iter_mut().zip(&untraced).for_each(|(traced, untraced)| *traced -= untraced);
        }
        Series { by_tracer, is_added: true }
    }
}

impl Series {
    /// Joins two series round by round, for the tracers that are in both.
    pub fn join(&self, other: &Self, join: impl Fn(f64, f64) -> f64) -> Self {
        let rounds =
            |(a, b): (&Vec<f64>, &Vec<f64>)| a.iter().zip(b).map(|(&a, &b)| join(a, b)).collect();
        let by_tracer = self.by_tracer.iter().zip(&other.by_tracer).map(rounds).collect();
        Self { by_tracer, is_added: false }
    }

    /// Sums over the rounds: a loss in one round must not vanish in the median.
    pub fn total(mut self) -> Self {
        for rounds in self.by_tracer.iter_mut().filter(|rounds| !rounds.is_empty()) {
            *rounds = vec![rounds.iter().sum()];
        }
        self
    }
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let upper = sorted.get(sorted.len() / 2)?;
    Some((sorted[(sorted.len() - 1) / 2] + upper) / 2.0)
}
