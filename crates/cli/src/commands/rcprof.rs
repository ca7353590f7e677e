use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf, absolute};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use acceltrace_analysis::Health;
use acceltrace_export::AtpOptions;
use acceltrace_recorder::{Options, RecordingWindow, TraceFile, end_like, record};
use acceltrace_trace::{Filter, Selection, Trace, Window};
use anyhow::{Context, Result, bail, ensure};

use crate::destination::Destination;
use crate::launch::{cannot_create, usual_options};
use crate::terminal::say;
use crate::{atp, health, rcp_files};

/// Trace OpenCL with the flags of AMD's Radeon Compute Profiler, and write its .atp file
#[derive(clap::Args)]
pub struct Args {
    /// Trace OpenCL calls, which is also what happens without it
    #[arg(short = 't', long)]
    apitrace: bool,
    /// The .atp file [default: ~/apitrace.atp]
    #[arg(short = 'o', long, value_name = "FILE")]
    outputfile: Option<PathBuf>,
    /// Write a summary and the rules' findings beside the .atp file
    #[arg(short = 'T', long)]
    tracesummary: bool,
    /// With -T and no program: the .atp file of an earlier run
    #[arg(
        short = 'a',
        long,
        value_name = "FILE",
        requires = "tracesummary",
        conflicts_with = "command"
    )]
    atpfile: Option<PathBuf>,
    /// Lines of APITrace.APIRules.NAME=True or False, for -T
    #[arg(short = 'R', long, value_name = "FILE")]
    apirulesfile: Option<PathBuf>,
    /// Functions to leave out, one a line
    #[arg(short = 'F', long, value_name = "FILE")]
    apifilterfile: Option<PathBuf>,
    /// Record no more calls than this
    #[arg(short = 'M', long, value_name = "N")]
    maxapicalls: Option<u64>,
    /// Keep a line for each of a run of equal clGetEventInfo calls
    #[arg(short = 'n', long)]
    nocollapse: bool,
    /// Write each call's source line
    #[arg(short = 'y', long)]
    sym: bool,
    /// Accepted: statuses are always recorded
    #[arg(short = 'r', long)]
    ret: bool,
    /// Accepted: the trace is always written as the program runs
    #[arg(short = 'm', long)]
    timeout: bool,
    /// How often the trace is written
    #[arg(short = 'i', long, value_name = "MS", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    interval: u64,
    /// Start recording this long after the program starts
    #[arg(short = 'd', long, value_name = "MS")]
    startdelay: Option<u64>,
    /// Record for this long; 0 is to the end
    #[arg(short = 'D', long, value_name = "MS")]
    profileduration: Option<u64>,
    /// [default: the program's folder, unless it is found in PATH]
    #[arg(short = 'w', long, value_name = "FOLDER")]
    workingdirectory: Option<PathBuf>,
    /// Set a variable for the program
    #[arg(short = 'e', long, value_name = "NAME=VALUE")]
    envvar: Vec<String>,
    /// Variables to set, one NAME=VALUE a line
    #[arg(short = 'E', long, value_name = "FILE")]
    envvarfile: Option<PathBuf>,
    /// The variables that are given are the whole environment
    #[arg(short = 'f', long)]
    fullenv: bool,
    /// The name that viewers show
    #[arg(short = 'N', long, value_name = "NAME")]
    sessionname: Option<String>,
    #[arg(long, hide = true)]
    environment_is_set: bool,
    #[command(flatten)]
    refused: Refused,
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

macro_rules! refused {
    ($($name:ident $($short:literal)?: $ty:ty => $why:expr,)*) => {
        #[derive(clap::Args)]
        struct Refused {
            $(#[arg($(short = $short,)? long, hide = true)] $name: $ty,)*
        }

        impl Refused {
            fn check(&self) -> Result<()> {
                $(ensure!(
                    self.$name == <$ty>::default(),
                    "{} {}", concat!($("-", $short, "/",)? "--", stringify!($name)), $why
                );)*
                Ok(())
            }
        }
    };
}

const HARDWARE: &str = "is for AMD's hardware counters, which acceltrace does not read. Use rocprofv3 for those, or trace with -t";

refused! {
    perfcounter 'p': bool => HARDWARE,
    hsapmc 'C': bool => HARDWARE,
    counterfile 'c': Vec<PathBuf> => HARDWARE,
    list 'l': bool => HARDWARE,
    occupancy 'O': bool => HARDWARE,
    occupancydisplay 'P': Vec<PathBuf> => HARDWARE,
    kernellistfile 'K': Vec<PathBuf> => HARDWARE,
    maxkernels 'x': Vec<String> => HARDWARE,
    kerneloutput 'k': Vec<String> => HARDWARE,
    hsatrace 'A': bool => "traces HSA, which acceltrace does not. Trace OpenCL with -t, or use `acceltrace record`",
    startdisabled: bool => "waits for a call of AMD's activity logger, which acceltrace does not see. Use --startdelay",
}

pub fn run(args: Args, words: &[OsString]) -> Result<ExitCode> {
    args.refused.check()?;
    let skipped_rules = args
        .apirulesfile
        .as_deref()
        .map(rcp_files::rules_switched_off)
        .transpose()?
        .unwrap_or_default();
    if let Some(atp) = &args.atpfile {
        ensure!(
            trace_beside(atp).exists(),
            "{} is missing. A summary is made from that file, which `acceltrace rcprof` leaves beside each .atp file",
            trace_beside(atp).display()
        );
        return summarise(atp, &skipped_rules).map(|()| ExitCode::SUCCESS);
    }
    ensure!(
        !args.command.is_empty(),
        "name a program: acceltrace rcprof -t -o app.atp PROGRAM ARGS..."
    );
    let variables = rcp_files::variables(args.envvarfile.as_deref(), &args.envvar)?;
    if !args.environment_is_set && (args.fullenv || !variables.is_empty()) {
        return Err(start_again_with(&variables, args.fullenv, words));
    }
    let home = || std::env::home_dir().unwrap_or_default().join("apitrace.atp");
    let path = absolute(args.outputfile.clone().unwrap_or_else(home))?;
    let (to, trace_path) = (Destination::new(&path, &[])?, trace_beside(&path));
    ensure!(
        !to.is_stream() && !path.is_dir(),
        "{} is not a file. Name one with -o",
        path.display()
    );
    let mut options = options(&args)?;
    enter_working_folder(args.workingdirectory.as_deref(), &mut options.command[0])?;

    let mut file =
        TraceFile::create(&trace_path, true).map_err(|error| cannot_create(&trace_path, error))?;
    let outcome = match record(&options, &mut file) {
        Ok(outcome) => outcome,
        Err(error) => {
            file.discard();
            return Err(error.into());
        }
    };
    let trace = Trace::open(&trace_path)
        .with_context(|| format!("cannot read {} back", trace_path.display()))?;
    let selections = [Selection::new(&trace, &Filter::default(), Window::default())];
    let atp_options = AtpOptions {
        session_name: args.sessionname,
        variables,
        full_environment: args.fullenv,
        no_collapse: args.nocollapse,
        no_stacks: !args.sym,
    };
    atp::write_files(&selections, &atp_options, &to)?;
    say(format_args!("wrote {}", path.display()));
    health::notices(&Health::of(&selections)).into_iter().for_each(say);
    if args.tracesummary {
        summarise(&path, &skipped_rules)?;
    }
    end_like(outcome.exit)
}

fn options(args: &Args) -> Result<Options> {
    let excluded =
        args.apifilterfile.as_deref().map(rcp_files::functions).transpose()?.unwrap_or_default();
    let time = |ms: Option<u64>| ms.filter(|&ms| ms != 0).map(Duration::from_millis);
    Ok(Options {
        filter: Filter { excluded, ..Filter::default() },
        window: RecordingWindow {
            delay: time(args.startdelay),
            duration: time(args.profileduration),
            max_calls: args.maxapicalls,
            ..RecordingWindow::default()
        },
        ..usual_options(args.command.clone(), Duration::from_millis(args.interval))
    })
}

fn trace_beside(atp: &Path) -> PathBuf {
    atp.with_added_extension("actrace")
}

fn acceltrace() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("acceltrace");
    command
}

/// The recorder adds to variables such as `OPENCL_LAYERS` as it finds them in its own environment,
/// so that is where they have to be.
fn start_again_with(variables: &[String], are_all: bool, words: &[OsString]) -> anyhow::Error {
    let mut command = acceltrace();
    if are_all {
        command.env_clear();
    }
    command.envs(variables.iter().filter_map(|variable| variable.split_once('=')));
    let error = command.args(["rcprof", "--environment-is-set"]).args(words).exec();
    anyhow::Error::new(error).context("cannot set the program's environment")
}

fn enter_working_folder(given: Option<&Path>, program: &mut OsString) -> Result<()> {
    let is_a_path = program.as_encoded_bytes().contains(&b'/') || Path::new(program).is_file();
    if is_a_path {
        *program = absolute(&*program)?.into();
    }
    let own = Path::new(program).parent().filter(|folder| is_a_path && folder.is_dir());
    let Some(folder) = given.or(own) else { return Ok(()) };
    std::env::set_current_dir(folder)
        .with_context(|| format!("cannot work in {}", folder.display()))
}

fn summarise(atp: &Path, skipped_rules: &[&str]) -> Result<()> {
    let skips: Vec<&str> = skipped_rules.iter().flat_map(|rule| ["--skip", rule]).collect();
    for (page, command, options) in
        [("Summary", "summary", &[][..]), ("BestPractices", "check", &skips)]
    {
        let is_suffix = atp.extension().is_some_and(|it| it == "atp");
        let stem = if is_suffix { atp.with_extension("") } else { atp.into() };
        let path = stem.with_added_extension(format!("{page}.txt"));
        Destination::new(&path, &[])?.file(|partial| {
            let mut report = acceltrace();
            report
                .args([command, "--top", "1000000"])
                .args(options)
                .arg("--")
                .arg(trace_beside(atp));
            let output = report
                .stdin(Stdio::null())
                .stdout(File::create(partial)?)
                .stderr(Stdio::piped())
                .output()?;
            // `check` exits with 1 when it finds an error.
            if !matches!(output.status.code(), Some(0 | 1)) {
                bail!("{}", String::from_utf8_lossy(&output.stderr).trim());
            }
            // What was not checked belongs on the page.
            Ok(fs::OpenOptions::new().append(true).open(partial)?.write_all(&output.stderr)?)
        })?;
        say(format_args!("wrote {}", path.display()));
    }
    Ok(())
}
