//! Stacks from the spans of Python calls that the PyTorch profiler writes.

use acceltrace_symbols::{Frame, call_site};
use acceltrace_trace::{FrameId, Stack, StackFrame, StackId, Writer};
use rustc_hash::FxHashMap;

use crate::profile::{Distinct, Span, TextId};

const MOST_FRAMES: usize = 256;

// The profiler cuts the install folder off each path, so libraries are known only by their names.
#[rustfmt::skip]
const PACKAGES: &[&str] = &[
    "accelerate", "apex", "cupy", "deepspeed", "diffusers", "einops", "flash_attn", "flashinfer",
    "IPython", "ipykernel", "lightning", "megatron", "numpy", "peft", "pytorch_lightning", "ray",
    "sglang", "timm", "torchaudio", "torchrec", "torchvision", "tqdm",
    "transformer_engine", "transformers", "vllm", "xformers",
];
/// These are never the program, even where their frames are the outermost.
#[rustfmt::skip]
const MACHINERY: &[&str] = &[
    "asyncio", "collections", "concurrent", "contextlib.py", "copy.py", "functools.py", "importlib",
    "logging", "multiprocessing", "queue.py", "runpy.py", "threading.py", "typing.py", "unittest",
    "<string>", "torch", "triton",
];

/// A chain of calls from a thread's outermost.
#[derive(Clone, Copy)]
pub struct CallPath(u32);

#[derive(Default)]
pub struct PythonStacks {
    paths: Distinct<(Option<u32>, TextId)>,
    stacks: FxHashMap<u32, StackId>,
    /// With each frame that has a source file, what the choice of call site goes by.
    frames: FxHashMap<TextId, (FrameId, Option<Frame>)>,
}

impl PythonStacks {
    pub fn enter(&mut self, span: &Span, around: Option<&CallPath>) -> CallPath {
        CallPath(self.paths.place((around.map(|path| path.0), span.name)))
    }

    /// `open` is outermost first.
    pub fn stack(
        &mut self,
        open: &[(Span, CallPath)],
        texts: &[Box<str>],
        writer: &mut Writer,
    ) -> StackId {
        let Some((_, path)) = open.last() else { return StackId::default() };
        let next = StackId(self.stacks.len() as u32 + 1);
        *self.stacks.entry(path.0).or_insert_with(|| {
            let mut stack = Stack { truncated: open.len() > MOST_FRAMES, ..Stack::default() };
            let (mut places, mut candidates) = (Vec::new(), Vec::new());
            for (place, (span, _)) in (0..).zip(open.iter().rev().take(MOST_FRAMES)) {
                let (id, candidate) = self.frames.entry(span.name).or_insert_with(|| {
                    let frame = parse_frame(&texts[span.name.0 as usize]);
                    let candidate = as_installed(&frame);
                    (writer.stack_frame(frame), candidate)
                });
                stack.frames.push(*id);
                places.extend(candidate.is_some().then_some(place));
                candidates.extend(candidate.clone());
            }
            stack.site = call_site(&candidates).map_or(0, |index| places[index]);
            writer.new.stacks.insert(next, stack);
            next
        })
    }
}

/// `train.py(12): step`, or a name alone, as for a built-in function or a module.
fn parse_frame(text: &str) -> StackFrame {
    let with_source = text.rsplit_once("): ").and_then(|(place, function)| {
        let (file, line) = place.rsplit_once('(')?;
        Some((Some(file.into()), Some(line.parse().ok()?), function))
    });
    // An object's address would make the same frame differ from run to run.
    let (file, line, function) = with_source.unwrap_or((None, None, text));
    let function = match function.rsplit_once(" at 0x") {
        Some((start, _)) => format!("{start}>"),
        None => function.into(),
    };
    StackFrame { file, line, function: Some(function), ..StackFrame::default() }
}

/// The frame with a library's install folder put back.
fn as_installed(frame: &StackFrame) -> Option<Frame> {
    let file = frame.file.as_deref()?;
    let folder = match file.split('/').next()? {
        top if PACKAGES.contains(&top) => "/site-packages/",
        top if MACHINERY.contains(&top) => "/lib/python3.x/",
        _ => "",
    };
    let path = [folder, file].concat();
    Some(Frame::python(path.as_bytes(), frame.function.as_deref()?.as_bytes(), frame.line?))
}
