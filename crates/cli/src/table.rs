//! Tables that fit the terminal.

use std::io::{self, Write};

use acceltrace_schema::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::terminal;

/// Names are cut no shorter than this; columns go first.
const NARROWEST_NAME: usize = 28;
const GAP: usize = 2;

/// The first column is a name, and the rest are figures, the least needed last.
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self { rows: vec![headings.iter().map(|heading| printable(heading).into()).collect()] }
    }

    pub fn row(&mut self, cells: &[&dyn std::fmt::Display]) {
        self.rows
            .push(cells.iter().map(|cell| printable(&cell.to_string()).into_owned()).collect());
    }

    /// Writes nothing for a table with no rows, and leaves out columns with nothing in them.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Some((headings, body)) = self.rows.split_first().filter(|(_, body)| !body.is_empty())
        else {
            return Ok(());
        };
        let width_of = |column: usize| {
            (column, self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0))
        };
        let filled =
            (1..headings.len()).filter(|&column| body.iter().any(|row| !row[column].is_empty()));
        let (mut figures, mut name_width): (Vec<_>, _) =
            (filled.map(width_of).collect(), width_of(0).1);
        if let Some(room) = terminal::width(io::stdout()) {
            let taken = |figures: &[(usize, usize)]| {
                figures.iter().map(|(_, width)| GAP + width).sum::<usize>()
            };
            while figures.len() > 2 && taken(&figures) + name_width.min(NARROWEST_NAME) > room {
                figures.pop();
            }
            name_width = name_width.min(room.saturating_sub(taken(&figures)).max(4));
        }
        writeln!(out)?;
        for (number, row) in self.rows.iter().enumerate() {
            let mut line = cut_to(&row[0], name_width);
            line += &" ".repeat(name_width - line.width().min(name_width));
            for &(column, width) in &figures {
                line += &" ".repeat(GAP + width - row[column].width());
                line += &row[column];
            }
            writeln!(
                out,
                "{}",
                if number == 0 { terminal::bold(&line) } else { line.trim_end().into() }
            )?;
        }
        Ok(())
    }
}

pub fn cut_to(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
