//! The way in: the loader's exports, and the functions that programs look up in a driver.
//!
//! A statically linked loader, such as Unified Runtime's, only finds the shared one's exports with
//! `dlsym`. Swapping the loader's tables would miss a `zeInit` that finds no driver, and Intel's
//! tracing layer costs 100 ns a call and leaves out sysman and tools.

use rustc_hash::FxHashMap;

use super::route::{ROUTES, Route};
use super::ze;
use crate::call::Call;
use crate::libraries::{self, Library};
use crate::memory;
use crate::process::Process;
use crate::redirect;
use crate::runtimes::common::addresses::indexed;
use crate::runtimes::common::loaded::{self, address_of};

fn is_loader(library: &Library) -> bool {
    library.file_name().starts_with(b"libze_loader")
}

pub fn on_libraries_loaded() {
    libraries::each(|library| {
        if is_loader(library)
            && let Err(why) = take_over(library)
        {
            Process::get().inspect(|process| {
                process.note_missing(&format!("Level Zero calls may be missing: {why}"))
            });
        }
        true
    });
}

fn take_over(loader: &Library) -> Result<(), &'static str> {
    let is_intact = |(name, symbol): &(&[u8], &libc::Elf64_Sym)| {
        *name == b"zeInit" && loader.holds(address_of(loader, symbol))
    };
    if !loader.exported_functions().iter().any(is_intact) {
        return Ok(());
    }
    let route = ROUTES.iter().find(|route| is_free(route, loader));
    let route = route.ok_or("there are too many loaders in the process")?;
    let functions: FxHashMap<_, _> = indexed(ze::NAMES).collect();
    let all_redirected = redirect::take_over(loader, |name, address| {
        let function = *functions.get(name)?;
        route.lead(function, address);
        Some(route.wrapper(function))
    });
    all_redirected.then_some(()).ok_or("the system forbids redirecting the loader")
}

/// A route is free again once its loader has been unloaded.
fn is_free(route: &Route, new: &Library) -> bool {
    let init = route.next(ze::zeInit);
    let is_loaded = loaded::any(|it| is_loader(it) && it.holds(init) && !new.holds(init));
    !is_loaded && (init != 0 || (0..ze::FUNCTIONS).all(|function| route.next(function) == 0))
}

/// `zeDriverGetExtensionFunctionAddress(driver, name, place)`, after it has succeeded.
pub fn wrap_looked_up(process: &'static Process, call: &Call) -> Option<()> {
    let (name, place) = (memory::read_text(call.arg(1), 256)?, call.arg(2));
    let address = memory::read_words(place, 1)?.pop().filter(|&address| address != 0)?;
    let function =
        indexed(ze::NAMES).find(|(known, _)| *known == name).map(|(_, function)| function);
    match function.and_then(|it| Some(Route::leading_to(it, address)?.wrapper(it))) {
        // SAFETY: the driver has just written there.
        Some(wrapper) => unsafe { memory::store(place, wrapper) },
        None => process.note(&format!(
            "the program looked up {}, whose calls acceltrace cannot trace",
            String::from_utf8_lossy(&name)
        )),
    }
    Some(())
}

/// Lists and events that are there already are unknown, and a static loader has the old addresses.
pub fn attach(process: &'static Process) {
    if loaded::any(is_loader) {
        process.note_missing(
            "Level Zero was loaded before the recording began, so its calls and device times \
             may be missing. Load it inside the recording, or run the whole program under \
             `acceltrace record`",
        );
    }
}
