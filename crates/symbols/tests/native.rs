//! Call sites of real programs, against the lines that are marked in their sources.

mod support;

use acceltrace_symbols::Symbolizer;
use support::{Program, Stack, resolve, sites};

/// The sites are the marked lines, and there is nothing to note.
fn assert_exact(program: &Program, stacks: &[Stack], case: &str) {
    let mut symbolizer = Symbolizer::with_debug_roots(vec![program.folder.path().join("root")]);
    assert_eq!(sites(&mut symbolizer, stacks), program.marked("site"), "{case}");
    assert_eq!(symbolizer.take_notes(), [""; 0], "{case}");
}

/// The sites are offsets in the program, and one note says why.
fn assert_offsets(symbolizer: &mut Symbolizer, stacks: &[Stack], why: &str) {
    let offset = |stack: &Stack| {
        format!("program+{:#x}", stack.iter().find(|frame| frame.0.is_executable).unwrap().1)
    };
    assert_eq!(sites(symbolizer, stacks), stacks.iter().map(offset).collect::<Vec<_>>());
    let notes = symbolizer.take_notes();
    assert!(notes.len() == 1 && notes[0].contains(why), "{notes:?}");
}

#[test]
fn c_has_exact_lines_however_it_was_built() {
    let extras = ["-O0", "-no-pie", "-gdwarf-4", "-gz", "-gsplit-dwarf", "-Wl,--build-id=none"];
    for extra in extras {
        let program = Program::build("plain.c", &format!("-g -O2 {extra}"));
        assert_exact(&program, &program.run(), extra);
    }
}

#[test]
fn an_inlined_call_is_a_frame_of_its_own() {
    let program = Program::build("plain.c", "-g -O2");
    let frames = resolve(&mut Symbolizer::new(), &program.run()[0]);
    let names: Vec<_> = frames.iter().filter_map(|frame| frame.function.as_deref()).collect();
    assert_eq!(names[..5], ["print_stack", "clFinish", "inlined", "outer", "main"]);
    assert_eq!([frames[3].to_string()], *program.marked("inlined here"));
}

#[test]
fn opencl_hpp_and_std_are_skipped_whether_inlined_or_not() {
    for flags in ["-g -O0", "-g -O2"] {
        let program = Program::build("wrapped.cpp", flags);
        let mut stacks = program.run();
        assert_exact(&program, &stacks, flags);
        for stack in &mut stacks {
            stack.retain(|(module, _)| module.is_executable);
            stack.truncate(acceltrace_stacks::SITE_FRAMES);
        }
        assert_exact(&program, &stacks, "with only the frames that a site keeps");
    }
}

#[test]
fn without_debug_information_wrappers_are_skipped_by_name() {
    let program = Program::build("wrapped.cpp", "-O0");
    let mut symbolizer = Symbolizer::new();
    let mut sites = sites(&mut symbolizer, &program.run());
    let step = "app::step(cl::CommandQueue&, cl::Kernel&)";
    let lambda = sites.remove(3);
    assert!(lambda.starts_with(step) && lambda.contains("lambda"), "{lambda}");
    assert_eq!(sites, [step; 4]);
    assert!(symbolizer.take_notes()[0].ends_with("build it with -g"));
}

#[test]
fn a_stripped_program_gives_offsets_and_not_its_neighbours_names() {
    let program = Program::build("plain.c", "-O2 -s -Wl,--export-dynamic-symbol=_start");
    assert_offsets(&mut Symbolizer::new(), &program.run(), "is stripped");
}

const SPLIT: &str = "objcopy --only-keep-debug --compress-debug-sections program program.debug
    objcopy --strip-all --add-gnu-debuglink=program.debug program";

#[test]
fn a_linked_debug_file_is_used_only_if_it_matches() {
    for flags in ["-g -O2 -Wl,--build-id", "-g -O2 -Wl,--build-id=none"] {
        let program = Program::build("plain.c", flags);
        program.shell(SPLIT);
        let stacks = program.run();
        assert_exact(&program, &stacks, "beside");
        program.shell("mkdir .debug; mv program.debug .debug");
        assert_exact(&program, &stacks, "in .debug");
        program.shell(r#"mkdir -p "root$(pwd -P)"; mv .debug/* "root$(pwd -P)""#);
        assert_exact(&program, &stacks, "under the root");

        program.shell("mv program stripped");
        program.rebuild(&flags.replace("-O2", "-O0"));
        program.shell("mv program program.debug; mv stripped program");
        assert_offsets(&mut Symbolizer::new(), &stacks, "is stripped");
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_even_when_the_program_is_gone() {
    let program = Program::build("plain.c", "-g -O2 -Wl,--build-id");
    let id = program.build_id("program".as_ref());
    let (folder, name) = (format!("root/.build-id/{}", &id[..2]), &id[2..]);
    program.shell(&format!("{SPLIT}; mkdir -p {folder}; mv program.debug {folder}/{name}.debug"));
    let stacks = program.run();
    assert_exact(&program, &stacks, "present");
    program.shell("rm program");
    assert_exact(&program, &stacks, "gone");
}

#[test]
fn a_file_that_changed_is_not_read() {
    for flags in ["-g -O2 -Wl,--build-id", "-g -O2 -Wl,--build-id=none"] {
        let program = Program::build("plain.c", flags);
        let stacks = program.run();
        program.rebuild(&flags.replace("-O2", "-O0"));
        assert_offsets(&mut Symbolizer::new(), &stacks, "has changed");
        program.shell("echo text > program");
        assert_offsets(&mut Symbolizer::new(), &stacks, "has changed");
        program.shell("rm program; mkfifo program");
        assert_offsets(&mut Symbolizer::new(), &stacks, "cannot be read");
    }
}

#[test]
fn an_open_file_outlives_its_replacement_but_not_being_overwritten() {
    for overwrite in [false, true] {
        let program = Program::build("plain.c", "-g -O2");
        let (stacks, mut symbolizer) = (program.run(), Symbolizer::new());
        assert_eq!(sites(&mut symbolizer, &stacks[..1]), program.marked("site")[..1]);
        if overwrite {
            program.shell(": > program");
            assert_offsets(&mut symbolizer, &stacks[1..], "has changed");
        } else {
            program.shell("rm program; echo text > program");
            assert_eq!(sites(&mut symbolizer, &stacks), program.marked("site"));
        }
    }
}

#[test]
fn damaged_debug_information_leaves_function_names() {
    let program = Program::build("plain.c", "-g -O2");
    program.shell("objcopy --update-section .debug_info=libOpenCL.so program");
    assert_eq!(sites(&mut Symbolizer::new(), &program.run()), ["outer", "main"]);
}
