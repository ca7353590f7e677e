//! `doctor` says what can be traced here, and how to mend what cannot.

use crate::support::runtimes::without_vendors;
use crate::support::*;

#[test]
fn doctor_names_the_device_that_programs_see() {
    let device = c_program("commands").arg("kernels").succeed().shown("device_name");
    let reports = [
        acceltrace(&["doctor"]).succeed().stdout,
        acceltrace(&["doctor", "--json"]).succeed().json().to_string(),
    ];
    for report in reports {
        assert_mentions(&report, &[device.as_str().unwrap()]);
    }
}

#[test]
fn without_a_device_doctor_says_what_to_install() {
    let report = without_vendors(acceltrace(&["doctor"])).succeed().stdout;
    assert_mentions(&report, &["pocl-opencl-icd"]);
}

#[test]
fn doctor_names_a_folder_for_rings_that_cannot_be_used() {
    let report =
        acceltrace(&["doctor"]).env("ACCELTRACE_SHM_DIR", "/nonexistent/rings").succeed().stdout;
    assert_mentions(&report, &["/nonexistent/rings: No such file"]);
}
