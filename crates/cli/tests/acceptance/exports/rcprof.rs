use super::atp::Atp;
use crate::support::{Folder, Program, acceltrace, assert_mentions, c_program};

fn rcprof(folder: &Folder, flags: &str, program: &Program) -> Program {
    acceltrace(&["rcprof"])
        .args(&flags.split(' ').collect::<Vec<_>>())
        .running(program)
        .in_folder(folder)
}

#[test]
fn its_flags_shape_the_run_and_the_file() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("work")).unwrap();
    folder.write("filter", "clSetKernelArg\r\n\nclFinish\nclSVMAllocAMD\n");
    folder.write("variables", "VARIABLE=old\nOTHER=a=b\n");
    let flags =
        "-t -o run.atp -F filter -y -n -r -m -i 10 -w work -E variables -e VARIABLE=new -N session";
    let run = rcprof(&folder, flags, &c_program("exported").arg("-x")).succeed();
    assert_eq!(
        [run.shown("variable"), run.shown("has_path")],
        ["new".into(), serde_json::json!(1)]
    );
    assert!(run.shown("folder").as_str().unwrap().ends_with("/work"));
    let atp = Atp::parse(&folder.read("run.atp"));
    assert_eq!(atp.header[3], "ApplicationArgs=-x");
    assert_eq!(
        atp.header[5..9],
        ["FullEnvironment=False", "EnvVar=VARIABLE=old", "EnvVar=OTHER=a=b", "EnvVar=VARIABLE=new"]
    );
    assert_eq!(
        atp.header[11..13],
        ["DisplayName=session", "CLExcludedAPIs=clFinish,clSetKernelArg"]
    );
    let count = |name| atp.api_lines().iter().filter(|line| line.contains(name)).count();
    assert_eq!([count("clFinish"), count("clSetKernelArg"), count("clGetEventInfo")], [0, 0, 5]);
    assert_eq!(atp.sections[2].0, "=====ocl Stack Trace Output=====");
}

#[test]
fn a_link_of_its_name_has_its_defaults_and_ends_as_the_program_did() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_acceltrace"), folder.path("rcprof")).unwrap();
    let link = Program::new(&folder.path("rcprof")).env("HOME", folder.root());
    link.clone()
        .args(&["-t", "-M", "12"])
        .running(&c_program("death").args(&["after_finish", "exit"]))
        .run()
        .assert_exit(7);
    let atp = Atp::parse(&folder.read("apitrace.atp"));
    assert_eq!((atp.sections.len(), atp.api_lines().len()), (2, 12));
    let program = atp.header[2].strip_prefix("Application=").unwrap();
    let home = std::path::Path::new(program).parent().unwrap().canonicalize().unwrap();
    assert_eq!(atp.header[4], format!("WorkingDirectory={}", home.display()));

    let run = link
        .clone()
        .args(&["-o", &folder.path("env.atp"), "-f", "-e", "VARIABLE=only", "/usr/bin/env"])
        .succeed();
    assert!(run.stdout.contains("VARIABLE=only\n") && !run.stdout.contains("HOME="));
    let run = link.args(&["-o", &folder.path("env.atp"), "-f", "/usr/bin/env"]).succeed();
    assert!(!run.stdout.contains("HOME="), "{}", run.stdout);
}

#[test]
fn the_summary_follows_the_rules_file() {
    let folder = Folder::new();
    rcprof(&folder, "-t -T -o run.atp", &c_program("workload")).succeed();
    assert_mentions(&folder.read("run.Summary.txt"), &["clEnqueueNDRangeKernel"]);
    let has = |rule| folder.read("run.BestPractices.txt").contains(rule);
    assert!(has("failed-call") && has("deprecated"));
    folder.write("rules", "APITrace.APIRules.RetCodeAnalyzer=False\nAPITrace.APIRules.DeprecatedFunctionAnalyzer=True\n");
    acceltrace(&["rcprof", "-T", "-a", "run.atp", "-R", "rules"]).in_folder(&folder).succeed();
    assert!(!has("failed-call") && has("deprecated"));
}

#[test]
fn what_it_cannot_do_is_refused_by_name_before_the_program_runs() {
    let folder = Folder::new();
    folder.write("rules", "APITrace.APIRules.Nonsense=False\n");
    for (flags, cause) in [
        ("-p", "-p/--perfcounter is for AMD's hardware counters"),
        ("--hsapmc", "--hsapmc"),
        ("-c rules", "--counterfile"),
        ("-l", "--list"),
        ("-O", "--occupancy "),
        ("-P rules", "--occupancydisplay"),
        ("-K rules", "-K/"),
        ("-x 1", "-x/"),
        ("-k all", "-k/"),
        ("-A", "--hsatrace"),
        ("--startdisabled", "--startdisabled"),
        ("-T -R rules", "rules:1"),
        ("-F absent", "absent"),
        ("-e NAME", "NAME=VALUE"),
        ("-w absent", "absent"),
    ] {
        let outcome =
            rcprof(&folder, &format!("-t -o run.atp {flags}"), &Program::new("echo").arg("ran"))
                .run();
        outcome.assert_exit(125);
        assert_mentions(&outcome.stderr, &[cause]);
        assert_eq!((outcome.stdout.as_str(), folder.names()), ("", vec!["rules".into()]));
    }
}
