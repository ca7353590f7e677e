//! Debian and Ubuntu packages.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::{CommandExt, is_on_path};

/// Set by someone who has installed the packages, or their equivalents, another way.
const OPT_OUT: &str = "XTASK_NO_APT";

/// Installs those of `packages` that are missing.
pub fn install(packages: &[&str]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    if env::var_os(OPT_OUT).is_some() {
        eprintln!("{OPT_OUT} is set, so these are taken as installed: {}", packages.join(" "));
        return Ok(());
    }
    ensure!(
        is_on_path("apt-get") && is_on_path("dpkg-query"),
        "packages can only be installed for you on Debian and Ubuntu. Install your \
         distribution's equivalents of these, then run again with {OPT_OUT}=1: {}",
        packages.join(" ")
    );

    let states = Command::new("dpkg-query")
        .args(["--show", "--showformat=${Package} ${db:Status-Status}\\n"])
        .read()?;
    let missing = missing(packages, &states);
    if missing.is_empty() {
        return Ok(());
    }

    eprintln!("Installing with apt: {}", missing.join(" "));
    let remedy = || format!("cannot install these; do it as root: {}", missing.join(" "));
    // One unreachable source fails the update, though the others may hold all that we need.
    if let Err(error) = apt_get().with_context(remedy)?.arg("update").run() {
        eprintln!("{error:#}; trying with the package lists at hand");
    }
    let install = ["install", "--yes", "--no-install-recommends"];
    apt_get()?.args(install).args(&missing).run().with_context(remedy)
}

fn missing<'a>(packages: &[&'a str], states: &str) -> Vec<&'a str> {
    let is_installed = |name| states.lines().any(|l| l.strip_suffix(" installed") == Some(name));
    packages.iter().copied().filter(|name| !is_installed(*name)).collect()
}

fn apt_get() -> Result<Command> {
    // SAFETY: geteuid takes no arguments and cannot fail.
    let is_root = unsafe { libc::geteuid() } == 0;
    ensure!(is_root || is_on_path("sudo"), "you are not root, and there is no sudo");
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    if !is_root {
        // sudo clears the environment, so the variable is set behind it.
        command.arg("env");
    }
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]);
    // A machine that has just booted is often busy with its own upgrades.
    command.args(["--option", "DPkg::Lock::Timeout=300"]);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::missing;

    #[test]
    fn a_package_is_missing_until_it_is_fully_installed() {
        let states = "a installed\nb half-installed\nc config-files\nd unpacked\nee installed\n";
        assert_eq!(missing(&["a", "b", "c", "d", "e"], states), ["b", "c", "d", "e"]);
    }
}
