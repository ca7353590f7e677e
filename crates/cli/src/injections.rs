//! Reads `--inject FUNCTIONS:error=NAME:delay=TIME:when=CALLS`.

use acceltrace_recorder::Injection;
use acceltrace_schema::{Function, Role, api_of, functions_called, one_of};

use crate::inputs::parse_time;

const FORM: &str =
    "write it as clCreateBuffer:error=CL_OUT_OF_RESOURCES:when=3 or clFinish:delay=5ms";
const KEYS: [&str; 3] = ["error", "delay", "when"];

/// One `--inject`.
#[derive(Clone)]
pub struct Injections {
    pub text: String,
    pub each: Vec<Injection>,
}

pub fn parse(text: &str) -> Result<Injections, String> {
    let (names, settings) = text.split_once(':').ok_or(FORM)?;
    let mut values = [None; KEYS.len()];
    for setting in settings.split(':') {
        let (key, value) = setting.split_once('=').ok_or(FORM)?;
        if values[one_of("setting", key.trim(), &KEYS)?].replace(value.trim()).is_some() {
            return Err(format!("`{key}` is given twice. Use a second --inject"));
        }
    }
    let [error, delay, when] = values;
    let delay_ns = delay.map_or(Ok(0), parse_delay)?;
    if error.is_none() && delay_ns == 0 {
        return Err(format!("it has no error and no delay: {FORM}"));
    }
    let (first, last, step) = parse_when(when.unwrap_or("1+")).ok_or(
        "write `when` as 3 (that call), 3..5, 3+ (from it on), 3+2 (every second) or 3..9+2",
    )?;
    let mut each = Vec::new();
    for name in names.split(',') {
        for function in functions_called(name.trim())? {
            let status = error.map_or(Ok(0), |error| status_for(function, error))?;
            let (function, fails) = (function.id.0, error.is_some().into());
            each.push(Injection { function, status, fails, delay_ns, first, last, step });
        }
    }
    each.sort_by_key(|injection| injection.function);
    each.dedup_by_key(|injection| injection.function);
    Ok(Injections { text: text.into(), each })
}

fn parse_delay(text: &str) -> Result<u64, String> {
    // strace reads a bare number as microseconds, and acceltrace's other options as seconds.
    if !text.ends_with(char::is_alphabetic) {
        return Err("give the delay a unit, as in 5ms".into());
    }
    parse_time(text)
}

/// As strace has it: `first[..last][+[step]]`.
fn parse_when(text: &str) -> Option<(u64, u64, u64)> {
    let positive = |number: &str| number.parse::<u64>().ok().filter(|&number| number > 0);
    let (calls, step) =
        text.split_once('+').map_or((text, None), |(calls, step)| (calls, Some(step)));
    let (first, last) = match calls.split_once("..") {
        Some((first, last)) => (positive(first)?, positive(last)?),
        None if step.is_some() => (positive(calls)?, u64::MAX),
        None => (positive(calls)?, positive(calls)?),
    };
    let step = step.filter(|step| !step.is_empty()).map_or(Some(1), positive)?;
    (first <= last).then_some((first, last, step))
}

fn status_for(function: &Function, error: &str) -> Result<i32, String> {
    function.check_changeable()?;
    let name = &function.name;
    let Some(set) = function.status.and_then(|set| api_of(function.id)?.set(set)) else {
        return match function.role {
            Role::Allocate if error.eq_ignore_ascii_case("null") => Ok(0),
            Role::Allocate => Err(format!("{name} fails by returning null: write error=NULL")),
            _ => Err(format!("{name} has no way to report an error")),
        };
    };
    // Success is known by its name, and never suggested.
    let wanted = set.constants.iter().filter(|it| it.value != 0 || it.name == error);
    let (names, values): (Vec<_>, Vec<_>) = wanted.map(|it| (&it.name, it.value as i32)).unzip();
    let by_name = |_| one_of(&format!("result of {name}"), error, &names);
    match error.parse().or_else(|it| by_name(it).map(|place| values[place]))? {
        0 => Err(format!("{error} is no error, and {name} would claim work that it did not do")),
        status => Ok(status),
    }
}
