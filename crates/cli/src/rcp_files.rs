//! The files that `rcprof` is given: functions to leave out, rules, and variables.

use std::path::Path;

use acceltrace_schema::builtin_apis;
use anyhow::{Context, Result, bail, ensure};

use crate::terminal::say;

/// Each of RCP's rules, with the rules of `check` that do its work.
const RULES: [(&str, &[&str]); 7] = [
    ("RefTracker", &["leak"]),
    ("RetCodeAnalyzer", &["failed-call"]),
    ("DeprecatedFunctionAnalyzer", &["deprecated"]),
    ("BlockingWrite", &["blocking-transfer"]),
    ("BadWorkGroupSize", &["work-group-size"]),
    ("DataTransferAnalyzer", &["memory-placement"]),
    ("SyncAnalyzer", &["needless-wait", "frequent-wait", "busy-polling"]),
];

/// With their numbers, and without blank lines and comments.
fn lines(path: &Path) -> Result<Vec<(usize, String)>> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    Ok(lines.map(|(number, line)| (number, line.into())).collect())
}

/// RCP knows functions that acceltrace does not, so an unknown name is no error.
pub fn functions(path: &Path) -> Result<Vec<String>> {
    let is_known =
        |name: &str| builtin_apis().flat_map(|api| &api.functions).any(|it| it.name == name);
    let (known, unknown): (Vec<_>, Vec<_>) =
        lines(path)?.into_iter().partition(|(_, name)| is_known(name));
    for (number, name) in unknown {
        say(format_args!("{}:{number}: no function is called `{name}`", path.display()));
    }
    Ok(known.into_iter().map(|(_, name)| name).collect())
}

/// The names of the rules of `check` that the file switches off.
pub fn rules_switched_off(path: &Path) -> Result<Vec<&'static str>> {
    let mut off = Vec::new();
    for (number, line) in lines(path)? {
        let setting = line.strip_prefix("APITrace.APIRules.").and_then(|rest| rest.split_once('='));
        let rules =
            setting.and_then(|(name, _)| RULES.iter().find(|(known, _)| *known == name.trim()));
        match rules.zip(setting.map(|(_, value)| value.trim().to_lowercase()).as_deref()) {
            Some((_, "true")) => {}
            Some(((_, rules), "false")) => off.extend(*rules),
            _ => bail!(
                "{}:{number}: write APITrace.APIRules.NAME=True or False, where NAME is one of {}",
                path.display(),
                RULES.map(|(name, _)| name).join(", ")
            ),
        }
    }
    Ok(off)
}

/// As `NAME=VALUE`: the file's, and then those that were given one by one.
pub fn variables(file: Option<&Path>, given: &[String]) -> Result<Vec<String>> {
    let in_file = file.map(lines).transpose()?.into_iter().flatten().map(|(_, line)| line);
    let variables: Vec<String> = in_file.chain(given.iter().cloned()).collect();
    for variable in &variables {
        ensure!(
            variable.find('=').is_some_and(|at| at != 0),
            "`{variable}` sets no variable. Write NAME=VALUE"
        );
    }
    Ok(variables)
}
