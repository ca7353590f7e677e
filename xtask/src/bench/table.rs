//! One benchmark's results as Markdown.

use super::samples::{Series, median};
use super::tracer::Tracer;

/// What acceltrace's median should be.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
}

pub struct Table {
    title: String,
    rows: Vec<Vec<String>>,
    notes: Vec<String>,
}

impl Table {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), rows: Vec::new(), notes: Vec::new() }
    }

    pub fn row(&mut self, label: &str, target: Target, series: Series) {
        let [untraced, ours, others @ ..] = &series.by_tracer[..] else {
            unreachable!("untraced and acceltrace always run");
        };
        let traced = |rounds: &Vec<f64>| cell(rounds, series.is_added);
        let mut row = vec![label.into(), cell(untraced, false), traced(ours) + &range(ours)];
        row.push(verdict(target, median(ours)));
        row.extend(others.iter().map(traced));
        self.rows.push(row);
    }

    pub fn note(&mut self, note: &str) {
        self.notes.push(note.into());
    }

    pub fn markdown(&self, tracers: &[Tracer]) -> String {
        let mut head = ["", "untraced", "acceltrace (range)", "target"].map(String::from).to_vec();
        head.extend(tracers[2..].iter().map(|tracer| tracer.name.clone()));
        let width = |(column, title): (usize, &String)| {
            self.rows.iter().map(|row| row[column].len()).fold(title.len(), usize::max)
        };
        let widths: Vec<_> = head.iter().enumerate().map(width).collect();
        let rule = widths.iter().map(|&width| "-".repeat(width)).collect();

        let mut text = format!("### {}\n\n", self.title);
        for row in [&head, &rule].into_iter().chain(&self.rows) {
            text.extend(row.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} ")));
            text += "|\n";
        }
        text.extend(self.notes.iter().map(|note| format!("\n{note}\n")));
        text
    }
}

fn cell(rounds: &[f64], is_added: bool) -> String {
    match median(rounds) {
        None => "-".into(),
        Some(value) if is_added && value >= 0.0 => format!("+{}", number(value)),
        Some(value) => number(value),
    }
}

fn range(rounds: &[f64]) -> String {
    let extreme = |pick: fn(f64, f64) -> f64| rounds.iter().copied().reduce(pick).map(number);
    match (extreme(f64::min), extreme(f64::max)) {
        (Some(least), Some(most)) if least != most => format!(" ({least} to {most})"),
        _ => String::new(),
    }
}

fn verdict(target: Target, value: Option<f64>) -> String {
    let (words, limit, is_met) = match target {
        Target::None => return String::new(),
        Target::AtMost(limit) => ("at most", limit, value.is_some_and(|value| value <= limit)),
        Target::AtLeast(limit) => ("at least", limit, value.is_some_and(|value| value >= limit)),
    };
    format!("{words} {limit}: {}", if is_met { "met" } else { "**missed**" })
}

/// About three significant digits.
fn number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 => return "0".into(),
        ..0.1 => 3,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::super::samples::Samples;
    use super::*;

    #[test]
    fn an_added_cost_is_the_median_of_differences_within_rounds() {
        let untraced = vec![5.0, 100.0, 7.0];
        let samples = Samples::new(vec![untraced, vec![25.0, 110.0, 47.0], vec![4.0, 99.0, 6.0]]);
        let mut table = Table::new("");
        table.row("ns", Target::AtMost(35.0), samples.added(|&ns| ns));
        assert_eq!(
            table.rows[0],
            ["ns", "7.00", "+20.0 (10.0 to 40.0)", "at most 35: met", "-1.00"]
        );
    }

    #[test]
    fn a_loss_in_one_round_or_a_figure_not_measured_misses_its_target() {
        let samples = Samples::new(vec![vec![None], vec![Some(0.0), Some(0.0), Some(3.0)]]);
        let mut table = Table::new("");
        table.row("lost", Target::AtMost(0.0), samples.each(|&lost| lost).total());
        table.row("absent", Target::AtMost(0.0), samples.each(|_| None));
        assert!(table.rows.iter().all(|row| row[3] == "at most 0: **missed**"));
    }
}
