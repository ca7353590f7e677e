//! libFuzzer's own changes, to files of the PyTorch profiler and of Nsight Systems.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| acceltrace_fuzz::read(bytes));
