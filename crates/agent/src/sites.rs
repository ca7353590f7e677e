//! Takes the stack of a call, and defines what is new in it to the recorder.

use acceltrace_ring::record::{self, StackEntry};
use acceltrace_ring::{Control, Counted, StackMode};
use acceltrace_stacks::{CodeId, Definitions, Frame, Mode, Module, ModuleId, StackId, Stacks};
use zerocopy::IntoBytes;

use crate::guard::guarded;
use crate::process::Process;
use crate::thread::Thread;

/// The id of this thread's stack, or zero.
#[inline(always)]
pub fn take(thread: &Thread) -> u32 {
    if let Some(stack) = crate::autograd::borrowed_stack(thread) {
        return stack;
    }
    let mode = match thread.stack_mode {
        StackMode::None => return 0,
        StackMode::Site => Mode::Site,
        StackMode::Full => Mode::Full,
    };
    let take = || {
        let stacks = thread.process.stacks.get().unwrap_or_else(|| start(thread.process));
        let mut definer = Definer { process: thread.process, control: thread.control };
        let id = thread.walker.try_borrow_mut().ok()?.take(stacks, mode, &mut definer);
        id.or_else(|| note_loss(thread.process))
    };
    guarded(take).flatten().map_or(0, |id| id.0)
}

#[cold]
fn note_loss(process: &'static Process) -> Option<StackId> {
    process.note_missing("some calls have no call site: their stacks could not be taken or stored");
    None
}

#[cold]
fn start(process: &'static Process) -> &'static Stacks {
    // Made before the cell is locked: this needs the dynamic linker's lock, whose holder may be
    // running a constructor that makes a traced call.
    let stacks = Stacks::new();
    process.stacks.get_or_init(|| stacks)
}

struct Definer {
    process: &'static Process,
    control: &'static Control,
}

impl Definitions for Definer {
    fn module(&mut self, module: &Module) -> Option<ModuleId> {
        let body = record::Module {
            id: self.control.new_id(Counted::Module),
            is_executable: module.is_executable.into(),
            build_id_bytes: module.build_id.len() as u16,
            stamp: module.stamp,
        };
        self.process
            .define(&body, &[&module.build_id[..], &module.path].concat())
            .then_some(ModuleId(body.id))
    }

    fn code(&mut self, file: &[u8], name: &[u8]) -> Option<CodeId> {
        let body =
            record::Code { id: self.control.new_id(Counted::Code), file_bytes: file.len() as u32 };
        self.process.define(&body, &[file, name].concat()).then_some(CodeId(body.id))
    }

    fn stack(&mut self, frames: &[Frame], truncated: bool) -> Option<StackId> {
        self.process.stacks.get().and_then(Stacks::note).inspect(|note| self.process.note(note));
        let entry = |frame: &Frame| match *frame {
            Frame::Native { module, address } => {
                StackEntry { module: module.0, code: 0, place: address }
            }
            Frame::Anonymous { address } => StackEntry { module: 0, code: 0, place: address },
            Frame::Python { code, line } => {
                StackEntry { module: 0, code: code.0, place: line.into() }
            }
        };
        let entries: Vec<StackEntry> = frames.iter().map(entry).collect();
        let body =
            record::Stack { id: self.control.new_id(Counted::Stack), truncated: truncated.into() };
        self.process.define(&body, entries.as_bytes()).then_some(StackId(body.id))
    }
}
