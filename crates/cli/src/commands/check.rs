use std::io::{self, Write};
use std::process::ExitCode;

use acceltrace_analysis::{Check, Finding, Rule, Severity};
use acceltrace_export::units::{Bytes, Count, Counted, Time};
use acceltrace_schema::printable;
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::health;
use crate::inputs::Inputs;
use crate::terminal::{bold, print_json, say};

/// Find misuse and slow habits, by source line. Exits with 1 if it finds an error
#[derive(clap::Args)]
pub struct Args {
    /// Write JSON, with every finding
    #[arg(long)]
    json: bool,
    /// Switch off these rules
    #[arg(long, visible_alias = "disable", value_name = "RULE", value_delimiter = ',', value_parser = rule_parser())]
    skip: Vec<Rule>,
    /// The most findings shown for each rule
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    #[command(flatten)]
    inputs: Inputs,
}

fn rule_parser() -> impl TypedValueParser<Value = Rule> {
    PossibleValuesParser::new(Rule::ALL.iter().map(|rule| rule.name()))
        .try_map(|name| Rule::named(&name).ok_or("no such rule"))
}

pub fn run(args: Args) -> Result<ExitCode> {
    let check = args.inputs.read(true, |selections| Check::of(selections, &args.skip))?;
    let written = if args.json {
        print_json(&check)
    } else {
        write_findings(&mut io::stdout().lock(), &check.findings, args.top).map_err(Into::into)
    };
    health::notices(&check.health).into_iter().for_each(say);
    check.unchecked.iter().for_each(|what| say(format_args!("not checked: {what}")));
    // A reader that stops early must not turn an error into a pass.
    if check.has_errors() { Ok(ExitCode::FAILURE) } else { written.map(|()| ExitCode::SUCCESS) }
}

pub fn write_findings(out: &mut impl Write, findings: &[Finding], top: usize) -> io::Result<()> {
    let mut groups: Vec<(Severity, Rule)> = Vec::new();
    for finding in findings {
        if !groups.contains(&(finding.severity, finding.rule)) {
            groups.push((finding.severity, finding.rule));
        }
    }
    for (severity, rule) in groups {
        let group: Vec<_> =
            findings.iter().filter(|it| (it.severity, it.rule) == (severity, rule)).collect();
        writeln!(out, "{}", bold(&format!("{}: {}", severity.name(), rule.name())))?;
        for finding in group.iter().take(top) {
            write_finding(out, finding)?;
        }
        if group.len() > top {
            writeln!(out, "  and {} more (--top {} shows them)", group.len() - top, group.len())?;
        }
        writeln!(out, "  Try: {}\n", group[0].advice)?;
    }
    let count =
        |severity| findings.iter().filter(|finding| finding.severity == severity).count() as u64;
    writeln!(
        out,
        "{}, {}, {} of advice",
        Counted(count(Severity::Error), "error"),
        Counted(count(Severity::Warning), "warning"),
        Counted(count(Severity::Advice), "piece"),
    )
}

fn write_finding(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    let (location, stake) = (&finding.location, finding.stake);
    let place = location.brief_site().or_else(|| location.range.clone());
    let figures = [
        (stake.count > 1).then(|| format!("{} times", Count(stake.count))),
        (stake.time_ns != 0).then(|| Time(stake.time_ns).to_string()),
        (stake.bytes != 0).then(|| Bytes(stake.bytes).to_string()),
    ];
    let figures = figures.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let mut line = place.map(|place| place + ": ").unwrap_or_default() + &finding.message;
    if !figures.is_empty() {
        line += &format!(" ({figures})");
    }
    writeln!(out, "  {}", printable(&line))?;
    for related in &finding.related {
        writeln!(out, "    {} by {}", related.relation, printable(&related.location.to_string()))?;
    }
    Ok(())
}
