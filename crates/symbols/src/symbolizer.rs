//! Resolves addresses in any number of modules.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::frame::{Frame, Module, Origin};
use crate::image::{CHANGED, Image};
use crate::own::is_users_module;

/// Serves all the processes of a recording, which share the work on a module they have in common.
pub struct Symbolizer {
    debug_roots: Vec<PathBuf>,
    modules: HashMap<Arc<Module>, Opened>,
    notes: Vec<String>,
}

struct Opened {
    image: Option<Image>,
    resolved: HashMap<u64, Vec<Frame>>,
}

impl Symbolizer {
    /// Looks for separate debug files beside their modules and under `/usr/lib/debug`.
    pub fn new() -> Self {
        Self::with_debug_roots(vec!["/usr/lib/debug".into()])
    }

    pub fn with_debug_roots(debug_roots: Vec<PathBuf>) -> Self {
        Symbolizer { debug_roots, modules: HashMap::new(), notes: Vec::new() }
    }

    /// The calls at an address of the module's file, innermost inlined one first. There is always
    /// one, if only with its module and address.
    pub fn resolve(&mut self, module: &Arc<Module>, address: u64) -> &[Frame] {
        let mut note = |what: &str| {
            // Nobody expects lines from the C library or a vendor's runtime.
            if is_users_module(module) {
                self.notes.push(format!("{} {what}", module.path.display()));
            }
        };
        let Opened { image, resolved } = self.modules.entry(module.clone()).or_insert_with(|| {
            let image = Image::open(module, &self.debug_roots).inspect_err(|why| note(why)).ok();
            image.as_ref().and_then(Image::shortcoming).map(&mut note);
            Opened { image, resolved: HashMap::new() }
        });
        resolved.entry(address).or_insert_with(|| {
            if image.take_if(|image| !image.is_unchanged()).is_some() {
                note(CHANGED);
            }
            let origin = Origin::Native { module: module.clone(), address };
            match image {
                Some(image) => image.frames(address, origin),
                None => vec![Frame::unnamed(origin)],
            }
        })
    }

    /// What has arisen since the last call about why frames in the user's modules lack detail.
    pub fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }
}

impl Default for Symbolizer {
    fn default() -> Self {
        Self::new()
    }
}
