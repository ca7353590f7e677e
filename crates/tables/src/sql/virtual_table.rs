//! Shows SQLite a table, and picks for each reading of it a scan, a grouped scan or an index.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;

use acceltrace_trace::Selection;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::vtab::{
    Context, Filters, IndexInfo, VTab, VTabConnection, VTabCursor, eponymous_only_module,
    sqlite3_vtab, sqlite3_vtab_cursor,
};
use rusqlite::{Connection, Error, Result};

use super::index::{self, Index};
use super::plan::Plan;
use super::scan::{Run, Runs, Source};
use super::{Setup, declaration, grouped};
use crate::{Part, TABLES, Table, Value};

/// More readings than this by one plan mean a join, and not a short list after IN.
const SCANS_BEFORE_AN_INDEX: u32 = 8;

struct Shared {
    table: &'static Table,
    parts: Vec<Part<'static>>,
    /// Of the largest table.
    most_events: usize,
    setup: Setup,
    plans: RefCell<Vec<Rc<PlanInUse>>>,
}

struct PlanInUse {
    plan: Plan,
    scans: Cell<u32>,
    index: OnceCell<Rc<Index>>,
}

impl Shared {
    fn source(&self) -> Source<'_> {
        Source { table: self.table, parts: &self.parts }
    }
}

pub fn add_all(
    connection: &Connection,
    selections: &'static [Selection<'static>],
    setup: Setup,
) -> Result<()> {
    let all = TABLES.map(|table| (table, table.parts(selections)));
    let most_events =
        all.iter().map(|(table, parts)| Source { table, parts }.events()).fold(1, usize::max);
    all.into_iter().try_for_each(|(table, parts)| {
        let shared =
            Rc::new(Shared { table, parts, most_events, setup, plans: RefCell::default() });
        let name = format!("{}{}", setup.prefix, table.name);
        connection.create_module(
            name.as_str(),
            eponymous_only_module::<VirtualTable>(),
            Some(shared),
        )
    })
}

#[repr(C)]
struct VirtualTable {
    base: sqlite3_vtab,
    shared: Rc<Shared>,
}

// SAFETY: it is `repr(C)` and starts with SQLite's struct.
unsafe impl<'a> VTab<'a> for VirtualTable {
    type Aux = Rc<Shared>;
    type Cursor = Cursor<'a>;

    fn connect(
        _: &mut VTabConnection,
        shared: Option<&Rc<Shared>>,
        _: &[&[u8]],
    ) -> Result<(String, Self)> {
        let shared = shared.expect("each module is made with its table").clone();
        Ok((declaration(shared.table), Self { base: sqlite3_vtab::default(), shared }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<()> {
        let (shared, events) = (&self.shared, self.shared.source().events());
        let plan = Plan::choose(
            shared.table,
            events,
            events as f64 / shared.most_events as f64,
            shared.setup.compares_bytes,
            info,
        );
        let mut plans = shared.plans.borrow_mut();
        info.set_idx_num(plans.len() as c_int);
        plans.push(Rc::new(PlanInUse { plan, scans: Cell::new(0), index: OnceCell::new() }));
        Ok(())
    }

    fn open(&'a mut self) -> Result<Cursor<'a>> {
        let (base, runs) = (sqlite3_vtab_cursor::default(), Box::new(std::iter::empty()));
        Ok(Cursor { base, shared: &self.shared, runs, run: None, position: 0, row: 0 })
    }
}

#[repr(C)]
struct Cursor<'a> {
    base: sqlite3_vtab_cursor,
    shared: &'a Shared,
    runs: Runs<'a>,
    /// `None` at the end.
    run: Option<Run>,
    position: usize,
    row: usize,
}

impl<'a> Cursor<'a> {
    fn runs_of(&self, used: &PlanInUse, values: &Filters) -> Result<Runs<'a>> {
        let (source, plan) = (self.shared.source(), &used.plan);
        let (table, wanted) = (source.table, plan.with(source.table, values));
        let scans = used.scans.replace(used.scans.get().saturating_add(1));
        let is_repeated = scans >= SCANS_BEFORE_AN_INDEX;
        let by = table.column("name").filter(|_| plan.by_name);
        if is_repeated && (used.index.get().is_some() || source.events() <= index::MOST_ROWS) {
            let index = used.index.get_or_init(|| Rc::new(Index::new(source, plan, &wanted)));
            return Ok(index.clone().find(&wanted, by));
        }
        let request = plan.request(table, &wanted);
        if is_repeated && request.names.is_none() && request.starts == (0..=u64::MAX) {
            return Err(Error::ModuleError(format!(
                "this join would hold all of `{}` in memory, and the limit is {} million rows. Narrow it \
                 with --from and --to, or export Parquet and join there",
                table.name,
                index::MOST_ROWS / 1_000_000
            )));
        }
        Ok(match by {
            Some(name) => grouped::by_name(source, name, request),
            None => Box::new(source.scan(request).map(Run::whole)),
        })
    }

    /// Moves on to the next run while this one has no row at `position`.
    #[inline]
    fn settle(&mut self) {
        while let Some(run) = &self.run {
            if let Some(row) = run.row(self.position) {
                return self.row = row;
            }
            self.run = None;
            (self.run, self.position) = (self.runs.next(), 0);
        }
    }
}

// SAFETY: it is `repr(C)` and starts with SQLite's struct.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, plan: c_int, _: Option<&str>, values: &Filters) -> Result<()> {
        let used = self.shared.plans.borrow()[plan as usize].clone();
        self.runs = self.runs_of(&used, values)?;
        (self.run, self.position) = (self.runs.next(), 0);
        self.settle();
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        self.position += 1;
        self.settle();
        Ok(())
    }

    fn eof(&self) -> bool {
        self.run.is_none()
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        let (column, Some(run)) = (column as usize, &self.run) else { return Ok(()) };
        let value =
            match run.batch.columns[column].get(self.shared.table.columns[column].kind, self.row) {
                Value::Null => return Ok(()),
                Value::Integer(number) => return context.set_result(&number),
                Value::Real(number) => ValueRef::Real(number),
                Value::Text(text) => ValueRef::Text(text.as_bytes()),
            };
        context.set_result(&ToSqlOutput::Borrowed(value))
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.run.as_ref().map_or(0, |run| run.batch.row_ids[self.row]))
    }
}
