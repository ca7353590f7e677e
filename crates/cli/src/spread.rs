//! The part of a summary that compares ranks.

use std::io::{self, Write};

use acceltrace_analysis::Ranks;
use acceltrace_export::units::{Counted, Time};
use acceltrace_schema::printable;

use crate::commands::summary::write_rest;
use crate::table::Table;

pub fn write(out: &mut impl Write, ranks: &Ranks, top: usize) -> io::Result<()> {
    let heading = format!("Over {}", Counted(ranks.members.len() as u64, "rank"));
    let mut table = Table::new(&[&heading, "least", "median", "most", "in rank"]);
    for row in ranks.spread.iter().take(top) {
        let [least, median, most] = [row.min_ns, row.median_ns, row.max_ns].map(Time);
        table.row(&[&row.name, &least, &median, &most, &row.slowest_rank]);
    }
    table.write(out)?;
    write_rest(out, ranks.spread.len(), top)?;
    let Some(worst) = &ranks.straggler else { return Ok(()) };
    writeln!(
        out,
        "Rank {} is the straggler: {} of {}, against a median of {}",
        worst.slowest_rank,
        Time(worst.max_ns),
        printable(&worst.name),
        Time(worst.median_ns)
    )
}
