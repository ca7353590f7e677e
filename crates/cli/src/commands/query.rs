use std::io::{self, BufWriter, IsTerminal};
use std::process::ExitCode;

use acceltrace_analysis::Health;
use acceltrace_export::CsvRows;
use acceltrace_tables::sql::{Rows, overview, query};
use anyhow::{Result, anyhow};

use crate::grid::{Grid, JsonRows};
use crate::health;
use crate::inputs::Inputs;
use crate::terminal::say;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Csv,
    /// An array with an object for each row
    Json,
}

/// Run SQL over the calls, device operations and ranges
#[derive(clap::Args)]
#[command(after_help = format!("Tables:\n{}", overview()))]
pub struct Args {
    /// One statement, in SQLite's dialect
    #[arg(long, allow_hyphen_values = true)]
    sql: String,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let out = BufWriter::with_capacity(1 << 16, io::stdout());
    let mut rows: Box<dyn Rows> = match if args.json { Format::Json } else { args.format } {
        Format::Table => Box::new(Grid::new(out)),
        Format::Csv => Box::new(CsvRows(out)),
        Format::Json => Box::new(JsonRows::new(out)),
    };
    let health = args.inputs.read(!io::stdout().is_terminal(), |selections| {
        let written = query(selections, &args.sql, &mut *rows).map_err(|error| {
            let is_a_name = error.to_string().starts_with("no such");
            anyhow!(
                "{error}{}",
                if is_a_name {
                    ". `acceltrace query --help` lists the tables and their columns"
                } else {
                    ""
                }
            )
        })?;
        anyhow::Ok(written.map(|()| Health::of_what_was_read(selections))?)
    })??;
    health::notices(&health).into_iter().for_each(say);
    Ok(ExitCode::SUCCESS)
}
