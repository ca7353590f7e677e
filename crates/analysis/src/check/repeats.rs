//! Allocating and building over and over at one line.

use std::hash::{BuildHasher, Hash, Hasher};

use acceltrace_schema::{Role, Trait, Type};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHasher};

use super::findings::{Log, Stake};
use super::problem::Problem;
use crate::lifetimes::{Object, Storage};
use crate::location::Place;
use crate::step::Step;

#[derive(Default)]
pub(super) struct Repeats {
    /// How many of each line's allocations have been freed and not made again.
    freed: FxHashMap<Place, u64>,
    last_allocation: Option<Place>,
    /// By handle: a hash of what is known of each program's source.
    sources: FxHashMap<u64, u64>,
    /// By line, options and sources: how many launches came before the last build.
    builds: FxHashMap<(Place, u64, u64), u64>,
    launches: u64,
}

impl Repeats {
    #[inline]
    pub fn take(&mut self, step: &Step, log: &mut Log) {
        match step.shape.role {
            Role::Launch => self.launches += 1,
            Role::Allocate if !step.shape.function.has(Trait::Pooled) => {
                self.last_allocation = Some(step.place());
                if let Some(freed @ 1..) = self.freed.get_mut(&step.place()) {
                    *freed -= 1;
                    log.add(Problem::AllocationInLoop, step, Stake::of(step));
                }
            }
            // An imported trace does not say what is freed.
            Role::Free if step.param(step.shape.freed).is_none() => {
                self.last_allocation
                    .take()
                    .inspect(|&place| *self.freed.entry(place).or_default() += 1);
            }
            Role::Create if makes_program(step) => {
                step.each_product(|program| _ = self.sources.insert(program, source_of(step)))
            }
            Role::Build => self.build(step, log),
            _ => {}
        }
    }

    pub fn note_end(&mut self, object: &Object) {
        if object.storage != Storage::None {
            *self.freed.entry(object.made).or_default() += 1;
        }
    }

    fn build(&mut self, step: &Step, log: &mut Log) {
        let is_text = |ty: &Type| matches!(ty, Type::Pointer(to) if **to == Type::Text);
        // A function with no options loads a binary, and different ones cannot be told apart.
        let Some(options) = step.shape.function.params.iter().position(|param| is_text(&param.ty))
        else {
            return;
        };
        let options =
            FxBuildHasher.hash_one(step.arguments().pointee(options).map(|text| text.bytes));
        let mut sources = FxHasher::default();
        for &param in &step.shape.handles {
            step.each_value(param, |it| self.sources.get(&it).hash(&mut sources));
        }
        if self
            .builds
            .insert((step.place(), options, sources.finish()), self.launches)
            .is_some_and(|then| then != self.launches)
        {
            log.add(Problem::BuildInLoop, step, Stake::of(step));
        }
    }
}

fn makes_program(step: &Step) -> bool {
    step.shape.product.and_then(|product| product.kind).is_some_and(|kind| kind.contains("program"))
}

/// A trace does not have the code. It has a hash of a text, and else the lengths.
fn source_of(step: &Step) -> u64 {
    let (mut hasher, params) = (FxHasher::default(), &step.shape.function.params);
    if let Some(attached) = step.arguments().pointee(params.len()) {
        return FxBuildHasher.hash_one(attached.bytes);
    }
    let length = Type::Unsigned(8);
    let lengths = Type::Pointer(Type::Array(length.clone().into()).into());
    for (index, _) in
        params.iter().enumerate().filter(|(_, it)| it.ty == length || it.ty == lengths)
    {
        step.each_value(index, |value| hasher.write_u64(value));
    }
    hasher.finish()
}
