//! Taking one stack.

use crate::definitions::{Definitions, StackId};
use crate::hash::pair;
use crate::lock::KeptErrno;
use crate::native;
use crate::python::Anchor;
use crate::stacks::Stacks;
use crate::thread_stack::ThreadStack;
use crate::x86_64::Registers;

/// How much of a stack to keep. The agent's own frames are never kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Enough to find the call site: the Python stack if the thread has one, and otherwise the
    /// first few native frames outside system modules.
    #[default]
    Site,
    /// The native and Python stacks, merged in order.
    Full,
}

/// The state of one thread, about 1 KiB. It may be handed on to another thread.
pub struct Walker {
    stack: ThreadStack,
}

impl Walker {
    pub fn new() -> Self {
        Walker { stack: ThreadStack::new() }
    }

    /// The id of the calling thread's stack. `errno` is kept.
    ///
    /// `None` if `definitions` refused, or another thread kept the lock for half a second.
    #[inline(never)]
    pub fn take(
        &mut self,
        stacks: &Stacks,
        mode: Mode,
        definitions: &mut dyn Definitions,
    ) -> Option<StackId> {
        let here = Registers::here();
        stacks.catch_up()?;
        let python = stacks.python().and_then(|python| python.fingerprint());
        let key = match (mode, python) {
            (Mode::Site, Some(print)) => print,
            (Mode::Site, None) => self.fingerprint(stacks, Mode::Site, &here, 1)?,
            (Mode::Full, _) => self.fingerprint(stacks, Mode::Full, &here, python.unwrap_or(2))?,
        };
        if let Some(id) = stacks.walks.get(key) {
            return Some(StackId(id as u32));
        }
        let id = self.define(stacks, mode, python.is_some(), &here, definitions)?;
        stacks.walks.insert(key, id.0.into());
        Some(id)
    }

    #[inline(always)]
    fn fingerprint(
        &mut self,
        stacks: &Stacks,
        mode: Mode,
        from: &Registers,
        seed: u64,
    ) -> Option<u64> {
        // SAFETY: the registers are those of `take`, which is still running.
        let mut stack = unsafe { self.stack.reader(from.sp) };
        let mut print = pair(seed, stacks.generation());
        let truncated =
            native::walk(stacks, mode, *from, &mut stack, |pc, _| print = pair(print, pc))?;
        Some(pair(print, truncated.into()))
    }

    /// Walks again, this time keeping the frames, which spares the warm path a buffer.
    #[cold]
    #[inline(never)]
    fn define(
        &mut self,
        stacks: &Stacks,
        mode: Mode,
        has_python: bool,
        from: &Registers,
        out: &mut dyn Definitions,
    ) -> Option<StackId> {
        let _errno = KeptErrno::new();
        let python = stacks.python().filter(|_| has_python);
        let (raw, mut truncated) = python.map_or(Some((Vec::new(), false)), |it| it.frames())?;
        let mut native = Vec::new();
        if mode == Mode::Full || !has_python {
            // SAFETY: the registers are those of `take`, which is still running.
            let mut stack = unsafe { self.stack.reader(from.sp) };
            truncated |=
                native::walk(stacks, mode, *from, &mut stack, |pc, end| native.push((pc, end)))?;
        }

        let mut catalog = stacks.catalog.lock()?;
        let mut frames = Vec::with_capacity(raw.len() + native.len());
        let mut raw = raw.iter().peekable();
        for (pc, end) in native {
            // Python frames go just inside the call of the evaluator that runs them.
            while let Some((frame, anchor)) = raw.next_if(|(_, anchor)| anchor.is_in(pc, end)) {
                frames.extend(catalog.python_frame(python?, frame, out)?);
                if matches!(anchor, Anchor::NextCallOf(_)) {
                    break;
                }
            }
            frames.push(catalog.native_frame(pc, out)?);
        }
        for (frame, _) in raw {
            frames.extend(catalog.python_frame(python?, frame, out)?);
        }
        catalog.stack(&frames, truncated, out)
    }
}

impl Default for Walker {
    fn default() -> Self {
        Self::new()
    }
}
