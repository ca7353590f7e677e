//! The manual's commands run as written, and its links lead somewhere.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::runtimes::{self, WORKSPACE};
use crate::support::*;

/// Commands with these words need what their own topic's tests set up, or do not end by themselves.
const TESTED_ELSEWHERE: [&str; 6] = [
    "torchrun",
    "acceltrace view",
    "flamegraph.pl",
    "step.json.gz",
    "before.sqlite",
    "--subscriber",
];

fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["", "docs", "docs/commands"].map(|folder| Path::new(WORKSPACE).join(folder));
    let files = folders.iter().flat_map(fs::read_dir).flatten().map(|entry| entry.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn commands(page: &str) -> impl Iterator<Item = &str> {
    let indented = page.lines().filter_map(|line| line.strip_prefix("    "));
    indented.filter(|line| line.starts_with("acceltrace "))
}

/// It shows a command's form, with brackets, choices or placeholders in capitals.
fn is_synopsis(command: &str) -> bool {
    let is_placeholder = |word: &str| word.ends_with("...") || word == "URL";
    command.contains('[') || command.contains("h|") || command.split(' ').any(is_placeholder)
}

/// Runs in a shell that has `acceltrace`, and a `python` with gputools and pyopencl.
fn shell(command: &str, folder: &Folder) -> Program {
    let acceltrace = Path::new(env!("CARGO_BIN_EXE_acceltrace")).parent().unwrap().display();
    let (python, usual) = (format!("{WORKSPACE}/target/runtimes/tutorial/bin"), env!("PATH"));
    let path = format!("{}:{acceltrace}:{python}:{usual}", folder.root());
    Program::shell(command).in_folder(folder).env("PATH", &path).env("HOME", folder.root())
}

#[test]
fn every_option_in_a_command_line_or_a_command_s_page_exists() {
    let mut helps = BTreeMap::new();
    for (path, page) in pages() {
        for command in commands(&page) {
            let own = command.split(" -- ").next().unwrap().split(" #").next().unwrap();
            let name = own.split(' ').nth(1).unwrap().to_owned();
            let help = helps.entry(name.clone());
            let help = help.or_insert_with(|| acceltrace(&[&name, "--help"]).succeed().stdout);
            for option in own.split([' ', '[', ']', '=']).filter(|word| word.starts_with("--")) {
                assert!(help.contains(option), "{}: {name} has no {option}", path.display());
            }
        }
    }
    let listed = acceltrace(&["--help"]).succeed().stdout;
    let listed = listed.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    for name in listed.filter_map(|line| line.split_whitespace().next()) {
        assert!(name == "help" || helps.contains_key(name), "the manual never shows {name}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
        let text: String = heading.trim_start_matches(['#', ' ']).chars().filter(kept).collect();
        text.to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            let leads = target.exists() && (heading.is_empty() || has_heading());
            assert!(leads, "{}: {link} leads nowhere", path.display());
        }
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn each_page_s_commands_run_as_written() {
    let mut ran = 0;
    for (path, page) in pages().iter().filter(|(path, _)| !path.ends_with("tutorial.md")) {
        let folder = Folder::new();
        let program = Build::new("subscribed").flags(&["-lOpenCL"]).compile();
        let script = folder.write("app", format!("#!/bin/sh\nexec {program} buffers\n"));
        fs::copy(source("workload.py"), folder.path("train.py")).unwrap();
        let mut set_up = format!("chmod +x {script} && cp app train && cp app PROGRAM");
        if !page.contains("record -o run.actrace") {
            set_up += " && acceltrace record -o run.actrace ./app";
        }
        set_up += " && acceltrace record -o job/ ./app";
        let is_run = |command: &&str| {
            !is_synopsis(command) && !TESTED_ELSEWHERE.iter().any(|word| command.contains(word))
        };
        for (place, command) in commands(page).filter(is_run).enumerate() {
            (place == 0).then(|| shell(&set_up, &folder).succeed());
            let run = shell(command, &folder).run();
            assert!(run.status.success(), "{}: {command}\n{}", path.display(), run.stderr);
            ran += 1;
        }
    }
    assert!(ran >= 15, "only {ran} commands were found");
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn the_tutorial_finds_the_waste_and_its_mend_removes_it() {
    let (folder, _installed) = (Folder::new(), runtimes::python_in("tutorial"));
    std::os::unix::fs::symlink(format!("{WORKSPACE}/examples"), folder.path("examples")).unwrap();
    let page = fs::read_to_string(format!("{WORKSPACE}/docs/tutorial.md")).unwrap();
    let outputs: Vec<_> = commands(&page).map(|it| shell(it, &folder).succeed().stdout).collect();
    let [before, gaps, check, stacks, after, diff] = &outputs[..] else { panic!("{outputs:?}") };
    assert_eq!(before, after);
    assert_mentions(gaps, &["compilation"]);
    assert_mentions(check, &["oclprogram.py:39: clBuildProgram builds again"]);
    assert_mentions(stacks, &["_convolve_sep2_gpu"]);
    assert_mentions(diff, &["52 to 3"]);
}
